//! The words of the product, and the traits by which a lower floor reaches a higher one.

mod agent;
mod allowlist;
mod browser;
mod call;
mod caller;
mod connector;
mod deferred_approval;
mod definitions;
mod effect;
mod environment;
mod fakes;
mod flow;
mod guard;
mod kind;
mod layout;
mod listed_tool;
mod origin;
mod output;
mod principal;
mod resource;
mod settings;
mod source;
mod surface;
mod tool;
mod tool_name;
mod uses;

pub use agent::{Agent, AgentOptions, AgentTarget, ChatMessage, Model, Provider, Team, Usage};
pub use allowlist::Allowlist;
pub use browser::BrowserSettings;
pub use call::{
    ActiveRun, Call, Dispatcher, Elicitor, Event, Handler, HandlerEffect, Observer, Question, RequestContext,
};
pub use caller::{Caller, Scope};
pub use connector::{Connector, ConnectorTools, OAuthClient, Protocol, RemoteAccess, Transport};
pub use deferred_approval::DeferredApproval;
pub use definitions::{DECLARATIONS, Definitions};
pub use effect::{Effect, Impact, LocalEffect};
pub use environment::{Environment, Variables};
pub use fakes::{FakeRequest, Fakes};
pub use flow::{BranchSpec, Flow, FlowBody, Job, Schedule, StepFunction, StepOptions};
pub use guard::{ApprovalRule, Condition, Guard};
pub use kind::DefinitionKind;
pub use layout::Layout;
pub use listed_tool::ListedTool;
pub use origin::Origin;
pub use output::Output;
pub use principal::Principal;
pub use resource::ResourceTemplate;
pub use settings::{Limits, Settings};
pub use source::Source;
pub use surface::Surface;
pub use tool::{Audience, Tool};
pub use uses::Uses;
