//! Who may call what. Facts go in, and a decision with its reason comes out: nothing here reads or writes.

mod reach;

use crate::catalog::{Catalog, Chain};
use crate::domain::{Call, Caller, DefinitionKind};
use crate::error::{Error, ErrorKind, Result};

pub enum Refusal {
    /// Away from the shell it is told in the words for a tool that does not exist.
    Hidden(Error),
    Plain(Error),
    /// The caller may, but the tool is disabled or its server is not up.
    Unavailable(Error),
}

impl Refusal {
    pub fn reason(self) -> Error {
        let (Self::Hidden(reason) | Self::Plain(reason) | Self::Unavailable(reason)) = self;
        reason
    }
}

#[derive(Clone, Copy)]
pub struct Policy<'a, 'c> {
    pub catalog: &'a Catalog,
    pub caller: &'c Caller,
    /// The script or agent that calls, for a nested call.
    pub from: Option<&'c Call>,
    /// What the caller asks for. A prompt cannot be called as a tool, nor a tool read as a resource.
    pub kind: DefinitionKind,
    /// Whether the caller's name was granted a permission. It is asked only where a guard needs it.
    pub granted: &'c (dyn Fn(&str) -> Result<bool> + Sync),
}

impl<'a> Policy<'a, '_> {
    /// The one decision behind calling, listing, `explain` and "did you mean".
    pub fn permit(&self, name: &str) -> Result<Chain<'a>, Refusal> {
        self.may_act().map_err(Refusal::Plain)?;
        let script = self.from.and_then(Call::governor).filter(|call| call.brief.is_none());
        if let Some(script) = script {
            reach::script_lists(script, name, self.catalog.resolve(name, self.caller).as_ref())
                .map_err(Refusal::Plain)?;
        }
        let chain = self.unlocked(name)?;
        self.suits(name, &chain).map_err(Refusal::Hidden)?;
        if script.is_none() {
            self.offered(name, &chain).map_err(Refusal::Hidden)?;
        }
        match chain.disabled() {
            Some(why) if why.kind() == ErrorKind::Failed => Err(Refusal::Unavailable(why.clone())),
            Some(why) => Err(Refusal::Unavailable(why.clone().about(format_args!("\"{name}\" is disabled")))),
            None => Ok(chain),
        }
    }

    /// The tool, if the caller holds what it is restricted to. An override's `base` needs no more than this.
    pub fn unlocked(&self, name: &str) -> Result<Chain<'a>, Refusal> {
        let chain = self.catalog.resolve(name, self.caller).ok_or_else(|| Refusal::Hidden(no_such_tool(name)))?;
        for permission in chain.permissions() {
            self.holds(permission)
                .map_err(|why| Refusal::Hidden(why.about(format_args!("\"{name}\" is restricted"))))?;
        }
        Ok(chain)
    }

    pub fn callable(&self) -> impl Iterator<Item = (&'a str, Chain<'a>)> {
        self.catalog.names().filter_map(|name| Some((name, self.permit(name).ok()?)))
    }

    /// What the caller is told about a refusal.
    pub fn tell(&self, name: &str, refusal: &Refusal) -> Error {
        match refusal {
            Refusal::Plain(reason) | Refusal::Unavailable(reason) => reason.clone(),
            Refusal::Hidden(reason)
                if self.caller.is_at_shell() && self.catalog.resolve(name, self.caller).is_some() =>
            {
                reason.clone()
            }
            Refusal::Hidden(_) => {
                let (kind, bare) = DefinitionKind::split(name);
                let alike = self.callable().filter_map(|(other, _)| match DefinitionKind::split(other) {
                    (other_kind, bare) if other_kind == kind => Some(bare),
                    _ => (kind == DefinitionKind::Tool).then_some(other),
                });
                no_such_tool(name).suggest(bare, alike)
            }
        }
    }

    /// A permission counts only on the surfaces that the hub trusts.
    pub fn holds(&self, permission: &str) -> Result<()> {
        let Caller { principal, surface, .. } = self.caller;
        if !(self.granted)(permission)? {
            return Err(not_held(principal.name(), permission));
        }
        if !self.catalog.settings.restricted_surfaces.contains(surface) {
            return Err(Error::denied(format!("`{permission}` does not count on the surface \"{surface}\""))
                .hint(format!("to allow it, add \"{surface}\" to the hub's `restricted_surfaces`")));
        }
        Ok(())
    }

    /// Whether the caller may act as its agent, in its team and in its flow. One that does not exist gives
    /// nothing, so that a slip in its name cannot leave its overrides behind.
    pub fn may_act(&self) -> Result<()> {
        for scope in self.caller.scopes() {
            let unknown = || Error::denied(format!("there is no {scope}"));
            let why_not = match self.catalog.restrictions_of(&scope) {
                Some(needed) => needed
                    .iter()
                    .find_map(|permission| self.holds(permission).err())
                    .map(|why| why.about(format_args!("{scope} is restricted"))),
                // At the shell, a folder of tools can be tried before its owner is declared.
                None if self.caller.is_at_shell() && self.catalog.all_tools().any(|tool| tool.scope == scope) => None,
                None => Some(unknown().suggest(scope.owner().unwrap_or_default(), self.catalog.owners_like(&scope))),
            };
            if let Some(reason) = why_not {
                return Err(if self.caller.is_at_shell() { reason } else { unknown() });
            }
        }
        Ok(())
    }
}

pub fn not_held(name: &str, permission: &str) -> Error {
    Error::denied(format!("{name} does not hold `{permission}`"))
        .hint(format!("to allow it, run `hubrun grant {name} {permission}`"))
}

fn no_such_tool(name: &str) -> Error {
    let (kind, name) = DefinitionKind::split(name);
    Error::denied(format!("there is no {} \"{name:.100}\"", kind.as_str()))
}

/// Whether `decider` may approve or reject what `asker` asked for.
pub fn may_decide(
    decider: &Caller,
    asker: &str,
    by: Option<&str>,
    holds: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    match by {
        Some(permission) if decider.name() == asker => {
            Err(Error::denied(format!("{asker} asked for this, so another holder of `{permission}` must decide it")))
        }
        Some(permission) => holds(permission),
        None if decider.name() == asker && decider.surface.is_interactive() => Ok(()),
        None => Err(Error::denied(format!("only {asker}, in person, can decide this"))
            .hint(format!("at the shell, add `--as {asker}`"))),
    }
}
