//! Checking one run's merged options, and making its job.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use model::{
    Buffering, Collection, Domain, JOB_VARIABLES, KernelFilter, Layer, NameStyle, Position, Rank,
    Request, Sampling, Schedule, Scope,
};

use crate::control::Control;
use crate::launchers;
use crate::options::flag;
use crate::value::{BufferPolicy, GraphTrace, Regex};
use crate::{
    Error, Job, Launch, Live, LogLevel, Options, Output, Placeholders, Planning, Remarks, Result,
    Row, Surroundings, TimeUnit,
};

/// What `gputrace -- ./app` records. Of the two APIs it keeps only the essential calls.
const DEFAULT_DOMAINS: [Domain; 5] =
    [Domain::Kernel, Domain::Copy, Domain::Marker, Domain::RuntimeApi, Domain::DriverApi];

pub fn job(
    options: &Options,
    row: Option<Row>,
    folder: String,
    surroundings: &Surroundings,
    remarks: &mut Remarks,
) -> Result<Job> {
    if let Some(key) = options.ignored.filter(|_| options.strict == Some(true)) {
        return Err(Error(format!("--strict refuses --{}, which is not supported", flag(key))));
    }
    launchers::refuse_if_remote(surroundings)?;
    let (domains, is_default) = domains(options, row.is_some())?;
    let rank = surroundings.rank(options)?;
    let placeholders = Placeholders { surroundings, rank };
    let traces_everything = [options.sys_trace, options.runtime_trace].contains(&Some(true));
    // Counters make kernels run one at a time, or patch them, so samples have a run of their own.
    let sampling = options.sampling().filter(|_| row.is_none());
    // The run with samples that follows shows the exact counts too.
    let is_shown_later =
        row.as_ref().is_some_and(Row::is_source_set) && options.pc_sampling != Some(false);
    let summary =
        (is_default || traces_everything || row.is_some() || sampling.is_some()) && !is_shown_later;
    let mut output = Output { summary, ..Output::default() };
    let mut directory =
        output.apply(options, &placeholders, remarks)?.unwrap_or_else(|| ".".into());
    let position = Position { rank, ..Position::detect(|name| surroundings.variable(name)) };
    let own_folders = own_folders(options, &placeholders, position);
    directory.extend(&own_folders);

    let timeout =
        options.timeout.filter(|time| time.0 > 0).map(|time| Duration::from_nanos(time.0));
    let whole_graphs = options.cuda_graph_trace == Some(GraphTrace::Graph);
    if whole_graphs && row.is_some() {
        return Err(Error(
            "--cuda-graph-trace graph cannot go with counters, which are collected for each kernel"
                .into(),
        ));
    }
    let pytorch = options.pytorch == Some(true);
    let stacks = options.stacks.unwrap_or(is_default || pytorch || output.has_flame_graph());
    if pytorch && !stacks {
        return Err(Error(
            "--pytorch cannot go with --stacks=no, since its figures come from stacks".into(),
        ));
    }
    if output.step_range.is_some()
        && !(domains.contains(&Domain::Marker) && domains.contains(&Domain::Kernel))
    {
        return Err(Error(
            "--step-range needs --marker-trace and --kernel-trace, or no collection flag".into(),
        ));
    }
    if output.has_flame_graph() && !stacks {
        remarks.warn("with --stacks=no, a flame graph has only the kernels' names".into());
    }
    if options.user_code.is_some() && !stacks {
        remarks.warn("--user-code has no effect without --stacks".into());
    }
    let control = Control::of(options, !surroundings.command.is_empty(), remarks)?;
    let mut request = Request {
        scope: scope(options, &domains, remarks)?,
        domains,
        essential_calls_only: is_default,
        peak_memory: is_default && options.memory_allocation_trace.is_none(),
        filter: options.kernel_filter(output.names),
        collection: collection(options)?,
        starts_late: starts_late(options, control.as_ref(), row.is_some())?,
        is_attached: false,
        imported: None,
        counts_regions: options.selected_regions_ref_count == Some(true),
        ranks: options.profile_mpi_ranks.clone().map(|ranks| ranks.0).unwrap_or_default(),
        renames_kernels: output.kernel_rename,
        expects_hangs: timeout.is_some(),
        whole_graphs,
        stacks,
        pytorch,
        user_code: options.user_code(),
        hides_source_text: !options.source_text.unwrap_or(options.hide_arguments != Some(true)),
        counters: None,
        sampling,
        concurrent_kernels: pattern(&options.concurrent_kernels),
        cupti: options.cupti.clone(),
        rocm_root: options.rocm_root.clone(),
        buffer: buffering(options)?,
        max_size: options.max_size.map(|size| size.0),
        hides_arguments: options.hide_arguments == Some(true),
        quiet: options.log_level == Some(LogLevel::Error),
    };
    if let Some(control) = &control {
        control.fit(&mut request, options, row.is_some(), remarks)?;
    }
    let launch = Launch {
        capture_prefix: capture_prefix(&output).map(|prefix| placeholders.for_launcher(&prefix)),
        position,
        fewest_hosts: launchers::fewest_hosts(surroundings),
        // The ranks that a launcher starts choose for themselves.
        unprofiled: !launchers::starts_ranks(&surroundings.command)
            && !is_profiled(&request, rank)?,
        preload: options.preload.clone().map(|libraries| libraries.0).unwrap_or_default(),
        live: live(options, &placeholders)?,
        log_level: options.log_level,
        traces_kokkos: options.kokkos_trace == Some(true),
        timeout,
        strict: options.strict == Some(true),
        control,
        own_folders: own_folders.len(),
    };
    Ok(Job { planning: planning(options)?, directory, folder, request, row, launch, output })
}

