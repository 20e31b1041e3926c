//! All of the injector's state, and the stages that it goes through.
//!
//! | Stage | Begins when | Adds |
//! | --- | --- | --- |
//! | Dormant | The library is loaded | Nothing: no thread, no file, no allocation |
//! | Requested | CUDA, ROCm, NVTX or a rival profiler first calls in | The [`Injector`], with the run's request |
//! | Recording | There is something to write | The [`Session`], which is the process's folder in the capture |
//! | Markers | The first marker is made | The [`MarkerRecorder`] |
//! | Tracing | A GPU runtime starts | The SDK's contexts, the [`StackWriter`], the [`Flusher`], and the hooks on endings |
//! | Finished | The process ends, or the launcher asks | The last flush, after which tracing is off for good |
//!
//! Each stage is entered once and never left. Markers and tracing can come in either order. A forked child is
//! dormant again, since it has none of its parent's threads. A process that is attached to goes straight from dormant
//! to tracing, and has no markers.

use std::ffi::{c_char, c_void};
use std::path::PathBuf;
use std::sync::OnceLock;

use capture::MailboxAddress;
use host::ForkLocal;
use model::{RUN_VARIABLE, Request};
use sdk::tool;

use crate::flusher::Flusher;
use crate::late_start::LateStart;
use crate::markers::MarkerRecorder;
use crate::session::{self, Session};
use crate::stack_writer::StackWriter;
use crate::{hooks, tracing};

static INJECTOR: ForkLocal<Option<Injector>> = ForkLocal::new();

pub struct Injector {
    /// In a process that is attached to, this is the first attachment's.
    pub request: Request,
    pub late_start: LateStart,
    run_folder: PathBuf,
    mailbox: Option<MailboxAddress>,
    /// `None` inside if the process's folder could not be made.
    session: OnceLock<Option<Session>>,
    markers: OnceLock<Option<MarkerRecorder>>,
    /// Whether the SDK's contexts for GPU work could be started. Both vendors' runtimes share them.
    contexts_started: OnceLock<bool>,
    cuda: OnceLock<Attachment>,
    stacks: OnceLock<StackWriter>,
    flusher: OnceLock<Flusher>,
}

/// What came of attaching a back end to its runtime.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Attachment {
    Attached,
    Failed,
    /// An earlier stage had failed.
    NotTried,
}

