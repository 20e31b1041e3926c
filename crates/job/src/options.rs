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
    /// Those that a run takes, as flags and as keys.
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
        /// Trace everything below
        sys_trace | -'s': bool,
        /// Trace everything below but the driver API
        runtime_trace | -'r': bool,
        /// Trace kernels, those in graphs too
        kernel_trace: bool,
        /// node: trace each node of a graph. graph: one record for each launch, which costs far less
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
        /// Trace the runtime API
        hip_trace | cuda_trace: bool,
        /// Of that, only what the program calls itself. On NVIDIA that is all
        hip_runtime_trace: bool,
        /// Of that, only what the HIP compiler inserts
        hip_compiler_trace: bool,
        /// Trace the driver API
        hsa_trace | driver_trace: bool,
        /// Of that, only HSA's core. On NVIDIA that is all
        hsa_core_trace: bool,
        /// Of that, only AMD's extension
        hsa_amd_trace: bool,
        /// Of that, only the image extension
        hsa_image_trace: bool,
        /// Of that, only the finalizer extension
        hsa_finalizer_trace | hsa_finalize_trace: bool,
    }
    Stacks {
        /// Record the source line of each launch, copy, allocation and wait [default: only if nothing else is asked for]
        stacks: bool,
        /// Also give GPU time by PyTorch's operators and module paths. It implies --stacks
        pytorch: bool,
        /// Keep the text of those lines in the capture [default: unless --hide-arguments is given]
        source_text: bool,
    }
    Sampling {
        /// Sample where the GPU is inside each kernel, and why it waits there [default: only with --set source]
        pc_sampling: bool,
        /// Sample once in this many units. NVIDIA's GPUs take the nearest period that they have. It implies --pc-sampling
        pc_sampling_interval: NonZeroU64 = "N",
        /// The unit of that interval: cycles (the default), time (in microseconds) or instructions
        pc_sampling_unit: SamplingUnit = "UNIT",
        /// On AMD's GPUs, stochastic or host_trap [default: stochastic, where the GPU has it]
        pc_sampling_method: SamplingMethod = "METHOD",
        /// It is accepted for rocprofv3's sake, and is not needed
        pc_sampling_beta_enabled: bool,
    }
    Counters {
        /// Collect these counters for each kernel. Each repeat is another run of the program
        pmc: CounterLists = "COUNTER",
        /// Collect ready-made sets: basic, memory, stalls, roofline, source
        set: Words = "SET",
        /// Take these groups of counters in turn within one run. Each repeat is another group
        pmc_groups: CounterLists = "COUNTER",
        /// Move to the next group after this many dispatches [default: 1]
        pmc_group_interval: NonZeroU64 = "N",
        /// application: split a row that does not fit into fast runs. kernel: collect all rows in one run
        replay_mode: ReplayMode = "MODE",
        /// Kernels that wait for the host or for each other, and would hang under counters. They get none
        concurrent_kernels: Regex = "REGEX",
        /// Read more counter definitions from this YAML file
        extra_counters | -'E': PathBuf = "FILE",
        /// List the counters, or those that match a regular expression
        list_avail | list_metrics | -'L': Listing = "PATTERN",
        /// Print the plan and start nothing
        dry_run | echo: bool,
        /// With -L or --dry-run, plan for this chip, such as GH100, and need no GPU
        chip: String = "CHIP",
    }
    Filters {
        /// Only kernels with one of these short, demangled or mangled names
        kernel_names: KernelNames = "NAME",
        /// Only kernels whose name, as shown, has a match
        kernel_include_regex: Regex = "REGEX",
        /// No kernel whose name, as shown, has a match
        kernel_exclude_regex: Regex = "REGEX",
        /// Only these launches of each kernel, from 1, such as 1,3,8-12
        kernel_iteration_range: Ranges = "RANGE",
        /// Only these of all of a process's launches, from 1
        dispatch_range: Ranges = "RANGE",
        /// Only kernels launched inside a marker range whose text has a match
        marker_include: Regex = "REGEX",
        /// Only kernels on these GPUs, from 0
        device: Devices = "N",
        /// Only the first N kernels of each process that pass the other filters
        launch_count: NonZeroU64 = "N",
        /// Only processes whose executable's or script's name has a match. In report, also pids such as 71,72
        processes: Regex = "PATTERN",
        /// Only API calls whose function's name has a match
        api_include: Regex = "REGEX",
        /// No API call whose function's name has a match
        api_exclude: Regex = "REGEX",
    }
    Collection {
        /// Collect only in these windows, from the program's start. A repeat of 0 is for ever
        collection_period | -'P': Periods = "DELAY:DURATION:REPEAT",
        /// The unit of -P: hour, min, sec (the default), msec, usec or nsec
        collection_period_unit: TimeUnit = "UNIT",
        /// Collect only between cudaProfilerStart and cudaProfilerStop
        selected_regions: bool,
        /// Let those calls nest, so that only the outermost pair starts and stops collection
        selected_regions_ref_count: bool,
        /// Profile only these ranks, such as 0-3,8 [env: ROCPROF_MPI_RANKS]
        profile_mpi_ranks: Ranks = "RANKS",
        /// The environment variable that holds this process's rank
        mpi_world_rank_variable: String = "NAME",
        /// The environment variable that holds the number of ranks
        mpi_world_size_variable: String = "NAME",
        /// End the program after this long, such as 90 or 10min, and keep what it did
        timeout: Time = "SECONDS",
        /// Stop recording once a run has this much, before compression, such as 500M or 2G
        max_size: Size = "SIZE",
        /// Store only the name of each program, and none of its arguments
        hide_arguments: bool,
        /// Print a line for each activity while the program runs
        live: bool,
        /// Write those lines to this file instead
        live_file: PathBuf = "PATH",
    }
    Servers {
        /// Launch with tracing off, and record only between `gputrace start` and `gputrace stop`
        standby: bool,
        /// Follow how CUDA graphs are captured before recording begins, so that their nodes have ranges and lines. That adds about 0.5 µs to each node of a graph launch meanwhile [default: only with -P, --selected-regions or --pc-sampling]
        graph_origins: bool,
        /// Keep only the latest records, such as 30s or 200M of them. `gputrace snapshot` saves them
        keep: Keep = "TIME|SIZE",
        /// Save a snapshot on step:LIMIT, range:NAME:LIMIT, stall:TIME or fault. A limit is a time, or a multiple of the median such as 3x. It implies --keep 10s
        snapshot_on: Triggers = "TRIGGER",
        /// Let triggers save no more than this many snapshots [default: 10]
        max_snapshots: NonZeroU64 = "N",
        /// Ignore triggers for this long after each snapshot [default: 30s]
        snapshot_interval: Time = "TIME",
        /// Profile this running process instead of launching a program, until Enter or Ctrl-C
        pid | attach | -'p': NonZeroU64 = "PID",
        /// Stay attached for only this long
        attach_duration_msec: NonZeroU64 = "N",
        /// Attach to its descendants too [default: yes]
        attach_children: bool,
    }
    Output {
        /// Write to this folder [default: the working folder] [env: ROCPROF_OUTPUT_PATH]
        output_directory | -'d': PathBuf = "DIR",
        /// Begin each file's name with NAME_. It and -d take placeholders such as %pid% [env: ROCPROF_OUTPUT_FILE_NAME]
        output_file | -'o': Prefix = "NAME",
        /// Any of csv (the default), json, pftrace, rocpd, rocpd-strict, html, parquet, pprof, folded, kineto and otf2, or none for only the capture [env: ROCPROF_OUTPUT_FORMAT]
        output_format | -'f': Formats = "FORMAT",
        /// Show kernels by their bare names
        truncate_kernels | -'T': bool,
        /// Show kernels by their mangled names
        mangled_kernels | -'M': bool,
        /// Show each kernel by the innermost marker range around its launch
        kernel_rename: bool,
        /// absolute or relative (the default) for `Agent 1`, type-relative for `GPU 0`
        agent_index | -'A': AgentIndex = "STYLE",
        /// In Perfetto, give a track to each hardware queue instead of each stream
        group_by_queue: bool,
        /// The name of this run in Parquet's tables [default: Slurm's job, or local]
        run_name: Prefix = "NAME",
        /// Write no file for less than this much record data
        minimum_output_data: u64 = "KIB",
        /// Also write config.json, with the options that were used
        output_config: bool,
        /// Exit with 125 if anything was lost or there was no GPU, and refuse unsupported flags
        strict: bool,
        /// error or warning to say less; env, config or info to say more
        log_level: LogLevel = "LEVEL",
    }
    Summaries {
        /// Write statistics for each domain, and print a summary
        stats: bool,
        /// name, or shape or variant to tell apart a kernel's launch shapes or its codes
        group_by: GroupBy = "KEY",
        /// Take the ranges of this name as the steps [default: find the steps from the launches]
        step_range: String = "NAME",
        /// Also count the files whose paths have a match as your own code, such as an installed package
        user_code: Patterns = "REGEX",
        /// Print the summary as a table (the default), as markdown or as json, which a run writes to summary.json
        format: Presentation = "STYLE",
        /// Print a row for each call that issued GPU work
        calls: bool,
        /// Print how each counter's value was worked out
        explain: bool,
        /// Print one table of all domains, in rocprofv3's layout
        summary | -'S': bool,
        /// Print such a table for each domain
        summary_per_domain | -'D': bool,
        /// Print such a table for the domains that each regular expression matches whole
        summary_groups: Patterns = "REGEX",
        /// Send those tables to stdout, stderr or the file NAME.txt
        summary_output_file: Prefix = "NAME",
        /// Their unit: sec, msec, usec or nsec (the default)
        summary_units | -'u': TimeUnit = "UNIT",
    }
    Report {
        /// Only what ran after this time from the program's start, such as 1.5s or 200ms
        from: Time = "TIME",
        /// Only what ran before this time
        to: Time = "TIME",
        /// Only this long: after --from, before --to, or else before the last record
        window: Time = "TIME",
        /// Write a baseline for `gputrace diff`, and no other file unless -f is given. - is stdout
        save_baseline: PathBuf = "FILE",
        /// Give the baseline rows for these too: line, operator or module
        by: Breakdowns = "KIND",
    }
    Setup {
        /// Use this CUPTI library [env: GPUTRACE_CUPTI]
        cupti: PathBuf = "PATH",
        /// Trace AMD GPUs with the ROCm in this folder
        rocm_root: PathBuf = "PATH",
        /// The memory in which each process queues GPU records [default: 4M]
        buffer_size: Size = "SIZE",
        /// Write them out once this much is waiting [default: 128K]
        buffer_watermark: Size = "SIZE",
        /// When it is full, lossless: wait. discard: drop records, and count them
        buffer_policy: BufferPolicy = "POLICY",
        /// Put these libraries first in the program's LD_PRELOAD [env: ROCPROF_PRELOAD]
        preload: Libraries = "LIBRARY",
    }
}
