//! Why something that was asked for is not there.

use model::{Collection, Domain, Kind};
use report::RunReport;

use super::{Closing, count};

impl Closing<'_> {
    pub(super) fn unmatched_names(&self) -> Vec<String> {
        let kernels = || self.report.catalog.kernels.iter().map(|kernel| &kernel.names);
        let names = self.report.filters.iter().flat_map(|filter| &filter.names);
        let describe = |name: &String| {
            let style = if name.starts_with("_Z") {
                filter::NameStyle::Mangled
            } else {
                filter::NameStyle::Short
            };
            match filter::nearest(name, kernels().map(|kernel| kernel.styled(style)))[..] {
                [] => format!("no kernel is named `{name}`: none was recorded"),
                ref nearest => {
                    format!("no kernel is named `{name}`. Nearest that ran: {}", nearest.join(", "))
                }
            }
        };
        let mut lines: Vec<_> = names
            .filter(|name| !kernels().any(|kernel| kernel.is_called(name)))
            .map(describe)
            .collect();
        let launched = self.report.tally.kernels_launched;
        let shows_kernels = self.run().request.records_kernels();
        if lines.is_empty()
            && !self.is_narrowed
            && shows_kernels
            && launched > 0
            && self.report.counts.of(Kind::Kernel) == 0
        {
            lines.push(format!(
                "the filters chose none of the {} that ran",
                count(launched, "kernel")
            ));
        }
        lines
    }

    /// If the outputs show only a part of the program, the words that say which part. An empty domain then says nothing
    /// about the program.
    fn narrowing(&self) -> Option<&'static str> {
        let request = &self.run().request;
        Some(match request.collection {
            _ if self.is_narrowed => "in the time and the processes that were chosen",
            _ if request.scope.processes.is_some() => "in a process that --processes matches",
            Collection::Regions if self.report.tally.regions == 0 => {
                "because no process called cudaProfilerStart or roctxProfilerResume"
            }
            Collection::Regions => "between the profiler's start and stop",
            Collection::Controlled => {
                "that is still in this capture. Windows and snapshots are saved in folders beside it"
            }
            Collection::Window(_) => "in this window",
            Collection::Scheduled(_) => {
                "in the windows of -P, which count from the program's start"
            }
            Collection::Always => return None,
        })
    }

    pub(super) fn empty_domains(&self, gpu_is_missing: bool) -> Vec<String> {
        let request = &self.run().request;
        let RunReport { tally, catalog, counts, diagnostics, .. } = self.report;
        if let Some(why) = self.narrowing() {
            // If collection failed, its own message gives the cause.
            let is_explained = counts.total() == 0 && !diagnostics.has_problem();
            return Vec::from_iter(is_explained.then(|| format!("nothing was recorded {why}")));
        }
        let calls_in = |layer| catalog.functions.iter().any(|function| function.layer == layer);
        let layer_of = |domain| {
            model::Layer::ALL
                .into_iter()
                .find(|&layer| Domain::of_layer(layer) == domain)
                .unwrap_or(model::Layer::Driver)
        };
        let has = |kind| counts.of(kind) > 0;
        let no_gpu_used = tally.libraries.is_empty();
        let mut notes = Vec::new();
        if request.needs_gpu() && no_gpu_used && !gpu_is_missing && !diagnostics.has_problem() {
            let platforms = sdk::probe::platforms(&crate::probe::search(request));
            let runtimes =
                Vec::from_iter(platforms.iter().map(|platform| platform.vendor().runtime));
            notes.push(format!(
                "no process started {}, so there is no GPU activity",
                runtimes.join(" or ")
            ));
            let present = platforms.iter().filter(|platform| platform.seems_present());
            notes.extend(
                present.filter_map(|platform| platform.vendor().blind_spot).map(String::from),
            );
        }
        // Domains that are on by default were not asked for, so their absence is no surprise.
        let asked = request
            .domains
            .iter()
            .copied()
            .filter(|domain| !request.essential_calls_only || *domain == Domain::Kernel);
        let asked: std::collections::BTreeSet<_> =
            asked.chain(request.counters.as_ref().map(|_| Domain::Kernel)).collect();
        let is_lacking = |domain| {
            !no_gpu_used && tally.libraries.iter().all(|library| library.lacks.contains(&domain))
        };
        // AMD has no contexts at all, so their absence is not worth a note.
        for &domain in
            asked.iter().filter(|&&domain| domain != Domain::Context && is_lacking(domain))
        {
            let model::Library { name, version, .. } = &tally.libraries[0];
            notes.push(format!(
                "{name} {version} cannot record {}s",
                format!("{domain:?}").to_lowercase()
            ));
        }
        // If recording failed, an empty trace says nothing about the program.
        let saw_all_gpu_use = !no_gpu_used && diagnostics.has_no_loss();
        let traces_everything =
            request.traces(Domain::Context) && request.traces(Domain::RuntimeApi);
        let saw_all_markers = tally.damage == Default::default();
        let absent: Vec<_> = (asked.into_iter().filter(|domain| match domain {
            Domain::Marker | Domain::Collective => saw_all_markers,
            _ => saw_all_gpu_use,
        }))
        .filter_map(|domain| match domain {
            _ if is_lacking(domain) => None,
            // The kernels or copies may have been inside a graph.
            Domain::Kernel | Domain::Copy if has(Kind::GraphLaunch) => None,
            Domain::Kernel if tally.kernels_launched == 0 => Some("launched no kernel"),
            Domain::Copy if !has(Kind::Copy) && !has(Kind::Memset) => Some("made no copy"),
            Domain::Allocation if !has(Kind::Allocation) => Some("allocated no GPU memory"),
            // Most programs need no scratch memory, so a run that traces everything gets no note of that.
            Domain::Scratch if !has(Kind::Scratch) && !traces_everything => {
                Some("needed no more scratch memory than the driver starts with")
            }
            Domain::Context if !has(Kind::Context) => Some("made no context"),
            Domain::RuntimeApi if !calls_in(model::Layer::Runtime) => {
                Some("did not call the runtime API")
            }
            Domain::DriverApi if !calls_in(model::Layer::Driver) => {
                Some("did not call the driver API itself")
            }
            Domain::CompilerApi
                if !request.domains.contains(&Domain::RuntimeApi)
                    && !calls_in(model::Layer::Compiler) =>
            {
                Some("made no call of HIP's compiler API")
            }
            Domain::ExtensionApi | Domain::ImageApi | Domain::FinalizerApi
                if !request.domains.contains(&Domain::DriverApi) && !calls_in(layer_of(domain)) =>
            {
                Some("did not call that part of HSA")
            }
            Domain::Marker if !has(Kind::Range) => Some("made no NVTX or ROCTx marker"),
            // Most programs call no collective, so a run that traces markers too gets no note of that.
            Domain::Collective
                if !has(Kind::Collective) && !request.domains.contains(&Domain::Marker) =>
            {
                Some("made no NCCL or RCCL call")
            }
            _ => None,
        })
        .collect();
        notes.extend(
            (!absent.is_empty()).then(|| {
                format!("some traces are empty, because the program {}", absent.join("; "))
            }),
        );
        notes
    }

    /// Notes on the processes that ran without the injector. They are given only if nothing was recorded, since most
    /// such processes never use a GPU.
    pub(super) fn unfollowed(&self) -> Vec<String> {
        let is_empty = self.report.catalog.processes.is_empty();
        let processes =
            self.run().unfollowed.iter().filter(|process| is_empty && !process.used_gpu);
        processes
            .map(|process| format!("{} could not be followed: {}", process.name, process.why))
            .collect()
    }
}
