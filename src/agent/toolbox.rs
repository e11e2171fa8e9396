//! The tools of one agent at work, as its model sees them. Every provider calls them through here.

use std::sync::Arc;

use crate::domain::{Call, ListedTool, Output};
use crate::error::{Error, ErrorKind, Result};
use crate::secrets::Mask;
use crate::value::{self, Value};

const CODE_MODE: [&str; 2] = ["find_tools", "run_lua"];
/// An agent that has those two and more tools than this is shown only those two.
const MOST_SHOWN_IN_CODE_MODE: usize = 40;

pub struct Toolbox {
    call: Arc<Call>,
    /// What the model is shown.
    pub tools: Vec<ListedTool>,
    /// What it may call too, and has to find first.
    unshown: Vec<ListedTool>,
    halt: tokio::sync::SetOnce<Error>,
}

/// What goes back to the model.
pub struct Reply {
    pub text: String,
    /// Each one's media type and base64.
    pub images: Vec<(String, String)>,
    pub is_error: bool,
}

impl Toolbox {
    pub async fn open(call: &Arc<Call>) -> Result<Arc<Self>> {
        let all = call.context.hub.list_tools(call).await?;
        let is_for_code = |tool: &ListedTool| CODE_MODE.contains(&tool.name.as_str());
        let shows_all = all.len() <= MOST_SHOWN_IN_CODE_MODE
            || all.iter().filter(|tool| is_for_code(tool)).count() < CODE_MODE.len();
        let (tools, unshown) = all.into_iter().partition(|tool| shows_all || is_for_code(tool));
        Ok(Arc::new(Self { tools, unshown, call: call.clone(), halt: Default::default() }))
    }

    pub fn find(&self, name: &str) -> Option<&ListedTool> {
        self.tools.iter().chain(&self.unshown).find(|tool| tool.name == name)
    }

    /// Waits for what ends the agent's work and is not the model's to handle.
    pub async fn halted(&self) -> Error {
        self.halt.wait().await.clone()
    }

    pub fn halt(&self) -> Option<Error> {
        self.halt.get().cloned()
    }

    /// Arguments that are not JSON reach the gate as text, so that the try is refused and recorded.
    pub async fn use_with_text(&self, name: &str, args: &str) -> Reply {
        match serde_json::from_str(if args.trim().is_empty() { "{}" } else { args }) {
            Ok(args) => self.use_tool(name, args).await,
            Err(error) => {
                let mut reply = self.use_tool(name, format!("(not JSON: {error})").into()).await;
                reply.text += &*format!("\nThe arguments were not valid JSON: {error}. Call the tool again.");
                reply
            }
        }
    }

    pub async fn use_tool(&self, name: &str, args: Value) -> Reply {
        let (context, mut shown) = (&self.call.context, args.clone());
        if let Some(tool) = self.find(name) {
            tool.params.visit_secrets(&mut shown, &mut |secret| *secret = Mask::placeholder());
        }
        let result = self.call.call_for_model(name, args, &context.mask.value(shown)).await;
        // In a run nobody is there to read of an approval, so the step waits for it.
        if let (Err(hold), Some(_)) = (&result, &context.run)
            && hold.kind() == ErrorKind::Held
        {
            _ = self.halt.set(hold.clone());
        }
        let text = result.as_ref().map_or_else(|error| format!("{}: {error}", error.kind().as_str()), Output::text);
        let image = |block: &Value| {
            Some((block["mimeType"].as_str()?.to_owned(), block["data"].as_str()?.to_owned()))
                .filter(|_| block["type"] == "image")
        };
        Reply {
            text: value::truncate(
                if text.is_empty() { "(no output)" } else { &text },
                context.hub.limits().model_result.0,
            )
            .into_owned(),
            images: result.iter().flat_map(|output| output.content.iter().flatten()).filter_map(image).collect(),
            is_error: result.is_err(),
        }
    }
}
