//! Forwards a server's elicitations to whoever made the call.

use crate::domain::RequestContext;
use crate::error::{Error, Result};
use crate::schema::Schema;
use crate::value::{self, Map, Value, json};

/// Returns the `ElicitResult` for an elicitation's `params`. One that cannot be forwarded counts as cancelled.
pub(super) async fn answer(context: Option<&RequestContext>, name: &str, params: &Value) -> Value {
    let schema = Schema::from_json_schema(params["requestedSchema"].clone());
    let (Some(context), Ok(schema)) = (context, schema) else { return json!({ "action": "cancel" }) };
    match context.elicit(name.to_owned(), &value::text(&params["message"]), schema).await {
        Ok(Some(content)) => json!({ "action": "accept", "content": content }),
        Ok(None) => json!({ "action": "decline" }),
        Err(_) => json!({ "action": "cancel" }),
    }
}

/// Returns the `inputResponses` for a result's `inputRequests`.
pub(super) async fn answer_all(context: &RequestContext, requests: &Value) -> Result<Map> {
    let mut responses = Map::new();
    for (name, request) in requests.as_object().into_iter().flatten() {
        let method = &request["method"];
        if method != "elicitation/create" {
            return Err(Error::failed(format!("the server asked for {method}, which the hub does not offer")));
        }
        responses.insert(name.clone(), answer(Some(context), name, &request["params"]).await);
    }
    Ok(responses)
}
