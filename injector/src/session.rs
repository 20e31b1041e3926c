//! This process's part of the capture.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, Once, PoisonError, RwLock};

use capture::{LauncherWatch, MailboxAddress, ProcessWriter, Switch};
use model::{Collection, Metadata, Position, Process, Request};

/// The only variables that a capture may hold, besides those that give a place in a job.
const KEPT_VARIABLES: [&str; 2] = ["CUDA_VISIBLE_DEVICES", "LOCAL_RANK"];

pub struct Session {
    pub pid: u32,
    /// Completes when the user has been told of another profiler in the program.
    pub rival_warning: Once,
    /// It changes only in a process that is attached to, and is `None` there between two attachments.
    destination: RwLock<Option<Destination>>,
    has_stopped: AtomicBool,
    /// In such a process, the metadata that each later attachment needs too. The back ends send each name only once.
    definitions: Option<Mutex<Vec<Metadata>>>,
}

/// The process's folder in one run.
struct Destination {
    run_folder: PathBuf,
    mailbox: Option<MailboxAddress>,
    is_quiet: bool,
    writer: ProcessWriter,
    /// It is there only in a controlled run.
    launcher: Option<LauncherWatch>,
}

impl Destination {
    /// Makes the process's folder. If that fails, it says so and returns `None`.
    fn open(run_folder: &Path, request: &Request, mailbox: Option<MailboxAddress>) -> Option<Self> {
        let is_controlled = request.collection == Collection::Controlled;
        let launcher = is_controlled.then(|| LauncherWatch::new(run_folder));
        if launcher.as_ref().is_some_and(LauncherWatch::is_gone) {
            return None;
        }
        let mut process = describe_this_process();
        if request.hides_arguments {
            process.command = model::without_arguments(&process.command);
        }
        let created = ProcessWriter::create(run_folder, process)
            .and_then(|writer| writer.within(request.max_size));
        let writer = created.inspect_err(|error| report_not_recorded(error, mailbox)).ok()?;
        Some(Self {
            run_folder: run_folder.to_owned(),
            mailbox,
            // The standard error of a process that was attached to is not the terminal of the user who attached.
            is_quiet: request.quiet || request.is_attached,
            writer: if is_controlled { writer.for_ring() } else { writer },
            launcher,
        })
    }

    fn has_lost_its_launcher(&self) -> bool {
        self.launcher.as_ref().is_some_and(LauncherWatch::is_gone)
    }
}

impl Session {
    /// For a process that the launcher started. `None` if its folder cannot be made.
    pub fn open(
        run_folder: &Path,
        request: &Request,
        mailbox: Option<MailboxAddress>,
    ) -> Option<Self> {
        Some(Self::new(Some(Destination::open(run_folder, request, mailbox)?), None))
    }

    /// For a process that is attached to. It writes nothing until [`Self::attach`].
    pub fn for_attachments() -> Self {
        Self::new(None, Some(Mutex::default()))
    }

    fn new(destination: Option<Destination>, definitions: Option<Mutex<Vec<Metadata>>>) -> Self {
        Self {
            pid: std::process::id(),
            rival_warning: Once::new(),
            destination: RwLock::new(destination),
            has_stopped: AtomicBool::new(false),
            definitions,
        }
    }

    /// Writes to another run from now on. Returns false if the process's folder cannot be made there.
    pub fn attach(&self, run_folder: &Path, request: &Request) -> bool {
        let Some(definitions) = self.definitions.as_ref().map(host::lock) else { return false };
        let Some(destination) = Destination::open(run_folder, request, None) else { return false };
        self.replace_destination(Some(destination));
        self.has_stopped.store(false, Ordering::Relaxed);
        definitions.iter().for_each(|entry| self.write(|writer| writer.metadata(entry)));
        true
    }

    /// Closes the files of an attachment.
    pub fn detach(&self) {
        self.replace_destination(None);
    }

    fn replace_destination(&self, destination: Option<Destination>) {
        *self.destination.write().unwrap_or_else(PoisonError::into_inner) = destination;
    }

    fn with_destination<T>(&self, action: impl FnOnce(&Destination) -> T) -> Option<T> {
        self.destination.read().unwrap_or_else(PoisonError::into_inner).as_ref().map(action)
    }

    pub fn is_asked_to_finish(&self) -> bool {
        self.with_destination(|to| capture::finish_request_path(&to.run_folder).exists())
            == Some(true)
    }

    /// What the launcher of a controlled run now asks for. `None` if that cannot be read at the moment.
    pub fn read_switch(&self) -> Option<Switch> {
        self.with_destination(|to| Switch::read(&to.run_folder).ok())?
    }

    /// Only the launcher of a controlled run deletes its old records. So once that has gone, nothing more is written.
    pub fn stop_if_abandoned(&self) {
        if self.with_destination(Destination::has_lost_its_launcher) == Some(true) {
            self.stop();
        }
    }

    pub fn stop(&self) {
        self.has_stopped.store(true, Ordering::Relaxed);
    }

    pub fn write_metadata(&self, metadata: &Metadata) {
        host::uninterrupted(|| {
            // The lock is held until the entry is written, so that a new attachment gets it exactly once.
            let mut definitions = self.definitions.as_ref().map(host::lock);
            if let Some(definitions) =
                definitions.as_mut().filter(|_| outlasts_an_attachment(metadata))
            {
                definitions.push(metadata.clone());
            }
            self.write(|writer| writer.metadata(metadata));
            if let Metadata::Problem { message } | Metadata::Warning { message } = metadata {
                self.announce(message);
            }
        });
    }

    /// If this fails, the module's kernels lose their source lines, and recording goes on.
    pub fn write_module(&self, checksum: u64, code: &[u8]) {
        if !self.has_stopped()
            && let Some(Err(error)) = self.with_destination(|to| to.writer.module(checksum, code))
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
        self.with_destination(|to| {
            if !to.is_quiet
                && File::create_new(capture::announcement_path(&to.run_folder, message)).is_ok()
            {
                warn(message);
            }
        });
    }

    /// Writes to the capture. After one failure nothing more is written, so that what is there stays readable.
    pub fn write(&self, write: impl FnOnce(&ProcessWriter) -> capture::Result<()>) {
        self.with_destination(|to| {
            if !self.has_stopped()
                && let Err(error) = write(&to.writer)
                && !self.has_stopped.swap(true, Ordering::Relaxed)
                && !to.has_lost_its_launcher()
            {
                if to.writer.mark_stopped(&error).is_err() {
                    to.mailbox.into_iter().for_each(|mailbox| mailbox.report_failure(&error));
                }
                if !to.is_quiet {
                    warn(&format!("recording stopped in process {}: {error}", self.pid));
                }
            }
        });
    }

    #[inline]
    pub fn has_stopped(&self) -> bool {
        self.has_stopped.load(Ordering::Relaxed)
    }
}

/// Whether an entry names something or describes the process, rather than telling of one moment in it.
fn outlasts_an_attachment(metadata: &Metadata) -> bool {
    !matches!(
        metadata,
        Metadata::Region { .. }
            | Metadata::Loss { .. }
            | Metadata::UnrecordedLaunches { .. }
            | Metadata::PoolSize(_)
            | Metadata::Switched { .. }
            | Metadata::Finished { .. }
            | Metadata::Resumed
    )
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
