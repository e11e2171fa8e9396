//! `/v1/models`: the names that a caller may ask for.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::response::Response;

use super::errors;
use crate::domain::Caller;
use crate::error::Error;
use crate::hub::Hub;
use crate::server::ServerState;
use crate::server::auth::Bearer;
use crate::value::{Value, json};

/// The model of the caller's first agent, without that agent's tools and instructions. A front end can send it
/// requests for a title or tags, which quote the conversation and would make the agent repeat its calls.
const NO_TOOLS: &str = "no-tools";

/// If `id` is [`NO_TOOLS`], returns the agent whose model answers. An agent of that name wins.
pub fn agent_without_tools(hub: &Hub, caller: &Caller, id: &str) -> Option<String> {
    let targets = (id == NO_TOOLS).then(|| hub.chat_targets(caller))?;
    targets.first().filter(|_| targets.iter().all(|name| name != NO_TOOLS)).cloned()
}

fn model_ids(hub: &Hub, caller: &Caller) -> Vec<String> {
    let mut ids = hub.chat_targets(caller);
    ids.extend(agent_without_tools(hub, caller, NO_TOOLS).map(|_| NO_TOOLS.to_owned()));
    ids
}

fn to_model(id: String) -> Value {
    json!({ "id": id, "object": "model", "created": 0, "owned_by": "hubrun" })
}

pub async fn list(State(server): State<Arc<ServerState>>, Bearer(caller): Bearer) -> Json<Value> {
    let models: Value = model_ids(&server.hub, &caller).into_iter().map(to_model).collect();
    Json(json!({ "object": "list", "data": models }))
}

pub async fn retrieve(
    State(server): State<Arc<ServerState>>,
    Bearer(caller): Bearer,
    Path(id): Path<String>,
) -> Result<Json<Value>, Response> {
    if model_ids(&server.hub, &caller).contains(&id) {
        return Ok(Json(to_model(id)));
    }
    Err(errors::response(&server.hub.mask().error(Error::denied(format!("there is no agent \"{id:.100}\"")))))
}
