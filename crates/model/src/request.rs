//! What a run is asked to record. The launcher writes it, the injector follows it, and it stays in
//! the capture as the conditions under which the numbers were taken.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Collection, Layer};

/// The environment variable that names the run's folder in the capture.
pub const RUN_VARIABLE: &str = "GPUTRACE_RUN";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Domain {
    Kernel,
    /// Copies and memsets.
    Copy,
    Allocation,
    Scratch,
    Context,
    RuntimeApi,
    DriverApi,
    Marker,
    /// The calls of NCCL or RCCL.
    Collective,
    CompilerApi,
    ExtensionApi,
    ImageApi,
    FinalizerApi,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    pub domains: BTreeSet<Domain>,
    /// The API domains hold only the calls that launch, copy, allocate or wait.
    pub essential_calls_only: bool,
    pub filter: KernelFilter,
    pub scope: Scope,
    pub collection: Collection,
    /// Calls that start and stop profilers may nest, and only the outermost pair counts.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub counts_regions: bool,
    /// The vendor's library is started only when recording first begins. That costs nothing until then, but it misses
    /// where the nodes of earlier graphs were captured.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub starts_late: bool,
    /// gputrace did not start the program, and loaded the injector into it later.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_attached: bool,
    /// Another tool recorded the run, and the rest of the request says what its trace holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub imported: Option<Import>,
    /// The ranks to profile, or all if the list is empty. It does not apply to a process that has no rank.
    pub ranks: Vec<RangeInclusive<u64>>,
    /// Kernels take the names of marker ranges, so markers are recorded even if they are not shown.
    pub renames_kernels: bool,
    /// The run has a time limit. Markers are then recorded too, to say where hung kernels came from.
    pub expects_hangs: bool,
    /// A graph launch gives one record, and its nodes none.
    pub whole_graphs: bool,
    /// Allocations are recorded for the summary's peak memory, even though they get no trace.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub peak_memory: bool,
    /// Each call that launches, copies, allocates or waits is recorded with its stack.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stacks: bool,
    /// Stacks also hold PyTorch's operators and module paths.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pytorch: bool,
    /// Regular expressions for files that count as the user's own code, besides those that do anyway.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub user_code: Vec<String>,
    /// The capture keeps no text from source files.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hides_source_text: bool,
    pub counters: Option<CounterRequest>,
    /// The GPU's program counters are sampled. A run with counters never has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampling: Option<Sampling>,
    /// A regular expression for kernels that wait for the host or for each other, and so must not be counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrent_kernels: Option<String>,
    pub cupti: Option<PathBuf>,
    pub rocm_root: Option<PathBuf>,
    pub buffer: Buffering,
    /// Command lines are stored as the program's name alone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hides_arguments: bool,
    /// Print no warnings from inside the program.
    pub quiet: bool,
    /// The most bytes of records and markers, before compression.
    pub max_size: Option<u64>,
}

/// Which tool recorded a run, and what its trace does not say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Import {
    pub tool: String,
    /// Some copy has no size.
    pub lacks_bytes: bool,
    /// Some kernel has no count of registers.
    pub lacks_registers: bool,
    /// There are no API calls.
    pub lacks_calls: bool,
    /// The trace's stacks, if it has any, have only operators.
    pub lacks_python: bool,
}

impl Import {
    /// The name of the range that torch.profiler puts around each step. The step's number is kept as its payload.
    pub const STEP_RANGE: &str = "ProfilerStep";
}

/// How to sample program counters. The back end chooses any setting that is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sampling {
    pub method: Option<SamplingMethod>,
    pub unit: Option<SamplingUnit>,
    pub interval: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SamplingMethod {
    HostTrap,
    Stochastic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SamplingUnit {
    /// Microseconds.
    Time,
    Cycles,
    Instructions,
}

/// The buffer between the vendor's library and the capture. A setting that is `None` takes the SDK's default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Buffering {
    pub size: Option<u64>,
    pub watermark: Option<u64>,
    pub discards: bool,
}

impl Buffering {
    pub const DEFAULT_SIZE: u64 = 4 << 20;
}

impl Request {
    #[inline]
    pub fn traces(&self, domain: Domain) -> bool {
        self.domains.contains(&domain)
    }

    pub fn needs_markers(&self) -> bool {
        self.domains.iter().any(|domain| domain.is_made_of_markers())
            || self.filter.marker.is_some()
            || self.renames_kernels
            || self.expects_hangs && self.needs_gpu()
    }

    pub fn needs_gpu(&self) -> bool {
        self.counters.is_some()
            || self.sampling.is_some()
            || self.collection == Collection::Regions
            || !self.domains.iter().all(|domain| domain.is_made_of_markers())
    }

    pub fn records_kernels(&self) -> bool {
        self.traces(Domain::Kernel) || self.counters.is_some() || self.sampling.is_some()
    }

    /// Whether the counters are exact counts for each instruction. Kernels are then patched, and their times are void.
    pub fn counts_instructions(&self) -> bool {
        let mut groups = self.counters.iter().flat_map(|counters| &counters.groups);
        groups.any(|group| group.by_instruction)
    }

    pub fn measures_instructions(&self) -> bool {
        self.sampling.is_some() || self.counts_instructions()
    }

    /// When kernels are recorded, so are copies, even if they are not shown. Otherwise their time would count as idle.
    pub fn records_copies(&self) -> bool {
        self.traces(Domain::Copy)
            || self.records_kernels() && self.counters.is_none() && self.imported.is_none()
    }

