//! What the SDK asks of a vendor's back end, and what a back end sends to the SDK.

mod counting;
mod oracle;
mod platform;
pub mod python_sites;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use counting::{CounterChoice, Dispatch, DispatchChooser, Verdict};
use model::{Kind, KindSet, Layer, LossCause, MarkerEvent, Metadata, Record, Sampling, StackId};
pub use oracle::{CounterRules, Oracle};
pub use platform::{
    Answer, Check, FoundLibrary, Health, LaunchNeeds, Platform, Readiness, Survey, Vendor,
};

/// Where a back end sends what it sees. Called from any thread.
pub trait Sink: Sync {
    fn records(&self, records: &[Record]);
    /// Metadata are sent before any record that refers to them.
    fn metadata(&self, metadata: Metadata);
    /// Something stopped or limited recording. The message gives the cause and the cure.
    fn problem(&self, message: String) {
        self.metadata(Metadata::Problem { message });
    }
    /// Reports `count` things as lost at the current time, unless `count` is 0.
    fn loss(&self, cause: LossCause, count: u64) {
        if count > 0 {
            self.metadata(Metadata::Loss { cause, count, time: host::now() });
        }
    }
    /// Notes the program's call to start or to stop profilers. Returns false if the call is nested inside another
    /// region, and so has no effect.
    fn is_region_edge(&self, _opens: bool) -> bool {
        true
    }
    fn marker(&self, event: &MarkerEvent);
    fn call(&self, event: &CallEvent);
    /// GPU code with a line table has been loaded. The checksum is the one that its [`model::GpuFunction`]s carry.
    fn module(&self, checksum: u64, code: &[u8]);
    /// An id for a function, a kernel symbol or a counter set, unique in the process.
    fn next_id(&self) -> u32;
}

pub trait Backend: Sync {
    fn select(&self, wanted: &Selection) -> Result<(), Box<dyn std::error::Error + Send + Sync>>;
    /// Delivers the records of work that has ended, and returns whether that was all. It does not wait
    /// for the GPU.
    fn flush(&self) -> bool;
    /// Notes which work has been issued so far. A busy program never has all of its work delivered, but it does get
    /// this much delivered.
    fn note_issued_work(&self);
    /// Whether flushes have delivered all the work that was last noted.
    fn has_delivered_noted_work(&self) -> bool;
    /// Delivers everything. Work that is still running is delivered without its times.
    fn force_flush(&self);
    /// As [`Self::force_flush`], for the last time.
    fn finish(&self);
}

/// Reads call stacks for a back end. Vendors make a call's record later and on another thread, so the stack is
/// read in a callback and kept until then.
pub trait StackSource: Sync {
    /// Keeps the calling thread's stack for a call that [`is_essential`] and is just beginning.
    fn note_call(&self, correlation: u64);
    fn stack_of_call(&self, correlation: u64) -> Option<StackId>;
    /// The calling thread's stack, for a record that is made on the spot.
    fn current_stack(&self) -> Option<StackId>;
    /// While the source is paused, calls get no stacks.
    fn set_paused(&self, is_paused: bool);
    /// Says whether a graph is being captured. Its nodes get their stacks even during a pause.
    fn set_capturing(&self, is_capturing: bool);
}

/// The entry or the exit of an API call, on the thread that makes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallEvent<'a> {
    pub phase: Phase,
    pub layer: Layer,
    pub function: &'a str,
    /// The correlation id that the call's record has, and so does the work that the call issues.
    pub correlation: u64,
}

impl<'a> CallEvent<'a> {
    pub fn new(phase: Phase, layer: Layer, function: &'a str, correlation: u64) -> Self {
        Self { phase, layer, function, correlation }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Enter,
    Exit,
}

/// Some of a layer's functions.
#[derive(Clone)]
pub enum Calls {
    /// The functions whose names pass this test. On NVIDIA, the others cost nothing only if the choice is made
    /// inside `cuInit`.
    Chosen(Arc<dyn Fn(&str) -> bool + Send + Sync>),
    All,
}

impl Calls {
    pub fn include(&self, function: &str) -> bool {
        if let Self::Chosen(takes) = self { takes(function) } else { true }
    }
}

/// How to sample program counters, and where.
#[derive(Clone, Debug, Default)]
pub struct SamplingChoice {
    pub settings: Sampling,
    /// The ordinals of the GPUs to sample. Empty means all.
    pub devices: Vec<u32>,
}

impl SamplingChoice {
    pub fn takes_device(&self, ordinal: u32) -> bool {
        self.devices.is_empty() || self.devices.contains(&ordinal)
    }
}

/// What to record.
#[derive(Clone, Default)]
pub struct Selection {
    pub calls: BTreeMap<Layer, Calls>,
    /// The calls whose entry and exit are each sent as a [`CallEvent`].
    pub announced_calls: BTreeMap<Layer, Calls>,
    /// The kinds of record that a context traces, besides calls and markers.
    ///
    /// With [`Kind::GraphLaunch`], a graph's nodes have no records. [`Kind::NewNode`] is sent even during a pause.
    pub kinds: KindSet,
    /// Whether kernels, copies and memsets are needed, for their own sake or for that of counters or graphs.
    pub gpu_work: bool,
    pub markers: bool,
    pub counting: Option<&'static dyn DispatchChooser>,
    pub sampling: Option<SamplingChoice>,
    /// Gives stacks to essential calls and to new graph nodes.
    pub stacks: Option<&'static dyn StackSource>,
    /// Send no records for now, but go on learning about contexts, kernels and graphs.
    pub paused: bool,
    /// The process began in a pause, and pauses are to cost as little as is safe. So tracing is switched on only when
    /// the pause ends, and off again once a later pause has had its records delivered.
    pub is_switchable: bool,
}

impl Selection {
    pub fn traces(&self, kind: Kind) -> bool {
        self.kinds.contains(kind)
    }
}

/// Whether a function launches, copies, allocates or waits. Only such a call can be the origin of
/// GPU work, and they are a small part of what a framework calls.
pub fn is_essential(name: &str) -> bool {
    const ACTIONS: [&str; 18] = [
        "Launch",
        "Memcpy",
        "Memset",
        "Malloc",
        "MemAlloc",
        "HostAlloc",
        "Free",
        "MemCreate",
        "MemRelease",
        "MemMap",
        "MemUnmap",
        "MemSetAccess",
        "MemPrefetch",
        "ArrayCreate",
        "Array3DCreate",
        "ArrayDestroy",
        "Synchronize",
        "WaitEvent",
    ];
    let edits_a_graph = name.contains("Node");
    !edits_a_graph && ACTIONS.iter().any(|action| name.contains(action))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn essential_calls_are_those_that_issue_work_or_wait() {
        for name in [
            "cudaGraphLaunch",
            "cuMemcpyHtoDAsync_v2",
            "cudaFreeAsync",
            "cuMemSetAccess",
            "cuStreamSynchronize",
        ] {
            assert!(is_essential(name), "{name}");
        }
        for name in ["cudaGetDevice", "cudaStreamIsCapturing", "cuGraphAddMemcpyNode"] {
            assert!(!is_essential(name), "{name}");
        }
    }
}
