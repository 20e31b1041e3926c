//! The right to attach to a process, and what to do without it.
#![allow(unsafe_code)]

use std::fs;

use nix::sys::prctl;
use nix::unistd::{Gid, Uid, geteuid, setgroups, setresgid, setresuid};
use procfs::process::Process;

use crate::failure::{Failure, Result};

/// The process must be able to load the injector and to write the capture. So root becomes the process's user, and
/// keeps only the right to trace. That also keeps root from reading any file that the process names.
pub fn become_owner_of(process: &Process) -> Result<()> {
    let Some(status) = process.status().ok().filter(|it| geteuid().is_root() && it.euid != 0)
    else {
        return Ok(());
    };
    let user = Uid::from_raw(status.euid);
    let group = Gid::from_raw(status.egid);
    let change = || {
        prctl::set_keepcaps(true)?;
        setgroups(&Vec::from_iter(status.groups.iter().map(|&id| Gid::from_raw(id))))?;
        setresgid(group, group, group)?;
        setresuid(user, user, user)
    };
    change().map_err(|error| {
        Failure::tool(format!(
            "cannot become user {user}, who owns process {}: {error}",
            process.pid
        ))
    })?;
    // Root in a container may lack the right to trace. It can then still attach wherever the user could.
    if !set_capabilities(1 << CAP_SYS_PTRACE) {
        set_capabilities(0);
    }
    Ok(())
}

const CAP_SYS_PTRACE: u32 = 19;

/// Gives up all capabilities but those in `kept`. Returns false if the thread lacks one of `kept`.
fn set_capabilities(kept: u32) -> bool {
    const VERSION_3: u32 = 0x2008_0522;
    let header = [VERSION_3, 0];
    // The effective, permitted and inheritable sets, for the first 32 capabilities and then for the rest.
    let sets = [kept, kept, 0, 0, 0, 0];
    // SAFETY: both arrays have the layouts that this version of the call reads.
    unsafe { libc::syscall(libc::SYS_capset, header.as_ptr(), sets.as_ptr()) == 0 }
}

/// Why the system will not let gputrace trace a process, with the cure.
pub fn explain_refusal(process: &Process) -> String {
    let status = process.status().ok();
    let yama_scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope")
        .ok()
        .and_then(|it| it.trim().parse().ok());
    let tracer = status.as_ref().map(|status| status.tracerpid).filter(|&tracer| tracer != 0);
    let is_another_users = status.is_some_and(|status| status.euid != geteuid().as_raw());
    refusal(tracer, is_another_users, geteuid().is_root(), yama_scope.unwrap_or(0))
}

fn refusal(tracer: Option<i32>, is_another_users: bool, is_root: bool, yama_scope: u8) -> String {
    const IN_A_CONTAINER: &str = "In a container, start that with `--cap-add SYS_PTRACE`";
    match (tracer, yama_scope) {
        (Some(tracer), _) => format!("process {tracer}, which may be a debugger, is tracing it. Detach that first"),
        (_, 3) => "kernel.yama.ptrace_scope is 3, which forbids attaching until the next boot. Launch the program with `gputrace --standby`".into(),
        _ if is_root => format!("root lacks the capability CAP_SYS_PTRACE here. {IN_A_CONTAINER}"),
        _ if is_another_users => "it belongs to another user. Run gputrace as that user, or with sudo".into(),
        (_, 1 | 2) => format!(
            "kernel.yama.ptrace_scope is {yama_scope}. Run gputrace with sudo, or allow attaching with \
             `sudo sysctl kernel.yama.ptrace_scope=0`. {IN_A_CONTAINER}"
        ),
        _ => format!("the system does not let this user trace it. Run gputrace with sudo. {IN_A_CONTAINER}"),
    }
}

#[cfg(test)]
mod tests {
    use super::refusal;

    #[test]
    fn each_obstacle_gets_its_own_cure() {
        assert!(refusal(Some(42), false, true, 1).starts_with("process 42"));
        assert!(refusal(None, false, true, 3).contains("--standby"));
        assert!(refusal(None, false, true, 1).contains("--cap-add SYS_PTRACE"));
        assert!(refusal(None, true, false, 1).contains("another user"));
        assert!(refusal(None, false, false, 1).contains("sudo sysctl kernel.yama.ptrace_scope=0"));
    }
}
