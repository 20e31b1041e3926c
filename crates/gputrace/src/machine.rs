//! This machine and this process, as a capture and a job need to know them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use capture::Host;
use job::Surroundings;
use nix::unistd::{getpgrp, getppid, getsid};
use procfs::Current;

use crate::failure::{Failure, Result};
use crate::processes;

/// The path of the gputrace binary that is running.
pub fn own_executable() -> Result<PathBuf> {
    std::env::current_exe()
        .map_err(|error| Failure::tool(format!("cannot find this program: {error}")))
}

pub fn unix_time_ns() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

pub fn describe() -> Host {
    let cpus = procfs::CpuInfo::current().ok();
    let first =
        |key| cpus.as_ref().and_then(|cpus| cpus.get_field(0, key)).unwrap_or_default().to_owned();
    Host {
        name: host::hostname(),
        cpu_model: first("model name"),
        cpu_vendor: first("vendor_id"),
        cpu_count: cpus.as_ref().map_or(0, procfs::CpuInfo::num_cores).max(1) as u32,
        cpu_clock_mhz: first("cpu MHz").parse::<f64>().map_or(0, |megahertz| megahertz as u32),
        clock_error_ns: host::wall_clock_error(),
        boot_id: host::boot_id(),
        boot_time_ns: host::now(),
        unix_time_ns: unix_time_ns(),
    }
}

pub fn surroundings(program: &[OsString]) -> Surroundings {
    let text = |text: &OsString| text.to_string_lossy().into_owned();
    let now = jiff::Zoned::now();
    let time = |variable, usual| {
        let format = |format: &str| jiff::fmt::strtime::format(format, &now).ok();
        std::env::var(variable)
            .ok()
            .and_then(|custom| format(&custom))
            .or_else(|| format(usual))
            .unwrap_or_default()
    };
    let siblings = processes::children(std::os::unix::process::parent_id());
    let system = [
        ("hostname", host::hostname()),
        ("cwd", text(&std::env::current_dir().unwrap_or_default().into())),
        ("pid", std::process::id().to_string()),
        ("ppid", getppid().to_string()),
        ("pgid", getpgrp().to_string()),
        ("psid", getsid(None).map_or(0, |session| session.as_raw()).to_string()),
        ("psize", siblings.len().max(1).to_string()),
        ("launch_date", time("ROCPROF_DATE_FORMAT", "%F")),
        ("launch_time", time("ROCPROF_TIME_FORMAT", "%F_%H.%M")),
    ];
    Surroundings {
        variables: std::env::vars_os().map(|(name, value)| (text(&name), text(&value))).collect(),
        as_rocprofv3: std::env::args_os()
            .next()
            .is_some_and(|name| Path::new(&name).ends_with("rocprofv3")),
        command: model::redact_secrets(program.iter().map(text)),
        system: system.into(),
    }
}
