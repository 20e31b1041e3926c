//! The lines that close a run: what was recorded, what was lost and why, and which files were written.

use std::path::PathBuf;

use capture::Run;
use export::{Answer, Coverage};
use job::{Output, Presentation};
use model::Kind;
use report::{Diagnostic, RunReport, Severity};
use timeline::{IssuingCall, Merge, Source};

use super::document::Block;
use super::{
    Console, calls, count, counters, document, kernel_source, note, say, sources, steps, summary,
    warning,
};
use crate::failure::{Failure, Result};

pub struct Closing<'a> {
    pub source: &'a Source<'a>,
    pub index: usize,
    pub report: &'a RunReport,
    pub written: &'a [PathBuf],
    /// Whether `report` was asked for only some of the time or of the processes.
    pub is_narrowed: bool,
}

impl Closing<'_> {
    pub fn print_tables(
        &self,
        output: &Output,
        calls: Merge<IssuingCall>,
        console: Console,
    ) -> Result<()> {
        let RunReport { catalog, statistics, summary_json, .. } = self.report;
        calls::print(catalog, calls, self.run().start, output.names, console)
            .map_err(Failure::tool)?;
        self.note_unmatched_groups(output);
        let prints_rocprofv3s = output.tables.any() && output.tables.file().is_none();
        if prints_rocprofv3s {
            let console = match output.tables.target.as_deref() {
                Some("stdout") => Console::Stdout,
                Some(_) => Console::Stderr,
                None => console,
            };
            console.print(&report::summary_tables(output).render(catalog, statistics, "    "));
        }
        // A run shares its terminal with the program, so there the JSON goes only to its file.
        if let Some(json) = summary_json.as_ref().filter(|_| matches!(console, Console::Stdout)) {
            console.print(json);
        } else if output.summary {
            let blocks = self.summary(output, prints_rocprofv3s);
            console.print(&document::render(&blocks, output.presentation, console.width()));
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

    fn summary(&self, output: &Output, has_other_tables: bool) -> Vec<Block> {
        let RunReport { catalog, paths, statistics, diagnostics, .. } = self.report;
        let Run { request, start, trigger, .. } = self.run();
        let mut blocks = Vec::new();
        if output.presentation == Presentation::Markdown {
            // Markdown is pasted elsewhere without the warnings, so it repeats the gaps.
            blocks.push(Block::Lines(
                diagnostics.gaps().map(|gap| format!("Incomplete: {gap}")).collect(),
            ));
        }
        blocks.extend(
            trigger
                .iter()
                .map(|it| Block::Paragraph(format!("This snapshot was taken because {it}."))),
        );
        let coverage =
            Coverage { is_narrowed: self.is_narrowed, is_incomplete: !diagnostics.has_no_loss() };
        let answer = Answer::new(catalog, statistics, request, *start, coverage);
        blocks.extend(steps::blocks(answer, &catalog.stacks, statistics));
        // With no GPU work, the tables of calls and ranges are all that there is to say.
        let is_short = !output.stats && !statistics.work.groups.is_empty();
        blocks.extend(sources::blocks(&catalog.stacks, statistics, request, is_short));
        blocks.extend(kernel_source::blocks(&catalog.stacks, statistics, is_short));
        match (has_other_tables, is_short) {
            (true, _) => {}
            (false, true) => blocks.extend(summary::short_tables(catalog, statistics)),
            (false, false) => blocks.extend(summary::tables(catalog, paths, statistics)),
        }
        blocks.extend(counters::statistics(&statistics.counters, is_short));
        let hints =
            statistics.sources.iter().flat_map(|it| sources::hints(&catalog.stacks, it, request));
        blocks.push(Block::Lines(hints.chain(kernel_source::hints(statistics)).collect()));
        blocks
    }

    fn note_unmatched_groups(&self, output: &Output) {
        let RunReport { catalog, statistics, .. } = self.report;
        let name_of =
            |it: analysis::CategoryStatistics| export::names::domain_name(catalog, it.category);
        for group in report::summary_tables(output).unmatched_groups(catalog, statistics) {
            let names = Vec::from_iter(statistics.categories().map(name_of)).join(", ");
            if !names.is_empty() {
                note(&format!("--summary-groups: `{group}` matches none of these whole: {names}"));
            }
        }
    }

    /// Whether the run passes `--strict`. If it does not, this says why.
    pub fn is_whole(&self, gpu_is_missing: bool) -> bool {
        let is_whole = !gpu_is_missing && self.report.diagnostics.has_no_loss();
        if !is_whole {
            super::error(if gpu_is_missing {
                "--strict: there was no GPU to trace"
            } else {
                "--strict: some records are missing"
            });
        }
        is_whole
    }

    /// Prints the closing lines, without the messages that were shown before or while the program ran.
    pub fn tell_after_run(&self, gpu_is_missing: bool) {
        let run = self.source.captures[0].run_path(self.index);
        self.tell(gpu_is_missing, |problem| !capture::announcement_path(&run, problem).exists());
    }

    pub fn tell_in_report(&self) {
        self.tell(false, |_| true);
    }

    fn tell(&self, gpu_is_missing: bool, is_news: impl Fn(&str) -> bool) {
        let is_due = |diagnostic: &&Diagnostic| match diagnostic {
            Diagnostic::Problem(message) | Diagnostic::Warning(message) => is_news(message),
            _ => true,
        };
        let due = self.report.diagnostics.iter().filter(is_due);
        let (notes, warnings): (Vec<_>, Vec<_>) =
            due.partition(|it| it.severity() == Severity::Note);
        warnings.into_iter().for_each(super::diagnostic);
        self.report.omissions.iter().for_each(|message| warning(message));
        self.unmatched_names().iter().for_each(|message| warning(message));
        self.empty_domains(gpu_is_missing).iter().for_each(|message| note(message));
        self.unfollowed().iter().for_each(|message| note(message));
        notes.into_iter().for_each(super::diagnostic);
        self.late_start_notes().iter().for_each(|message| note(message));
        self.import_note().iter().for_each(|message| note(message));
        self.counter_notes().iter().for_each(|message| note(message));
        if self.report.is_below_minimum {
            note("files with less than --minimum-output-data were left out");
        }
        if !self.report.skipped_formats.is_empty() {
            let formats: Vec<_> =
                self.report.skipped_formats.iter().map(|format| format.name()).collect();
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
        self.note_large_csv_files();
    }

    /// What a recording could not see because it began after the program had.
    fn late_start_notes(&self) -> Vec<String> {
        let request = &self.run().request;
        let functions = &self.report.catalog.functions;
        let launches_graphs =
            functions.iter().any(|function| function.name.contains("GraphLaunch"));
        let mut notes = Vec::new();
        if request.starts_late && launches_graphs && !request.whole_graphs {
            let cure =
                if request.is_attached { "--standby --graph-origins" } else { "--graph-origins" };
            notes.push(format!(
                "kernels in graphs that were captured before recording first began have only the lines and ranges \
                 of the graph's launch. Launch with {cure} for those of its capture"
            ));
        }
        if request.is_attached {
            notes.push(
                "a process that is attached to gives no markers, and no forward lines for backward kernels. \
                 Launch it with --standby for those"
                    .into(),
            );
        }
        notes
    }

    fn import_note(&self) -> Option<String> {
        let model::Import { tool, lacks_calls, .. } = self.run().request.imported.as_ref()?;
        Some(match lacks_calls {
            true => format!(
                "this trace of {tool}'s has no API calls, so the causes of idle time are not known"
            ),
            false => format!(
                "what {tool} added to the host's time counts as the program's own, so savings on the host may be too large"
            ),
        })
    }

    fn note_large_csv_files(&self) {
        const LARGE_BYTES: u64 = 100_000_000;
        let tables = self
            .written
            .iter()
            .filter(|file| file.extension().is_some_and(|ending| ending == "csv"));
        let bytes: u64 = tables.filter_map(|file| Some(file.metadata().ok()?.len())).sum();
        if bytes > LARGE_BYTES {
            let megabytes = super::grouped(bytes / 1_000_000);
            note(&format!(
                "the CSV files take {megabytes} MB. `-f none` leaves them out, and keeps the summary and the capture"
            ));
        }
    }

    fn counter_notes(&self) -> Vec<String> {
        let request = &self.run().request;
        let RunReport { tally, counts, diagnostics, .. } = self.report;
        let Some(counters) = &request.counters else { return Vec::new() };
        let mut notes = Vec::new();
        if diagnostics.has_problem()
            && !counts.pids_with_counters.is_empty()
            && self.report.catalog.processes.len() > 1
        {
            let pids: Vec<_> = counts.pids_with_counters.iter().map(u32::to_string).collect();
            notes.push(format!("counters were measured only in process {}", pids.join(", ")));
        }
        if tally.untimed_by_replay > 0 && request.counts_instructions() {
            let kernels = count(tally.untimed_by_replay, "kernel");
            notes.push(format!("no timestamps for {kernels}, as counting each instruction makes them some 60 times slower"));
        } else if tally.untimed_by_replay > 0 {
            let kernels = count(tally.untimed_by_replay, "kernel");
            notes.push(format!("no timestamps for {kernels}, as replayed kernels have none. The counter gpu_time gives their durations"));
        }
        let mut timestamped =
            counters.groups.iter().filter(|group| !group.replay).flat_map(|group| &group.raw);
        if counts.short_kernels_with_counters > 0
            && timestamped.any(|raw| sdk::probe::counts_elapsed_time(raw))
        {
            notes.push(format!(
                "counters of elapsed time and cycles include about 1 µs of timestamping, which matters for {} here. \
                 `--replay-mode kernel` leaves it out",
                count(counts.short_kernels_with_counters, "short kernel")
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

    fn counts(&self) -> String {
        let counts = &self.report.counts;
        let mut numbers = Vec::new();
        for &kind in Kind::ALL {
            numbers.push((counts.of(kind), kind.declaration().noun));
            if kind == Kind::Range {
                numbers.push((counts.counter_samples, "NVTX counter value"));
            }
        }
        numbers.retain(|&(number, _)| number > 0);
        let mut parts =
            Vec::from_iter(numbers.into_iter().map(|(number, noun)| count(number, noun)));
        if parts.is_empty() {
            return "recorded nothing".into();
        }
        if self.run().request.counters.is_some() {
            parts.push(format!("counters for {}", count(counts.kernels_with_counters, "dispatch")));
        }
        let processes = self.report.catalog.processes.len();
        let within = if processes > 1 {
            format!(" in {}", count(processes, "process"))
        } else {
            String::new()
        };
        format!("recorded {}{within}", parts.join(", "))
    }
}
