//! The messaging services in which people can talk to the hub, and the hub's settings for each.

use serde::{Deserialize, Serialize};

use super::Surface;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Service {
    Slack,
    WhatsApp,
}

impl Service {
    pub const ALL: [Self; 2] = [Self::Slack, Self::WhatsApp];
    /// The file that says whose each phone number is.
    pub const ROSTER_FILE: &str = "identity/access.csv";

    /// Its field in `hub`.
    pub fn key(self) -> &'static str {
        match self {
            Self::Slack => "slack",
            Self::WhatsApp => "whatsapp",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Slack => "Slack",
            Self::WhatsApp => "WhatsApp",
        }
    }

    pub fn secret_names(self) -> &'static [&'static str] {
        match self {
            Self::Slack => &["SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"],
            Self::WhatsApp => &["WHATSAPP_TOKEN", "WHATSAPP_APP_SECRET", "WHATSAPP_VERIFY_TOKEN"],
        }
    }

    /// The surface of a message that only the hub can read, or of one that other people read too.
    pub fn surface(self, is_private: bool) -> Surface {
        Surface::Custom(match self {
            Self::Slack if is_private => "slack-dm".into(),
            Self::Slack => "slack-channel".into(),
            Self::WhatsApp => "whatsapp".into(),
        })
    }

    /// Returns the service that has this surface.
    pub fn of(surface: &Surface) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|service| [true, false].map(|is_private| service.surface(is_private)).contains(surface))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServiceSettings {
    /// The agent or team that answers. The default is the hub's.
    pub agent: Option<String>,
    /// Whether requests are sent and decided there.
    pub approvals: bool,
    /// What WhatsApp may send to someone who has not written for a day.
    pub template: Option<MessageTemplate>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MessageTemplate {
    pub name: String,
    pub language: String,
}
