//! A server's tools as the hub's own: their names, their schemas, and calling them.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use rmcp::ServiceError;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, CancelledNotificationParam, ClientRequest, ServerResult,
};
use rmcp::service::PeerRequestOptions;
use rmcp::transport::DynamicTransportError;
use rmcp::transport::streamable_http_client::StreamableHttpError;

use super::link::Server;
use super::session::{Session, unauthorized};
use super::{Supervisor, questions};
use crate::domain::{BrowserSettings, Call, Connector, ConnectorTools, Handler, HandlerEffect, Origin, Output, Tool};
use crate::error::{Context, Error, ErrorKind, Result, root_cause};
use crate::schema::Schema;
use crate::value::{self, Map, Value, json};

const MOST_ROUNDS: usize = 10;

/// One of a server's tools.
pub(super) struct Remote {
    /// What the server calls it.
    own_name: String,
    name: String,
    description: String,
    params: Arc<Schema>,
    annotations: Option<Map>,
}

pub(super) async fn list(server: &Server, session: &Session) -> Result<Vec<Remote>> {
    if session.peer.peer_info().is_some_and(|info| info.capabilities.tools.is_none()) {
        return Ok(Vec::new());
    }
    let listed = match session.peer.list_all_tools().await {
        Err(ref failure) if let Some(challenge) = failure.auth_challenge() => return Err(server.challenged(challenge)),
        listed => listed.context(|| "it did not list its tools")?,
    };
    let server = &server.name;
    let names = names(server, &listed.iter().map(|tool| &*tool.name).collect::<Vec<_>>());
    let remote = |(tool, name): (rmcp::model::Tool, String)| {
        let withheld = |error: &Error| {
            tracing::warn!("the tool {:?} of the connector \"{server}\" is withheld: {error}", tool.name)
        };
        let params = Schema::from_json_schema(plain_root(Map::clone(&tool.input_schema), &name).into())
            .inspect_err(withheld)
            .ok()?;
        let (description, annotations) =
            (tool.description.unwrap_or_default().into_owned(), json!(tool.annotations).as_object().cloned());
        Some(Remote { own_name: tool.name.into_owned(), name, description, params, annotations })
    };
    Ok(listed.into_iter().zip(names).filter_map(remote).collect())
}

/// Legal names of at most 64 characters. One that had to be cut, or that would be another tool's, ends in
/// a hash of the server's own name for it, so it stays the same from one start to the next.
fn names(server: &str, own_names: &[&str]) -> Vec<String> {
    let legal =
        |own: &str| format!("{}{server}__{}", Connector::PREFIX, own.replace(|c| !Tool::is_name_character(c), "_"));
    let mut takers = HashMap::<_, usize>::new();
    own_names.iter().for_each(|own| *takers.entry(legal(own)).or_default() += 1);
    let name = |own: &&str| match legal(own) {
        name if name.len() <= Tool::MAX_NAME_LENGTH && (name.ends_with(own) || takers[&name] == 1) => name,
        name => format!("{name:.width$}_{:.6}", value::digest([own]), width = Tool::MAX_NAME_LENGTH - 7),
    };
    own_names.iter().map(name).collect()
}

/// Model providers refuse a whole list of tools if one schema has a choice at its root. The choices' fields
/// are offered side by side instead, and the server still checks how they combine.
fn plain_root(mut schema: Map, name: &str) -> Map {
    for keyword in ["anyOf", "oneOf", "allOf"] {
        let Some(Value::Array(choices)) = schema.shift_remove(keyword) else { continue };
        tracing::warn!("the schema of {name} has `{keyword}` at its root, so it is offered as one plain object");
        let mut properties = schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
        for (field, part) in choices.iter().filter_map(|choice| choice["properties"].as_object()).flatten() {
            let merged = properties.entry(field).or_insert_with(|| part.clone());
            if merged != part {
                *merged = json!({ "anyOf": [merged, part] });
            }
        }
        schema.extend([("type".into(), "object".into()), ("properties".into(), properties.into())]);
        schema.shift_remove("additionalProperties");
    }
    schema
}

impl Supervisor {
    pub fn connector_tools(self: &Arc<Self>, connector: &Arc<Connector>) -> ConnectorTools {
        let tool = |remote: &Remote| {
            let listed_in = |list: &crate::domain::Allowlist| {
                [&remote.own_name, &remote.name].iter().any(|name| list.matches(name))
            };
            let read_only =
                remote.annotations.as_ref().is_some_and(|hints| hints.get("readOnlyHint") == Some(&Value::Bool(true)));
            let runs_code_on_host =
                connector.name == BrowserSettings::CONNECTOR && remote.own_name.starts_with("browser_run_code");
            (!runs_code_on_host && connector.only.as_ref().is_none_or(listed_in)).then(|| {
                Arc::new(Tool {
                    name: remote.name.clone(),
                    origin: Origin::Connector { server: connector.name.clone(), relayed: listed_in(&connector.relay) },
                    description: Some(remote.description.clone()),
                    params: Some(remote.params.clone()),
                    annotations: remote.annotations.clone(),
                    handler: Some(Arc::new(Relay { link: self.clone(), own_name: remote.own_name.clone(), read_only })),
                    disabled: None,
                    ..Tool::clone(&connector.placeholder)
                })
            })
        };
        let status = self.status();
        let tools = status.tools.as_ref().map(|tools| tools.iter().filter_map(tool).collect());
        ConnectorTools {
            connector: connector.clone(),
            tools: tools.ok_or_else(|| status.unavailable_error(&connector.name)),
        }
    }
}

