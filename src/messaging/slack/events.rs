//! Which of Slack's events are for the hub.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::messaging::adapter::{Address, Attachment};
use crate::messaging::task::{Press, Question};
use crate::secrets::Mask;
use crate::store::NewTask;
use crate::value::Value;

static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"<([^<>|]*)(?:\|([^<>]*))?>").expect("the pattern is valid"));

pub fn task_for(envelope: &Value, bot_id: &str, mask: &Mask) -> Option<NewTask> {
    let payload = &envelope["payload"];
    match envelope["type"].as_str()? {
        "events_api" => question(&payload["event"], bot_id, mask).map(Question::into_task),
        "interactive" if payload["type"] == "block_actions" => press(payload).map(Press::into_task),
        _ => None,
    }
}

/// A mention in a direct message comes as two events, which give the same question.
fn question(event: &Value, bot_id: &str, mask: &Mask) -> Option<Question> {
    let (user, channel, id) = (event["user"].as_str()?, event["channel"].as_str()?, event["ts"].as_str()?);
    let is_private = event["channel_type"].as_str().map_or(channel.starts_with('D'), |kind| kind == "im");
    let is_for_the_hub = event["type"] == "app_mention" || (event["type"] == "message" && is_private);
    let is_new_message = matches!(event["subtype"].as_str(), None | Some("file_share" | "thread_broadcast"));
    if !is_for_the_hub || !is_new_message || user == bot_id || event["bot_id"].is_string() {
        return None;
    }
    let thread = event["thread_ts"].as_str().unwrap_or(id);
    let attachment = |file: &Value| Attachment {
        name: file["name"].as_str().unwrap_or("file").into(),
        source: file["url_private_download"].as_str().or(file["url_private"].as_str()).unwrap_or_default().into(),
    };
    Some(Question {
        id: id.into(),
        user: user.into(),
        at: Address { chat: channel.into(), thread: Some(thread.into()), is_private, author: None },
        conversation: format!("slack:{channel}:{thread}"),
        text: mask.text(&plain_text(event["text"].as_str().unwrap_or_default(), bot_id)).into_owned(),
        attachments: event["files"].as_array().into_iter().flatten().map(attachment).collect(),
    })
}

fn press(payload: &Value) -> Option<Press> {
    let action = &payload["actions"][0];
    let value = action["value"].as_str()?.to_owned();
    Some(Press { id: format!("{} {value}", action["action_ts"]), user: payload["user"]["id"].as_str()?.into(), value })
}

/// Returns what the person typed, without the mention of the hub.
fn plain_text(text: &str, bot_id: &str) -> String {
    let text =
        REFERENCE.replace_all(text, |found: &Captures| match (&found[1], found.get(2).map(|label| label.as_str())) {
            (target, _) if target.strip_prefix('@') == Some(bot_id) => String::new(),
            (target, Some(label)) if target.starts_with(['@', '#']) && !label.is_empty() => {
                format!("{}{label}", &target[..1])
            }
            (target, Some(label)) if !label.is_empty() && (target.ends_with(label) || target.starts_with('!')) => {
                label.into()
            }
            (target, Some(label)) if !label.is_empty() => format!("{label} ({target})"),
            (target, _) => target.strip_prefix('!').map_or_else(|| target.into(), |everyone| format!("@{everyone}")),
        });
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").trim().to_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_message_is_read_as_it_was_typed() {
        let sent = "<@UBOT> mail <mailto:a@b.example|a@b.example> in <#C1|ops> <!here> if 1 &lt; 2 &amp;amp; <https://c.example|see> <@U2>";
        let typed = "mail a@b.example in #ops @here if 1 < 2 &amp; see (https://c.example) @U2";
        assert_eq!(super::plain_text(sent, "UBOT"), typed);
    }
}
