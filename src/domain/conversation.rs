//! A stored conversation's identity.

use super::{Caller, Principal};
use crate::error::{Error, Result};
use crate::value;

/// A name means something only together with its owner, so nobody can name another's conversation.
#[derive(Clone, Debug, PartialEq)]
pub struct ConversationId {
    pub owner: Principal,
    pub name: String,
}

impl ConversationId {
    const MAX_NAME_LENGTH: usize = 200;

    pub fn new(caller: &Caller, name: &str) -> Result<Self> {
        let name = name.trim();
        if !(1..=Self::MAX_NAME_LENGTH).contains(&name.chars().count()) || name.contains(char::is_control) {
            let message = format!("a conversation's name has 1 to {} characters, on one line", Self::MAX_NAME_LENGTH);
            return Err(Error::invalid(message));
        }
        Ok(Self { owner: caller.principal.clone(), name: name.to_owned() })
    }

    /// Returns the key by which it is stored and locked.
    pub fn key(&self) -> String {
        value::digest(["conversation", self.owner.name(), &self.name])
    }
}
