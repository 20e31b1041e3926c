//! Attaching on AMD GPUs. ROCm takes a tool late only through its own helper, and only if the process has allowed it.

use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use job::Job;
use procfs::process::Process;

use crate::display;

pub const NOT_ALLOWED: &str = "ROCm lets a tool attach only to a process that was started with ROCP_TOOL_ATTACH=1, \
    under ROCm 7.1 or later. Start it so, or with `gputrace --standby`";

/// A process that allows attaching is known by the thread that ROCm starts in it.
pub fn allows_attaching(process: &Process) -> bool {
    let mut threads = process.tasks().into_iter().flatten().flatten();
    threads.any(|thread| thread.stat().is_ok_and(|stat| stat.comm == "rocp-bg-attach"))
}

/// `rocprof-attach`, which makes ROCm start the injector as a tool. It detaches when it reads a line.
pub struct Helper(Child);

impl Helper {
    pub fn start(
        pid: u32,
        register_library: &Path,
        injector: &Path,
        job: &Job,
    ) -> Result<Self, String> {
        let root = job
            .request
            .rocm_root
            .as_deref()
            .or(register_library.ancestors().nth(2))
            .unwrap_or(Path::new("/"));
        let program = root.join("bin/rocprof-attach");
        let mut command = Command::new(&program);
        command
            .env("ROCPROF_ATTACH_PID", pid.to_string())
            .env("ROCPROF_ATTACH_TOOL_LIBRARY", injector)
            .env("ROCPROF_ATTACH_CHILDREN", "0")
            .env_remove("ROCPROF_ATTACH_DURATION")
            .stdin(Stdio::piped())
            .stdout(Stdio::null());
        command.spawn().map(Self).map_err(|error| {
            format!(
                "cannot run {}: {}. Name the process's ROCm with --rocm-root",
                program.display(),
                display::cause(&error)
            )
        })
    }

    pub fn detach(mut self) {
        if let Some(mut input) = self.0.stdin.take() {
            let _ = input.write_all(b"\n");
        }
        let _ = self.0.wait();
    }
}
