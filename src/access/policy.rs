//! Whether a caller may call a definition.

use super::Permissions;
use crate::catalog::{Catalog, Chain};
use crate::domain::{Call, Caller, DefinitionKind, Scope};
use crate::error::{Error, ErrorKind, Result};

pub enum Refusal {
    /// Except at the shell, the caller is told that the tool does not exist.
    Hidden(Error),
    /// The caller is told the reason.
    Visible(Error),
    /// The caller may call the tool, but it is disabled or its server is down.
    Unavailable(Error),
}

impl Refusal {
    pub fn into_reason(self) -> Error {
        match self {
            Self::Hidden(reason) | Self::Visible(reason) | Self::Unavailable(reason) => reason,
        }
    }
}

pub struct Policy<'catalog, 'caller> {
    pub(super) catalog: &'catalog Catalog,
    pub(super) caller: &'caller Caller,
    pub(super) permissions: Permissions<'caller>,
    /// The script or agent that makes a nested call.
    pub(super) parent: Option<&'caller Call>,
    /// What the caller asks for. A prompt cannot be called as a tool, nor a tool read as a resource.
    pub(super) kind: DefinitionKind,
}

impl<'catalog, 'caller> Policy<'catalog, 'caller> {
    /// The policy for an outermost call of a tool.
    pub fn new(catalog: &'catalog Catalog, permissions: Permissions<'caller>) -> Self {
        Self { catalog, caller: permissions.caller, permissions, parent: None, kind: DefinitionKind::Tool }
    }

    pub fn nested_in(self, parent: impl Into<Option<&'caller Call>>) -> Self {
        Self { parent: parent.into(), ..self }
    }

    pub fn for_kind(self, kind: DefinitionKind) -> Self {
        Self { kind, ..self }
    }

    /// The one decision behind calling, listing, `explain` and "did you mean".
    pub fn authorize(&self, name: &str) -> Result<Chain<'catalog>, Refusal> {
        self.check_scopes().map_err(Refusal::Visible)?;
        // A script's `uses` decides what it may call. For anyone else, the caller's agent and surface decide.
        let script = match self.kind {
            // `uses.inherit` covers only tools.
            DefinitionKind::Database => self.parent,
            _ => self.parent.and_then(Call::allowlist_owner).filter(|call| call.agent_options.is_none()),
        };
        if let Some(script) = script {
            self.check_script_uses(script, name).map_err(Refusal::Visible)?;
        }
        let chain = self.check_permissions(name)?;
        self.check_kind(name).map_err(Refusal::Hidden)?;
        self.check_audience(name, &chain).map_err(Refusal::Hidden)?;
        if script.is_none() {
            self.check_offered(name, &chain).map_err(Refusal::Hidden)?;
        }
        match chain.disabled_reason() {
            Some(reason) if reason.kind() == ErrorKind::Failed => Err(Refusal::Unavailable(reason.clone())),
            Some(reason) => Err(Refusal::Unavailable(reason.clone().about(format_args!("\"{name}\" is disabled")))),
            None => Ok(chain),
        }
    }

    /// Resolves the name, and checks `restricted`. This is all that an override's `base` call needs.
    pub fn check_permissions(&self, name: &str) -> Result<Chain<'catalog>, Refusal> {
        let chain = self.catalog.resolve(name, self.caller).ok_or_else(|| Refusal::Hidden(not_found(name)))?;
        for permission in chain.permissions() {
            if let Err(reason) = self.permissions.require(permission) {
                return Err(Refusal::Hidden(reason.about(format_args!("\"{name}\" is restricted"))));
            }
        }
        Ok(chain)
    }

    pub fn callable(&self) -> impl Iterator<Item = (&'catalog str, Chain<'catalog>)> {
        self.catalog.names().filter_map(|name| Some((name, self.authorize(name).ok()?)))
    }

    /// What the caller is told about a refusal.
    pub fn error_for_caller(&self, name: &str, refusal: &Refusal) -> Error {
        match refusal {
            Refusal::Visible(reason) | Refusal::Unavailable(reason) => reason.clone(),
            Refusal::Hidden(reason) => {
                let exists = self.catalog.resolve(name, self.caller).is_some();
                if exists && self.caller.is_at_shell() { reason.clone() } else { self.not_found_with_suggestion(name) }
            }
        }
    }

    /// Only names that the caller may call are suggested.
    fn not_found_with_suggestion(&self, qualified_name: &str) -> Error {
        let (kind, name) = DefinitionKind::split(qualified_name);
        let candidates = self.callable().filter_map(|(other, _)| match kind {
            DefinitionKind::Tool => Some(other),
            _ => kind.unqualify(other),
        });
        let error = not_found(qualified_name).suggest(name, candidates);
        let flow = DefinitionKind::Flow.qualify(qualified_name);
        if self.caller.is_at_shell() && self.authorize(&flow).is_ok() {
            return error.hint(format!("that is a flow: run it with `hubrun flow {name}`"));
        }
        error
    }

    /// Whether the caller may act as its agent, in its team and in its flow. An unknown one is refused, since a
    /// mistyped name would otherwise skip that scope's overrides.
    pub fn check_scopes(&self) -> Result<()> {
        for scope in self.caller.scopes() {
            if let Err(reason) = self.check_scope(&scope) {
                return Err(if self.caller.is_at_shell() { reason } else { unknown_scope(&scope) });
            }
        }
        Ok(())
    }

    fn check_scope(&self, scope: &Scope) -> Result<()> {
        let Some(needed) = self.catalog.restrictions_of(scope) else {
            // At the shell, a folder of tools can be tried before its agent, team or flow is declared.
            if self.caller.is_at_shell() && self.catalog.all_tools().any(|tool| tool.scope == *scope) {
                return Ok(());
            }
            let name = scope.owner().unwrap_or_default();
            return Err(unknown_scope(scope).suggest(name, self.catalog.scope_names(scope)));
        };
        for permission in needed {
            self.permissions
                .require(permission)
                .map_err(|reason| reason.about(format_args!("{scope} is restricted")))?;
        }
        Ok(())
    }

    fn check_kind(&self, name: &str) -> Result<()> {
        let actual = DefinitionKind::of(name);
        if actual == DefinitionKind::Database && self.parent.is_none() {
            return Err(Error::denied(format!("only a script can use \"{name}\", with `ctx.sql`")));
        }
        if self.kind == actual || self.kind == actual.listed_as() {
            return Ok(());
        }
        Err(Error::denied(format!("\"{name}\" is a different kind of definition")))
    }
}

fn unknown_scope(scope: &Scope) -> Error {
    Error::denied(format!("there is no {scope}"))
}

fn not_found(qualified_name: &str) -> Error {
    let (kind, name) = DefinitionKind::split(qualified_name);
    Error::denied(format!("there is no {} \"{name:.100}\"", kind.as_str()))
}
