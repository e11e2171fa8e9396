//! `/api/openapi.json`: describes what this caller may use, and nothing else.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;

use super::ServerState;
use super::api_runs::MAX_PAGE_SIZE;
use super::auth::Bearer;
use crate::domain::{DefinitionKind, ListedTool};
use crate::store::AuditRow;
use crate::value::{self, Map, Value, json};

pub async fn document(State(server): State<Arc<ServerState>>, Bearer(caller): Bearer) -> Json<Value> {
    let snapshot = server.hub.snapshot_for(&caller);
    snapshot.await_connectors(&caller).await;
    let tools = snapshot.list(&caller);
    let settings = &snapshot.catalog().settings;
    Json(json!({
        "openapi": "3.1.0",
        "info": {
            "title": settings.name,
            "description": settings.description.as_deref().unwrap_or_default(),
            "version": env!("CARGO_PKG_VERSION"),
        },
        "security": [{ "token": [] }],
        "paths": paths(&tools),
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "schemas": schemas(&tools),
        },
    }))
}

fn paths(tools: &[ListedTool]) -> Map {
    let mut paths = Map::new();
    for tool in tools {
        let (path, response_schema) = match DefinitionKind::Flow.unqualify(&tool.name) {
            Some(flow) => (format!("/api/flows/{flow}"), "Run"),
            None => (format!("/api/tools/{}", tool.name), "Answer"),
        };
        paths.insert(path, json!({ "post": call_operation(tool, response_schema) }));
    }
    paths.insert("/api/tools".into(), json!({ "get": list_tools_operation() }));
    let filters = [query_parameter("flow", json!({ "type": "string" })), query_parameter("status", run_status())];
    paths.insert("/api/runs".into(), json!({ "get": list_operation("runs", schema_ref("Run"), &filters) }));
    paths.insert("/api/runs/{id}".into(), json!({ "get": run_operation("hubrun.run") }));
    paths.insert("/api/runs/{id}/cancel".into(), json!({ "post": run_operation("hubrun.cancel") }));
    let approval = json!({ "type": "object" });
    paths.insert("/api/approvals".into(), json!({ "get": list_operation("approvals", approval, &[]) }));
    paths
}

fn call_operation(tool: &ListedTool, response_schema: &str) -> Value {
    let arguments = schema_ref(&arguments_schema_name(tool));
    json!({
        "operationId": tool.name,
        "description": tool.description,
        "requestBody": { "content": { "application/json": { "schema": arguments } } },
        "responses": {
            "200": response("It is done.", schema_ref(response_schema)),
            "202": response("It waits, for the approval that it names or for a time.", schema_ref(response_schema)),
            "422": response("It failed.", schema_ref(response_schema)),
            "default": response("It was refused, its arguments are wrong, or it did not end.", schema_ref("Answer")),
        },
    })
}

fn list_tools_operation() -> Value {
    let schema = json!({ "type": "array", "items": { "type": "object" } });
    json!({ "operationId": "hubrun.tools", "responses": { "200": response("What this caller can call.", schema) } })
}

fn query_parameter(name: &str, schema: Value) -> Value {
    json!({ "name": name, "in": "query", "schema": schema })
}

fn run_status() -> Value {
    json!({ "enum": ["running", "waiting", "done", "failed", "cancelled"] })
}

fn list_operation(name: &str, item: Value, filters: &[Value]) -> Value {
    let paging = [
        query_parameter("limit", json!({ "type": "integer", "minimum": 1, "maximum": MAX_PAGE_SIZE })),
        query_parameter("cursor", json!({ "type": "string", "description": "The previous page's `next`." })),
    ];
    let properties = json!({ name: { "type": "array", "items": item }, "next": { "type": ["string", "null"] } });
    json!({
        "operationId": format!("hubrun.{name}"),
        "parameters": ([filters, &paging].concat()),
        "responses": {
            "200": response("One page.", json!({ "type": "object", "properties": properties })),
            "default": response("Why not.", schema_ref("Answer")),
        },
    })
}

fn run_operation(id: &str) -> Value {
    json!({
        "operationId": id,
        "parameters": [{ "name": "id", "in": "path", "required": true, "schema": { "type": "string" } }],
        "responses": {
            "200": response("The run, with its steps.", schema_ref("Run")),
            "default": response("Why not.", schema_ref("Answer")),
        },
    })
}

fn schemas(tools: &[ListedTool]) -> Map {
    let mut schemas: Map = tools.iter().map(|tool| (arguments_schema_name(tool), arguments_schema(tool))).collect();
    let nullable_string = json!({ "type": ["string", "null"] });
    let answer = json!({
        "outcome": { "enum": AuditRow::OUTCOMES },
        "value": {},
        "error": nullable_string,
        "approval": nullable_string,
    });
    let run = json!({
        "id": { "type": "string" },
        "status": run_status(),
        "value": {},
        "error": nullable_string,
        "approval": nullable_string,
    });
    schemas.insert("Answer".into(), json!({ "type": "object", "properties": answer, "required": ["outcome"] }));
    schemas.insert("Run".into(), json!({ "type": "object", "properties": run, "required": ["id", "status"] }));
    schemas
}

fn arguments_schema_name(tool: &ListedTool) -> String {
    format!("{}.arguments", tool.name)
}

/// Returns the tool's parameter schema, with its internal references rewritten for its place in the document.
fn arguments_schema(tool: &ListedTool) -> Value {
    let mut schema = tool.params.json().clone();
    let base = format!("#/components/schemas/{}/", arguments_schema_name(tool));
    _ = value::rewrite_strings(&mut schema, &mut |text| match text.strip_prefix("#/") {
        Some(pointer) => Ok(format!("{base}{pointer}")),
        None => Ok(text.to_owned()),
    });
    schema
}

fn schema_ref(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

fn response(description: &str, schema: Value) -> Value {
    json!({ "description": description, "content": { "application/json": { "schema": schema } } })
}
