//! The process's one [`Recorder`], which the back ends and the injector talk to.

mod thread;
mod torch_callbacks;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};

use backend::StackSource;
use host::ForkLocal;
use model::{NewStacks, Record, StackId};
use thread::ThreadStacks;

use crate::loader::{self, Symbols};
use crate::native::SharedBinaries;
use crate::python::{Interpreter, Python};
use crate::ring::StackRing;
use crate::sampler::{Program, Sampler};
use crate::table::Table;
use crate::torch::Torch;

pub struct Options {
    /// Adds PyTorch's operators and modules to stacks.
    pub pytorch: bool,
    /// Samples the calling threads between their calls.
    pub samples: bool,
    /// Whether recording starts paused. If so, PyTorch is not followed until the pause ends, since its callbacks would
    /// slow the program meanwhile.
    pub starts_paused: bool,
    /// Called once for each cause, with the reason why some stacks will be missing.
    pub warn: Box<dyn Fn(String) + Send + Sync>,
}

pub struct Recorder {
    options: Options,
    table: Mutex<Table>,
    /// Each call's stack, by its correlation id.
    call_stacks: StackRing,
    binaries: SharedBinaries,
    /// `python` and `torch` are set once their libraries are found. An inner `None` is a PyTorch that cannot be used.
    python: OnceLock<Python>,
    torch: OnceLock<Option<Torch>>,
    /// How many libraries had been loaded when Python and PyTorch were last looked for.
    searched_loads: AtomicU64,
    sampler: Sampler,
    is_stopped: AtomicBool,
    is_capturing: AtomicBool,
}

/// A forked child has no recorder, so the callbacks that it inherits from PyTorch do nothing.
static RECORDER: ForkLocal<Recorder> = ForkLocal::new();

impl Recorder {
    /// Must be called only once in a process.
    pub fn start(options: Options) -> &'static Self {
        let recorder = RECORDER.get_or_init(|| Self {
            options,
            table: Mutex::new(Table::new()),
            call_stacks: StackRing::new(),
            binaries: SharedBinaries::default(),
            python: OnceLock::new(),
            torch: OnceLock::new(),
            searched_loads: AtomicU64::new(0),
            sampler: Sampler::default(),
            is_stopped: AtomicBool::new(false),
            is_capturing: AtomicBool::new(false),
        });
        recorder.set_paused(recorder.options.starts_paused);
        if recorder.options.samples
            && let Err(error) =
                host::spawn_background("gputrace-sample", || recorder.keep_sampling())
        {
            (recorder.options.warn)(format!(
                "idle time is not sampled, since no thread could be started: {error}"
            ));
        }
        recorder
    }

    #[inline]
    pub fn running() -> Option<&'static Self> {
        RECORDER.get().filter(|recorder| !recorder.is_stopped.load(Ordering::Relaxed))
    }

    #[inline]
    fn is_paused(&self) -> bool {
        self.sampler.is_paused.load(Ordering::Relaxed)
    }

    /// Whether a stack that is taken now could be given to a record.
    #[inline]
    fn wants_stacks(&self) -> bool {
        !self.is_paused() || self.is_capturing.load(Ordering::Relaxed)
    }

    /// Ends sampling, and the following of PyTorch, for good.
    pub fn stop(&self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }

    /// What has been added to the table since this was last called. Store it before any record that has a stack.
    pub fn take_new_stacks(&self) -> NewStacks {
        host::lock(&self.table).take_new()
    }

    /// The samples that are ready to be stored. With `is_last`, none is held back that could still be of use.
    pub fn take_samples(&self, is_last: bool) -> Vec<Record> {
        if is_last {
            self.sampler.sample(&self.table, self.sampled_program());
        }
        self.sampler.take_samples(is_last)
    }

    fn keep_sampling(&self) {
        while !self.is_stopped.load(Ordering::Relaxed) {
            host::sleep(self.sampler.sample(&self.table, self.sampled_program()));
        }
    }

    fn sampled_program(&self) -> Option<Program<'_>> {
        let modules = self.torch().and_then(|torch| torch.modules.as_ref());
        Some(Program { python: self.interpreter()?, modules })
    }

    #[inline]
    fn interpreter(&self) -> Option<&Interpreter> {
        self.python.get()?.interpreter.as_ref().ok()
    }

    #[inline]
    fn torch(&self) -> Option<&Torch> {
        self.torch.get()?.as_ref()
    }

    /// Looks for Python and PyTorch, which may be loaded after the GPU has started. Either brings new stacks with it,
    /// so it is enough to look when a stack is new, and when recording starts or resumes.
    #[cold]
    fn search_new_libraries(&self) {
        let loads = loader::load_counts().loads;
        if self.torch.get().is_some() || self.searched_loads.swap(loads, Ordering::Relaxed) == loads
        {
            return;
        }
        if self.python.get().is_none()
            && let Some(python) = Python::find()
            && self.python.set(python).is_ok()
            && let Err(cause) = &self.python.wait().interpreter
        {
            (self.options.warn)(format!("Python's stacks are not recorded: {cause}"));
        }
        if let Some(symbols) = Symbols::of_library("libtorch_cpu") {
            self.follow_torch(symbols);
        }
    }
}

impl StackSource for Recorder {
    #[inline]
    fn note_call(&self, correlation: u64) {
        if self.is_paused() {
            return;
        }
        ThreadStacks::with(|thread| {
            if let Some(stack) = thread.stack_of_new_call(self, correlation) {
                self.call_stacks.put(correlation, stack);
            }
        });
    }

    #[inline]
    fn stack_of_call(&self, correlation: u64) -> Option<StackId> {
        self.call_stacks.get(correlation)
    }

    fn current_stack(&self) -> Option<StackId> {
        ThreadStacks::with(|thread| thread.current_stack(self))?
    }

    fn set_paused(&self, is_paused: bool) {
        self.sampler.is_paused.store(is_paused, Ordering::Relaxed);
        if !is_paused {
            self.search_new_libraries();
        }
    }

    fn set_capturing(&self, is_capturing: bool) {
        self.is_capturing.store(is_capturing, Ordering::Relaxed);
    }
}
