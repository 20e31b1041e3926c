//! Every option, declared once. Its flag, input-file key, help and schema all come from here.

use std::num::NonZeroU64;
use std::path::PathBuf;

use model::{GroupBy, SamplingMethod, SamplingUnit};

use crate::control::{Keep, Triggers};
use crate::output::{AgentIndex, Formats, Prefix, Presentation};
use crate::time::{Periods, Time, TimeUnit};
use crate::value::{
    Breakdowns, BufferPolicy, CounterLists, Devices, GraphTrace, KernelNames, Libraries, Listing,
    Parsed, Patterns, Ranges, Ranks, Regex, Shape, Size, Value, Words,
};
use crate::{LogLevel, Remarks, ReplayMode};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    Tracing,
    Stacks,
    Sampling,
    Counters,
    Filters,
    Collection,
    Servers,
    Output,
    Summaries,
    /// Only for `report`.
    Report,
    Setup,
}

pub struct Spec {
    /// The input-file key. The flag is the same with hyphens.
    pub key: &'static str,
    pub aliases: &'static [&'static str],
    pub short: Option<char>,
    pub group: Group,
    pub shape: Shape,
    pub value_name: &'static str,
    pub help: &'static str,
    pub set: fn(&mut Options, &[Vec<String>]) -> Parsed<()>,
}

impl Spec {
    /// The options that a run takes, as flags and as keys.
    pub fn of_runs() -> impl Iterator<Item = &'static Self> {
        SPECS.iter().filter(|spec| spec.group != Group::Report)
    }

    pub fn find(key: &str) -> Option<&'static Self> {
        Self::of_runs().find(|spec| spec.key == key || spec.aliases.contains(&key))
    }
}

pub fn flag(key: &str) -> String {
    key.replace('_', "-")
}

