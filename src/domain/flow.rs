//! The definition of a flow.

use std::sync::Arc;
use std::time::Duration;

use croner::Cron;
use jiff::tz::TimeZone;

use super::{Caller, DefinitionSource, FlowBody, Principal, Surface, Uses, Webhook};
use crate::error::Error;
use crate::schema::Schema;

pub struct Flow {
    pub name: String,
    pub source: DefinitionSource,
    pub description: String,
    pub params: Arc<Schema>,
    pub uses: Arc<Uses>,
    pub restricted: Vec<String>,
    pub schedule: Option<Schedule>,
    pub run_as: Option<String>,
    pub webhook: Option<Webhook>,
    /// Whether a call may start it, if it says so. The default is yes.
    pub callable: Option<bool>,
    pub concurrency: Option<u32>,
    pub timeout: Option<Duration>,
    pub body: Arc<dyn FlowBody>,
    pub disabled: Option<Error>,
}

impl Flow {
    /// Returns the caller of a run that a schedule or a webhook starts.
    pub fn unattended_caller(&self) -> Caller {
        let principal = match &self.run_as {
            Some(name) => Principal::from(name.clone()),
            None => Principal::workflow(&self.name),
        };
        Caller::on_surface(principal, Surface::Workflow)
    }
}

#[derive(Clone)]
pub struct Schedule {
    pub text: String,
    pub cron: Cron,
    pub zone: TimeZone,
}
