//! What records refer to, and what else is known about a process. The model calls these metadata.

use model::{Convert, Domain, Layer, Metadata, Position, Rank, mirror_enums, mirror_structs};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "fact", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Fact {
    Process(Process),
    /// A vendor's library began tracing.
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
    /// The shared memory that a compute unit sets aside for a kernel that asked for only a part of it. This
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
    /// Every record was written.
    Finished {
        time: u64,
    },
    /// Takes back `Finished`, after an `exec` that failed.
    Resumed,
    MarkerDefinition(MarkerDefinition),
    /// A fact that this release of the SDK does not publish.
    #[serde(other)]
    Unknown,
}

impl Convert<Metadata> for Fact {
    fn convert(metadata: &Metadata) -> Self {
        match metadata.clone() {
            Metadata::Process(process) => Self::Process(Convert::convert(&process)),
            Metadata::Library(library) => Self::Library(Convert::convert(&library)),
            Metadata::Device(device) => Self::Device(Convert::convert(&device)),
            Metadata::DefaultStream { context, stream } => Self::DefaultStream { context, stream },
            Metadata::Function(function) => Self::Function(Convert::convert(&function)),
            Metadata::KernelSymbol(symbol) => Self::KernelSymbol(Convert::convert(&symbol)),
            Metadata::CounterSet(set) => Self::CounterSet(Convert::convert(&set)),
            Metadata::ThreadName { thread, name } => Self::ThreadName { thread, name },
            Metadata::Region { open, time } => Self::Region { open, time },
            Metadata::Loss { cause, count, time } => {
                Self::Loss { cause: Convert::convert(&cause), count, time }
            }
            Metadata::Problem { message } => Self::Problem { message },
            Metadata::Warning { message } => Self::Warning { message },
            Metadata::UnrecordedLaunches { count } => Self::UnrecordedLaunches { count },
            Metadata::CarveOut { symbol, bytes } => Self::CarveOut { symbol, bytes },
            Metadata::PoolSize(size) => Self::PoolSize(Convert::convert(&size)),
            Metadata::Fault { cause } => Self::Fault { cause },
            Metadata::Finished { time } => Self::Finished { time },
            Metadata::Resumed => Self::Resumed,
            Metadata::MarkerDefinition(it) => Self::MarkerDefinition(Convert::convert(&it)),
            Metadata::Stacks(_)
            | Metadata::GpuFunction(_)
            | Metadata::InstructionMetric { .. }
            | Metadata::Switched { .. }
            | Metadata::Unknown => Self::Unknown,
        }
    }
}

mirror_structs! {
    one_way;

    #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct Process {
        host: String,
        /// The id that the host's kernel gave to its present boot. Empty if unknown.
        #[serde(default)]
        boot_id: String,
        pid: u32,
        parent_pid: u32,
        /// When the process started, in clock ticks since boot.
        start_ticks: u64,
        command: Vec<String>,
        /// When recording began.
        time: u64,
        /// Only the variables that identify a rank or the visible devices.
        environment: Vec<(String, String)>,
    }

    /// A vendor's tracing library.
    #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
    pub struct Library {
        name: String,
        version: String,
        path: String,
        driver_version: String,
        /// The domains that the library cannot record.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        lacks: Vec<Domain>,
    }

    /// A GPU, as its driver describes it.
    #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    #[serde(default)]
    pub struct Device {
        /// The number by which this process knows the GPU.
        ordinal: u32,
        uuid: String,
        vendor: String,
        product: String,
        /// The compiler's target, such as `sm_90`.
        architecture: String,
        capability: [u32; 2],
        pci_vendor_id: u32,
        pci_device_id: u32,
        pci_domain: u32,
        /// Bus, device and function, packed as PCI does.
        pci_location: u32,
        compute_units: u32,
        simds_per_unit: u32,
        wave_size: u32,
        max_waves_per_unit: u32,
        max_workgroups_per_unit: u32,
        registers_per_unit: u32,
        shared_bytes_per_unit: u32,
        reserved_shared_bytes_per_workgroup: u32,
        /// A work-item's registers are handed out in multiples of this.
        register_granule: u32,
        /// A workgroup's shared bytes are handed out in multiples of this.
        shared_granule: u32,
        max_workgroup_size: u32,
        max_workgroup: [u32; 3],
        max_grid: [u32; 3],
        copy_engines: u32,
        clock_khz: u32,
        memory_bytes: u64,
        memory_bytes_per_second: u64,
        l2_bytes: u64,
        /// What the vendor's library gives under the names of `agent_info.csv`'s columns.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        columns: Vec<(String, u64)>,
    }

    /// A function of a vendor's host API.
    #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
    pub struct Function {
        id: u32,
        name: String,
        layer: Layer,
        /// The `Domain` column, such as `CUDA_RUNTIME_API`.
        domain: String,
        /// The stem of the function's output files, such as `cuda_api`.
        family: String,
    }

    /// One kernel's code.
    #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    #[serde(default)]
    pub struct KernelSymbol {
        id: u32,
        mangled_name: String,
        /// Tells apart kernels that share a name but not their code, from 0 in order of first use.
        variant: u32,
        vector_registers: u32,
        accumulator_registers: u32,
        scalar_registers: u32,
        static_shared_bytes: u32,
        /// Private bytes for each work-item, if the driver could be asked.
        scratch_bytes: Option<u32>,
    }

    /// A pool for stream-ordered allocations has grown or shrunk.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
    pub struct PoolSize {
        device: u32,
        /// The pool's base address.
        pool: u64,
        /// What the pool has taken from the GPU, whether in use or not.
        bytes: u64,
        time: u64,
    }

    /// The raw counters that a [`crate::CounterValues`] holds, in order.
    #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
    pub struct CounterSet {
        id: u32,
        chip: String,
        /// The [`crate::CounterChoice::group`] that the set was collected for.
        group: u32,
        counters: Vec<String>,
    }

    /// What an id stands for within one marker domain. Types and flags keep NVTX's numbers.
    #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
    pub struct MarkerDefinition {
        domain: String,
        id: u64,
        meaning: Meaning,
    }

    /// The layout of a structured payload.
    #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct PayloadSchema {
        /// One of `NVTX_PAYLOAD_SCHEMA_TYPE_*`.
        schema_type: u64,
        /// In bytes, or 0 if the program did not say.
        size: u64,
        /// The most by which an entry is aligned, or 0 for no limit.
        packing: u64,
        entries: Vec<SchemaEntry>,
    }

    #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct SchemaEntry {
        name: String,
        /// One of `NVTX_PAYLOAD_ENTRY_TYPE_*`, or the id of a schema or an enum.
        entry_type: u64,
        /// Any of `NVTX_PAYLOAD_ENTRY_FLAG_*`.
        flags: u64,
        /// The length of an array or a string, in elements.
        length: u64,
        /// If this is 0, the entry follows the one before it.
        offset: u64,
        unit: Option<CounterUnit>,
    }

    #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct PayloadEnum {
        /// In bytes.
        size: u64,
        names: Vec<(u64, String)>,
    }

    /// A value, or a group of them, that the program samples itself.
    #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct MarkerCounter {
        name: String,
        /// The type of a sample, as in [`SchemaEntry::entry_type`].
        schema: u64,
        unit: Option<CounterUnit>,
        /// The `NVTX_TIMESTAMP_TYPE_*` of the timestamps in the counter's batches.
        clock: u64,
    }

    /// A sample of 1 stands for `numerator / denominator` of the named unit.
    #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
    pub struct CounterUnit {
        name: String,
        numerator: u64,
        denominator: u64,
    }
}

