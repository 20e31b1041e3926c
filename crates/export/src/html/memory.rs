//! The GPU memory in use over the run, in a bounded number of points that keep every peak.

use analysis::MemoryInUse;
use model::Body;
use serde_json::{Value, json};
use timeline::{Catalog, Event};

const MOST_STRETCHES: usize = 1024;

#[derive(Clone, Copy)]
struct Point {
    time: u64,
    bytes: u128,
}

/// Consecutive changes to the memory in use, of which only the highest point and the last are kept.
#[derive(Clone, Copy)]
struct Stretch {
    peak: Point,
    last: Point,
    changes: u64,
}

impl Stretch {
    fn joined(self, later: Self) -> Self {
        let peak = if later.peak.bytes > self.peak.bytes { later.peak } else { self.peak };
        Self { peak, last: later.last, changes: self.changes + later.changes }
    }
}

#[derive(Default)]
pub struct MemoryOverTime {
    in_use: MemoryInUse,
    stretches: Vec<Stretch>,
    /// A stretch holds 2 to this power changes.
    scale: u32,
}

impl MemoryOverTime {
    #[inline]
    pub fn add(&mut self, catalog: &Catalog, event: &Event) {
        if !matches!(event.body, Body::Allocation(_)) {
            return;
        }
        self.in_use.add(catalog, event);
        let point = Point { time: event.span.start, bytes: self.in_use.now };
        let change = Stretch { peak: point, last: point, changes: 1 };
        match self.stretches.last_mut() {
            Some(open) if open.changes < 1 << self.scale => *open = open.joined(change),
            _ => self.stretches.push(change),
        }
        if self.stretches.len() > MOST_STRETCHES {
            self.scale += 1;
            let pairs = self.stretches.chunks(2);
            self.stretches =
                pairs.filter_map(|pair| pair.iter().copied().reduce(Stretch::joined)).collect();
        }
    }

    /// Pairs of a time and a number of bytes.
    pub fn data(&self, origin: u64) -> Value {
        let points = self.stretches.iter().flat_map(|stretch| [stretch.peak, stretch.last]);
        let mut points = Vec::from_iter(
            points.map(|point| (point.time.saturating_sub(origin), point.bytes as f64)),
        );
        points.dedup();
        json!(points)
    }
}
