//! `results.json`, in rocprofv3's structure.
//!
//! The file has a list for each category, and is twenty times the size of the events. So events are set aside by
//! list, and each is formatted only when its list's turn comes.

mod header;
mod kinds;
mod records;
mod stacks;

pub(crate) use header::{ONLY_CODE_OBJECT, agent, kernel_symbol};
use kinds::KindTable;
use model::{Body, WaveSample};
use serde_json::json;
use stacks::StackTable;
use timeline::{Event, Paths, Spill, Spool};

use crate::background::{BackgroundWriter, LargeFile};
use crate::files::OutputFile;
use crate::names::neutral_name;
use crate::{
    Destination, Exporter, FinishedFile, Result, RunContext, RunResults, kernel_source,
    wave_samples,
};

const ROOT: &str = "rocprofiler-sdk-tool";
/// The lists that `buffer_records` always has: rocprofv3's, and then ours. Any other kind's list follows these.
const BUFFER_RECORDS: &str = "kernel_dispatch hip_api hsa_api marker_api rccl_api memory_copy memory_allocation \
    scratch_memory rocdecode_api rocjpeg_api pc_sample_host_trap pc_sample_stochastic memory_set context graph_launch";

pub struct Json<'a> {
    run: &'a RunContext<'a>,
    file: OutputFile,
    kinds: KindTable<'a>,
    stacks: StackTable,
    spill: Spill,
    /// Each range's text, by its id.
    range_texts: Spool<(u64, model::Text)>,
    /// Each renamed kernel's new name, by its dispatch number.
    new_names: Spool<(u64, model::Text)>,
    kernels_with_counters: Spool<Event>,
    buffer_records: Vec<(&'a str, Spool<Event>)>,
}

impl<'a> Json<'a> {
    pub fn new(run: &'a RunContext<'a>, destination: &Destination) -> Result<Self> {
        let spill = Spill::new(run.spill_folder);
        Ok(Self {
            run,
            file: destination.create("results.json")?,
            kinds: KindTable::new(run.catalog),
            stacks: StackTable::default(),
            range_texts: spill.spool(),
            new_names: spill.spool(),
            kernels_with_counters: spill.spool(),
            buffer_records: BUFFER_RECORDS.split(' ').map(|name| (name, spill.spool())).collect(),
            spill,
        })
    }

    fn list_named(&mut self, name: &'a str) -> &mut Spool<Event> {
        let lists = &mut self.buffer_records;
        match lists.iter().position(|(known, _)| *known == name) {
            Some(index) => &mut lists[index].1,
            None => &mut lists.push_mut((name, self.spill.spool())).1,
        }
    }
}

