//! What every importer fills: a trace's records, in any order, and the tables that they refer to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use capture::Host;
use model::{Body, Domain, Import, Metadata, Range, RangeKind, Record, Span, Text};
use serde::{Deserialize, Serialize};
use timeline::{Sortable, Sorter};

use crate::host_stacks::{HostActivity, HostEvent, Scope};
use crate::process::ProcessTables;

pub struct Trace {
    pub about: Import,
    pub host: Host,
    pub domains: BTreeSet<Domain>,
    /// Whether the tool put a range named [`Import::STEP_RANGE`] around each step.
    pub has_step_ranges: bool,
    pub has_whole_graphs: bool,
    /// What the tool itself said had gone wrong.
    pub complaints: Vec<Metadata>,
    /// The time from the first record to the last.
    pub span: Option<Span>,
    /// The processes by pid. A format that names no process on its GPU records has a single one, under [`ONLY_PROCESS`].
    pub processes: BTreeMap<u32, ProcessTables>,
    /// Calls wait here, beside the functions and operators around them, until they can be given their stacks.
    pub host_events: Sorter<HostEvent>,
    pub records: Sorter<ProcessRecord>,
}

pub const ONLY_PROCESS: u32 = 0;
/// The device of a copy within the host's memory, whose trace names no GPU. It is shown on the process's first GPU.
pub const ANY_GPU: u32 = u32::MAX;

/// A record with its process. These are sorted so that each call comes just before the work that it issued.
#[derive(Serialize, Deserialize)]
pub struct ProcessRecord {
    pub process: u32,
    pub record: Record,
}

impl Sortable for ProcessRecord {
    type Key = (u32, u64, bool, u64);

    fn key(&self) -> Self::Key {
        let Record { correlation, body, span, .. } = &self.record;
        (self.process, *correlation, !matches!(body, Body::Call(_)), span.start)
    }

    fn heap_bytes(&self) -> usize {
        self.record.body.range().map_or(0, Range::heap_bytes)
    }
}

impl Trace {
    pub fn new(tool: &str, spill_folder: &Path) -> Self {
        Self {
            about: Import { tool: tool.into(), ..Import::default() },
            host: Host::default(),
            domains: BTreeSet::new(),
            has_step_ranges: false,
            has_whole_graphs: false,
            complaints: Vec::new(),
            span: None,
            processes: BTreeMap::new(),
            host_events: Sorter::new(spill_folder),
            records: Sorter::new(spill_folder),
        }
    }

    pub fn process(&mut self, pid: u32) -> &mut ProcessTables {
        self.processes.entry(pid).or_insert_with(|| {
            let mut tables = ProcessTables::default();
            tables.identity.pid = pid;
            tables
        })
    }

    pub fn add(&mut self, process: u32, mut record: Record) {
        if record.span != Span::UNTIMED {
            self.span = Some(self.span.map_or(record.span, |span| span.joined(record.span)));
        }
        self.domains.extend(match &record.body {
            Body::Call(call) => Some(Domain::of_layer(call.layer)),
            Body::Range(range) if &*range.domain == model::Marker::COLLECTIVE_DOMAIN => {
                Some(Domain::Collective)
            }
            body => body.kind().declaration().domain,
        });
        self.has_whole_graphs |= matches!(record.body, Body::GraphLaunch(_));
        self.about.lacks_bytes |=
            matches!(record.body, Body::Copy(copy) if copy.known_bytes().is_none());
        let devices = &mut self.process(process).devices;
        if let Body::Copy(copy) = &mut record.body
            && copy.placement.device == ANY_GPU
        {
            copy.placement.device = devices.keys().next().copied().unwrap_or(0);
        }
        let sides = match record.body {
            Body::Copy(copy) => [copy.source.device, copy.destination.device],
            _ => [None; 2],
        };
        // A GPU that the file does not describe is still listed, or its work would be left out.
        for device in sides.into_iter().flatten().chain(record.body.placement().map(|it| it.device))
        {
            devices.entry(device).or_default();
        }
        if matches!(record.body, Body::Call(_)) {
            let Record { span, thread, .. } = record;
            self.host_events.push(HostEvent {
                process,
                thread,
                span,
                activity: HostActivity::Call(record),
            });
        } else {
            self.records.push(ProcessRecord { process, record });
        }
    }

    /// Adds a warning, unless the trace has it already.
    pub fn warn(&mut self, message: &str) {
        let warning = Metadata::Warning { message: message.into() };
        if !self.complaints.contains(&warning) {
            self.complaints.push(warning);
        }
    }

    /// Notes why the trace is incomplete, so that it cannot pass a gate. Only gputrace's own files give such reasons.
    pub fn mark_incomplete(&mut self, reason: &str) {
        self.complaints
            .push(Metadata::Problem { message: format!("the trace is incomplete: {reason}") });
    }

    /// Adds the time that a thread spent in a function or an operator.
    pub fn add_scope(&mut self, process: u32, thread: u32, span: Span, scope: Scope) {
        self.host_events.push(HostEvent {
            process,
            thread,
            span,
            activity: HostActivity::Scope(scope),
        });
    }
}

/// The body of a range that ended. The domain is empty for the default one.
pub fn range(kind: RangeKind, domain: &str, text: &str) -> Range {
    Range {
        kind,
        domain: Text::new(domain),
        text: Text::new(text),
        category: 0,
        payload: None,
        structured: Vec::new(),
        unfinished: false,
    }
}