macro_rules! options {
    ($($group:ident { $(
        #[doc = $help:literal]
        $key:ident $(| $alias:ident)* $(| -$short:literal)?: $type:ty $(= $value_name:literal)?,
    )* })*) => {
        /// What one source, the command line or a job in a file, has set.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Options {
            $($(#[doc = $help] pub $key: Option<$type>,)*)*
            /// A key that asks to collect something which gputrace cannot.
            pub uncollectable: Option<&'static str>,
            /// Any key that is ignored.
            pub ignored: Option<&'static str>,
        }

        pub const SPECS: &[Spec] = &[$($(Spec {
            key: stringify!($key),
            aliases: &[$(stringify!($alias)),*],
            short: [$(Some($short),)? None][0],
            group: Group::$group,
            shape: <$type>::SHAPE,
            value_name: [$($value_name,)? "BOOL"][0],
            help: $help.trim_ascii(),
            set: |options, lists| <$type>::from_lists(lists).map(|value| options.$key = Some(value)),
        },)*)*];

        impl Options {
            /// Fills what the command line left unset from a file's options.
            pub(crate) fn over(&self, file: &Self, remarks: &mut Remarks) -> Self {
                Self { $($($key: {
                    if self.$key.is_some() && file.$key.is_some() && self.$key != file.$key {
                        let key = stringify!($key);
                        remarks.note(format!("--{} on the command line overrides `{key}` in the input file", flag(key)));
                    }
                    self.$key.as_ref().or(file.$key.as_ref()).cloned()
                },)*)* uncollectable: self.uncollectable.or(file.uncollectable), ignored: self.ignored.or(file.ignored) }
            }
        }
    };
}

options! {
    Tracing {
        /// Trace every kind of call, GPU work, allocation and marker
        sys_trace | -'s': bool,
        /// Trace everything that --sys-trace does, except for the driver API
        runtime_trace | -'r': bool,
        /// Trace kernels, those in graphs too
        kernel_trace: bool,
        /// Choose how CUDA graphs are traced. `node` (the default) records each node. `graph` records each launch as a whole, which costs far less
        cuda_graph_trace: GraphTrace = "LEVEL",
        /// Trace copies and memsets
        memory_copy_trace: bool,
        /// Trace allocations and frees
        memory_allocation_trace: bool,
        /// Trace changes in the memory reserved for kernels' stacks
        scratch_memory_trace: bool,
        /// Trace the creation and destruction of contexts
        context_trace: bool,
        /// Trace NVTX and ROCTx marks and ranges
        marker_trace: bool,
        /// Trace Kokkos's labels as ranges, and name kernels after them
        kokkos_trace: bool,
        /// Trace NCCL's and RCCL's calls
        rccl_trace: bool,
        /// Trace the runtime API of HIP or CUDA
        hip_trace | cuda_trace: bool,
        /// Trace only the runtime calls that the program makes itself. On NVIDIA, this is the same as --hip-trace
        hip_runtime_trace: bool,
        /// Trace only the runtime calls that the HIP compiler inserts
        hip_compiler_trace: bool,
        /// Trace the driver API, which on AMD is HSA
        hsa_trace | driver_trace: bool,
        /// Trace only HSA's core calls. On NVIDIA, this is the same as --hsa-trace
        hsa_core_trace: bool,
        /// Trace only the calls of AMD's extension to HSA
        hsa_amd_trace: bool,
        /// Trace only the calls of HSA's image extension
        hsa_image_trace: bool,
        /// Trace only the calls of HSA's finalizer extension
        hsa_finalizer_trace | hsa_finalize_trace: bool,
    }
    Stacks {
        /// Record the source line of each launch, copy, allocation and wait [default: only if nothing else is asked for]
        stacks: bool,
        /// Also give GPU time by PyTorch's operators and module paths. It implies --stacks
        pytorch: bool,
        /// Keep the text of source lines in the capture [default: yes, unless --hide-arguments is given]
        source_text: bool,
    }
    Sampling {
        /// Sample where the GPU is inside each kernel, and why it waits there [default: only with --set source]
        pc_sampling: bool,
        /// Take a sample once in this many of --pc-sampling-unit. NVIDIA's GPUs use the nearest period that they offer. It implies --pc-sampling
        pc_sampling_interval: NonZeroU64 = "N",
        /// Give --pc-sampling-interval in cycles (the default), time (in microseconds) or instructions
        pc_sampling_unit: SamplingUnit = "UNIT",
        /// Choose how an AMD GPU is sampled: stochastic or host_trap [default: stochastic, where the GPU has it]
        pc_sampling_method: SamplingMethod = "METHOD",
        /// This does nothing. It is accepted so that a command for rocprofv3 runs
        pc_sampling_beta_enabled: bool,
    }
    Counters {
        /// Collect these counters for each kernel. Each further --pmc runs the program again
        pmc: CounterLists = "COUNTER",
        /// Collect a ready-made set of counters: basic, memory, stalls, roofline or source
        set: Words = "SET",
        /// Collect several groups of counters in turn, within one run. Give the flag once for each group
        pmc_groups: CounterLists = "COUNTER",
        /// Move to the next of the --pmc-groups after this many kernel launches [default: 1]
        pmc_group_interval: NonZeroU64 = "N",
        /// Choose how to collect more counters than one pass holds. `application` runs the program several times, and `kernel` replays each kernel within one run
        replay_mode: ReplayMode = "MODE",
        /// Collect no counters for kernels whose names match. Use it for kernels that wait for the host or for each other, which counters would hang
        concurrent_kernels: Regex = "REGEX",
        /// Read more counter definitions from this YAML file
        extra_counters | -'E': PathBuf = "FILE",
        /// List the counters, or those that match a regular expression
        list_avail | list_metrics | -'L': Listing = "PATTERN",
        /// Print the plan and start nothing
        dry_run | echo: bool,
        /// Make -L or --dry-run plan for this chip, such as GH100, so that they need no GPU
        chip: String = "CHIP",
    }
    Filters {
        /// Keep only the kernels that have one of these short, demangled or mangled names
        kernel_names: KernelNames = "NAME",
        /// Keep only the kernels whose names match, in the form that -T or -M shows
        kernel_include_regex: Regex = "REGEX",
        /// Leave out the kernels whose names match, in the form that -T or -M shows
        kernel_exclude_regex: Regex = "REGEX",
        /// Keep only these launches of each kernel, counted from 1, such as 1,3,8-12
        kernel_iteration_range: Ranges = "RANGE",
        /// Keep only these launches of each process, counted from 1 over all of its kernels
        dispatch_range: Ranges = "RANGE",
        /// Keep only the kernels that are launched inside a marker range whose text matches
        marker_include: Regex = "REGEX",
        /// Keep only the kernels on these GPUs, which are numbered from 0
        device: Devices = "N",
        /// Keep only the first N kernels of each process that pass the other filters
        launch_count: NonZeroU64 = "N",
        /// Keep only the processes whose executable or script has a matching name. `report` also takes pids, such as 71,72
        processes: Regex = "PATTERN",
        /// Keep only the API calls whose names match
        api_include: Regex = "REGEX",
        /// Leave out the API calls whose names match
        api_exclude: Regex = "REGEX",
    }
    Collection {
        /// Wait for DELAY, collect for DURATION, and do that REPEAT times from the program's start. A REPEAT of 0 means for ever
        collection_period | -'P': Periods = "DELAY:DURATION:REPEAT",
        /// Give the times of -P in hour, min, sec (the default), msec, usec or nsec
        collection_period_unit: TimeUnit = "UNIT",
        /// Collect only between cudaProfilerStart and cudaProfilerStop
        selected_regions: bool,
        /// Let the calls of --selected-regions nest, so that only the outermost pair starts and stops collection
        selected_regions_ref_count: bool,
        /// Profile only these ranks, such as 0-3,8 [env: ROCPROF_MPI_RANKS]
        profile_mpi_ranks: Ranks = "RANKS",
        /// Read this process's rank from this environment variable
        mpi_world_rank_variable: String = "NAME",
        /// Read the number of ranks from this environment variable
        mpi_world_size_variable: String = "NAME",
        /// End the program after this long, such as 90 or 10min, and keep what was recorded
        timeout: Time = "SECONDS",
        /// Stop recording once the run's records reach this size before compression, such as 500M or 2G
        max_size: Size = "SIZE",
        /// Store only the name of each program, and none of its arguments
        hide_arguments: bool,
        /// Print a line for each activity while the program runs
        live: bool,
        /// Write the lines of --live to this file, and not to the terminal
        live_file: PathBuf = "PATH",
    }
    Servers {
        /// Launch with tracing off, and record only between `gputrace start` and `gputrace stop`
        standby: bool,
        /// Watch CUDA graphs being captured even before recording begins, so that their nodes get ranges and lines. It adds roughly 0.7 µs to each node of every graph launch [default: only with -P, --selected-regions or --pc-sampling]
        graph_origins: bool,
        /// Keep only the latest records, such as the last 30s or 200M. `gputrace snapshot` saves them
        keep: Keep = "TIME|SIZE",
        /// Save a snapshot on step:LIMIT, range:NAME:LIMIT, stall:TIME or fault. A limit is a time, or a multiple of the median such as 3x. It implies --keep 10s
        snapshot_on: Triggers = "TRIGGER",
        /// Let triggers save no more than this many snapshots [default: 10]
        max_snapshots: NonZeroU64 = "N",
        /// Ignore triggers for this long after each snapshot [default: 30s]
        snapshot_interval: Time = "TIME",
        /// Profile this running process instead of launching a program, until Enter or Ctrl-C
        pid | attach | -'p': NonZeroU64 = "PID",
        /// Stay attached for only this many milliseconds
        attach_duration_msec: NonZeroU64 = "N",
        /// Attach to the process's descendants too [default: yes]
        attach_children: bool,
    }
    Output {
        /// Write to this folder [default: the working folder] [env: ROCPROF_OUTPUT_PATH]
        output_directory | -'d': PathBuf = "DIR",
        /// Begin each file's name with NAME_. Both NAME and the folder of -d can hold placeholders such as %pid% [env: ROCPROF_OUTPUT_FILE_NAME]
        output_file | -'o': Prefix = "NAME",
        /// Write any of csv (the default), json, pftrace, rocpd, rocpd-strict, html, parquet, pprof, folded, kineto and otf2. `none` writes only the capture [env: ROCPROF_OUTPUT_FORMAT]
        output_format | -'f': Formats = "FORMAT",
        /// Show kernels by their short names, without namespaces or parameters
        truncate_kernels | -'T': bool,
        /// Show kernels by their mangled names
        mangled_kernels | -'M': bool,
        /// Name each kernel after the innermost marker range around its launch
        kernel_rename: bool,
        /// Choose how GPUs are named. `absolute` and `relative` (the default) give `Agent 1`, and `type-relative` gives `GPU 0`
        agent_index | -'A': AgentIndex = "STYLE",
        /// In Perfetto, give a track to each hardware queue instead of each stream
        group_by_queue: bool,
        /// Give the run this name in Parquet's tables [default: Slurm's job, or local]
        run_name: Prefix = "NAME",
        /// Leave out any CSV trace that would hold fewer than this many KiB of records
        minimum_output_data: u64 = "KIB",
        /// Also write config.json, with the options that were used
        output_config: bool,
        /// Exit with 125 if anything was lost or there was no GPU, and refuse unsupported flags
        strict: bool,
        /// Choose how much gputrace prints. `error` and `warning` print less, and `env`, `config` and `info` print more
        log_level: LogLevel = "LEVEL",
    }
    Summaries {
        /// Write the statistics files, and print the summary with all of its tables
        stats: bool,
        /// Choose which launches share a row. `name` is the default, `shape` tells grid sizes apart, and `variant` tells apart kernels that share only a name
        group_by: GroupBy = "KEY",
        /// Take the ranges of this name as the steps [default: find the steps from the launches]
        step_range: String = "NAME",
        /// Count the files whose paths match as your own code too. Use it to see the lines inside an installed package
        user_code: Patterns = "REGEX",
        /// Print the summary as a table (the default), as markdown or as json. A run writes the JSON to summary.json
        format: Presentation = "STYLE",
        /// Print a row for each call that issued GPU work
        calls: bool,
        /// Print how each counter's value was worked out
        explain: bool,
        /// Print one table of kernels, copies, calls and markers together, in rocprofv3's layout
        summary | -'S': bool,
        /// Print a table in rocprofv3's layout for each domain, such as kernels or copies
        summary_per_domain | -'D': bool,
        /// Print a table in rocprofv3's layout for each pattern, of the domains whose whole names it matches
        summary_groups: Patterns = "REGEX",
        /// Send the tables in rocprofv3's layout to stdout, stderr or the file NAME.txt
        summary_output_file: Prefix = "NAME",
        /// Give the times of the tables in rocprofv3's layout in sec, msec, usec or nsec (the default)
        summary_units | -'u': TimeUnit = "UNIT",
    }
    Report {
        /// Keep only what ran after this time, counted from the program's start, such as 1.5s or 200ms
        from: Time = "TIME",
        /// Keep only what ran before this time, counted from the program's start
        to: Time = "TIME",
        /// Keep a stretch of this length. It begins at --from, or ends at --to, or else ends at the last record
        window: Time = "TIME",
        /// Write a baseline for `gputrace diff` to this file, or to stdout for `-`. No other file is written unless -f is given
        save_baseline: PathBuf = "FILE",
        /// Add rows to the baseline for each line, operator or module
        by: Breakdowns = "KIND",
    }
    Setup {
        /// Use this CUPTI library [env: GPUTRACE_CUPTI]
        cupti: PathBuf = "PATH",
        /// Trace AMD GPUs with the ROCm in this folder
        rocm_root: PathBuf = "PATH",
        /// Give each process this much memory in which to queue GPU records [default: 4M]
        buffer_size: Size = "SIZE",
        /// Write the queued records out once they take this much memory [default: 128K]
        buffer_watermark: Size = "SIZE",
        /// Choose what happens when the queue is full. `lossless` (the default) waits, and `discard` drops records and counts them
        buffer_policy: BufferPolicy = "POLICY",
        /// Put these libraries first in the program's LD_PRELOAD [env: ROCPROF_PRELOAD]
        preload: Libraries = "LIBRARY",
    }
}
