//! The manifest from which Slack creates the hub's app.

use crate::domain::Settings;
use crate::value::{Value, json};

pub const SCOPES: [&str; 8] = [
    "app_mentions:read",
    "chat:write",
    "files:read",
    "files:write",
    "im:history",
    "reactions:write",
    "users:read",
    "users:read.email",
];

pub fn manifest(settings: &Settings) -> Value {
    let description = settings.description.as_deref().unwrap_or("Ask the hub, and decide its requests.");
    // Slack allows few characters in a bot's name.
    let handle: String = settings
        .name
        .to_lowercase()
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() { c } else { '-' })
        .take(35)
        .collect();
    json!({
        "display_information": { "name": format!("{:.35}", settings.name), "description": format!("{description:.140}") },
        "features": {
            "app_home": { "messages_tab_enabled": true, "messages_tab_read_only_enabled": false },
            "bot_user": { "display_name": handle, "always_online": true },
        },
        "oauth_config": { "scopes": { "bot": SCOPES } },
        "settings": {
            "event_subscriptions": { "bot_events": ["app_mention", "message.im"] },
            "interactivity": { "is_enabled": true },
            "socket_mode_enabled": true,
            "token_rotation_enabled": false,
        },
    })
}