impl Injector {
    /// Reads the request at the first call. `None` if the launcher did not start this process or does not want it.
    #[inline]
    pub fn get() -> Option<&'static Self> {
        INJECTOR.get_or_init(Self::read_request).as_ref()
    }

    /// As [`Self::get`], but it never leaves the dormant stage, so it is safe in a signal handler.
    pub fn existing() -> Option<&'static Self> {
        INJECTOR.get()?.as_ref()
    }

    #[cold]
    fn read_request() -> Option<Self> {
        let run_folder = PathBuf::from(std::env::var_os(RUN_VARIABLE)?);
        let mailbox = MailboxAddress::inherited();
        let not_recorded = |error: &_| session::report_not_recorded(error, mailbox);
        let request = capture::read_request(&run_folder).inspect_err(not_recorded).ok()?;
        let process = session::describe_this_process();
        let is_wanted = filter::takes_process(&request.scope, &process)
            && process.rank().is_none_or(|rank| request.takes_rank(rank.number));
        // If the pattern for processes gave up, the process records, and can then say so.
        (is_wanted || filter::abandoned_match().is_some())
            .then(|| Self::new(request, run_folder, mailbox))
    }

    /// `None` if the launcher started this process.
    pub fn for_attachments(request: &Request) -> Option<&'static Self> {
        let injector =
            INJECTOR.get_or_init(|| Some(Self::new(request.clone(), PathBuf::new(), None)));
        injector.as_ref().filter(|injector| injector.request.is_attached)
    }

    fn new(request: Request, run_folder: PathBuf, mailbox: Option<MailboxAddress>) -> Self {
        Self {
            request,
            late_start: LateStart::default(),
            run_folder,
            mailbox,
            session: OnceLock::new(),
            markers: OnceLock::new(),
            contexts_started: OnceLock::new(),
            cuda: OnceLock::new(),
            stacks: OnceLock::new(),
            flusher: OnceLock::new(),
        }
    }

    /// Makes the process's folder at the first call.
    pub fn session(&'static self) -> Option<&'static Session> {
        let open = || {
            let session = match self.request.is_attached {
                true => Session::for_attachments(),
                false => Session::open(&self.run_folder, &self.request, self.mailbox)?,
            };
            session.report_abandoned_match();
            self.store_metadata().ok().map(|()| session)
        };
        self.session.get_or_init(open).as_ref()
    }

    /// Starts the context that sends metadata to the session for as long as the process lives.
    fn store_metadata(&'static self) -> sdk::Result<()> {
        tool::wait_for_runtimes();
        let mut context = sdk::Context::new();
        context.on_model_metadata(|metadata| {
            if let Some(Some(session)) = self.session.get() {
                session.write_metadata(metadata);
            }
        })?;
        context.start()
    }

    /// Runs before every marker, so it must be quick once there is nothing left to start.
    #[inline]
    pub fn prepare_for_markers() {
        let is_settled =
            |injector: &Option<Self>| injector.as_ref().is_none_or(|it| it.markers.get().is_some());
        if !INJECTOR.get().is_some_and(is_settled) {
            host::on_own_stack(|| Self::get().into_iter().for_each(Self::start_markers));
        }
    }

    fn start_markers(&'static self) {
        self.markers.get_or_init(|| Some(MarkerRecorder::start(self.session()?, &self.request)));
    }

    #[inline]
    pub fn marker_recorder() -> Option<&'static MarkerRecorder> {
        Self::existing()?.markers.get()?.as_ref()
    }

    /// Whether the calling thread is inside a range that `--marker-include` matches.
    pub fn is_in_chosen_range(&self) -> bool {
        matches!(self.markers.get(), Some(Some(markers)) if markers.is_in_chosen_range())
    }

    pub fn start_cuda(&'static self) {
        if self.request.needs_gpu() {
            let attach = || match self.request.starts_late {
                true => self.late_start.start_now_or_later(),
                false => tool::attach_cuda(),
            };
            self.cuda.get_or_init(|| self.start_tracing(attach));
        }
    }

    /// Does for an attachment what the start of a GPU runtime does for a process that the launcher started. The
    /// attachment has a context of its own.
    pub fn prepare_for_attachment(&'static self, session: &'static Session) {
        self.contexts_started.get_or_init(|| true);
        if host::is_loaded(c"libcuda.so.1") {
            self.late_start.start_later();
        }
        self.start_flusher(session);
    }

    /// Starts CUPTI if that was put off. Returns false if it still has to wait for CUDA to start.
    pub fn start_cupti_late(&'static self) -> bool {
        self.late_start.try_to_start().inspect_err(|error| self.report(error)).unwrap_or(true)
    }

    pub fn set_recording(&'static self, is_recording: bool) {
        if is_recording {
            self.start_cupti_late();
        }
        if let Err(error) = sdk::set_paused(!is_recording)
            && let Some(session) = self.session()
        {
            session.report_problem(format!("cannot pause or resume tracing: {error}"));
        }
    }

    /// Whether CUPTI is ours, or will be once CUDA starts. If it could not be started, a profiler in the program
    /// may try for itself.
    pub fn claims_cupti(&self) -> bool {
        self.request.needs_gpu() && self.cuda.get() != Some(&Attachment::Failed)
    }

    /// Returns what `rocprofiler_configure` is to return. `None` leaves ROCm alone.
    pub fn configure_rocm(
        &'static self,
        version: u32,
        version_text: *const c_char,
    ) -> Option<*mut c_void> {
        let initialize = || Self::get().into_iter().for_each(Self::start_rocm);
        let configured = tool::configure_rocm(version, version_text, initialize);
        configured.inspect_err(|error| self.report(error)).ok()
    }

    fn start_rocm(&'static self) {
        if self.request.needs_markers() {
            self.start_markers();
        }
        self.start_tracing(tool::attach_rocm);
    }

    fn start_tracing(&'static self, attach: impl FnOnce() -> sdk::Result<()>) -> Attachment {
        let Some(session) = self.session() else { return Attachment::NotTried };
        let start_contexts = || {
            let start = || tracing::start(self, session).inspect_err(|error| self.report(error));
            !self.request.needs_gpu() || start().is_ok()
        };
        if !self.contexts_started.get_or_init(start_contexts) {
            return Attachment::NotTried;
        }
        let attached = attach().inspect_err(|error| self.report(error));
        // Tracing may be partly on after a failure, and what it records must still be flushed.
        self.start_flusher(session);
        if attached.is_ok() { Attachment::Attached } else { Attachment::Failed }
    }

    /// Starts recording stacks at the first call, if the request asks for them.
    pub fn stacks(
        &'static self,
        session: &'static Session,
        request: &Request,
    ) -> Option<&'static StackWriter> {
        let is_wanted = request.stacks && request.needs_gpu();
        is_wanted.then(|| self.stacks.get_or_init(|| StackWriter::start(session, request)))
    }

    pub fn started_stacks(&self) -> Option<&StackWriter> {
        self.stacks.get()
    }

    fn start_flusher(&'static self, session: &'static Session) {
        let is_first = self.flusher.set(Flusher::new(self, session)).is_ok();
        // A thread that was let go after a fatal signal may have blocked it since, so the flush thread delivers it.
        let spawned =
            if is_first { self.flusher.wait().spawn(hooks::die_if_signalled) } else { Ok(()) };
        match spawned {
            Err(error) => self.report(&sdk::Error::Thread(error)),
            // The program's own calls of `sigaction` do not reach a library that was not preloaded.
            Ok(()) if self.request.is_attached => hooks::watch_exit(),
            // The vendor's own exit handler is in place by now, so ours will run before it.
            Ok(()) => hooks::watch_endings(),
        }
    }

    /// The flusher, once this process traces a GPU. This is safe in a signal handler.
    pub fn flusher() -> Option<&'static Flusher> {
        // A vfork child shares our memory and runs no fork handler, so only the pid gives it away.
        Self::existing()?.flusher.get().filter(|flusher| flusher.session.pid == std::process::id())
    }

    pub fn report(&'static self, error: &sdk::Error) {
        if let Some(session) = self.session() {
            session.report_problem(format!("GPU work is not recorded: {error}"));
        }
    }
}