impl Exporter for Json<'_> {
    fn add_event(&mut self, event: &Event, _: &Paths) -> Result<()> {
        // The tables of kinds and stacks are written before the records, so they must learn of each one now.
        self.kinds.numbers_of(event);
        self.stacks.id_of(event.site);
        self.list_named(neutral_name(self.run.catalog, self.run.catalog.category(event)))
            .push(event)?;
        if let Some(range) = event.body.range() {
            self.range_texts.push(&(event.id, range.text.clone()))?;
        }
        if let Some(name) = event.new_name() {
            self.new_names.push(&(event.dispatch, name.clone()))?;
        }
        if !self.run.counters.values(event).is_empty() {
            self.kernels_with_counters.push(event)?;
        }
        Ok(())
    }

    fn add_wave_sample(&mut self, event: &Event, sample: &WaveSample) -> Result<()> {
        let name =
            if sample.issue.is_some() { "pc_sample_stochastic" } else { "pc_sample_host_trap" };
        Ok(self.list_named(name).push(event)?)
    }

    fn finish(self: Box<Self>, results: &RunResults) -> Result<Vec<FinishedFile>> {
        let Self { run, file, mut kinds, mut stacks, .. } = *self;
        let requested = run.about.request.counters.iter();
        let counter_names = Vec::from_iter(requested.flat_map(|request| request.names()));
        let pair = |(key, text): (u64, model::Text), out: &mut _| records::pair(key, &text, out);
        let writer = BackgroundWriter::new(LargeFile::new(file.handle()?));
        let mut out = Document { file, writer, pending: Vec::new() };

        out.line(&format!(r#"{{"{ROOT}":[{{"metadata":{},"#, header::metadata(run, results)));
        out.line(&format!(r#""agents":{},"#, header::agents(run.catalog)));
        out.line(&format!(r#""counters":{},"#, header::counters(run, &counter_names)));
        let kind_table = kinds.to_json();
        out.line(&format!(r#""strings":{{"callback_records":[],"buffer_records":{kind_table},"#));
        out.text(r#""marker_api":"#).list(self.range_texts, pair)?;
        out.text(r#","correlation_id":{"external":"#).list(self.new_names, pair)?;
        out.text(r#"},"counters":{"dimension_ids":[]},"#);
        out.text(r#""pc_sample_instructions":[],"pc_sample_comments":[],"#);
        out.line(r#""att_filenames":[],"code_object_snapshot_filenames":[]},"#);
        out.line(&format!(r#""code_objects":{},"#, header::code_objects()));
        let symbols = header::kernel_symbols(run);
        out.line(&format!(
            r#""kernel_symbols":{symbols},"host_functions":{},"#,
            header::host_functions(run)
        ));
        out.line(&format!(r#""summary":{},"#, header::summary(run.catalog, results.statistics)));
        if run.about.request.stacks {
            out.line(&stacks.members(&run.catalog.stacks));
        }
        if let Some(statistics) =
            results.statistics.filter(|_| run.about.request.measures_instructions())
        {
            let rows = kernel_source::rows(&run.catalog.stacks, &statistics.kernel_sources)
                .map(kernel_source::as_json);
            out.line(&format!(r#""kernel_source":{},"#, serde_json::Value::from_iter(rows)));
        }
        out.text(r#""callback_records":{"counter_collection":"#);
        out.list(self.kernels_with_counters, |event, out| {
            records::counters(run, &event, &counter_names, out)
        })?;
        out.text(r#"},"buffer_records":{"#);
        for (index, (name, events)) in self.buffer_records.into_iter().enumerate() {
            out.text(if index == 0 { "" } else { ",\n" }).text(&format!(r#""{name}":"#));
            out.list(events, |event, out| {
                if let Body::WaveSample(sample) = &event.body {
                    return out
                        .extend(wave_samples::as_json(&event, sample).to_string().into_bytes());
                }
                records::trace(
                    run.catalog,
                    &event,
                    kinds.numbers_of(&event),
                    stacks.id_of(event.site),
                    out,
                )
            })?;
        }
        out.line("}}]}");
        let written = out.writer.finish(out.pending).map_err(|cause| out.file.failure(cause))?;
        Ok(vec![out.file.finish_with(written.seal())])
    }
}

struct Document {
    file: OutputFile,
    writer: BackgroundWriter<LargeFile>,
    pending: Vec<u8>,
}

impl Document {
    fn text(&mut self, text: &str) -> &mut Self {
        self.pending.extend_from_slice(text.as_bytes());
        self
    }

    fn line(&mut self, text: &str) {
        self.text(text).text("\n");
    }

    /// Writes an array with one item to a line.
    fn list<T: serde::Serialize + serde::de::DeserializeOwned>(
        &mut self,
        items: Spool<T>,
        mut write_item: impl FnMut(T, &mut Vec<u8>),
    ) -> Result<()> {
        let mut items = items.read()?;
        let mut separator = "\n";
        self.text("[");
        while let Some(item) = items.next_item()? {
            self.text(separator);
            separator = ",\n";
            write_item(item, &mut self.pending);
            let written = self.writer.write_if_full(&mut self.pending);
            written.map_err(|cause| self.file.failure(cause))?;
        }
        self.text("]");
        Ok(())
    }
}

/// `config.json`, which is `results.json`'s metadata alone.
pub fn config_file(
    run: &RunContext,
    results: &RunResults,
    destination: &Destination,
) -> Result<FinishedFile> {
    let content = json!({ ROOT: [{ "metadata": header::metadata(run, results) }] });
    destination.write("config.json", format!("{content:#}\n").as_bytes())
}