struct Relay {
    link: Arc<Supervisor>,
    own_name: String,
    read_only: bool,
}

#[async_trait]
impl Handler for Relay {
    fn effect(&self, call: &Call) -> HandlerEffect {
        HandlerEffect::external_call(call, self.read_only)
    }

    async fn run(&self, call: Arc<Call>, args: Value) -> Result<Output> {
        let mut params = CallToolRequestParams::new(self.own_name.clone())
            .with_arguments(args.as_object().cloned().unwrap_or_default());
        for _ in 0..MOST_ROUNDS {
            // Only a request that the server is known not to have taken is sent again.
            let result = match self.send(&call, &params).await? {
                Ok(result) => result,
                Err(_not_taken) => {
                    self.send(&call, &params).await?.map_err(|error| error.with_kind(ErrorKind::Failed))?
                }
            };
            match result {
                ServerResult::CallToolResult(result) => return output(result),
                ServerResult::InputRequiredResult(asked) => {
                    let answers = questions::answer_all(&call.context, &json!(asked.input_requests)).await?;
                    (params.input_responses, params.request_state) =
                        (Some(answers).filter(|answers| !answers.is_empty()), asked.request_state);
                }
                _ => return Err(Error::failed("the server answered with a task, which the hub cannot follow")),
            }
        }
        Err(Error::failed(format!("the server asked for more input over {MOST_ROUNDS} times")))
    }
}

pub(super) fn output(result: CallToolResult) -> Result<Output> {
    let blocks = result.content.iter().map(|block| json!(block)).collect::<Vec<_>>();
    let mut output = Output { value: Value::Null, content: Some(blocks) };
    if result.is_error == Some(true) {
        return Err(Error::failed(output.text()));
    }
    output.value = result.structured_content.unwrap_or_else(|| output.text().into());
    output.content = output.content.filter(|blocks| !blocks.is_empty());
    Ok(output)
}

impl Relay {
    /// The inner error says that the server did not take the request.
    async fn send(&self, call: &Call, params: &CallToolRequestParams) -> Result<Result<ServerResult>> {
        let session = tokio::select! {
            biased;
            session = self.link.session() => session?,
            reason = call.stopped() => return Err(reason),
        };
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(params.clone()));
        let sent = match session.peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await {
            Ok(sent) => sent,
            Err(_) => return Ok(Err(Error::failed("the connection to the server has closed"))),
        };
        let (id, progress, watching) = (sent.id.clone(), sent.progress_token.clone(), &session.listener.watching);
        watching.lock().insert(progress.clone(), call.context.clone());
        let answer = tokio::select! {
            biased;
            answer = sent.await_response() => Ok(answer),
            reason = call.stopped() => Err(reason),
        };
        watching.lock().remove(&progress);
        match answer {
            Ok(Ok(result)) => Ok(Ok(result)),
            Ok(Err(ServiceError::McpError(error))) => Err(Error::failed(error.message)),
            Ok(Err(failure)) => {
                let challenged = failure.auth_challenge().map(|challenge| self.link.server.challenged(challenge));
                if let Some(too_few_scopes) = challenged.clone().filter(|_| !failure.is_authorization_required()) {
                    return Err(too_few_scopes.with_kind(ErrorKind::Failed));
                }
                let (error, maybe_taken) = match &failure {
                    _ if failure.is_authorization_required() => (challenged.unwrap_or_else(unauthorized), false),
                    ServiceError::TransportSend(error) => transport_failure(error),
                    other => (Error::failed(other.to_string()), true),
                };
                session.give_up(error.clone());
                let in_doubt = "the server may or may not have done this, so it was not sent again";
                if maybe_taken { Err(error.with_kind(ErrorKind::Unknown).about(in_doubt)) } else { Ok(Err(error)) }
            }
            Err(reason) => {
                _ = session
                    .peer
                    .notify_cancelled(CancelledNotificationParam::new(Some(id), Some(reason.message().into())))
                    .await;
                Err(reason)
            }
        }
    }
}

/// What went wrong, without the URL, which may hold a key; and whether the message may have arrived all the same.
pub(super) fn transport_failure(failure: &DynamicTransportError) -> (Error, bool) {
    let http = match failure.error.downcast_ref() {
        Some(StreamableHttpError::<reqwest::Error>::Client(error)) => Some(error),
        _ => failure.error.downcast_ref::<reqwest::Error>(),
    };
    match http.map(|error| (error, error.status().map(|status| status.as_u16()))) {
        Some((_, Some(401))) => (unauthorized(), false),
        Some((_, Some(status))) => (Error::failed(format!("the server answered with status {status}")), status != 404),
        Some((error, None)) if error.is_connect() => {
            (Error::failed(format!("it cannot be reached: {}", root_cause(error))), false)
        }
        Some((error, None)) => (Error::failed(root_cause(error)), true),
        None => (Error::failed(root_cause(&*failure.error)), true),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_legal_short_distinct_and_stable() {
        let (long, longer) = ("x".repeat(55), "x".repeat(56));
        let given = names("tickets", &["a.b", "a_b", "c.d", &long, &longer]);
        assert_eq!(given[1..3], ["mcp__tickets__a_b", "mcp__tickets__c_d"]);
        assert!(
            given[0].starts_with("mcp__tickets__a_b_") && given[3].len() == 64 && given[3] != given[4],
            "{given:?}"
        );
        assert_eq!(names("tickets", &[&long])[0], given[3]);
    }
}
