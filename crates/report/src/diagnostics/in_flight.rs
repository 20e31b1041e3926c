//! Naming the kernels that hung or faulted.

use std::fmt;

use analysis::words::{count, grouped, shortened};
use timeline::{Catalog, InFlight, InFlightWork, Tally};

use super::{Diagnostic, Shortfall};

const MOST_NAMED: usize = 16;
const WIDEST_NAME: usize = 160;

/// The work that made a GPU fault, as far as that can be told.
#[derive(Clone, Debug, PartialEq)]
pub enum Culprit {
    Unknown,
    Known(UnfinishedWork),
    AmongWorkInFlight,
}

/// The first work on a stream that never finished.
#[derive(Clone, Debug, PartialEq)]
pub struct UnfinishedWork {
    name: String,
    /// The user's line that launched it.
    source: Option<String>,
    in_flight: InFlight,
}

impl UnfinishedWork {
    fn new(in_flight: &InFlight, catalog: &Catalog) -> Self {
        let name = match in_flight.work {
            InFlightWork::Kernel(index) => {
                shortened(&catalog.kernels[index as usize].names.demangled, WIDEST_NAME)
            }
            InFlightWork::Graph(id) => format!("graph {id}"),
            InFlightWork::Transfer => "a copy or memset".into(),
        };
        let line = catalog.stacks.origin(in_flight.site).line;
        let source = line.map(|line| catalog.stacks.place(line).to_owned());
        Self { name, source, in_flight: in_flight.clone() }
    }
}

impl fmt::Display for UnfinishedWork {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let InFlight { stream, beside, behind, ref ranges, .. } = self.in_flight;
        write!(out, "{}", self.name)?;
        if beside > 0 {
            write!(out, " or {} launched with it", count(beside, "other"))?;
        }
        write!(out, " on stream {stream}")?;
        if self.source.is_some() || !ranges.is_empty() {
            write!(out, ", launched")?;
        }
        if let Some(source) = &self.source {
            write!(out, " at {source}")?;
        }
        if !ranges.is_empty() {
            write!(out, " in {}", shortened(&ranges.join(" > "), WIDEST_NAME))?;
        }
        if behind > 0 {
            write!(out, ", with {} more waiting behind it", grouped(behind))?;
        }
        Ok(())
    }
}

pub(super) fn diagnostics(tally: &Tally, catalog: &Catalog) -> Vec<Diagnostic> {
    let pid_of = |process: u32| {
        (catalog.processes.len() > 1).then(|| catalog.processes[process as usize].process.pid)
    };
    let mut found = Vec::new();
    let mut processes_with_culprit = Vec::new();
    for (&process, cause) in &tally.faults {
        let in_flight = Vec::from_iter(tally.in_flight.iter().filter(|it| it.process == process));
        // Work from a pause leaves no record, and may be what faulted.
        let saw_all_work = !catalog.processes[process as usize].windows.may_pause();
        let culprit = match in_flight[..] {
            [] => Culprit::Unknown,
            [only] if saw_all_work => {
                processes_with_culprit.push(process);
                Culprit::Known(UnfinishedWork::new(only, catalog))
            }
            _ => Culprit::AmongWorkInFlight,
        };
        found.push(Diagnostic::Fault { pid: pid_of(process), cause: cause.clone(), culprit });
    }
    let mut rest =
        tally.in_flight.iter().filter(|it| !processes_with_culprit.contains(&it.process));
    for in_flight in rest.by_ref().take(MOST_NAMED) {
        let work = UnfinishedWork::new(in_flight, catalog);
        found.push(Diagnostic::InFlight { pid: pid_of(in_flight.process), work });
    }
    let more = rest.count() as u64;
    found.extend((more > 0).then_some(Diagnostic::Counted(Shortfall::MoreStreamsInFlight, more)));
    found
}
