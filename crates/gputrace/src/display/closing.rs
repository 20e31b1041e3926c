//! The lines that close a run: what was recorded, what was lost and why, and which files were written.

use std::path::PathBuf;

use job::{Output, Presentation};
use record::capture::{self, Run};
use timeline::{Category, IssuingCall, Source, Stream};

use super::{
    Console, calls, count, counters, document, note, say, summary, summary_tables, warning,
};
use crate::convert::Recorded;
use crate::failure::{Failure, Result};

pub struct Closing<'a> {
    pub source: &'a Source<'a>,
    pub index: usize,
    pub recorded: &'a Recorded,
    pub written: &'a [PathBuf],
    /// `report` was asked for only some of the time or of the processes.
    pub narrowed: bool,
}

impl Closing<'_> {
    pub fn print_tables(
        &self,
        output: &Output,
        calls: Stream<IssuingCall>,
        console: Console,
    ) -> Result<()> {
        let (Recorded { catalog, statistics, .. }, width) = (self.recorded, console.width());
        calls::print(catalog, calls, self.run().start, output.names, console)
            .map_err(Failure::tool)?;
        let prints_rocprofv3s = output.tables.any() && output.tables.file().is_none();
        if prints_rocprofv3s {
            let console = match output.tables.target.as_deref() {
                Some("stdout") => Console::Stdout,
                Some(_) => Console::Stderr,
                None => console,
            };
            console.print(&summary_tables(catalog, statistics, &output.tables, "    "));
        }
        if output.summary {
            let mut blocks =
                if prints_rocprofv3s { Vec::new() } else { summary::tables(catalog, statistics) };
            blocks.extend(counters::statistics(&statistics.counters));
            blocks.extend(summary::findings(statistics));
            if output.presentation == Presentation::Markdown {
                // It is read apart from the warnings.
                let gaps = self.recorded.gaps.iter().map(|gap| format!("Incomplete: {gap}"));
                blocks.insert(0, document::Block::Lines(gaps.collect()));
            }
            console.print(&document::render(&blocks, output.presentation, width));
        }
        if output.explain {
            console.print(&counters::explanation(
                catalog,
                &statistics.counters,
                &self.run().folder,
            ));
        }
        Ok(())
    }

    /// Under `--strict`: whether nothing is missing. Says so if anything is.
    pub fn is_whole(&self, gpu_is_missing: bool) -> bool {
        let is_whole = !gpu_is_missing
            && self.recorded.gaps.is_empty()
            && !self.recorded.tally.lacks_something();
        if !is_whole {
            super::error(if gpu_is_missing {
                "--strict: there was no GPU to trace"
            } else {
                "--strict: some records are missing"
            });
        }
        is_whole
    }

    /// Leaves out what was said before and while the program ran.
    pub fn tell_after_run(&self, gpu_is_missing: bool) {
        let run = self.source.captures[0].run_path(self.index);
        self.tell(gpu_is_missing, |problem| !capture::announcement_path(&run, problem).exists());
    }

    pub fn tell_in_report(&self) {
        self.tell(false, |_| true);
    }

    fn tell(&self, gpu_is_missing: bool, is_news: impl Fn(&str) -> bool) {
        let tally = &self.recorded.tally;
        let messages = tally.problems.iter().chain(&tally.warnings);
        messages.filter(|message| is_news(message)).for_each(|message| warning(message));
        self.losses().iter().chain(&self.unmatched_names()).for_each(|message| warning(message));
        self.empty_domains(gpu_is_missing)
            .iter()
            .chain(&self.unfollowed())
            .for_each(|message| note(message));
        self.unread_marker_data().for_each(|message| note(&message));
        self.counter_notes().iter().for_each(|message| note(message));
        if self.recorded.below_minimum {
            note("files with less than --minimum-output-data were left out");
        }
        if !self.recorded.skipped.is_empty() {
            let formats: Vec<_> =
                self.recorded.skipped.iter().map(|format| format.name()).collect();
            super::error(&format!(
                "the disk has no room for every format. Make the rest elsewhere with `gputrace report {} -d DIR -f {}`",
                if self.source.is_merged() {
                    "PATH...".into()
                } else {
                    super::path(self.source.captures[0].path())
                },
                formats.join(" ")
            ));
        }
        say(&self.counts());
        super::wrote(self.written);
    }

    fn counter_notes(&self) -> Vec<String> {
        let (request, Recorded { tally, processes_counted, .. }) =
            (&self.run().request, self.recorded);
        let Some(counters) = &request.counters else { return Vec::new() };
        let mut notes = Vec::new();
        if !tally.problems.is_empty()
            && !processes_counted.is_empty()
            && self.recorded.catalog.processes.len() > 1
        {
            let pids: Vec<_> = processes_counted.iter().map(u32::to_string).collect();
            notes.push(format!("counters were measured only in process {}", pids.join(", ")));
        }
        if tally.untimed_by_counting > 0 {
            let kernels = count(tally.untimed_by_counting, "kernel");
            notes.push(format!("no timestamps for {kernels}, as replayed kernels have none. The counter gpu_time gives their durations"));
        }
        let mut timestamped =
            counters.groups.iter().filter(|group| !group.replay).flat_map(|group| &group.raw);
        if self.recorded.short_dispatches_counted > 0
            && timestamped.any(|raw| sdk::probe::counts_elapsed_time(raw))
        {
            notes.push(format!(
                "counters of elapsed time and cycles include about 1 µs of timestamping, which matters for {} here. \
                 `--replay-mode kernel` leaves it out",
                count(self.recorded.short_dispatches_counted, "short kernel")
            ));
        }
        if !request.domains.is_empty() && !tally.libraries.is_empty() {
            notes.push("this trace is serialised: with counters, kernels run one at a time, and calls and gaps are longer".into());
        }
        let approximate = counters
            .groups
            .iter()
            .flat_map(|group| &group.counters)
            .filter(|counter| counter.approximate.is_some());
        let approximate: std::collections::BTreeSet<_> =
            approximate.map(|counter| counter.name.as_str()).collect();
        if !approximate.is_empty() {
            notes.push(format!(
                "approximate on this GPU (-L says why): {}",
                Vec::from_iter(approximate).join(", ")
            ));
        }
        notes
    }

    pub(super) fn run(&self) -> &Run {
        &self.source.manifest.runs[self.index]
    }

    fn events(&self, wanted: impl Fn(Category) -> bool) -> u64 {
        self.recorded
            .events
            .iter()
            .filter(|(category, _)| wanted(**category))
            .map(|(_, events)| events)
            .sum()
    }

    fn counts(&self) -> String {
        let of = |category| self.events(|other| other == category);
        let counts = [
            (of(Category::Kernel), "kernel"),
            (of(Category::Graph), "graph launch"),
            (of(Category::Copy), "copy"),
            (of(Category::Fill), "memset"),
            (self.events(|category| matches!(category, Category::Api(_))), "API call"),
            (of(Category::Collective), "collective call"),
            (of(Category::Marker), "marker"),
            (self.recorded.counter_values, "NVTX counter value"),
            (of(Category::Allocation), "allocation event"),
            (of(Category::Scratch), "scratch event"),
            (of(Category::Context), "context event"),
        ];
        let mut parts: Vec<_> = counts
            .into_iter()
            .filter(|(number, _)| *number > 0)
            .map(|(number, noun)| count(number, noun))
            .collect();
        if parts.is_empty() {
            return "recorded nothing".into();
        }
        if self.run().request.counters.is_some() {
            parts.push(format!(
                "counters for {}",
                count(self.recorded.dispatches_counted, "dispatch")
            ));
        }
        let processes = self.recorded.catalog.processes.len();
        let within = if processes > 1 {
            format!(" in {}", count(processes, "process"))
        } else {
            String::new()
        };
        format!("recorded {}{within}", parts.join(", "))
    }
}
