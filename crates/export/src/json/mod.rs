//! `results.json`, in rocprofv3's structure. Each list of records grows in a file of its own, and
//! they are put together at the end.

mod header;
mod kinds;
mod records;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};

use analysis::Statistics;
pub(crate) use header::{agent, kernel_symbol};
use kinds::Kinds;
use serde::Serialize;
use serde_json::json;
use timeline::{Event, What};

use crate::behind::Behind;
use crate::files::OutputFile;
use crate::{Destination, Exporter, FinishedFile, Result, Run};

const BATCH_BYTES: usize = 256 << 10;
const ROOT: &str = "rocprofiler-sdk-tool";
const MARKER_TEXTS: &str = "marker texts";
const NEW_NAMES: &str = "new names";
const COUNTERS: &str = "counter_collection";
/// rocprofv3's, and then ours.
const BUFFER_RECORDS: &str = "kernel_dispatch hip_api hsa_api marker_api rccl_api memory_copy memory_allocation \
    scratch_memory rocdecode_api rocjpeg_api pc_sample_host_trap pc_sample_stochastic memory_set context graph_launch";

pub struct Json<'a> {
    run: Run<'a>,
    file: OutputFile,
    kinds: Kinds<'a>,
    counter_names: Vec<&'a str>,
    lists: BTreeMap<&'a str, List>,
}

struct List {
    file: File,
    behind: Behind,
    pending: Vec<u8>,
}

#[derive(Serialize)]
struct Pair<'a> {
    key: u64,
    value: &'a str,
}

impl<'a> Json<'a> {
    pub fn new(run: Run<'a>, destination: &Destination) -> Result<Self> {
        let counter_names =
            run.about.request.counters.iter().flat_map(|request| request.names()).collect();
        let (file, kinds) = (destination.create("results.json")?, Kinds::new(run.catalog));
        Ok(Self { run, file, kinds, counter_names, lists: BTreeMap::new() })
    }

    fn add(&mut self, event: &Event) -> io::Result<()> {
        let (run, catalog) = (self.run, self.run.catalog);
        let record = records::trace(catalog, event, self.kinds.of(event));
        self.push(catalog.neutral_name(catalog.category(event)), &record)?;
        match &event.what {
            What::Marker(marker) => {
                self.push(MARKER_TEXTS, &Pair { key: event.id, value: &marker.text })
            }
            What::Kernel(dispatch) => {
                if let Some(name) = &dispatch.renamed {
                    self.push(NEW_NAMES, &Pair { key: dispatch.number, value: name })?;
                }
                records::counters(run, event, dispatch, &self.counter_names)
                    .map_or(Ok(()), |record| self.push(COUNTERS, &record))
            }
            _ => Ok(()),
        }
    }

    fn push(&mut self, list: &'a str, item: &impl Serialize) -> io::Result<()> {
        let (List { pending, behind, .. }, separator) = match self.lists.entry(list) {
            Entry::Occupied(entry) => (entry.into_mut(), ",\n"),
            Entry::Vacant(entry) => {
                let file = self.file.spill()?;
                (
                    entry.insert(List {
                        behind: Behind::appending_to(&file)?,
                        file,
                        pending: Vec::new(),
                    }),
                    "\n",
                )
            }
        };
        pending.extend_from_slice(separator.as_bytes());
        serde_json::to_writer(&mut *pending, item)?;
        if pending.len() < BATCH_BYTES { Ok(()) } else { behind.take(pending) }
    }

    fn assemble(&mut self, statistics: Option<&Statistics>) -> io::Result<()> {
        let (run, out) = (self.run, &mut BufWriter::new(self.file.as_file()));
        let mut list = |out: &mut BufWriter<&File>, before: &str, name| {
            write!(out, "{before}[")?;
            if let Some(List { mut file, mut behind, pending }) = self.lists.remove(name) {
                behind.finish()?;
                file.rewind()?;
                io::copy(&mut file, out)?;
                out.write_all(&pending)?;
            }
            write!(out, "]")
        };
        writeln!(out, r#"{{"{ROOT}":[{{"metadata":{},"#, header::metadata(run))?;
        writeln!(out, r#""agents":{},"#, header::agents(run.catalog))?;
        writeln!(out, r#""counters":{},"#, header::counters(run, &self.counter_names))?;
        writeln!(
            out,
            r#""strings":{{"callback_records":[],"buffer_records":{},"#,
            self.kinds.table()
        )?;
        list(out, r#""marker_api":"#, MARKER_TEXTS)?;
        list(out, r#","correlation_id":{"external":"#, NEW_NAMES)?;
        write!(
            out,
            r#"}},"counters":{{"dimension_ids":[]}},"pc_sample_instructions":[],"pc_sample_comments":[],"#
        )?;
        writeln!(
            out,
            r#""att_filenames":[],"code_object_snapshot_filenames":[]}},"code_objects":[],"#
        )?;
        writeln!(out, r#""kernel_symbols":{},"host_functions":[],"#, header::kernel_symbols(run))?;
        writeln!(out, r#""summary":{},"#, header::summary(run.catalog, statistics))?;
        list(out, &format!(r#""callback_records":{{"{COUNTERS}":"#), COUNTERS)?;
        for (index, name) in BUFFER_RECORDS.split(' ').enumerate() {
            let before = if index == 0 { r#"},"buffer_records":{"# } else { ",\n" };
            list(out, &format!(r#"{before}"{name}":"#), name)?;
        }
        writeln!(out, "}}}}]}}")?;
        out.flush()
    }
}

impl Exporter for Json<'_> {
    fn event(&mut self, event: &Event) -> Result<()> {
        self.add(event).map_err(|cause| self.file.failure(cause))
    }

    fn finish(mut self: Box<Self>, statistics: Option<&Statistics>) -> Result<Vec<FinishedFile>> {
        self.assemble(statistics).map_err(|cause| self.file.failure(cause))?;
        Ok(vec![self.file.finish()])
    }
}

/// `config.json`, which is `results.json`'s metadata alone.
pub fn config_file(run: Run, destination: &Destination) -> Result<FinishedFile> {
    let content = json!({ ROOT: [{ "metadata": header::metadata(run) }] });
    destination.write("config.json", format!("{content:#}\n").as_bytes())
}
