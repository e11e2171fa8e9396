//! What a caller has been granted, and what that lets them see and decide.

use std::sync::OnceLock;

use crate::domain::{Caller, Connector, Principal, Service, Surface};
use crate::error::{Error, ErrorKind, Result};

/// The permission to manage the hub. It implies no other permission.
pub const ADMIN: &str = "admin";

pub trait Grants: Sync {
    fn permissions_of(&self, principal: &Principal) -> Result<Vec<String>>;
}

/// Grants everyone the same permissions, without reading the database.
pub struct SameGrants(pub Vec<String>);

impl Grants for SameGrants {
    fn permissions_of(&self, _: &Principal) -> Result<Vec<String>> {
        Ok(self.0.clone())
    }
}

/// One caller's permissions. They are read once, when a rule first needs them.
pub struct Permissions<'a> {
    pub caller: &'a Caller,
    /// The hub's `restricted_surfaces`: a permission counts only on these.
    trusted_surfaces: &'a [Surface],
    grants: &'a dyn Grants,
    granted: OnceLock<Result<Vec<String>>>,
}

impl<'a> Permissions<'a> {
    pub fn new(caller: &'a Caller, trusted_surfaces: &'a [Surface], grants: &'a dyn Grants) -> Self {
        Self { caller, trusted_surfaces, grants, granted: OnceLock::new() }
    }

    /// Permissions count on the caller's surface. This is for shell commands that must work when the hub does not
    /// load, and for a surface that the hub has allowed in another way.
    pub fn without_settings(caller: &'a Caller, grants: &'a dyn Grants) -> Self {
        Self::new(caller, std::slice::from_ref(&caller.surface), grants)
    }

    pub fn is_on_trusted_surface(&self) -> bool {
        self.trusted_surfaces.contains(&self.caller.surface)
    }

    pub fn require(&self, permission: &str) -> Result<()> {
        let Caller { principal, surface, .. } = self.caller;
        if !self.granted()?.iter().any(|granted| granted == permission) {
            return Err(Error::denied(format!("{principal} does not have `{permission}`"))
                .hint(format!("to allow it, run `hubrun grant {principal} {permission}`")));
        }
        if !self.is_on_trusted_surface() {
            return Err(Error::denied(format!("`{permission}` does not apply on the surface \"{surface}\""))
                .hint(format!("to allow it, add \"{surface}\" to the hub's `restricted_surfaces`")));
        }
        Ok(())
    }

    pub fn has(&self, permission: &str) -> bool {
        self.require(permission).is_ok()
    }

    /// Whoever has the shell could grant themselves `admin`, so they do not need it, in the console either.
    pub fn require_admin(&self) -> Result<()> {
        let is_owner = self.caller.principal == Principal::Local && self.caller.surface.is_interactive();
        if is_owner { Ok(()) } else { self.require(ADMIN) }
    }

    pub fn is_admin(&self) -> bool {
        self.require_admin().is_ok()
    }