    /// Samples of the host's threads explain a GPU's idle time, which means nothing while counters hold every kernel up.
    pub fn samples_host(&self) -> bool {
        self.stacks && self.traces(Domain::Kernel) && self.counters.is_none()
    }

    pub fn takes_rank(&self, rank: u64) -> bool {
        self.ranks.is_empty() || self.ranks.iter().any(|range| range.contains(&rank))
    }
}

impl Domain {
    pub fn of_layer(layer: Layer) -> Self {
        match layer {
            Layer::Runtime => Self::RuntimeApi,
            Layer::Driver => Self::DriverApi,
            Layer::Compiler => Self::CompilerApi,
            Layer::Extension => Self::ExtensionApi,
            Layer::Image => Self::ImageApi,
            Layer::Finalizer => Self::FinalizerApi,
        }
    }

    fn is_made_of_markers(self) -> bool {
        matches!(self, Self::Marker | Self::Collective)
    }
}

/// Regular expressions that choose processes and API functions by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scope {
    pub processes: Option<String>,
    pub api_include: Option<String>,
    pub api_exclude: Option<String>,
}

/// Which dispatches get counters and appear in traces. Every condition that is set must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct KernelFilter {
    pub names: Vec<String>,
    /// Regular expressions, searched for in the name as `name_style` shows it.
    pub include: Option<String>,
    pub exclude: Option<String>,
    pub name_style: NameStyle,
    /// The GPUs to keep, by the process's own numbering.
    pub devices: Vec<u32>,
    /// The launches to keep, counted from 1 for each kernel on each GPU.
    pub iterations: Vec<RangeInclusive<u64>>,
    /// The launches to keep, counted from 1 over all of a process's kernels.
    pub dispatches: Vec<RangeInclusive<u64>>,
    /// A regular expression for a marker range that must be open at the launch.
    pub marker: Option<String>,
    /// The most dispatches to take from each process.
    pub launch_count: Option<u64>,
}

impl KernelFilter {
    /// Whether no condition is set.
    pub fn takes_all(&self) -> bool {
        *self == Self { name_style: self.name_style, ..Self::default() }
    }

    /// Whether the choice of a launch depends on the launches before it.
    pub fn counts_launches(&self) -> bool {
        !self.iterations.is_empty() || !self.dispatches.is_empty() || self.launch_count.is_some()
    }

    /// The flags that would ask for this filter, each with its values. Baselines store these.
    pub fn flags(&self) -> Vec<String> {
        let mut names = self.names.clone();
        names.sort();
        let style = match self.name_style {
            NameStyle::Demangled => None,
            NameStyle::Short => Some("-T".to_owned()),
            NameStyle::Mangled => Some("-M".to_owned()),
        };
        let flags = [
            ("kernel-names", names),
            ("kernel-include-regex", Vec::from_iter(self.include.clone())),
            ("kernel-exclude-regex", Vec::from_iter(self.exclude.clone())),
            ("kernel-iteration-range", range_words(&self.iterations)),
            ("dispatch-range", range_words(&self.dispatches)),
            ("marker-include", Vec::from_iter(self.marker.clone())),
            ("device", self.devices.iter().map(u32::to_string).collect()),
            ("launch-count", self.launch_count.iter().map(u64::to_string).collect()),
        ];
        let given = flags.into_iter().filter(|(_, values)| !values.is_empty());
        given.map(|(flag, values)| format!("--{flag} {}", values.join(" "))).chain(style).collect()
    }
}

pub fn range_words(ranges: &[RangeInclusive<u64>]) -> Vec<String> {
    ranges.iter().map(|range| format!("{}-{}", range.start(), range.end())).collect()
}

/// Which launches share a row of statistics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GroupBy {
    #[default]
    Name,
    /// The launches share their name, their grid and their workgroup.
    Shape,
    /// The launches share their name and their code.
    Variant,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NameStyle {
    #[default]
    Demangled,
    Short,
    Mangled,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CounterRequest {
    /// What to collect. A chip with several groups takes them in turn.
    pub groups: Vec<CounterGroup>,
    /// How many dispatches each turn lasts.
    pub interval: u64,
}

impl CounterRequest {
    /// The counters' names, each once, in the order asked for.
    pub fn names(&self) -> Vec<&str> {
        let mut seen = BTreeSet::new();
        self.groups
            .iter()
            .flat_map(|group| &group.counters)
            .map(|counter| counter.name.as_str())
            .filter(|name| seen.insert(*name))
            .collect()
    }
}

/// Counters that are collected together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CounterGroup {
    pub chip: String,
    /// The vendor's counters to collect, which include all that the formulas read.
    pub raw: Vec<String>,
    /// How many times each kernel must run.
    pub passes: u32,
    /// Kernels are replayed, as they must be for more than one pass.
    pub replay: bool,
    /// The raw counters are counted for each instruction, by patching the kernels' code.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_instruction: bool,
    pub counters: Vec<Counter>,
}

/// A counter under the name that the user asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Counter {
    pub name: String,
    pub unit: String,
    pub description: String,
    /// Arithmetic over raw counters and device constants.
    pub formula: String,
    /// Why the value is not quite what the name means on its own hardware.
    pub approximate: Option<String>,
    /// If this is set, the counter is only for the GPU with that number.
    pub device: Option<u32>,
}

/// A counter as the vendor library describes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NativeCounter {
    pub name: String,
    pub unit: String,
    pub description: String,
    /// The endings that complete the name, such as `.sum`.
    pub suffixes: Vec<String>,
}