/// Returns the domains to trace, and whether they are the default ones.
fn domains(options: &Options, has_counters: bool) -> Result<(BTreeSet<Domain>, bool)> {
    let switches = domain_switches(options);
    let switched = |state| {
        switches.iter().filter(move |(_, switch)| *switch == Some(state)).map(|(domain, _)| *domain)
    };
    let mut domains: BTreeSet<_> = switched(true).collect();
    let is_default = domains.is_empty() && !has_counters;
    let implied: &[Domain] = match (is_default, options.uncollectable) {
        (true, Some(key)) => {
            return Err(Error(format!(
                "without --{}, there is nothing left to collect",
                flag(key)
            )));
        }
        (true, None) => &DEFAULT_DOMAINS,
        (false, _) if options.calls == Some(true) => &[Domain::Kernel, Domain::Copy],
        (false, _) => &[],
    };
    domains.extend(implied.iter().filter(|domain| !switched(false).any(|off| off == **domain)));
    domains.extend((options.kokkos_trace == Some(true)).then_some(Domain::Marker));
    Ok((domains, is_default))
}

fn scope(options: &Options, domains: &BTreeSet<Domain>, remarks: &mut Remarks) -> Result<Scope> {
    let scope = options.scope();
    if scope.processes.as_ref().is_some_and(|pattern| filter::pids(pattern).is_some()) {
        return Err(Error(
            "--processes takes pids only in `report`, since a run's are not known yet".into(),
        ));
    }
    let traces_calls =
        Layer::ALL.into_iter().any(|layer| domains.contains(&Domain::of_layer(layer)));
    if !traces_calls && (scope.api_include.is_some() || scope.api_exclude.is_some()) {
        remarks.warn(
            "--api-include and --api-exclude have no effect without --cuda-trace or --driver-trace"
                .into(),
        );
    }
    Ok(scope)
}

fn collection(options: &Options) -> Result<Collection> {
    match (&options.collection_period, options.selected_regions == Some(true)) {
        (None, false) => Ok(Collection::Always),
        (None, true) => Ok(Collection::Regions),
        (Some(periods), false) => {
            let periods = periods.in_unit(options.collection_period_unit.unwrap_or(TimeUnit::Sec));
            Ok(Collection::Scheduled(Schedule { origin: 0, periods }))
        }
        (Some(_), true) => Err(Error("-P and --selected-regions cannot go together".into())),
    }
}

