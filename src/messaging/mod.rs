//! Talking to the hub in Slack and WhatsApp: questions, approvals and connecting accounts.
//!
//! - An [`adapter::Adapter`] is all that is particular to one service. It turns events into tasks, and sends messages.
//! - A [`task::Task`] is stored before its event is acknowledged. `worker` does the tasks of each queue in order.
//! - `question` asks the agent. The store queues each answer, and `answer` turns it into messages.
//! - `requests` sends approvals and takes decisions, and `delivery` sends every message at most once.
//!
//! `docs/architecture.md` says how to add a service.

mod adapter;
mod answer;
mod attachments;
mod delivery;
mod http;
mod markup;
mod messenger;
mod question;
mod requests;
mod slack;
mod supervisor;
mod task;
mod whatsapp;
mod worker;

pub use slack::manifest as slack_manifest;
pub use supervisor::{check, spawn, status};
pub use whatsapp::WhatsAppWebhook;
