//! The core types that all higher layers share, and the traits through which a lower layer calls a higher one.
//!
//! - [`Definitions`] is what one file declares: the hub's [`Settings`], and each [`Tool`], [`Flow`], [`Agent`],
//!   [`Team`] and [`Connector`]. A tool has a [`Scope`], a [`Guard`] and its [`Uses`].
//! - [`Caller`] is who makes a call: a [`Principal`] on a [`Surface`].
//! - [`Call`] is one execution of a tool. It shares a [`RequestContext`] with its nested calls, reports each [`Event`],
//!   and ends with an [`Output`] or an error.
//! - [`Handler`] is how the gate runs a tool, and [`Dispatcher`] is how a running call reaches the rest of the hub.
//! - [`Effect`] is an action outside the script. Under `hubrun test`, [`Fakes`] replace it.
//! - [`Job`] is how a flow's script uses its journal.
//! - [`Layout`] and [`Environment`] are the hub's folder and its variables.

mod agent;
mod agent_request;
mod allowlist;
mod api;
mod auth;
mod browser;
mod call;
mod caller;
mod client;
mod client_credentials;
mod connector;
mod conversation;
mod deferred_approval;
mod definitions;
mod effect;
mod elicitation;
mod environment;
mod event;
mod fakes;
mod flow;
mod guard;
mod handler;
mod job;
mod kind;
mod layout;
mod limits;
mod listed_tool;
mod message;
mod messaging;
mod model;
mod origin;
mod output;
mod principal;
mod resource;
mod resumption;
mod scope;
mod settings;
mod source;
mod surface;
mod tool;
pub mod tool_name;
mod trigger;
mod uses;
mod webhook;

pub use agent::{Agent, Team};
pub use agent_request::{AgentOptions, AgentTarget, ChatMessage};
pub use allowlist::Allowlist;
pub use api::{ApiSettings, SpecLocation};
pub use auth::{AllowRule, AuthSettings, Identity};
pub use browser::BrowserSettings;
pub use call::{ActiveRun, Call, Dispatcher, RequestContext};
pub use caller::Caller;
pub use client::{ClientRequest, LogLevel};
pub use client_credentials::ClientCredentials;
pub use connector::{Connector, ConnectorTools, OAuthClient, Protocol, RemoteAccess, Transport};
pub use conversation::{ConversationId, HeldCall, ResumedCall};
pub use deferred_approval::DeferredApproval;
pub use definitions::{DECLARATIONS, Definitions};
pub use effect::{Effect, Impact, LocalEffect};
pub use elicitation::{Elicitor, Question};
pub use environment::{Environment, SMTP_FROM_VARIABLE, SMTP_URL_VARIABLE, Variables, refers_to_variable};
pub use event::{Event, Observer};
pub use fakes::{FakeRequest, Fakes};
pub use flow::{Flow, Schedule};
pub use guard::{ApprovalRule, Condition, Guard};
pub use handler::{Handler, HandlerEffect};
pub use job::{BranchSpec, FlowBody, Job, StepFunction, StepOptions};
pub use kind::DefinitionKind;
pub use layout::Layout;
pub use limits::Limits;
pub use listed_tool::ListedTool;
pub use message::{FinishReason, Message, OriginalReply, Role, ToolCall, ToolFile, ToolImage, ToolResult};
pub use messaging::{Service, ServiceSettings};
pub use model::{Model, OpenAiApi, Provider, Reasoning, TokenUsage};
pub use origin::Origin;
pub use output::Output;
pub use principal::Principal;
pub use resource::ResourceTemplate;
pub use scope::Scope;
pub use settings::Settings;
pub use source::DefinitionSource;
pub use surface::Surface;
pub use tool::{Audience, Tool};
pub use trigger::{Trigger, TriggerKind};
pub use uses::{Uses, has_path_traversal};
pub use webhook::{Scheme, Verification, Verifier, Webhook};