/// Whether CUPTI is to start only when recording does.
fn starts_late(options: &Options, control: Option<&Control>, has_counters: bool) -> Result<bool> {
    let is_attached = control.is_some_and(|control| control.attach.is_some());
    if is_attached && options.graph_origins == Some(true) {
        return Err(Error(
            "--attach cannot go with --graph-origins, since the graphs have been captured already"
                .into(),
        ));
    }
    let stands_by = control.is_some_and(|control| control.stands_by);
    let has_first_pause = stands_by || options.collection_period.is_some();
    let sees_every_kernel = has_counters || options.sampling().is_some();
    let wants_origins = options.graph_origins.unwrap_or(!stands_by);
    Ok(is_attached || has_first_pause && !sees_every_kernel && !wants_origins)
}

fn buffering(options: &Options) -> Result<Buffering> {
    let [size, watermark] =
        [options.buffer_size, options.buffer_watermark].map(|size| size.map(|size| size.0));
    if watermark > size.or(Some(Buffering::DEFAULT_SIZE)) {
        return Err(Error(
            "--buffer-watermark cannot be above --buffer-size, which is 4M unless it is given"
                .into(),
        ));
    }
    Ok(Buffering {
        size,
        watermark,
        discards: options.buffer_policy == Some(BufferPolicy::Discard),
    })
}

fn planning(options: &Options) -> Result<Planning> {
    let planning = Planning {
        replay_mode: options.replay_mode,
        extra_counters: options.extra_counters.clone(),
        chip: options.chip.clone(),
        dry_run: options.dry_run == Some(true),
        list: options.list_avail.clone().and_then(|listing| listing.0),
    };
    if planning.chip.is_some() && !planning.dry_run && planning.list.is_none() {
        return Err(Error(
            "--chip goes with --dry-run or -L. A real run plans for the GPUs that it finds".into(),
        ));
    }
    Ok(planning)
}

/// The folders, such as `rank_3`, that keep the parts of a job from writing over each other if they were given the
/// same names.
fn own_folders(options: &Options, placeholders: &Placeholders, position: Position) -> Vec<String> {
    let surroundings = placeholders.surroundings;
    let [job, step, task] = JOB_VARIABLES;
    let directory = options.output_directory.iter().filter_map(|folder| folder.to_str());
    let names: Vec<_> =
        directory.chain(options.output_file.iter().map(|prefix| prefix.0.as_str())).collect();
    let are_same_with = |variables: &[&str]| {
        !names.iter().any(|name| placeholders.differs_with(name, variables, position.rank))
    };
    let rank = position.rank.filter(|rank| rank.may_have_peers());
    // Runs in `srun --pty bash` follow each other as they do anywhere.
    let is_shell = surroundings.variable("SLURM_PTY_PORT").is_some() && rank.is_none();
    let host = surroundings
        .system
        .get("hostname")
        .filter(|_| rank.is_none() && launchers::fewest_hosts(surroundings).is_some())
        .filter(|_| !names.iter().any(|name| placeholders.tells_hosts_apart(name)));
    let folders = [
        position.task.filter(|_| are_same_with(&[task, job])).map(|task| format!("task_{task}")),
        position
            .step
            .filter(|_| !is_shell && are_same_with(&[step]))
            .map(|step| format!("step_{step}")),
        rank.filter(|_| !names.iter().any(|name| placeholders.tells_ranks_apart(name)))
            .map(|rank| format!("rank_{}", rank.number)),
        host.map(|host| format!("host_{}", host.replace('/', "_"))),
    ];
    folders.into_iter().flatten().collect()
}

fn is_profiled(request: &Request, rank: Option<Rank>) -> Result<bool> {
    let Some(rank) = rank else { return Ok(true) };
    match request.ranks.iter().map(|ranks| *ranks.end()).max().zip(rank.size()) {
        Some((last, of)) if last >= of => {
            Err(Error(format!("--profile-mpi-ranks names rank {last}, but the job has {of} ranks")))
        }
        _ => Ok(request.takes_rank(rank.number)),
    }
}

fn capture_prefix(output: &Output) -> Option<String> {
    let parts: Vec<_> = output.subfolder.iter().chain(&output.prefix).map(String::as_str).collect();
    (!parts.is_empty()).then(|| parts.join("/"))
}