    /// The one name whose audit rows, runs and tokens the caller may list. An admin may list everyone's.
    pub fn visible_name(&self) -> Option<&'a str> {
        if self.is_admin() { None } else { Some(self.caller.name()) }
    }

    /// An agent sees only its own runs, and an untrusted surface only those that were started on it.
    pub fn may_see_run(&self, starter: &Caller) -> bool {
        let reader = self.caller;
        let is_own = reader.principal == starter.principal
            && (reader.surface == starter.surface || self.is_on_trusted_surface())
            && (reader.agent.is_none() || reader.agent == starter.agent);
        is_own || self.is_admin()
    }

    /// For one of the caller's own conversations. What it has from another surface may have needed a permission.
    pub fn may_see_conversation(&self, only_surface: Option<&Surface>) -> bool {
        only_surface == Some(&self.caller.surface) || self.is_on_trusted_surface() || self.caller.is_at_shell()
    }

    /// `by` is the permission that the approval needs. Without one, the requester confirms it in person.
    pub fn may_decide(&self, requester: &Caller, by: Option<&str>) -> Result<()> {
        let requester = &requester.principal;
        let is_requester = self.caller.principal == *requester;
        let surface = &self.caller.surface;
        let is_in_person =
            surface.is_interactive() || Service::ALL.iter().any(|service| service.surface(true) == *surface);
        match by {
            Some(permission) if is_requester => Err(Error::denied(format!(
                "{requester} requested this, so someone else with `{permission}` must decide it"
            ))),
            Some(permission) => self.require(permission),
            None if is_requester && is_in_person => Ok(()),
            None => Err(Error::denied(format!("only {requester}, in person, can decide this"))
                .hint(format!("at the shell, add `--as {requester}`"))),
        }
    }

    pub fn may_withdraw(&self, requester: &Caller) -> bool {
        self.caller.principal == requester.principal && self.caller.surface.is_interactive()
    }

    /// The permissions that count on the caller's surface.
    pub fn effective(&self) -> &[String] {
        if self.is_on_trusted_surface() { self.granted().unwrap_or_default() } else { &[] }
    }

    pub fn may_see_approval(&self, requester: &Caller, by: Option<&str>) -> bool {
        self.caller.principal == requester.principal || self.may_decide(requester, by).is_ok() || self.is_admin()
    }

    /// `is_offered` says that the connector is in the caller's scopes or, for a personal one, that it is theirs.
    pub fn may_see_connector(&self, connector: &Connector, is_offered: bool) -> bool {
        let needed = &connector.placeholder.guard.restricted;
        self.is_admin() || (is_offered && needed.iter().all(|permission| self.has(permission)))
    }

    /// For a server that was added in the console. One without an owner is the whole hub's.
    pub fn may_manage_server(&self, owner: Option<&str>) -> bool {
        match owner {
            Some(owner) => owner == self.caller.name(),
            None => self.is_admin(),
        }
    }

    /// If the grants cannot be read, everything that needs one is denied.
    fn granted(&self) -> Result<&[String]> {
        let granted = self.granted.get_or_init(|| {
            self.grants.permissions_of(&self.caller.principal).map_err(|error| {
                tracing::error!("a guarded call is refused: {error}");
                error.with_kind(ErrorKind::Denied)
            })
        });
        granted.as_deref().map_err(Error::clone)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    /// Ben has `finance`, and Cy has `admin`.
    #[derive(Default)]
    struct CountedGrants {
        reads: AtomicU32,
    }

    impl Grants for CountedGrants {
        fn permissions_of(&self, principal: &Principal) -> Result<Vec<String>> {
            self.reads.fetch_add(1, Ordering::Relaxed);
            match principal.name() {
                "ben" => Ok(vec!["finance".into()]),
                "cy" => Ok(vec![ADMIN.into()]),
                "unreadable" => Err(Error::failed("the disk is gone")),
                _ => Ok(Vec::new()),
            }
        }
    }

    fn with_permissions<T>(caller: Caller, ask: impl FnOnce(&Permissions) -> T) -> T {
        ask(&Permissions::new(&caller, &[Surface::Cli, Surface::Web, Surface::Api], &CountedGrants::default()))
    }

    #[test]
    fn grants_are_read_once_and_only_when_needed() {
        let caller = Caller::new("ben", "api");
        let grants = CountedGrants::default();
        let permissions = Permissions::new(&caller, &[Surface::Api], &grants);
        assert_eq!(grants.reads.load(Ordering::Relaxed), 0);

        assert!(permissions.has("finance"));
        assert!(!permissions.has("payroll"));
        assert_eq!(grants.reads.load(Ordering::Relaxed), 1);
    }

    #[test]
    fn unreadable_grants_deny() {
        let refusal = with_permissions(Caller::new("unreadable", "api"), |it| it.require("finance")).unwrap_err();
        assert_eq!(refusal, Error::denied("the disk is gone"));
    }

    #[test]
    fn a_permission_does_not_count_on_an_untrusted_surface() {
        let refusal = with_permissions(Caller::new("ben", "mcp"), |it| it.require("finance")).unwrap_err();
        assert_eq!(refusal.message(), "`finance` does not apply on the surface \"mcp\"");
    }

    #[test]
    fn the_owner_is_an_admin_only_at_the_shell_and_in_the_console() {
        let is_admin = |surface| with_permissions(Caller::new("local", surface), |it| it.is_admin());
        assert_eq!(["cli", "web", "mcp", "api"].map(is_admin), [true, true, false, false]);
    }

    #[test]
    fn a_person_named_local_is_not_the_owner() {
        let person = Caller::on_surface(Principal::Person("local".into()), Surface::Web);
        assert!(!with_permissions(person, |it| it.is_admin()));
    }

    #[test]
    fn only_an_admin_lists_everyones_records() {
        let visible = |name| with_permissions(Caller::new(name, "web"), |it| it.visible_name().map(String::from));
        assert_eq!(["ben", "cy"].map(visible), [Some("ben".to_owned()), None]);
    }

    #[test]
    fn a_run_is_visible_to_its_starter_and_to_admins() {
        let starter = Caller::new("ana", "mcp").as_agent("clerk");
        let cases = [
            (Caller::new("ana", "mcp"), true),
            (Caller::new("ana", "web"), true),
            (Caller::new("ana", "mcp").as_agent("clerk"), true),
            (Caller::new("cy", "web"), true),
            (Caller::new("ana", "slack"), false),
            (Caller::new("ana", "mcp").as_agent("other"), false),
            (Caller::new("ben", "mcp"), false),
        ];
        for (reader, expected) in cases {
            assert_eq!(with_permissions(reader.clone(), |it| it.may_see_run(&starter)), expected, "{reader:?}");
        }
    }

    #[test]
    fn an_approval_is_decided_by_another_holder_or_by_its_requester_in_person() {
        let cases = [
            ("ben", "web", "ana", Some("finance"), true),
            ("ben", "web", "ben", Some("finance"), false),
            ("cy", "web", "ana", Some("finance"), false),
            ("ana", "web", "ana", None, true),
            ("ana", "api", "ana", None, false),
            ("cy", "web", "ana", None, false),
        ];
        for case @ (decider, surface, requester, by, expected) in cases {
            let requester = Caller::new(requester, "mcp");
            let decision = with_permissions(Caller::new(decider, surface), |it| it.may_decide(&requester, by));
            assert_eq!(decision.is_ok(), expected, "{case:?}");
        }
    }

    #[test]
    fn an_approval_is_visible_to_its_requester_its_deciders_and_admins() {
        let requester = Caller::new("ana", "mcp");
        let may_see =
            |name| with_permissions(Caller::new(name, "web"), |it| it.may_see_approval(&requester, Some("finance")));
        assert_eq!(["ana", "ben", "cy", "dee"].map(may_see), [true, true, true, false]);
    }

    #[test]
    fn a_personal_server_is_managed_by_its_owner_and_a_shared_one_by_admins() {
        let cases = [("ben", Some("ben"), true), ("cy", Some("ben"), false), ("cy", None, true), ("ben", None, false)];
        for case @ (name, owner, expected) in cases {
            let may_manage = with_permissions(Caller::new(name, "web"), |it| it.may_manage_server(owner));
            assert_eq!(may_manage, expected, "{case:?}");
        }
    }
}
