//! What records refer to, and what else is known about a process.

use serde::{Deserialize, Serialize};

use crate::{Domain, Layer, Position, Rank};

/// One entry of a process's metadata. An entry is sent before any record that refers to it.
#[derive(Clone, Debug, PartialEq)]
pub enum Metadata {
    Process(Process),
    /// A vendor library began tracing.
    Library(Library),
    Device(Device),
    DefaultStream {
        context: u32,
        stream: u32,
    },
    Function(Function),
    KernelSymbol(KernelSymbol),
    CounterSet(CounterSet),
    ThreadName {
        thread: u32,
        name: String,
    },
    /// The program asked profilers to start or to stop.
    Region {
        open: bool,
        time: u64,
    },
    Loss {
        cause: LossCause,
        count: u64,
        time: u64,
    },
    /// Something stopped or limited recording. The message gives the cause and the cure.
    Problem {
        message: String,
    },
    /// Something that the user should know at once, though no record is known to be missing because of it.
    Warning {
        message: String,
    },
    /// Launches that succeeded, and for which the vendor's library then delivered no record.
    UnrecordedLaunches {
        count: u64,
    },
    /// The shared memory that a compute unit sets aside for a kernel that asked for only a part of it. It
    /// comes before that [`KernelSymbol`].
    CarveOut {
        symbol: u32,
        bytes: u32,
    },
    PoolSize(PoolSize),
    /// A call reported that GPU code had crashed.
    Fault {
        cause: String,
    },
    /// Everything was written. A process that has a `Library` entry but no `Finished` was cut short.
    Finished {
        time: u64,
    },
    /// Takes back `Finished`, after an `exec` that failed.
    Resumed,
    MarkerDefinition(crate::MarkerDefinition),
    Stacks(crate::NewStacks),
    GpuFunction(GpuFunction),
    /// Gives an id to one of [`crate::instruction_metrics`].
    InstructionMetric {
        id: u32,
        name: String,
    },
    /// The process has followed the launcher's switch with this number. All that it had issued by then is written.
    Switched {
        serial: u64,
        is_recording: bool,
        time: u64,
    },
    /// An entry that only a later release knows.
    Unknown,
}

impl Metadata {
    /// The time that the entry holds, if it has one.
    pub fn time_mut(&mut self) -> Option<&mut u64> {
        match self {
            Self::Process(Process { time, .. })
            | Self::PoolSize(PoolSize { time, .. })
            | Self::Region { time, .. }
            | Self::Loss { time, .. }
            | Self::Switched { time, .. }
            | Self::Finished { time } => Some(time),
            _ => None,
        }
    }
}

/// Whether the process with this metadata traces a GPU, and has yet to write its last records.
pub fn is_unfinished(metadata: &[Metadata]) -> bool {
    metadata.iter().rev().find_map(|entry| match entry {
        Metadata::Library(_) | Metadata::Resumed => Some(true),
        Metadata::Finished { .. } => Some(false),
        _ => None,
    }) == Some(true)
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Process {
    pub host: String,
    /// The id that the host's kernel gave to its present boot. Empty if unknown.
    pub boot_id: String,
    pub pid: u32,
    pub parent_pid: u32,
    /// When the process started, in clock ticks since boot.
    pub start_ticks: u64,
    pub command: Vec<String>,
    /// When recording began.
    pub time: u64,
    /// Only the variables that identify a rank or the visible devices.
    pub environment: Vec<(String, String)>,
}

impl Process {
    pub fn rank(&self) -> Option<Rank> {
        self.position().rank
    }

    pub fn position(&self) -> Position {
        Position::in_environment(&self.environment)
    }

    /// The file name of the executable and, for an interpreter, of the script or module.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        program_names(&self.command)
    }
}

/// See [`Process::names`].
pub fn program_names(command: &[String]) -> impl Iterator<Item = &str> {
    const INTERPRETERS: [&str; 7] = ["python", "pypy", "julia", "node", "perl", "bash", "sh"];
    let mut words = command.iter().map(|word| word.rsplit('/').next().unwrap_or(word));
    let executable = words.next().unwrap_or_default();
    let stem = executable.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let first_operand = words.take_while(|word| *word != "-c").find(|word| !word.starts_with('-'));
    let script = first_operand.filter(|_| INTERPRETERS.contains(&stem));
    [executable].into_iter().chain(script)
}

/// A vendor's tracing library. `results.json` shows it as it is serialised here.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Library {
    pub name: String,
    pub version: String,
    pub path: String,
    pub driver_version: String,
    /// The domains that the library cannot record.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lacks: Vec<Domain>,
}

