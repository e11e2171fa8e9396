//! The built-in `connect_account` tool, by which an agent gets a person a link to connect their account.

use std::sync::{Arc, Weak};

use async_trait::async_trait;

use super::{Hub, HubState};
use crate::domain::{Audience, Call, DefinitionSource, Handler, HandlerEffect, Impact, Origin, Output, Scope, Tool};
use crate::error::Result;
use crate::schema::Schema;
use crate::value::{Value, json};

pub(super) fn connect_account_tool(state: &Arc<HubState>) -> Arc<Tool> {
    let description =
        "Get a link by which the person connects their own account to a service. Give them the link as it is.";
    let params = json!({
        "type": "object",
        "properties": { "app": { "type": "string", "description": "The service's name" } },
        "required": ["app"],
        "additionalProperties": false,
    });
    Arc::new(Tool {
        description: Some(description.into()),
        params: Some(Schema::new(params)),
        audience: Audience::PersonsAgent,
        handler: Some(Arc::new(ConnectAccount(Arc::downgrade(state)))),
        ..Tool::new("connect_account".into(), Scope::BuiltIn, DefinitionSource::built_in("(built-in)"), Origin::BuiltIn)
    })
}

struct ConnectAccount(Weak<HubState>);

#[async_trait]
impl Handler for ConnectAccount {
    /// A link changes nothing until the person opens it.
    fn effect(&self, _: &Call) -> HandlerEffect {
        HandlerEffect::Local(Impact::ReadOnly)
    }

    async fn run(&self, call: Arc<Call>, args: Value) -> Result<Output> {
        let hub = Hub::upgrade(&self.0)?;
        let caller = &call.context.caller;
        let app = hub.personal_connector(caller, args["app"].as_str().unwrap_or_default())?;
        let is_connected = hub.store().connections()?.connected_since(caller.name(), &app.name).is_some();
        let text = if is_connected {
            format!("{} is already connected.", app.name)
        } else {
            let console_url = hub.store().console_url();
            let path = hub.connect_link(caller, &app)?;
            format!("To connect {}, open {console_url}{path}", app.name)
        };
        Ok(Value::from(text).into())
    }
}
