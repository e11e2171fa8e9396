//! Tools written in Rust by a program that embeds the library.

use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::Hub;
use crate::domain::{Call, Caller, DefinitionSource, Handler, HandlerEffect, Origin, Output, Scope, Tool};
use crate::error::Result;
use crate::load::check_name;
use crate::schema::Schema;
use crate::value::Value;

/// A tool written in Rust. It has the built-in scope, so the hub's scripts can override, guard or replace it.
pub struct NativeTool {
    name: String,
    description: String,
    schema: Value,
    run: Box<dyn Fn(Value, Caller) -> BoxFuture<'static, Result<Value>> + Send + Sync>,
}

impl NativeTool {
    /// `schema` is a JSON Schema. `run` gets the arguments, once they are valid under it, and the caller.
    pub fn new<F>(
        name: impl Into<String>,
        description: impl Into<String>,
        schema: Value,
        run: impl Fn(Value, Caller) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Value>> + Send + 'static,
    {
        Self {
            name: name.into(),
            description: description.into(),
            schema,
            run: Box::new(move |args, caller| run(args, caller).boxed()),
        }
    }
}

#[async_trait]
impl Handler for NativeTool {
    fn effect(&self, call: &Call) -> HandlerEffect {
        HandlerEffect::external_call(call, false)
    }

    async fn run(&self, call: Arc<Call>, args: Value) -> Result<Output> {
        (self.run)(args, Caller::clone(&call.context.caller)).await.map(Output::from)
    }
}

impl Hub {
    /// Adds a native tool, or replaces the one of that name.
    ///
    /// # Errors
    /// If its name or its schema is not valid.
    pub fn register(&self, tool: NativeTool) -> Result<()> {
        let name = check_name("tool", &tool.name.clone().into())?;
        let source = DefinitionSource::built_in("(native)");
        let definition = Arc::new(Tool {
            description: Some(tool.description.clone()),
            params: Some(Schema::from_json_schema(tool.schema.clone())?),
            handler: Some(Arc::new(tool)),
            ..Tool::new(name, Scope::BuiltIn, source, Origin::BuiltIn)
        });
        let loader = self.0.loader.lock();
        let mut native_tools = self.0.native_tools.lock();
        native_tools.tools.retain(|other| other.name != definition.name);
        native_tools.tools.push(definition);
        // `publish` locks the native tools itself.
        drop(native_tools);
        self.0.publish(&loader.loaded);
        Ok(())
    }
}
