//! The work that a process left on the GPU, because it hung, faulted or was cut off.
//!
//! Such work comes without times. A stream runs in order, so of its last untimed records the first was
//! running and the rest were waiting.

use std::collections::BTreeMap;
use std::path::Path;

use record::capture::{Damage, ProcessReader};
use record::{Body, Record, Span};

use crate::catalog::LocalIds;
use crate::numbering::Numbering;
use crate::ranges::Ranges;
use crate::{AnnotationKind, Result, Tally, What, spill_failed};

/// The first unfinished work of a stream.
#[derive(Clone, Debug, PartialEq)]
pub struct InFlight {
    pub process: u32,
    pub work: Work,
    pub stream: u32,
    /// Unfinished work of the same graph launch or of a racing thread, any of which may be the one that was running.
    pub beside: u64,
    /// Launched later on the same stream.
    pub behind: u64,
    /// The marker ranges around its launch, the outermost first.
    pub ranges: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    /// An index into the catalog's kernels.
    Kernel(u32),
    Graph(u32),
    /// A copy or a memset.
    Transfer,
}

struct Suspect {
    correlation: u64,
    /// The thread and the times of its call.
    launch: Option<(u32, Span)>,
    in_flight: InFlight,
}

/// Follows one process's records in the order of their calls.
#[derive(Default)]
pub struct Watch {
    /// By the process's own context and stream.
    suspects: BTreeMap<(u32, u32), Suspect>,
}

impl Watch {
    #[inline]
    pub fn add(
        &mut self,
        record: &Record,
        launch: Option<(u32, Span)>,
        local: &LocalIds,
        numbers: &mut Numbering,
    ) -> Option<()> {
        let is_timed = record.span != Span::UNTIMED;
        if is_timed && self.suspects.is_empty() {
            return None;
        }
        let at = record.body.placement()?;
        let work = match &record.body {
            Body::Kernel(kernel) => Work::Kernel(*local.kernels.get(&kernel.symbol)?),
            Body::Graph(launch) => Work::Graph(launch.graph),
            _ => Work::Transfer,
        };
        let (key, correlation) = ((at.context, at.stream), record.correlation);
        let follows = |first: &Suspect| {
            first.correlation != correlation
                && first
                    .launch
                    .zip(launch)
                    .is_none_or(|((_, earlier), (_, later))| earlier.end <= later.start)
        };
        match (self.suspects.get_mut(&key), is_timed) {
            // The stream went on, so those before it lost their times in some other way.
            (Some(first), true) if follows(first) => drop(self.suspects.remove(&key)),
            (_, true) => {}
            (Some(first), false) if !follows(first) => first.in_flight.beside += 1,
            (Some(first), false) => first.in_flight.behind += 1,
            (None, false) => {
                let (process, stream) = (local.index, numbers.place_on_stream(at, local)?.stream);
                let in_flight =
                    InFlight { process, work, stream, beside: 0, behind: 0, ranges: Vec::new() };
                self.suspects.insert(key, Suspect { correlation, launch, in_flight });
            }
        }
        Some(())
    }

    /// In the order of launch. It reads the process's markers again, which only a bad ending pays for.
    pub fn finish(self, reader: &ProcessReader, spill: &Path) -> Result<Vec<InFlight>> {
        let mut suspects: Vec<_> = self.suspects.into_values().collect();
        if suspects.is_empty() {
            return Ok(Vec::new());
        }
        suspects.sort_by_key(|suspect| suspect.correlation);
        let mut ranges = Ranges::new(0, spill);
        reader.markers(&mut Damage::default(), |record| {
            if let Body::Marker(marker) = record.body {
                ranges.add(
                    record.span.start,
                    record.thread,
                    record.correlation,
                    marker,
                    Vec::new(),
                );
            }
        })?;
        for range in
            ranges.finish(u64::MAX, spill, &mut Tally::default()).map_err(spill_failed(spill))?
        {
            let range = range.map_err(spill_failed(spill))?;
            let What::Marker(marker) = &range.what else { continue };
            let encloses = |(thread, call): (u32, Span)| {
                range.span.contains(call.start)
                    && match marker.kind {
                        AnnotationKind::Mark => false,
                        AnnotationKind::PushPop => thread == range.thread,
                        AnnotationKind::StartEnd => true,
                    }
            };
            for suspect in
                suspects.iter_mut().filter(|suspect| suspect.launch.is_some_and(encloses))
            {
                suspect.in_flight.ranges.push(marker.text.clone());
            }
        }
        Ok(suspects.into_iter().map(|suspect| suspect.in_flight).collect())
    }
}