fn live(options: &Options, placeholders: &Placeholders) -> Result<Option<Live>> {
    Ok(match (options.live, &options.live_file) {
        (Some(false), _) | (None, None) => None,
        (Some(true), None) => Some(Live::Stderr),
        (_, Some(template)) => {
            let (mut path, own) = placeholders.in_folder(template)?;
            path.extend(own.map(|own| PathBuf::from(placeholders.for_launcher(&own))));
            if let (Some(rank), Some(name)) =
                (placeholders.rank.filter(|rank| rank.may_have_peers()), path.file_name())
                && !placeholders.tells_ranks_apart(&template.to_string_lossy())
                && !path.starts_with("/dev")
            {
                path = path.with_file_name(format!("rank_{}", rank.number)).join(name);
            }
            Some(Live::File(path))
        }
    })
}

/// Whether each domain is switched on, off or neither. A flag for several domains fills only what is unset,
/// so `--sys-trace --hsa-trace=no` leaves out the driver.
fn domain_switches(options: &Options) -> [(Domain, Option<bool>); 13] {
    let everything = options.sys_trace.filter(|&on| on);
    let most = everything.or(options.runtime_trace.filter(|&on| on));
    [
        (Domain::Kernel, options.kernel_trace.or(most)),
        (Domain::Copy, options.memory_copy_trace.or(most)),
        (Domain::Allocation, options.memory_allocation_trace.or(most)),
        (Domain::Scratch, options.scratch_memory_trace.or(most)),
        (Domain::Context, options.context_trace.or(most)),
        (Domain::Marker, options.marker_trace.or(most)),
        (Domain::Collective, options.rccl_trace.or(most)),
        (Domain::RuntimeApi, options.hip_runtime_trace.or(options.hip_trace).or(most)),
        (Domain::DriverApi, options.hsa_core_trace.or(options.hsa_trace).or(everything)),
        (Domain::CompilerApi, options.hip_compiler_trace.or(options.hip_trace).or(everything)),
        (Domain::ExtensionApi, options.hsa_amd_trace.or(options.hsa_trace).or(everything)),
        (Domain::ImageApi, options.hsa_image_trace.or(options.hsa_trace).or(everything)),
        (Domain::FinalizerApi, options.hsa_finalizer_trace.or(options.hsa_trace).or(everything)),
    ]
}

fn pattern(regex: &Option<Regex>) -> Option<String> {
    regex.as_ref()?.0.clone()
}

impl Options {
    /// Any of rocprofv3's three settings asks for samples too.
    pub(crate) fn sampling(&self) -> Option<Sampling> {
        let settings = Sampling {
            method: self.pc_sampling_method,
            unit: self.pc_sampling_unit,
            interval: self.pc_sampling_interval.map(|interval| interval.get()),
        };
        self.pc_sampling.unwrap_or(settings != Sampling::default()).then_some(settings)
    }

    pub fn scope(&self) -> Scope {
        let [processes, api_include, api_exclude] =
            [&self.processes, &self.api_include, &self.api_exclude].map(pattern);
        Scope { processes, api_include, api_exclude }
    }

    pub fn user_code(&self) -> Vec<String> {
        self.user_code.clone().map(|patterns| patterns.0).unwrap_or_default()
    }

    /// The filter's regular expressions apply to names as `name_style` shows them.
    pub fn kernel_filter(&self, name_style: NameStyle) -> KernelFilter {
        let [include, exclude, marker] =
            [&self.kernel_include_regex, &self.kernel_exclude_regex, &self.marker_include]
                .map(pattern);
        KernelFilter {
            names: self.kernel_names.clone().map(|names| names.0).unwrap_or_default(),
            name_style: if include.is_some() || exclude.is_some() {
                name_style
            } else {
                NameStyle::default()
            },
            include,
            exclude,
            devices: self.device.clone().map(|devices| devices.0).unwrap_or_default(),
            iterations: self
                .kernel_iteration_range
                .clone()
                .map(|ranges| ranges.0)
                .unwrap_or_default(),
            dispatches: self.dispatch_range.clone().map(|ranges| ranges.0).unwrap_or_default(),
            marker,
            launch_count: self.launch_count.map(|count| count.get()),
        }
    }
}
