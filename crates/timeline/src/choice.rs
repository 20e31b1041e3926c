//! Choosing and renaming one process's launches. It chooses as the injector does for counters.

use std::io;
use std::path::Path;

use filter::{KernelNames, OpenRanges, Selector};
use foldhash::HashMap;
use record::{Body, KernelFilter, MarkerAction, Record};
use serde::{Deserialize, Serialize};

use crate::sorter::Sorter;

pub struct Choice {
    selectors: Vec<Selector>,
    ranges: Vec<Option<OpenRanges>>,
    /// If kernels are renamed: by thread, each open push's domain and text.
    pushes: Option<HashMap<u32, Vec<(String, String)>>>,
    /// Markers and calls by time, if anything depends on markers.
    by_time: Option<Sorter<Record>>,
}

/// The marker ranges that were open when a call was made.
#[derive(Default, Serialize, Deserialize)]
pub struct Around {
    /// For each filter, a bit that says whether one of them matches it.
    pub inside: u8,
    pub innermost: Option<String>,
    pub path: u32,
}

impl Choice {
    pub fn new(filters: &[&KernelFilter], renames_kernels: bool, spill: &Path) -> Self {
        let ranges: Vec<_> =
            filters.iter().map(|filter| filter.marker.as_deref().map(OpenRanges::new)).collect();
        let needs_markers = renames_kernels || ranges.iter().any(Option::is_some);
        Self {
            selectors: filters.iter().map(|filter| Selector::new(filter)).collect(),
            ranges,
            pushes: renames_kernels.then(HashMap::default),
            by_time: needs_markers.then(|| Sorter::new(spill)),
        }
    }

    pub fn needs_ranges(&self) -> bool {
        self.by_time.is_some()
    }

    /// For a caller that wants calls in the order of time, whatever the filters need.
    pub fn hold_calls(&mut self, spill: &Path) {
        self.by_time.get_or_insert_with(|| Sorter::new(spill));
    }

    /// Returns true for a call or a new node that is held back until [`Self::release_calls`].
    #[inline]
    pub fn holds(&mut self, record: &Record) -> bool {
        let Some(by_time) = self
            .by_time
            .as_mut()
            .filter(|_| matches!(record.body, Body::Marker(_) | Body::Call(_) | Body::NewNode(_)))
        else {
            return false;
        };
        by_time.push((record.span.start, 0), record);
        !matches!(record.body, Body::Marker(_))
    }

    pub fn release_calls(
        &mut self,
        mut release: impl FnMut(Record, Around) -> io::Result<()>,
    ) -> io::Result<()> {
        for record in self.by_time.take().map(Sorter::finish).transpose()?.into_iter().flatten() {
            let record = record?;
            let pushes =
                self.pushes.as_mut().map(|pushes| pushes.entry(record.thread).or_default());
            if let Body::Marker(marker) = record.body {
                for ranges in self.ranges.iter_mut().flatten() {
                    ranges.add(record.thread, record.correlation, &marker);
                }
                match (marker.action, pushes) {
                    (MarkerAction::Push, Some(pushes)) => pushes.push((marker.domain, marker.text)),
                    (MarkerAction::Pop, Some(pushes)) => {
                        let at = pushes.iter().rposition(|(domain, _)| *domain == marker.domain);
                        at.into_iter().for_each(|at| drop(pushes.remove(at)));
                    }
                    _ => {}
                }
            } else {
                let covers = self.ranges.iter().map(|ranges| {
                    ranges.as_ref().is_some_and(|ranges| ranges.cover(record.thread))
                });
                let inside = covers.enumerate().map(|(bit, covers)| u8::from(covers) << bit).sum();
                let innermost = pushes.and_then(|pushes| Some(pushes.last()?.1.clone()));
                release(record, Around { inside, innermost, path: 0 })?;
            }
        }
        Ok(())
    }

    /// `counted` overrules the first filter, the run's own: racing threads can reach the injector in
    /// another order than that of their correlation ids.
    #[inline]
    pub fn takes(
        &mut self,
        kernel: u32,
        names: &KernelNames,
        device: u32,
        &Around { inside, .. }: &Around,
        counted: bool,
    ) -> bool {
        self.selectors.iter_mut().enumerate().fold(true, |so_far, (bit, selector)| {
            if so_far {
                selector.takes(kernel, names, device, inside >> bit & 1 == 1) || counted && bit == 0
            } else {
                selector.count(kernel, names, device);
                false
            }
        })
    }
}