/// A GPU, as its driver describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    /// The number that this process knows it by.
    pub ordinal: u32,
    pub uuid: String,
    pub vendor: String,
    pub product: String,
    /// The compiler's target, such as `sm_90`.
    pub architecture: String,
    pub capability: [u32; 2],
    pub pci_vendor_id: u32,
    pub pci_device_id: u32,
    pub pci_domain: u32,
    /// Bus, device and function, packed as PCI does.
    pub pci_location: u32,
    pub compute_units: u32,
    pub simds_per_unit: u32,
    pub wave_size: u32,
    pub max_waves_per_unit: u32,
    pub max_workgroups_per_unit: u32,
    pub registers_per_unit: u32,
    pub shared_bytes_per_unit: u32,
    pub reserved_shared_bytes_per_workgroup: u32,
    /// A work-item's registers and a workgroup's shared bytes are handed out in multiples of these.
    pub register_granule: u32,
    pub shared_granule: u32,
    pub max_workgroup_size: u32,
    pub max_workgroup: [u32; 3],
    pub max_grid: [u32; 3],
    pub copy_engines: u32,
    pub clock_khz: u32,
    pub memory_bytes: u64,
    pub memory_bytes_per_second: u64,
    pub l2_bytes: u64,
    /// What the vendor's library gives under the names of `agent_info.csv`'s columns.
    pub columns: Vec<(String, u64)>,
}

/// A function of a vendor's host API.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    pub id: u32,
    pub name: String,
    pub layer: Layer,
    /// The `Domain` column, such as `CUDA_RUNTIME_API`.
    pub domain: String,
    /// The stem of its output files, such as `cuda_api`.
    pub family: String,
}

/// One kernel's code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct KernelSymbol {
    pub id: u32,
    pub mangled_name: String,
    /// Tells apart kernels that share a name but not their code, from 0 in order of first use.
    pub variant: u32,
    pub vector_registers: u32,
    pub accumulator_registers: u32,
    pub scalar_registers: u32,
    pub static_shared_bytes: u32,
    /// Private bytes per work-item, if the driver could be asked.
    pub scratch_bytes: Option<u32>,
}

impl KernelSymbol {
    /// Every kernel uses some registers, so 0 means that an imported trace gave neither its registers nor its memory.
    #[inline]
    pub fn known_registers(&self) -> Option<u32> {
        (self.vector_registers != 0).then_some(self.vector_registers)
    }
}

/// A kernel, or a function that kernels call, whose instructions were sampled or counted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuFunction {
    pub id: u32,
    pub mangled_name: String,
    /// The checksum of the module that holds its code.
    pub module: u64,
}

/// A pool for stream-ordered allocations has grown or shrunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolSize {
    pub device: u32,
    /// The pool's base address.
    pub pool: u64,
    /// The memory that the pool has taken from the GPU, whether in use or not.
    pub bytes: u64,
    pub time: u64,
}

/// The raw counters that a [`crate::CounterValues`] holds, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CounterSet {
    pub id: u32,
    pub chip: String,
    /// Which of the request's groups it was collected for.
    pub group: u32,
    pub counters: Vec<String>,
}

/// Why records or counters were lost. `results.json` shows it as it is serialised here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LossCause {
    /// The vendor library ran out of buffer space.
    DroppedByVendor,
    /// A buffer with the discard policy was full.
    Discarded,
    /// The profiler measured another number of kernels than were launched.
    CountersMismatched,
    /// A graph launch whose kernels could not be counted.
    GraphNotCounted,
    /// A launch made while a stream was being captured, when counting would break the capture.
    LaunchedDuringCapture,
    /// A communication kernel, which would deadlock if it were run alone, or a kernel launched while one ran.
    CommunicationSkipped,
    /// A record from the vendor's library was too short, or referred to something unknown.
    Unreadable,
    /// PC samples that did not fit a buffer. After an overflow, the count is the most that the GPU could have taken.
    SamplesDropped,
    /// A GPU that could not be sampled. A warning says why.
    NotSampled,
    /// A cause that only a later release knows.
    Unknown,
}

impl LossCause {
    /// Whether only PC samples are missing, so that the trace and the counters are whole.
    pub fn affects_only_samples(self) -> bool {
        matches!(self, Self::SamplesDropped | Self::NotSampled)
    }

    /// A few words, for a mark on a timeline.
    pub fn label(self) -> &'static str {
        match self {
            Self::DroppedByVendor => "records dropped by the vendor's library",
            Self::Discarded => "records discarded by a full buffer",
            Self::CountersMismatched => "counters not matched to launches",
            Self::GraphNotCounted => "graph launches not counted",
            Self::LaunchedDuringCapture => "launches not counted during a capture",
            Self::CommunicationSkipped => "communication kernels not counted",
            Self::Unreadable => "records not understood",
            Self::SamplesDropped => "PC samples dropped",
            Self::NotSampled => "GPUs not sampled",
            Self::Unknown => "records lost",
        }
    }
}
