//! A server's questions, passed on to whoever made the call.

use crate::domain::RequestContext;
use crate::error::{Error, Result};
use crate::schema::Schema;
use crate::value::{self, Value, json};

/// The `ElicitResult` for an elicitation's `params`. A question that cannot be put counts as dismissed.
pub(super) async fn answer(context: Option<&RequestContext>, name: &str, params: &Value) -> Value {
    let fields = Schema::from_json_schema(params["requestedSchema"].clone());
    let (Some(context), Ok(fields)) = (context, fields) else { return json!({ "action": "cancel" }) };
    match context.elicit(name.to_owned(), &value::text(&params["message"]), fields).await {
        Ok(Some(content)) => json!({ "action": "accept", "content": content }),
        Ok(None) => json!({ "action": "decline" }),
        Err(_) => json!({ "action": "cancel" }),
    }
}

/// The `inputResponses` for a result's `inputRequests`.
pub(super) async fn answer_all(context: &RequestContext, requests: &Value) -> Result<rmcp::model::InputResponses> {
    let mut answers = rmcp::model::InputResponses::new();
    for (name, request) in requests.as_object().into_iter().flatten() {
        if request["method"] != "elicitation/create" {
            return Err(Error::failed(format!(
                "the server asked for {}, which the hub does not offer",
                request["method"]
            )));
        }
        answers.insert(name.clone(), answer(Some(context), name, &request["params"]).await);
    }
    Ok(answers)
}
