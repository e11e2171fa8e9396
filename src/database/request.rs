//! The arguments of a call to a database, as an approval's `when`, an approver and the audit log see them.

use serde::{Deserialize, Serialize};

use crate::value::{List, Value, json};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SqlMethod {
    Query,
    Execute,
    Transaction,
}

#[derive(Serialize, Deserialize)]
pub struct SqlRequest {
    pub method: SqlMethod,
    pub statements: Vec<Statement>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Statement {
    pub statement: String,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub values: Value,
}

/// What one statement did.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StatementResult {
    pub rows: List<Value>,
    pub changes: u64,
}

impl SqlRequest {
    pub fn dry_run_result(&self) -> Value {
        self.method.result(self.statements.iter().map(|_| StatementResult::default()).collect())
    }
}

impl SqlMethod {
    /// Returns what the script gets.
    pub(super) fn result(self, mut results: Vec<StatementResult>) -> Value {
        if self == Self::Transaction {
            return results.into_iter().map(|result| Value::from(result.rows.0)).collect();
        }
        let StatementResult { rows, changes } = results.pop().unwrap_or_default();
        if self == Self::Query {
            return rows.0.into();
        }
        let mut result = json!({ "changes": changes });
        result["rows"] = rows.0.into();
        result
    }
}
