//! Grants: which permissions each principal has.

use std::collections::BTreeMap;

use super::names::check_name;
use super::sql::Connection;
use super::{AuditRow, Store, audit};
use crate::access::Grants;
use crate::domain::{Caller, Principal};
use crate::error::Result;
use crate::value::json;

impl Grants for Store {
    fn permissions_of(&self, principal: &Principal) -> Result<Vec<String>> {
        let query = "SELECT permission FROM grants WHERE name = ?";
        let load = |db: &Connection| db.query_all(query, [principal.name()], |row| row.get(0)).map(Some);
        let mut permissions = self.read_cached(&self.cached_grants, principal.name(), load)?.unwrap_or_default();
        permissions.extend(self.group_permissions(principal.name())?);
        Ok(permissions)
    }
}

impl Store {
    /// Returns the permissions that each name was granted, without those of its groups.
    pub fn grants(&self) -> Result<BTreeMap<String, Vec<String>>> {
        let query = "SELECT name, permission FROM grants ORDER BY permission";
        let rows = self.read(|db| db.query_all(query, (), |row| Ok((row.get(0)?, row.get(1)?))))?;
        let mut grants = BTreeMap::<_, Vec<_>>::new();
        for (name, permission) in rows {
            grants.entry(name).or_default().push(permission);
        }
        Ok(grants)
    }

    /// Returns the audit row of the latest grant of `permission` to `name`, if the log still has it.
    pub fn grant_record(&self, name: &str, permission: &str) -> Result<Option<AuditRow>> {
        let query = "SELECT * FROM audit WHERE tool = 'hubrun:grant' AND args = ? ORDER BY id DESC LIMIT 1";
        let args = json!({ "name": name, "permission": permission }).to_string();
        self.read(|db| db.query_first(query, [args], AuditRow::read))
    }

    /// Returns false if `name` already had the permission.
    pub fn grant(&self, by: &Caller, name: &str, permission: &str) -> Result<bool> {
        check_name(name)?;
        self.change_grant(by, "grant", "INSERT INTO grants VALUES (?, ?) ON CONFLICT DO NOTHING", name, permission)
    }

    /// Returns false if `name` did not have the permission.
    pub fn revoke(&self, by: &Caller, name: &str, permission: &str) -> Result<bool> {
        self.change_grant(by, "revoke", "DELETE FROM grants WHERE name = ? AND permission = ?", name, permission)
    }

    fn change_grant(&self, by: &Caller, action: &str, statement: &str, name: &str, permission: &str) -> Result<bool> {
        self.change_access(|db| {
            let changed = db.execute(statement, [name, permission])? > 0;
            if changed {
                audit::insert(db, &AuditRow::action(by, action, json!({ "name": name, "permission": permission })))?;
            }
            Ok(changed)
        })
    }
}
