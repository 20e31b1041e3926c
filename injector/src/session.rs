//! This process's part of the capture.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use capture::ProcessWriter;
use model::{Metadata, Position, Process, Request};

/// The only variables that a capture may hold, besides those that give a place in a job.
const KEPT_VARIABLES: [&str; 2] = ["CUDA_VISIBLE_DEVICES", "LOCAL_RANK"];

pub struct Session {
    pub pid: u32,
    /// Completes when the user has been told of another profiler in the program.
    pub rival_warning: Once,
    run_folder: PathBuf,
    is_quiet: bool,
    writer: ProcessWriter,
    write_failed: AtomicBool,
}

impl Session {
    /// Makes the process's folder. If that fails, it says so and returns `None`.
    pub fn open(run_folder: &Path, request: &Request) -> Option<Self> {
        let created = ProcessWriter::create(run_folder, describe_this_process());
        let writer = created.inspect_err(warn_not_recorded).ok()?;
        Some(Self {
            pid: std::process::id(),
            rival_warning: Once::new(),
            run_folder: run_folder.to_owned(),
            is_quiet: request.quiet,
            writer: writer.within(request.max_size),
            write_failed: AtomicBool::new(false),
        })
    }

    pub fn is_asked_to_finish(&self) -> bool {
        capture::finish_request_path(&self.run_folder).exists()
    }

    pub fn write_metadata(&self, metadata: &Metadata) {
        self.write(|writer| writer.metadata(metadata));
        if let Metadata::Problem { message } | Metadata::Warning { message } = metadata {
            self.announce(message);
        }
    }

    /// Records something that stopped or limited recording. The message gives the cause and the cure.
    pub fn report_problem(&self, message: String) {
        self.write_metadata(&Metadata::Problem { message });
    }

    /// Shows a warning at once, since the run may be long. Only the first process to have it shows it.
    pub fn announce(&self, message: &str) {
        if File::create_new(capture::announcement_path(&self.run_folder, message)).is_ok() {
            self.warn_unless_quiet(message);
        }
    }

    /// Writes to the capture. After one failure nothing more is written, so that what is there stays readable.
    #[inline]
    pub fn write(&self, write: impl FnOnce(&ProcessWriter) -> capture::Result<()>) {
        if !self.write_failed.load(Ordering::Relaxed)
            && let Err(error) = write(&self.writer)
            && !self.write_failed.swap(true, Ordering::Relaxed)
        {
            self.writer.mark_stopped(&error);
            self.warn_unless_quiet(&format!("recording stopped in process {}: {error}", self.pid));
        }
    }

    fn warn_unless_quiet(&self, message: &str) {
        if !self.is_quiet {
            warn(message);
        }
    }
}

pub fn describe_this_process() -> Process {
    let pid = std::process::id();
    let variable = |name: &str| Some((name.to_string(), std::env::var(name).ok()?));
    let kept = KEPT_VARIABLES.into_iter().chain(Position::variables());
    Process {
        host: host::hostname(),
        boot_id: host::boot_id(),
        pid,
        parent_pid: std::os::unix::process::parent_id(),
        start_ticks: host::process_start_ticks(pid).unwrap_or(0),
        command: model::redact_secrets(host::command_line("self")),
        time: host::now(),
        environment: kept.filter_map(variable).collect(),
    }
}

pub fn warn_not_recorded(error: &capture::Error) {
    warn(&format!("process {} is not recorded: {error}", std::process::id()));
}

fn warn(message: &str) {
    let _ = std::io::stderr().write_all(format!("gputrace: warning: {message}\n").as_bytes());
}
