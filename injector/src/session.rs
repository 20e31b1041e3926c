//! This process's part of the capture.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use host::ForkLocal;
use record::capture::{self, ProcessWriter};
use record::{Fact, Position, Process, RUN_VARIABLE, Request};

/// The only variables that a capture may hold, besides those that give a place in a job.
const KEPT_VARIABLES: [&str; 2] = ["CUDA_VISIBLE_DEVICES", "LOCAL_RANK"];

pub struct Session {
    pub pid: u32,
    run: PathBuf,
    writer: ProcessWriter,
    write_failed: AtomicBool,
    /// Kept so that facts reach the capture for as long as the process lives.
    _facts: sdk::Context,
}

static SESSION: ForkLocal<Option<Session>> = ForkLocal::new();

/// What the launcher asked for, or `None` if it did not start this process or does not want it.
pub fn request() -> Option<&'static Request> {
    static REQUEST: ForkLocal<Option<Request>> = ForkLocal::new();
    let read = || {
        let request = capture::read_request(&run_folder()?).inspect_err(not_recorded).ok()?;
        let process = this_process();
        let wanted = filter::takes_process(&request.scope, &process)
            && process.rank().is_none_or(|rank| request.takes_rank(rank.number));
        wanted.then_some(request)
    };
    REQUEST.get_or_init(read).as_ref()
}

fn this_process() -> Process {
    let pid = std::process::id();
    let variable = |name: &str| Some((name.to_string(), std::env::var(name).ok()?));
    let kept = KEPT_VARIABLES.into_iter().chain(Position::variables());
    Process {
        host: host::hostname(),
        boot_id: host::boot_id(),
        pid,
        parent_pid: std::os::unix::process::parent_id(),
        start_ticks: host::process_start_ticks(pid).unwrap_or(0),
        command: record::redact_secrets(host::command_line("self")),
        time: host::now(),
        environment: kept.filter_map(variable).collect(),
    }
}

fn run_folder() -> Option<PathBuf> {
    std::env::var_os(RUN_VARIABLE).map(PathBuf::from)
}

impl Session {
    /// Made at first use, and again in a forked child.
    #[inline]
    pub fn get() -> Option<&'static Self> {
        SESSION.get_or_init(Self::open).as_ref()
    }

    pub fn existing() -> Option<&'static Self> {
        SESSION.get()?.as_ref()
    }

    #[cold]
    fn open() -> Option<Self> {
        let (run, pid) = (run_folder()?, std::process::id());
        let writer = ProcessWriter::create(&run, this_process()).inspect_err(not_recorded).ok()?;
        let writer = writer.within(request().and_then(|request| request.max_size));
        sdk::tool::wait_for_runtimes();
        let mut facts = sdk::Context::new();
        facts
            .on_fact(|fact| Self::existing().into_iter().for_each(|session| session.fact(fact)))
            .ok()?;
        facts.start().ok()?;
        Some(Self { pid, run, writer, write_failed: AtomicBool::new(false), _facts: facts })
    }

    pub fn is_asked_to_finish(&self) -> bool {
        capture::finish_request_path(&self.run).exists()
    }

    pub fn fact(&self, fact: &Fact) {
        self.write(|writer| writer.fact(fact));
        if let Fact::Problem { message } | Fact::Warning { message } = fact {
            self.announce(message);
        }
    }

    /// Warns at once, since the run may be long, but from one process only.
    pub fn announce(&self, message: &str) {
        if File::create_new(capture::announcement_path(&self.run, message)).is_ok() {
            warn_unless_quiet(message);
        }
    }

    /// After one failure nothing more is written, so that what is there stays readable.
    #[inline]
    pub fn write(&self, write: impl FnOnce(&ProcessWriter) -> capture::Result<()>) {
        if !self.write_failed.load(Ordering::Relaxed)
            && let Err(error) = write(&self.writer)
            && !self.write_failed.swap(true, Ordering::Relaxed)
        {
            self.writer.mark_stopped(&error);
            warn_unless_quiet(&format!("recording stopped in process {}: {error}", self.pid));
        }
    }
}

fn not_recorded(error: &capture::Error) {
    warn(&format!("process {} is not recorded: {error}", std::process::id()));
}

fn warn_unless_quiet(message: &str) {
    if !request().is_some_and(|request| request.quiet) {
        warn(message);
    }
}

fn warn(message: &str) {
    let _ = std::io::stderr().write_all(format!("gputrace: warning: {message}\n").as_bytes());
}
