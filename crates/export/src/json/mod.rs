//! `results.json`, in rocprofv3's structure. It is twenty times the size of the events, so they are set
//! aside by list, and each is formatted only when its list's turn comes.

mod header;
mod kinds;
mod records;

use std::collections::BTreeMap;
use std::io::{self, Write};

use analysis::Statistics;
pub(crate) use header::{agent, kernel_symbol};
use kinds::Kinds;
use serde_json::json;
use timeline::{Category, Dispatch, Event, Sorted, Sorter, What};

use crate::behind::Behind;
use crate::files::OutputFile;
use crate::{Destination, Exporter, FinishedFile, Result, Run};

const BATCH_BYTES: usize = 256 << 10;
const ROOT: &str = "rocprofiler-sdk-tool";
/// rocprofv3's, and then ours.
const BUFFER_RECORDS: &str = "kernel_dispatch hip_api hsa_api marker_api rccl_api memory_copy memory_allocation \
    scratch_memory rocdecode_api rocjpeg_api pc_sample_host_trap pc_sample_stochastic memory_set context graph_launch";

/// The lists in the order of the file.
const MARKER_TEXTS: u64 = 0;
const NEW_NAMES: u64 = 1;
const COUNTERS: u64 = 2;
const FIRST_BUFFER: u64 = 3;

pub struct Json<'a> {
    run: Run<'a>,
    file: OutputFile,
    kinds: Kinds<'a>,
    /// Each event once for each list that it is in.
    events: Sorter<Event>,
    lengths: Vec<usize>,
    buffer_of: BTreeMap<Category, u64>,
}

impl<'a> Json<'a> {
    pub fn new(run: Run<'a>, destination: &Destination) -> Result<Self> {
        let (file, kinds) = (destination.create("results.json")?, Kinds::new(run.catalog));
        let lengths = vec![0; FIRST_BUFFER as usize + BUFFER_RECORDS.split(' ').count()];
        Ok(Self {
            run,
            events: Sorter::new(file.folder()),
            file,
            kinds,
            lengths,
            buffer_of: BTreeMap::new(),
        })
    }

    fn set_aside(&mut self, list: u64, event: &Event) {
        self.lengths[list as usize] += 1;
        self.events.push((list, 0), event);
    }
}

impl Exporter for Json<'_> {
    fn event(&mut self, event: &Event) -> Result<()> {
        // The table of kinds comes before the records.
        self.kinds.of(event);
        let (catalog, category) = (self.run.catalog, self.run.catalog.category(event));
        let buffer = *self.buffer_of.entry(category).or_insert_with(|| {
            let before = BUFFER_RECORDS
                .split(' ')
                .take_while(|name| *name != catalog.neutral_name(category));
            FIRST_BUFFER + before.count() as u64
        });
        self.set_aside(buffer, event);
        match &event.what {
            What::Marker(_) => self.set_aside(MARKER_TEXTS, event),
            What::Kernel(dispatch) => {
                if dispatch.renamed.is_some() {
                    self.set_aside(NEW_NAMES, event);
                }
                if dispatch.counters.is_some() && !self.run.counters.values(dispatch).is_empty() {
                    self.set_aside(COUNTERS, event);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(self: Box<Self>, statistics: Option<&Statistics>) -> Result<Vec<FinishedFile>> {
        let Self { run, file, kinds, events, lengths, .. } = *self;
        let counter_names =
            run.about.request.counters.iter().flat_map(|request| request.names()).collect();
        let write = || {
            let (events, behind) = (events.finish()?, Behind::appending_to(file.as_file())?);
            Document { run, kinds, counter_names, events, lengths, behind, out: Vec::new() }
                .write(statistics)
        };
        write().map_err(|cause| file.failure(cause))?;
        Ok(vec![file.finish()])
    }
}

struct Document<'a> {
    run: Run<'a>,
    kinds: Kinds<'a>,
    counter_names: Vec<&'a str>,
    events: Sorted<Event>,
    lengths: Vec<usize>,
    behind: Behind,
    out: Vec<u8>,
}

impl Document<'_> {
    fn write(mut self, statistics: Option<&Statistics>) -> io::Result<()> {
        let run = self.run;
        writeln!(self.out, r#"{{"{ROOT}":[{{"metadata":{},"#, header::metadata(run))?;
        writeln!(self.out, r#""agents":{},"#, header::agents(run.catalog))?;
        writeln!(self.out, r#""counters":{},"#, header::counters(run, &self.counter_names))?;
        writeln!(
            self.out,
            r#""strings":{{"callback_records":[],"buffer_records":{},"#,
            self.kinds.table()
        )?;
        self.list(r#""marker_api":"#, MARKER_TEXTS)?;
        self.list(r#","correlation_id":{"external":"#, NEW_NAMES)?;
        write!(
            self.out,
            r#"}},"counters":{{"dimension_ids":[]}},"pc_sample_instructions":[],"pc_sample_comments":[],"#
        )?;
        writeln!(
            self.out,
            r#""att_filenames":[],"code_object_snapshot_filenames":[]}},"code_objects":[],"#
        )?;
        writeln!(
            self.out,
            r#""kernel_symbols":{},"host_functions":[],"#,
            header::kernel_symbols(run)
        )?;
        writeln!(self.out, r#""summary":{},"#, header::summary(run.catalog, statistics))?;
        self.list(r#""callback_records":{"counter_collection":"#, COUNTERS)?;
        for (list, name) in (FIRST_BUFFER..).zip(BUFFER_RECORDS.split(' ')) {
            let before = if list == FIRST_BUFFER { r#"},"buffer_records":{"# } else { ",\n" };
            self.list(&format!(r#"{before}"{name}":"#), list)?;
        }
        writeln!(self.out, "}}}}]}}")?;
        self.behind.take(&mut self.out).and_then(|()| self.behind.finish())
    }

    fn list(&mut self, before: &str, list: u64) -> io::Result<()> {
        let out = &mut self.out;
        write!(out, "{before}[")?;
        for (index, event) in self.events.by_ref().take(self.lengths[list as usize]).enumerate() {
            let event = &event?;
            out.extend((index > 0).then_some(b','));
            out.push(b'\n');
            match (list, &event.what) {
                (MARKER_TEXTS, What::Marker(marker)) => records::pair(event.id, &marker.text, out),
                (NEW_NAMES, What::Kernel(Dispatch { number, renamed: Some(name), .. })) => {
                    records::pair(*number, name, out)
                }
                (COUNTERS, What::Kernel(dispatch)) => {
                    records::counters(self.run, event, dispatch, &self.counter_names, out)
                }
                _ => records::trace(self.run.catalog, event, self.kinds.of(event), out),
            }
            if out.len() >= BATCH_BYTES {
                self.behind.take(out)?;
            }
        }
        write!(out, "]")
    }
}

/// `config.json`, which is `results.json`'s metadata alone.
pub fn config_file(run: Run, destination: &Destination) -> Result<FinishedFile> {
    let content = json!({ ROOT: [{ "metadata": header::metadata(run) }] });
    destination.write("config.json", format!("{content:#}\n").as_bytes())
}
