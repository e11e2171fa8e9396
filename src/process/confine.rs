//! Has the system hold a program to its `Reach`: Landlock for files and signals, and seccomp for sockets,
//! of which Landlock covers only TCP.

use tokio::process::Command;

use super::sandbox::SandboxAccess;
use crate::error::{Error, Result};

fn unavailable(why: impl std::fmt::Display) -> Error {
    Error::denied(format!("this system has no sandbox for external tools: {why}"))
        .hint("it needs Linux 6.2 or later with Landlock; to run them with the owner's rights instead, set `sandbox = false` in `hub`")
}

#[cfg(not(target_os = "linux"))]
pub fn confine(_: &mut Command, _: &Reach) -> Result<()> {
    Err(unavailable("it is not Linux"))
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn confine(command: &mut Command, reach: &SandboxAccess) -> Result<()> {
    let (mut files, filters) =
        (Some(linux::files(reach).map_err(unavailable)?), linux::filters(reach).map_err(unavailable)?);
    let enter = move || {
        let failed = || std::io::Error::from(std::io::ErrorKind::PermissionDenied);
        files.take().ok_or_else(failed)?.restrict_self().map_err(|_| failed())?;
        filters.iter().try_for_each(|filter| seccompiler::apply_filter(filter).map_err(|_| failed()))
    };
    // SAFETY: the rules were built before the fork, so the child only makes system calls and takes no lock.
    unsafe { command.pre_exec(enter) };
    Ok(())
}

#[cfg(target_os = "linux")]
mod linux {
    use landlock::{
        ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr,
        RulesetError, Scope, path_beneath_rules,
    };
    use seccompiler::{
        BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
        SeccompRule,
    };

    use super::SandboxAccess;

    /// The first that can forbid truncating a file.
    const NEEDED: ABI = ABI::V3;

    pub fn files(reach: &SandboxAccess) -> Result<RulesetCreated, RulesetError> {
        let writing = AccessFs::from_all(NEEDED) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
        let handled = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(NEEDED))?;
        let rules = handled.set_compatibility(CompatLevel::BestEffort).scope(Scope::from_all(ABI::V6))?.create()?;
        rules
            .add_rules(path_beneath_rules(&reach.read, AccessFs::from_read(NEEDED)))?
            .add_rules(path_beneath_rules(&reach.write, writing))
    }

    pub fn filters(reach: &SandboxAccess) -> Result<[BpfProgram; 2], BackendError> {
        // A local socket could be Docker's or an SSH agent's, so even `network` gives none.
        let not_family =
            |family: i32| SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, family as u64);
        let not_internet = SeccompRule::new(vec![not_family(libc::AF_INET)?, not_family(libc::AF_INET6)?])?;
        let refused = [
            (libc::SYS_socket, if reach.network { vec![not_internet] } else { Vec::new() }),
            (libc::SYS_io_uring_setup, Vec::new()),
        ];
        // These only seem to work, which keeps every process in the group that a timeout ends.
        let ignored = [(libc::SYS_setsid, Vec::new()), (libc::SYS_setpgid, Vec::new())];
        let filter = |rules: [_; 2], error: i32| {
            SeccompFilter::new(
                rules.into(),
                SeccompAction::Allow,
                SeccompAction::Errno(error as u32),
                std::env::consts::ARCH.try_into()?,
            )?
            .try_into()
        };
        Ok([filter(refused, libc::EACCES)?, filter(ignored, 0)?])
    }
}
