//! Makes the kernel enforce a program's [`SandboxAccess`]. Landlock restricts files and signals. seccomp restricts
//! sockets, since Landlock covers only TCP.

use tokio::process::Command;

use super::sandbox::SandboxAccess;
use crate::error::{Error, Result};

fn unavailable(reason: impl std::fmt::Display) -> Error {
    Error::denied(format!("this system has no sandbox for external tools: {reason}")).hint(
        "it needs Linux 6.2 or later with Landlock; \
         to run them with the owner's rights instead, set `sandbox = false` in `hub`",
    )
}

#[cfg(not(target_os = "linux"))]
pub fn confine(_: &mut Command, _: &SandboxAccess) -> Result<()> {
    Err(unavailable("it is not Linux"))
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn confine(command: &mut Command, access: &SandboxAccess) -> Result<()> {
    // Applying the ruleset consumes it, and `pre_exec` takes a closure that could be called twice.
    let mut ruleset = Some(linux::landlock_ruleset(access).map_err(unavailable)?);
    let filters = linux::seccomp_filters(access).map_err(unavailable)?;
    let enter_sandbox = move || {
        let denied = || std::io::Error::from(std::io::ErrorKind::PermissionDenied);
        let ruleset = ruleset.take().ok_or_else(denied)?;
        ruleset.restrict_self().map_err(|_| denied())?;
        for filter in &filters {
            seccompiler::apply_filter(filter).map_err(|_| denied())?;
        }
        Ok(())
    };
    // SAFETY: the rules were built before the fork, so the child only makes system calls and takes no lock.
    unsafe { command.pre_exec(enter_sandbox) };
    Ok(())
}

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::BTreeMap;

    use landlock::{
        ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr,
        RulesetError, Scope, path_beneath_rules,
    };
    use seccompiler::{
        BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
        SeccompRule,
    };

    use super::SandboxAccess;

    /// The first version of Landlock that can forbid truncating a file.
    const MIN_ABI: ABI = ABI::V3;

    pub fn landlock_ruleset(access: &SandboxAccess) -> Result<RulesetCreated, RulesetError> {
        let read_rights = AccessFs::from_read(MIN_ABI);
        let write_rights = AccessFs::from_all(MIN_ABI) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
        let required = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(MIN_ABI))?;
        // Signals are restricted only where the kernel supports it.
        let ruleset = required.set_compatibility(CompatLevel::BestEffort).scope(Scope::from_all(ABI::V6))?.create()?;
        ruleset
            .add_rules(path_beneath_rules(&access.read, read_rights))?
            .add_rules(path_beneath_rules(&access.write, write_rights))
    }

    pub fn seccomp_filters(access: &SandboxAccess) -> Result<[BpfProgram; 2], BackendError> {
        // A local socket could be Docker's or an SSH agent's, so even `network` allows only internet sockets.
        let family_is_not =
            |family: i32| SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, family as u64);
        let not_internet = SeccompRule::new(vec![family_is_not(libc::AF_INET)?, family_is_not(libc::AF_INET6)?])?;
        let socket_rules = if access.network { vec![not_internet] } else { Vec::new() };
        let denied = [(libc::SYS_socket, socket_rules), (libc::SYS_io_uring_setup, Vec::new())];
        // These report success but do nothing, so every process stays in the group that a timeout kills.
        let ignored = [(libc::SYS_setsid, Vec::new()), (libc::SYS_setpgid, Vec::new())];
        let ignored = if access.process_groups { BTreeMap::new() } else { ignored.into() };
        Ok([errno_filter(denied.into(), libc::EACCES)?, errno_filter(ignored, 0)?])
    }

    /// Builds a filter that skips the matching system calls and returns `errno`. A call without rules always matches.
    fn errno_filter(rules: BTreeMap<i64, Vec<SeccompRule>>, errno: i32) -> Result<BpfProgram, BackendError> {
        let architecture = std::env::consts::ARCH.try_into()?;
        let filter = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(errno as u32), architecture)?;
        filter.try_into()
    }
}
