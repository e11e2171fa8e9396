//! Turns the browser's tool specs into tools for the catalog.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Browser, tool_specs};
use crate::domain::{Call, DefinitionSource, Guard, Handler, HandlerEffect, Origin, Output, Scope, Tool, Uses};
use crate::error::Result;
use crate::schema::Schema;
use crate::value::{Value, json};

impl Browser {
    /// Returns the browser's tools. `guard` comes from the connector that serves as the browser, if there is one.
    pub fn tools(self: &Arc<Self>, guard: &Guard) -> impl Iterator<Item = Arc<Tool>> {
        let uses = Arc::new(Uses { inherit: true, ..Uses::default() });
        tool_specs::all().into_iter().map(move |spec| {
            let annotations = json!({ "readOnlyHint": spec.is_read_only, "openWorldHint": true });
            let handler = BrowserToolHandler { browser: self.clone(), is_read_only: spec.is_read_only };
            Arc::new(Tool {
                description: Some(spec.description.to_owned()),
                params: Some(Schema::new(spec.params_schema())),
                uses: Some(uses.clone()),
                timeout: Some(self.settings.timeout.0),
                annotations: annotations.as_object().cloned(),
                guard: guard.clone(),
                handler: Some(Arc::new(handler)),
                ..Tool::new(
                    spec.name.to_owned(),
                    Scope::BuiltIn,
                    DefinitionSource::built_in("(built-in)"),
                    Origin::Browser,
                )
            })
        })
    }
}

struct BrowserToolHandler {
    browser: Arc<Browser>,
    is_read_only: bool,
}

#[async_trait]
impl Handler for BrowserToolHandler {
    fn effect(&self, call: &Call) -> HandlerEffect {
        HandlerEffect::external_call(call, self.is_read_only)
    }

    async fn run(&self, call: Arc<Call>, args: Value) -> Result<Output> {
        tokio::select! {
            result = self.browser.call_tool(&call, &call.tool, args) => result,
            reason = call.stopped() => Err(reason),
        }
    }
}
