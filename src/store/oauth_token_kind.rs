//! The kinds of OAuth token, and making one of each.

use std::time::Duration;

use super::sql::{Connection, string_enum};
use crate::clock;
use crate::error::Result;
use crate::value::digest;

string_enum! {
    TokenKind {
        Code = "code",
        Access = "access",
        Refresh = "refresh",
    }
}

impl TokenKind {
    pub fn lifetime(self) -> Duration {
        Duration::from_secs(match self {
            Self::Code => 300,
            Self::Access => 3600,
            Self::Refresh => 30 * 86_400,
        })
    }

    pub fn prefix(self) -> &'static str {
        match self {
            Self::Code => "hrc_",
            Self::Access => "hra_",
            Self::Refresh => "hrr_",
        }
    }
}

/// Returns the new token's text.
pub(super) fn issue(db: &Connection, grant_id: &str, kind: TokenKind, generation: i64) -> Result<String> {
    let text = format!("{}{}", kind.prefix(), clock::random_hex(32));
    let values = (digest([&text]), grant_id, kind, generation, clock::from_now(kind.lifetime()));
    db.execute("INSERT INTO oauth_tokens VALUES (?, ?, ?, ?, ?)", values)?;
    Ok(text)
}
