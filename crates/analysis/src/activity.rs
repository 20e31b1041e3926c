//! When each GPU was busy, and when it was idle.

use std::collections::BTreeMap;

use model::Span;
use timeline::{Catalog, Event};

/// Work that starts later than this after its call was queued behind work from a pause, which has no record.
const LONGEST_LATENCY_NS: u64 = 1_000_000;

/// How one GPU spent the time from its first work to its last.
#[derive(Clone, Copy, Debug, Default)]
pub struct GpuActivity {
    /// The time in the union of its kernels, copies and memsets.
    pub busy: u64,
    /// The gaps between them. Time during a pause counts as neither busy nor idle, because gputrace cannot see what
    /// the GPU did then.
    pub idle: u64,
    /// When the work so far ends.
    until: u64,
}

impl GpuActivity {
    pub fn busy_percent(&self) -> Option<f64> {
        let whole = self.busy as f64 + self.idle as f64;
        (whole > 0.0).then(|| 100.0 * self.busy as f64 / whole)
    }

    /// Spans must come in the order of their starts.
    #[inline]
    pub(crate) fn add(&mut self, span: Span, follows_pause: bool) {
        if self.until != 0 && !follows_pause {
            self.idle += span.start.saturating_sub(self.until);
        }
        self.busy += span.end.saturating_sub(span.start.max(self.until));
        self.until = self.until.max(span.end);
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
    /// Returns whether the event is the first work after a pause, or `None` if it is not timed GPU work.
    #[inline]
    pub(crate) fn add(&mut self, catalog: &Catalog, event: &Event) -> Option<bool> {
        let agent = event.placement()?.device;
        let span = event.times()?;
        let window = catalog.process(event).windows.label(event.issued_at);
        let gpu = self.gpus.entry(agent).or_default();
        let was_held_up =
            span.start.saturating_sub(gpu.until.max(event.issued_at)) > LONGEST_LATENCY_NS;
        let follows_pause = window != 0
            && (self.windows.insert((agent, event.process), window) != Some(window) || was_held_up);
        gpu.add(span, follows_pause);
        Some(follows_pause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_work_counts_once_and_a_pause_is_not_idle() {
        let mut gpu = GpuActivity::default();
        for (start, end, follows_pause) in
            [(10, 30, false), (20, 40, false), (45, 50, false), (900, 910, true)]
        {
            gpu.add(Span { start, end }, follows_pause);
        }
        assert_eq!((gpu.busy, gpu.idle), (45, 5));
        assert_eq!(gpu.busy_percent(), Some(90.0));
    }
}
