//! This process's part of the capture.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use capture::{MailboxAddress, ProcessWriter};
use model::{Metadata, Position, Process, Request};

/// The only variables that a capture may hold, besides those that give a place in a job.
const KEPT_VARIABLES: [&str; 2] = ["CUDA_VISIBLE_DEVICES", "LOCAL_RANK"];

pub struct Session {
    pub pid: u32,
    /// Completes when the user has been told of another profiler in the program.
    pub rival_warning: Once,
    run_folder: PathBuf,
    mailbox: Option<MailboxAddress>,
    is_quiet: bool,
    writer: ProcessWriter,
    write_failed: AtomicBool,
}

impl Session {
    /// Makes the process's folder. If that fails, it says so and returns `None`.
    pub fn open(
        run_folder: &Path,
        request: &Request,
        mailbox: Option<MailboxAddress>,
    ) -> Option<Self> {
        let mut process = describe_this_process();
        if request.hides_arguments {
            process.command = model::without_arguments(&process.command);
        }
        let created = ProcessWriter::create(run_folder, process)
            .and_then(|writer| writer.within(request.max_size));
        let writer = created.inspect_err(|error| report_not_recorded(error, mailbox)).ok()?;
        Some(Self {
            pid: std::process::id(),
            rival_warning: Once::new(),
            run_folder: run_folder.to_owned(),
            is_quiet: request.quiet,
            mailbox,
            writer,
            write_failed: AtomicBool::new(false),
        })
    }

    pub fn is_asked_to_finish(&self) -> bool {
        capture::finish_request_path(&self.run_folder).exists()
    }

    pub fn write_metadata(&self, metadata: &Metadata) {
        host::uninterrupted(|| {
            self.write(|writer| writer.metadata(metadata));
            if let Metadata::Problem { message } | Metadata::Warning { message } = metadata {
                self.announce(message);
            }
        });
    }

    /// If this fails, the module's kernels lose their source lines, and recording goes on.
    pub fn write_module(&self, checksum: u64, code: &[u8]) {
        if !self.has_stopped()
            && let Err(error) = self.writer.module(checksum, code)
        {
            let message = format!("some kernels get no source lines: {error}");
            self.write_metadata(&Metadata::Warning { message });
        }
    }

    /// Records something that stopped or limited recording. The message gives the cause and the cure.
    pub fn report_problem(&self, message: String) {
        self.write_metadata(&Metadata::Problem { message });
    }

    /// A pattern that has given up may have chosen the wrong work to record.
    pub fn report_abandoned_match(&self) {
        if let Some(message) = filter::abandoned_match() {
            self.report_problem(message.to_owned());
        }
    }

    /// Shows a warning at once, since the run may be long. Only the first process to have it shows it.
    pub fn announce(&self, message: &str) {
        if File::create_new(capture::announcement_path(&self.run_folder, message)).is_ok() {
            self.warn_unless_quiet(message);
        }
    }

    /// Writes to the capture. After one failure nothing more is written, so that what is there stays readable.
    pub fn write(&self, write: impl FnOnce(&ProcessWriter) -> capture::Result<()>) {
        if !self.has_stopped()
            && let Err(error) = write(&self.writer)
            && !self.write_failed.swap(true, Ordering::Relaxed)
        {
            if self.writer.mark_stopped(&error).is_err() {
                self.mailbox.into_iter().for_each(|mailbox| mailbox.report_failure(&error));
            }
            self.warn_unless_quiet(&format!("recording stopped in process {}: {error}", self.pid));
        }
    }

    #[inline]
    pub fn has_stopped(&self) -> bool {
        self.write_failed.load(Ordering::Relaxed)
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

pub fn report_not_recorded(error: &capture::Error, mailbox: Option<MailboxAddress>) {
    mailbox.into_iter().for_each(|mailbox| mailbox.report_failure(error));
    warn(&format!("process {} is not recorded: {error}", std::process::id()));
}

/// If nothing reads standard error any more, the write raises SIGPIPE, which must not reach the program.
fn warn(message: &str) {
    host::uninterrupted(|| {
        let written =
            std::io::stderr().write_all(format!("gputrace: warning: {message}\n").as_bytes());
        if written.is_err_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
            // SAFETY: zeroed values of both types are valid, and a time of zero means no wait.
            unsafe {
                let mut broken_pipe = std::mem::zeroed();
                libc::sigaddset(&mut broken_pipe, libc::SIGPIPE);
                libc::sigtimedwait(&broken_pipe, std::ptr::null_mut(), &std::mem::zeroed());
            }
        }
    });
}
