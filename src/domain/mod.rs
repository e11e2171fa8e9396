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
mod kind;
mod layout;
mod output;
mod resource;
mod settings;
mod uses;

pub use agent::{Agent, Brief, Model, Provider, Said, Seat, Team, Usage};
pub use allowlist::Allowlist;
pub use browser::BrowserSettings;
pub use call::{ActiveRun, Asker, Call, Dispatch, Event, Handler, HandlerEffect, Observer, Question, Task};
pub use caller::{Caller, Scope};
pub use connector::{Connector, OAuthClient, Offer, Protocol, RemoteAccess, Transport};
pub use deferred_approval::DeferredApproval;
pub use definitions::{Approval, Audience, Condition, DECLARATIONS, Definitions, Guard, Listed, Origin, Source, Tool};
pub use effect::{Effect, Impact, LocalEffect};
pub use environment::{Environment, Variables};
pub use fakes::{FakeRequest, Fakes};
pub use flow::{Body, Closure, Flow, Job, Schedule, StepOptions, Wanted};
pub use kind::DefinitionKind;
pub use layout::Layout;
pub use output::Output;
pub use resource::Address;
pub use settings::{Limits, Settings};
pub use uses::Uses;
