//! Finding the work that a process left on the GPU, because it hung, faulted or was cut off.
//!
//! Such work comes without times. A stream runs in order, so of its last untimed records the first was running and
//! the rest were waiting.

use std::collections::BTreeMap;
use std::sync::Arc;

use model::{Body, Placement, RangeKind, Record, Renumber, Span};

use crate::decode::{PairedRange, read_markers};
use crate::error::Result;
use crate::input::ProcessInput;
use crate::numbering::ProcessIds;
use crate::stacks::CallSite;
use crate::tally::{InFlight, InFlightWork};

/// The call that issued some work.
#[derive(Clone, Copy)]
pub struct Issuer {
    pub thread: u32,
    pub span: Span,
    pub site: CallSite,
}

/// Untimed work after which its stream has not been seen to go on.
struct Suspect {
    correlation: u64,
    issuer: Option<Issuer>,
    in_flight: InFlight,
}

/// Follows one process's records in the order of their calls.
#[derive(Default)]
pub struct InFlightTracker {
    /// The suspect on each stream, by the process's own context and stream.
    suspects: BTreeMap<(u32, u32), Suspect>,
}

impl InFlightTracker {
    /// Whether [`Self::add`] has anything to do for a record, which it nearly never has.
    #[inline]
    pub fn is_interested_in(&self, record: &Record) -> bool {
        record.span == Span::UNTIMED || !self.suspects.is_empty()
    }

    pub fn add(
        &mut self,
        record: &Record,
        issuer: Option<Issuer>,
        process: u32,
        ids: &mut ProcessIds,
    ) {
        let Some(&placement) = record.body.placement() else { return };
        let stream = (placement.context, placement.stream);
        let is_timed = record.span != Span::UNTIMED;
        let correlation = record.correlation;
        let Some(suspect) = self.suspects.get_mut(&stream) else {
            if !is_timed && let Some(in_flight) = describe(&record.body, placement, process, ids) {
                let site = issuer.map(|issuer| issuer.site).unwrap_or_default();
                let in_flight = InFlight { site, ..in_flight };
                self.suspects.insert(stream, Suspect { correlation, issuer, in_flight });
            }
            return;
        };
        let calls = suspect.issuer.zip(issuer);
        let follows_suspect = suspect.correlation != correlation
            && calls.is_none_or(|(earlier, later)| earlier.span.end <= later.span.start);
        match (is_timed, follows_suspect) {
            // The stream went on, so the suspect lost its times in some other way.
            (true, true) => _ = self.suspects.remove(&stream),
            (true, false) => {}
            (false, true) => suspect.in_flight.behind += 1,
            (false, false) => {
                suspect.in_flight.beside += 1;
                // Any of the graph's nodes may be the one, so only the line of its launch is certain.
                suspect.in_flight.site.node = None;
            }
        }
    }

    /// The work in flight, in the order of launch. To name the ranges around it this reads the process's markers a
    /// second time, which only a bad ending pays for.
    pub fn finish(self, input: &Arc<ProcessInput>) -> Result<Vec<InFlight>> {
        let mut suspects = Vec::from_iter(self.suspects.into_values());
        if suspects.is_empty() {
            return Ok(Vec::new());
        }
        suspects.sort_by_key(|suspect| suspect.correlation);
        let (mut ranges, _) = read_markers(input, (0..input.index.markers.len() as u32).collect())?;
        while let Some(paired) = ranges.pop()? {
            for suspect in &mut suspects {
                if suspect.issuer.is_some_and(|issuer| encloses(&paired, issuer)) {
                    suspect.in_flight.ranges.push(paired.text().to_string());
                }
            }
        }
        Ok(suspects.into_iter().map(|suspect| suspect.in_flight).collect())
    }
}

/// `None` if the work refers to something that the capture lacks.
fn describe(
    body: &Body,
    mut placement: Placement,
    process: u32,
    ids: &mut ProcessIds,
) -> Option<InFlight> {
    let work = match *body {
        Body::Kernel(mut kernel) => {
            ids.kernel_symbol(&mut kernel.symbol)?;
            InFlightWork::Kernel(kernel.symbol)
        }
        Body::GraphLaunch(launch) => InFlightWork::Graph(launch.graph),
        _ => InFlightWork::Transfer,
    };
    ids.stream(&mut placement)?;
    Some(InFlight {
        process,
        work,
        stream: placement.stream,
        beside: 0,
        behind: 0,
        ranges: Vec::new(),
        site: CallSite::default(),
    })
}

fn encloses(paired: &PairedRange, issuer: Issuer) -> bool {
    let covers_thread = match paired.kind {
        RangeKind::Mark => false,
        RangeKind::PushPop => issuer.thread == paired.thread,
        RangeKind::StartEnd => true,
    };
    covers_thread && paired.span.contains(issuer.span.start)
}