mirror_enums! {
    one_way;

    #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
    #[serde(tag = "kind", rename_all = "snake_case")]
    #[non_exhaustive]
    pub enum Meaning {
        Category { name: String },
        Schema(schema: PayloadSchema),
        Enum(names: PayloadEnum),
        Counter(counter: MarkerCounter),
        #[serde(other)]
        Unknown,
    }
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
        model::program_names(&self.command)
    }
}

/// This enum is closed, so a cause that the model gains later must be published as `Unknown`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LossCause {
    /// The vendor's library ran out of buffer space.
    DroppedByVendor,
    /// A buffer with the discard policy was full.
    Discarded,
    /// The profiler measured another number of kernels than were launched.
    CountersMismatched,
    /// A graph launch whose kernels could not be counted.
    GraphNotCounted,
    /// A launch made while a stream was being captured, when collecting counters would break the capture.
    LaunchedDuringCapture,
    /// A communication kernel, which would deadlock if it were run alone, or a kernel launched while one ran.
    CommunicationSkipped,
    /// A record of the vendor's was too short, or referred to something unknown.
    Unreadable,
    #[serde(other)]
    Unknown,
}

impl Convert<model::LossCause> for LossCause {
    fn convert(cause: &model::LossCause) -> Self {
        match cause {
            model::LossCause::DroppedByVendor => Self::DroppedByVendor,
            model::LossCause::Discarded => Self::Discarded,
            model::LossCause::CountersMismatched => Self::CountersMismatched,
            model::LossCause::GraphNotCounted => Self::GraphNotCounted,
            model::LossCause::LaunchedDuringCapture => Self::LaunchedDuringCapture,
            model::LossCause::CommunicationSkipped => Self::CommunicationSkipped,
            model::LossCause::Unreadable => Self::Unreadable,
            model::LossCause::SamplesDropped
            | model::LossCause::NotSampled
            | model::LossCause::Unknown => Self::Unknown,
        }
    }
}

impl LossCause {
    /// A few words, for a mark on a timeline.
    pub fn label(self) -> &'static str {
        let cause = match self {
            Self::DroppedByVendor => model::LossCause::DroppedByVendor,
            Self::Discarded => model::LossCause::Discarded,
            Self::CountersMismatched => model::LossCause::CountersMismatched,
            Self::GraphNotCounted => model::LossCause::GraphNotCounted,
            Self::LaunchedDuringCapture => model::LossCause::LaunchedDuringCapture,
            Self::CommunicationSkipped => model::LossCause::CommunicationSkipped,
            Self::Unreadable => model::LossCause::Unreadable,
            Self::Unknown => model::LossCause::Unknown,
        };
        cause.label()
    }
}
