//! Changes a request that a provider has rejected, so that one tool or one result does not fail the whole question.
//! These are the rules that depend on the server, and so cannot be known in advance. Each change is made only once.

use std::sync::LazyLock;

use regex::Regex;

use super::client::Client;
use super::format::WireFormat;
use super::responses::Responses;
use crate::agent::failure::pattern;
use crate::agent::model_tools::{self, MAX_TOOLS, TOO_MANY_TOOLS_HINT};
use crate::domain::{Message, Provider};

static IMAGE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bimage|multimodal|\bvision\b|mime type"));
static STALE_REASONING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"signature|thinking.{0,3} block|encrypted.content|reasoning_content|type .reasoning."));
static TOO_MANY_TOOLS: LazyLock<Regex> = LazyLock::new(|| pattern(r"tools\b.*\b128\b|\b128\b.*\b(tools|functions)"));
static TOOL_POSITION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:tools|function_declarations)[.\[](\d+)"));

impl Client<'_> {
    /// Returns whether the next request will differ. `said` is the provider's whole response.
    pub(super) fn adapt(&mut self, said: &str) -> bool {
        self.change_to_responses(said)
            || self.adapt_tool(said)
            || (TOO_MANY_TOOLS.is_match(said) && self.withhold_excess_tools())
            || (STALE_REASONING.is_match(said) && self.drop_reasoning())
            || (IMAGE.is_match(said) && self.withhold_images())
    }

    /// Behind Azure or a proxy, OpenAI's models say when they need the other API.
    fn change_to_responses(&mut self, said: &str) -> bool {
        let model = &self.endpoint.model;
        let may_change = model.api.is_none() && model.provider != Provider::Anthropic;
        if !may_change || !said.contains("/v1/responses") || self.format.route() == Responses.route() {
            return false;
        }
        self.session.warn(&format!("{model} needs the Responses API; `api = \"responses\"` saves a request"));
        self.format = &Responses;
        true
    }

    /// A tool that is rejected is first offered with a simpler schema, and then not at all.
    fn adapt_tool(&mut self, said: &str) -> bool {
        let by_position = TOOL_POSITION.captures_iter(said).last().and_then(|found| found[1].parse().ok());
        let by_name = || self.tools.iter().position(|tool| said.contains(&format!("function '{}'", tool.name)));
        let Some(position) = by_position.or_else(by_name).filter(|position| *position < self.tools.len()) else {
            return false;
        };
        let name = self.tools[position].name.clone();
        let remedy = if self.simplified_tools.contains(&name) {
            self.tools.remove(position);
            "it is withheld"
        } else {
            self.tools[position].params.simplify();
            self.simplified_tools.push(name.clone());
            "its types are given in words"
        };
        self.session.warn(&format!("the model's provider refuses the tool \"{name}\", so {remedy}: {said:.300}"));
        true
    }

    pub(super) fn withhold_excess_tools(&mut self) -> bool {
        let Some(warning) = model_tools::withhold_excess(&mut self.tools, MAX_TOOLS) else { return false };
        self.session.warn(&format!("{warning}; {TOO_MANY_TOOLS_HINT}"));
        true
    }

    /// Reasoning is signed for one account, and at Anthropic also for the instructions, tools and messages before it.
    /// So it goes stale when the hub is edited or the conversation is shortened. The model can go on without it.
    fn drop_reasoning(&self) -> bool {
        let drop_all = |messages: &mut Vec<Message>| messages.iter_mut().filter_map(|one| one.original.take()).count();
        self.session.transcript.edit(drop_all) > 0
    }

    fn withhold_images(&mut self) -> bool {
        let messages = self.session.transcript.for_model();
        if !self.sends_images || !messages.iter().any(Message::has_images) {
            return false;
        }
        self.session.warn(&format!("{} refuses an image, so it gets only the text of results", self.endpoint.model));
        self.sends_images = false;
        true
    }
}
