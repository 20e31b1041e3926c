//! Converting one run: deciding which passes over its timeline are needed, and where each one's files go.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use export::Destination;
use job::Output;
use model::Process;
use timeline::{RecordedRun, Source, View};

use crate::across_runs::AcrossRuns;
use crate::diagnostics::Diagnostic;
use crate::error::Result;
use crate::exporters::style_of;
use crate::pass::{Converted, Pass, RunReport};

pub struct Conversion<'a> {
    pub source: &'a Source<'a>,
    /// The run's index in the manifest.
    pub index: usize,
    /// What is known to be missing from the job before any record is read.
    pub job_gaps: &'a [Diagnostic],
    pub output: &'a Output,
    /// Narrows the run beyond what it was asked to record.
    pub view: View,
    /// The output folder. Temporary files go there too, since /tmp is often memory.
    pub directory: &'a Path,
}

/// A folder in the output folder, and a prefix for the names of files.
type Place = (PathBuf, Option<String>);

impl Conversion<'_> {
    /// Works out the statistics and the diagnostics for the gate, and writes nothing.
    pub fn analyse(&self, progress: timeline::OnProgress) -> Result<RunReport> {
        let run = RecordedRun::open(self.source, self.index)?;
        let processes = Vec::from_iter(run.processes(&self.view).map(|(number, _)| number));
        let pass = Pass { is_for_the_gate: true, ..self.pass(&run, &processes, progress) };
        Ok(pass.run(None, None)?.report)
    }

    /// Works out all that the summary needs, and writes nothing.
    pub fn summarize(&self) -> Result<Converted> {
        let run = RecordedRun::open(self.source, self.index)?;
        let processes = Vec::from_iter(run.processes(&self.view).map(|(number, _)| number));
        self.pass(&run, &processes, &|_, _, _| {}).run(None, None)
    }

    /// Writes the files. If their names differ by process, one pass analyses the whole run, and then each place
    /// gets a pass over its own processes.
    pub fn write(
        &self,
        across: &mut AcrossRuns,
        progress: timeline::OnProgress,
    ) -> Result<Converted> {
        let run = RecordedRun::open(self.source, self.index)?;
        let mut processes = Vec::new();
        let mut places = BTreeMap::<Place, Vec<usize>>::new();
        for (number, process) in run.processes(&self.view) {
            processes.push(number);
            places.entry(self.place_of(process)).or_default().push(number);
        }
        if places.is_empty() {
            places.insert(self.place_of(&Process::default()), Vec::new());
        }
        let destinations = Vec::from_iter(places.keys().map(|place| self.destination(place)));
        let folders = BTreeSet::from_iter(destinations.iter().map(|it| &it.folder));
        folders.into_iter().for_each(|folder| export::remove_abandoned_files(folder));

        if let Some((subfolder, prefix)) = places.keys().next()
            && run.about().request.counters.is_some()
            && self.output.formats.contains(&job::Format::Csv)
        {
            let folder = self.directory.join(subfolder);
            across.write_to(
                Destination { root: self.directory.to_owned(), folder, prefix: prefix.clone() },
                style_of(self.output),
            );
        }
        let whole_pass = self.pass(&run, &processes, progress);
        if let [only] = &destinations[..] {
            return whole_pass.run(Some(only), Some(across));
        }
        let mut whole = whole_pass.run(None, Some(across))?;
        for (done, (destination, own)) in (0..).zip(destinations.iter().zip(places.values())) {
            progress("writing", done, places.len() as u64);
            let mut pass = self.pass(&run, own, &|_, _, _| {});
            pass.view.lists_calls = false;
            pass.view.makes_bookmarks = false;
            let part = pass.run(Some(destination), None)?;
            whole.files.extend(part.files);
            whole.report.skipped_formats.extend(part.report.skipped_formats);
            whole.report.omissions.extend(part.report.omissions);
            whole.report.is_below_minimum |= part.report.is_below_minimum;
        }
        Ok(whole)
    }

    fn pass<'p>(
        &'p self,
        run: &'p RecordedRun<'p>,
        processes: &'p [usize],
        progress: timeline::OnProgress<'p>,
    ) -> Pass<'p> {
        let output = self.output;
        let view = View {
            lists_calls: output.calls,
            renames_kernels: output.kernel_rename,
            // Parquet has a column for each event's path, and a flame graph shows all of the GPU's time.
            for_analysis: output.needs_statistics()
                || output.has_flame_graph()
                || output.formats.contains(&job::Format::Parquet),
            ..self.view.clone()
        };
        let Self { job_gaps, directory, .. } = *self;
        Pass { run, processes, view, output, job_gaps, directory, progress, is_for_the_gate: false }
    }

    fn place_of(&self, process: &Process) -> Place {
        let expand = |name: &Option<String>| name.as_ref().map(|it| job::for_process(it, process));
        (expand(&self.output.subfolder).unwrap_or_default().into(), expand(&self.output.prefix))
    }

    fn destination(&self, (subfolder, prefix): &Place) -> Destination {
        let run_folder = &self.source.manifest.runs[self.index].folder;
        let folder = self.directory.join(subfolder).join(run_folder).components().collect();
        Destination { root: self.directory.to_owned(), folder, prefix: prefix.clone() }
    }
}
