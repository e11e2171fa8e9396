//! The tokens that models have used, for reports and budgets.

use serde::Serialize;

use super::Store;
use super::sql::{Conditions, Row, params};
use crate::clock::{self, Millis};
use crate::domain::{Agent, Caller, TokenUsage};
use crate::error::Result;

/// What a report adds tokens up by.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum UsageGroup {
    Caller,
    Agent,
    Model,
}

#[derive(Serialize)]
pub struct UsageTotal {
    pub name: String,
    #[serde(flatten)]
    pub usage: TokenUsage,
}

impl Store {
    pub fn record_token_usage(&self, caller: &Caller, model: &str, usage: TokenUsage) -> Result<()> {
        // No request is this large, and a server that says so must not make the sums overflow.
        let [input, output] =
            [usage.input_tokens, usage.output_tokens].map(|count| u32::try_from(count).unwrap_or(u32::MAX));
        let agent = caller.agent.as_deref().unwrap_or(Agent::DEFAULT);
        let (id, time) = (clock::ordered_id(), clock::now());
        self.write(|db| {
            let insert = "INSERT INTO token_usage VALUES (?, ?, ?, ?, ?, ?, ?)";
            db.execute(insert, params![id, time, caller.name(), agent, model, input, output])
        })?;
        Ok(())
    }

    /// Returns the input and output tokens of one caller together.
    pub fn tokens_used_since(&self, caller: &Caller, since: Millis) -> Result<u64> {
        let query = "SELECT CAST(coalesce(sum(input_tokens + output_tokens), 0) AS BIGINT) FROM token_usage
                     WHERE caller = ? AND time >= ?";
        let total = self.read(|db| db.query_scalar::<i64>(query, (caller.name(), since)))?;
        Ok(total.unwrap_or_default().unsigned_abs())
    }

    /// Returns the start and the tokens of each period since `since` that used any, of one caller or of everyone.
    pub fn tokens_by_period(&self, caller: Option<&str>, period: Millis, since: Millis) -> Result<Vec<(Millis, i64)>> {
        let mut conditions = Conditions::default();
        conditions.add("id >= ?", Some(clock::first_id_at(since)))?;
        conditions.add("caller = ?", caller)?;
        let query = format!(
            "SELECT time / {period} * {period}, CAST(sum(input_tokens + output_tokens) AS BIGINT) FROM token_usage
             WHERE {conditions} GROUP BY 1"
        );
        self.read(|db| db.query_all(&query, &conditions, |row| Ok((row.get(0)?, row.get(1)?))))
    }

    /// Returns the largest total first.
    pub fn token_usage(&self, group: UsageGroup, since: Millis) -> Result<Vec<UsageTotal>> {
        let column = match group {
            UsageGroup::Caller => "caller",
            UsageGroup::Agent => "agent",
            UsageGroup::Model => "model",
        };
        let query = format!(
            "SELECT {column}, CAST(sum(input_tokens) AS BIGINT), CAST(sum(output_tokens) AS BIGINT) FROM token_usage
             WHERE time >= ? GROUP BY {column} ORDER BY sum(input_tokens + output_tokens) DESC, {column}"
        );
        self.read(|db| db.query_all(&query, [since], read_total))
    }
}

fn read_total(row: &Row) -> Result<UsageTotal> {
    let tokens = |index: usize| row.get(index).map(i64::unsigned_abs);
    Ok(UsageTotal { name: row.get(0)?, usage: TokenUsage { input_tokens: tokens(1)?, output_tokens: tokens(2)? } })
}
