//! Finding the approvals that concern one person, pending or past.

use super::sql::{Conditions, Connection, json_field};
use super::{Approval, ApprovalStatus, Store};
use crate::clock::{self, Millis};
use crate::error::Result;

#[derive(Default)]
pub struct ApprovalSearch {
    /// Those that this name has asked for are found.
    pub requester: Option<String>,
    /// So are those that need one of these. With neither, all are found.
    pub permissions: Vec<String>,
    /// A part of its tool, step, arguments, note, requester or decider.
    pub text: Option<String>,
    /// The time and id of the last one on the previous page.
    pub after: Option<(Millis, String)>,
    /// `text` has no index, so it can be looked for in only this many of each status and permission.
    pub max_candidates: Option<usize>,
}

#[derive(Default)]
pub struct ApprovalMatches {
    pub approvals: Vec<Approval>,
    /// Whether some were left unsearched.
    pub is_partial: bool,
}

impl ApprovalSearch {
    /// Returns conditions that an index can answer in order, one for each way in which an approval can be found.
    fn alternatives(&self, db: &Connection, common: &Conditions) -> Result<Vec<Conditions>> {
        let requester = format!("{} = ?", json_field(db, "caller", "name"));
        let by_requester = self.requester.iter().map(|name| (requester.as_str(), name));
        let by_permission = self.permissions.iter().map(|permission| ("permission = ?", permission));
        let mut alternatives = Vec::new();
        for (sql, value) in by_requester.chain(by_permission) {
            let mut conditions = common.clone();
            conditions.add(sql, Some(value))?;
            alternatives.push(conditions);
        }
        Ok(if alternatives.is_empty() { vec![common.clone()] } else { alternatives })
    }

    fn find(&self, db: &Connection, status: ApprovalStatus, is_open: bool, limit: usize) -> Result<ApprovalMatches> {
        let (order, later) = if is_open { ("ASC", '>') } else { ("DESC", '<') };
        let mut common = Conditions::default();
        common.add("status = ?", Some(status))?;
        let expiry = if is_open { "expires > ?" } else { "expires <= ?" };
        common.add(expiry, (status == ApprovalStatus::Pending).then(clock::now))?;
        if let Some((created, id)) = &self.after {
            common.add(&format!("created {later}= {created} AND (created != {created} OR id {later} ?)"), Some(id))?;
        }
        let requester = json_field(db, "caller", "name");
        let columns = ["tool", "step", "args", "note", "decided_by", &requester];
        let rest = format!("created > 0 ORDER BY created {order}");
        let mut found = ApprovalMatches::default();
        for mut conditions in self.alternatives(db, &common)? {
            if let Some(count) = self.max_candidates.filter(|_| self.text.is_some()) {
                let query =
                    format!("SELECT created FROM approvals WHERE {conditions} AND {rest} LIMIT 1 OFFSET {count}");
                let edge: Option<Millis> = db.query_scalar(&query, &conditions)?;
                conditions.add(if is_open { "created <= ?" } else { "created >= ?" }, edge)?;
                found.is_partial |= edge.is_some();
            }
            conditions.add_search(db.dialect(), &columns, self.text.as_deref())?;
            let query = format!("SELECT * FROM approvals WHERE {conditions} AND {rest}, id {order} LIMIT {limit}");
            found.approvals.extend(db.query_all(&query, &conditions, Approval::read)?);
        }
        Ok(found)
    }
}

fn sort_oldest_first(approvals: &mut Vec<Approval>) {
    approvals.sort_by(|a, b| (a.created, &a.id).cmp(&(b.created, &b.id)));
    approvals.dedup_by(|a, b| a.id == b.id);
}

impl Store {
    /// Returns those that can still be decided, oldest first.
    pub fn search_pending_approvals(&self, search: &ApprovalSearch, limit: usize) -> Result<Vec<Approval>> {
        let mut found = self.read(|db| search.find(db, ApprovalStatus::Pending, true, limit))?.approvals;
        sort_oldest_first(&mut found);
        found.truncate(limit);
        Ok(found)
    }

    /// Returns the others, newest first. Among them, those with the status `Pending` have expired.
    pub fn search_past_approvals(
        &self,
        search: &ApprovalSearch,
        statuses: &[ApprovalStatus],
        limit: usize,
    ) -> Result<ApprovalMatches> {
        let mut found = ApprovalMatches::default();
        for status in statuses {
            let more = self.read(|db| search.find(db, *status, false, limit))?;
            found.approvals.extend(more.approvals);
            found.is_partial |= more.is_partial;
        }
        sort_oldest_first(&mut found.approvals);
        found.approvals.reverse();
        found.approvals.truncate(limit);
        Ok(found)
    }

    pub fn approvals_of_run(&self, run_id: &str) -> Result<Vec<Approval>> {
        let query = "SELECT * FROM approvals WHERE run = ? ORDER BY created LIMIT 100";
        self.read(|db| db.query_all(query, [run_id], Approval::read))
    }

    /// Returns those that the call with this audit row asked for.
    pub fn approvals_of_call(&self, call_id: &str) -> Result<Vec<Approval>> {
        self.read(|db| db.query_all("SELECT * FROM approvals WHERE call = ? LIMIT 100", [call_id], Approval::read))
    }
}
