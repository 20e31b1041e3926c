//! When each GPU was busy, and when it was idle.

use std::collections::BTreeMap;

use record::Span;
use timeline::{Catalog, Event};

/// Work that starts later than this after its call was queued behind work from a pause, which has no record.
const LONGEST_LATENCY_NS: u64 = 1_000_000;

/// From a GPU's first work to its last.
#[derive(Clone, Copy, Debug, Default)]
pub struct GpuActivity {
    /// The union of its kernels, copies and memsets.
    pub busy: u64,
    /// The gaps between them, but for those that cross a pause.
    pub idle: u64,
    until: u64,
}

impl GpuActivity {
    pub fn busy_percent(&self) -> Option<f64> {
        let whole = self.busy as f64 + self.idle as f64;
        (whole > 0.0).then(|| 100.0 * self.busy as f64 / whole)
    }

    /// Spans come by start. Returns the gap before this one, which has no length if they overlap.
    #[inline]
    pub(crate) fn add(&mut self, span: Span, follows_pause: bool) -> Span {
        let is_first = self.until == 0 || follows_pause;
        let gap = Span {
            start: if is_first { span.start } else { self.until.min(span.start) },
            end: span.start,
        };
        self.idle += gap.end - gap.start;
        self.busy += span.end.saturating_sub(span.start.max(self.until));
        self.until = self.until.max(span.end);
        gap
    }
}

#[derive(Default)]
pub struct Activity {
    /// By agent.
    pub gpus: BTreeMap<u32, GpuActivity>,
    /// By agent and process, the label of the collection window of the latest work.
    windows: BTreeMap<(u32, u32), u64>,
}

impl Activity {
    /// Returns the idle time before it, if it is timed GPU work.
    #[inline]
    pub(crate) fn add(&mut self, catalog: &Catalog, event: &Event) -> Option<Span> {
        let (agent, span) = (event.placement()?.device, event.times()?);
        let window = catalog.processes[event.process as usize].windows.label(event.issued_at);
        let gpu = self.gpus.entry(agent).or_default();
        let was_held_up =
            span.start.saturating_sub(gpu.until.max(event.issued_at)) > LONGEST_LATENCY_NS;
        let follows_pause = window != 0
            && (self.windows.insert((agent, event.process), window) != Some(window) || was_held_up);
        Some(gpu.add(span, follows_pause))
    }
}
