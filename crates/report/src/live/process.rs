//! One process's metadata and records as live lines.

use std::path::Path;

use capture::{Frame, Run, Update};
use filter::{CallFilter, KernelNames, Selector};
use foldhash::HashMap;
use model::{
    Body, Domain, Kind, Marker, MarkerAction, MarkerEvent, Metadata, Name, NameStyle, Record, Span,
    Windows,
};
use timeline::RangePairer;

use super::fields::{self, quoted};

pub struct ProcessLines<'a> {
    run: &'a Run,
    style: NameStyle,
    windows: Windows,
    call_filter: CallFilter,
    selector: Selector,
    pairer: RangePairer,
    pid: u32,
    /// When the process began to record.
    began: u64,
    /// The names of the functions that are shown.
    functions: HashMap<u32, String>,
    kernels: HashMap<u32, KernelNames>,
}

impl<'a> ProcessLines<'a> {
    pub fn new(run: &'a Run, style: NameStyle, spill_folder: &Path) -> Self {
        Self {
            run,
            style,
            windows: Windows::new(&run.request.collection),
            call_filter: CallFilter::new(&run.request.scope),
            selector: Selector::new(&run.request.filter),
            pairer: RangePairer::new(spill_folder),
            pid: 0,
            began: run.start,
            functions: HashMap::default(),
            kernels: HashMap::default(),
        }
    }

    pub fn lines_for(&mut self, update: Update) -> String {
        match update {
            Update::Metadata(entries) => {
                entries.into_iter().filter_map(|it| self.learn(it)).collect()
            }
            Update::Frames(_, frames) => {
                let mut frames = Vec::from_iter(frames);
                frames.sort_by_key(|frame| frame.span.start);
                frames.iter().filter_map(|frame| self.line_for_frame(frame)).collect()
            }
        }
    }

    /// Remembers a metadata entry, and returns its line. Only a device has one.
    fn learn(&mut self, metadata: Metadata) -> Option<String> {
        self.windows.learn(&metadata);
        match metadata {
            Metadata::Process(process) => {
                self.pid = process.pid;
                self.began = process.time;
            }
            Metadata::Function(function)
                if self.run.request.traces(Domain::of_layer(function.layer))
                    && self.call_filter.takes(&function.name) =>
            {
                self.functions.insert(function.id, function.name);
            }
            Metadata::KernelSymbol(symbol) => {
                self.kernels.insert(symbol.id, KernelNames::new(&symbol.mangled_name));
            }
            Metadata::Device(device) => {
                let fields = fields::of_device(&device);
                return Some(self.line(
                    Span::instant(self.began),
                    "DEVICE",
                    &device.product,
                    &fields,
                ));
            }
            _ => {}
        }
        None
    }

    fn line_for_frame(&mut self, frame: &Frame) -> Option<String> {
        match frame.marker() {
            Some(marker) => self.line_for_marker(&marker),
            None => self.line_for_record(&frame.record()?),
        }
    }

    fn line_for_record(&mut self, record: &Record) -> Option<String> {
        let body = &record.body;
        let is_shown = match body {
            Body::Call(_) => self.windows.cover(record.span.start),
            Body::Kernel(kernel) => {
                let names = self.kernels.get(&kernel.symbol)?;
                self.selector.may_take(kernel.symbol, names, kernel.placement.device)
            }
            // A new context explains the ids in the lines that follow, so it is always shown.
            _ => {
                body.kind() == Kind::Context
                    || body.kind().declaration().is_shown(&self.run.request)
            }
        };
        let name = match fields::short_name(body).map_or(body.name(), Name::Fixed) {
            Name::Fixed(name) => name,
            Name::Given(text) => text,
            Name::Function(function) => self.functions.get(&function)?,
            Name::KernelSymbol(symbol) => self.kernels.get(&symbol)?.styled(self.style),
            Name::Graph(_) => body.operation(),
        };
        is_shown
            .then(|| self.line(record.span, &fields::label(body), name, &fields::of_record(record)))
    }

    /// Each end of a range has a line. The second one also has the range's text and duration.
    fn line_for_marker(&mut self, event: &MarkerEvent) -> Option<String> {
        let request = &self.run.request;
        let Marker { action, domain, text, .. } = event.marker;
        let is_collective =
            domain == Marker::COLLECTIVE_DOMAIN && request.traces(Domain::Collective);
        if !request.traces(Domain::Marker) && !is_collective {
            return None;
        }
        let paired = self.pairer.add(event, Vec::new()).filter(|_| action != MarkerAction::Mark);
        let span = paired.as_ref().map_or(Span::instant(event.time), |paired| paired.span);
        let paired_text = paired.map(|paired| paired.text());
        let name = paired_text.as_deref().unwrap_or(text);

        let mut fields = format!("action={} thread={}", action.name().to_lowercase(), event.thread);
        if event.range != 0 {
            fields += &format!(" range={}", event.range);
        }
        if !domain.is_empty() {
            fields += &format!(" domain={}", quoted(domain));
        }
        self.windows.cover(span.start).then(|| self.line(span, "MARKER", name, &fields))
    }

    fn line(&self, span: Span, label: &str, name: &str, fields: &str) -> String {
        let start = match span.duration() {
            Some(_) => format!("{:.6}ms", span.start.saturating_sub(self.run.start) as f64 / 1e6),
            None => "-".into(),
        };
        let duration = match span.duration() {
            Some(duration @ 1..) => format!(" duration={:.3}us", duration as f64 / 1e3),
            _ => String::new(),
        };
        format!("{start:>16} {label:<11} {} pid={} {fields}{duration}\n", quoted(name), self.pid)
    }
}
