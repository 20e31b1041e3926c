//! How busy each GPU was over time, in bins that widen as the run goes on.

use std::collections::BTreeMap;

use model::Body;
use serde_json::{Value, json};
use timeline::Event;

use crate::agents::by_type;

const BINS: usize = 2048;
const MOST_SERIES: usize = 16;

#[derive(Default)]
pub struct Busy {
    first: u64,
    last: u64,
    /// A bin is 2 to this power nanoseconds wide.
    scale: u32,
    /// Each agent has two series. The key's flag is true for that of copies and memsets, and false for that of kernels.
    series: BTreeMap<(u32, bool), Series>,
    has_left_some_out: bool,
}

struct Series {
    /// The end of the latest work, so that overlapping work counts once.
    until: u64,
    bins: Vec<u64>,
}

impl Busy {
    pub fn add(&mut self, event: &Event) {
        let Some((at, span)) = event.placement().zip(event.times()) else { return };
        let key = (at.device, matches!(event.body, Body::Copy(_) | Body::Memset(_)));
        if self.series.is_empty() {
            self.first = span.start;
        } else if self.series.len() == MOST_SERIES && !self.series.contains_key(&key) {
            self.has_left_some_out = true;
            return;
        }
        let [start, end] = [span.start, span.end].map(|time| time.saturating_sub(self.first));
        self.last = self.last.max(end);
        while self.last >> self.scale >= BINS as u64 {
            self.scale += 1;
            for Series { bins, .. } in self.series.values_mut() {
                *bins = bins.chunks(2).map(|pair| pair.iter().sum()).chain([0; BINS / 2]).collect();
            }
        }
        let series =
            self.series.entry(key).or_insert_with(|| Series { until: 0, bins: vec![0; BINS] });
        let mut time = start.max(series.until);
        while time < end {
            let next = (time | ((1 << self.scale) - 1)).saturating_add(1).min(end);
            series.bins[(time >> self.scale) as usize] += next - time;
            time = next;
        }
        series.until = series.until.max(end);
    }

    pub fn data(&self, origin: u64) -> Value {
        let width = 1u64 << self.scale;
        let used = (self.last >> self.scale) as usize + 1;
        let series = self.series.iter().map(|(&(agent, is_of_copies), series)| {
            let percents = series.bins[..used]
                .iter()
                .map(|&busy| (1e3 * busy as f64 / width as f64).round() / 10.0);
            let name = format!(
                "GPU {} {}",
                by_type(agent).1,
                if is_of_copies { "copies" } else { "kernels" }
            );
            json!({ "name": name, "percents": percents.collect::<Vec<_>>() })
        });
        json!({
            "start": self.first.saturating_sub(origin), "width": width, "series": series.collect::<Vec<_>>(),
            "hasLeftSomeOut": self.has_left_some_out,
        })
    }
}
