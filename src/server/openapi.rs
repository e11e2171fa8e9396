//! `/api/openapi.json`: what this caller may use, and nothing else.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;

use super::ServerState;
use super::auth::Bearer;
use crate::domain::{DefinitionKind, ListedTool};

use crate::store::AuditRow;
use crate::value::{self, Map, Value, json};

pub async fn document(State(server): State<Arc<ServerState>>, Bearer(caller): Bearer) -> Json<Value> {
    let snapshot = server.hub.snapshot_for(&caller);
    snapshot.await_connectors(&caller).await;
    let (settings, mut paths, mut schemas) = (&snapshot.catalog().settings, Map::new(), Map::new());
    for listed in snapshot.list(&caller) {
        let flow = DefinitionKind::Flow.unqualify(&listed.name);
        let path = flow.map_or_else(|| format!("/api/tools/{}", listed.name), |flow| format!("/api/flows/{flow}"));
        paths.insert(path, json!({ "post": operation(&listed, if flow.is_some() { "Run" } else { "Answer" }) }));
        schemas.insert(format!("{}.arguments", listed.name), relocated(&listed));
    }
    let listing = json!({ "200": answer("What this caller can call.", json!({ "type": "array", "items": { "type": "object" } })) });
    paths.insert("/api/tools".into(), json!({ "get": { "operationId": "hubrun.tools", "responses": listing } }));
    let run = json!({
        "operationId": "hubrun.run",
        "parameters": [{ "name": "id", "in": "path", "required": true, "schema": { "type": "string" } }],
        "responses": { "200": answer("The run, with its steps.", reference("Run")), "default": answer("Why not.", reference("Answer")) },
    });
    paths.insert("/api/runs/{id}".into(), json!({ "get": run }));

    let text = json!({ "type": ["string", "null"] });
    let answer = json!({ "outcome": { "enum": AuditRow::OUTCOMES }, "value": {}, "error": text, "approval": text });
    let statuses = ["running", "waiting", "done", "failed", "cancelled"];
    let run = json!({ "id": { "type": "string" }, "status": { "enum": statuses }, "value": {}, "error": text, "approval": text });
    schemas.insert("Answer".into(), json!({ "type": "object", "properties": answer, "required": ["outcome"] }));
    schemas.insert("Run".into(), json!({ "type": "object", "properties": run, "required": ["id", "status"] }));
    Json(json!({
        "openapi": "3.1.0",
        "info": { "title": settings.name, "description": settings.description.as_deref().unwrap_or_default(), "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": { "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } }, "schemas": schemas },
    }))
}

fn operation(listed: &ListedTool, shape: &str) -> Value {
    json!({
        "operationId": listed.name,
        "description": listed.description,
        "requestBody": { "content": { "application/json": { "schema": reference(&format!("{}.arguments", listed.name)) } } },
        "responses": {
            "200": answer("It is done.", reference(shape)),
            "202": answer("It waits, for the approval that it names or for a time.", reference(shape)),
            "422": answer("It failed.", reference(shape)),
            "default": answer("It was refused, its arguments are wrong, or it did not end.", reference("Answer")),
        },
    })
}

/// A schema's references to its own parts must now lead to where it stands in the document.
fn relocated(listed: &ListedTool) -> Value {
    let (mut schema, home) = (listed.params.json().clone(), format!("#/components/schemas/{}.arguments/", listed.name));
    _ = value::rewrite_strings(&mut schema, &mut |text| {
        Ok(text.strip_prefix("#/").map_or_else(|| text.to_owned(), |rest| format!("{home}{rest}")))
    });
    schema
}

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

fn answer(description: &str, schema: Value) -> Value {
    json!({ "description": description, "content": { "application/json": { "schema": schema } } })
}
