//! Pausing, by dropping records while CUPTI goes on making them.
//!
//! Switching CUPTI off at once would not do. A graph goes on writing its end times to the same place, so the nodes
//! of one launch would get those of a later one. The tracer may switch it off later, once those have been delivered.

use std::ops::Range;
use std::sync::Mutex;

use model::Record;

/// The end of a pause that has none yet.
const OPEN: u64 = u64::MAX;

#[derive(Default)]
pub struct Pauses(Mutex<PausedIds>);

#[derive(Default)]
struct PausedIds {
    /// For each pause, the correlation ids of the calls that began in it.
    paused: Vec<Range<u64>>,
    /// The highest id that has been kept or dropped. A pause never begins or ends below it afterwards, so a call
    /// and its work are both kept or both dropped.
    highest_judged: u64,
}

impl PausedIds {
    fn keeps(&mut self, id: u64) -> bool {
        self.highest_judged = id.max(self.highest_judged);
        let next = self.paused.get(self.paused.partition_point(|pause| pause.end <= id));
        !next.is_some_and(|pause| pause.contains(&id))
    }
}

impl Pauses {
    /// Begins or ends a pause at the correlation id that `current_id` gives. It is called only if the state changes.
    pub fn set(&self, paused: bool, current_id: impl FnOnce() -> Option<u64>) {
        if paused == host::lock(&self.0).paused.last().is_some_and(|last| last.end == OPEN) {
            return;
        }
        let current = current_id();
        let ids = &mut *host::lock(&self.0);
        if paused {
            ids.paused.extend(current.map(|id| id.max(ids.highest_judged) + 1..OPEN));
        } else if let Some(last) = ids.paused.last_mut() {
            last.end = current.unwrap_or(0).max(ids.highest_judged + 1).max(last.start);
        }
    }

    /// Drops the records whose calls began in a pause, but only those that pass `is_affected`.
    pub fn drop_paused(&self, records: &mut Vec<Record>, is_affected: impl Fn(&Record) -> bool) {
        let mut ids = host::lock(&self.0);
        records.retain(|record| !is_affected(record) || ids.keeps(record.correlation));
    }

    pub fn keeps(&self, id: u64) -> bool {
        host::lock(&self.0).keeps(id)
    }
}

#[cfg(test)]
mod tests {
    use model::{Body, Call, Layer, Span};

    use super::*;

    fn kept(pauses: &Pauses, ids: Range<u64>) -> Vec<u64> {
        let record = |correlation| {
            let body = Body::Call(Call { layer: Layer::Runtime, function: 1, status: 0 });
            Record::new(Span::UNTIMED, 0, correlation, body)
        };
        let mut records = ids.map(record).collect();
        pauses.drop_paused(&mut records, |_| true);
        records.iter().map(|record| record.correlation).collect()
    }

    #[test]
    fn only_what_began_within_a_pause_is_dropped() {
        let pauses = Pauses::default();
        for (paused, id) in
            [(true, 0), (true, 1), (false, 3), (false, 4), (true, 5), (false, 6), (true, 7)]
        {
            pauses.set(paused, || Some(id));
        }
        assert_eq!(kept(&pauses, 0..10), [0, 3, 4, 5, 6, 7]);
    }

    #[test]
    fn work_shares_the_fate_of_a_call_that_came_during_the_switch() {
        let pauses = Pauses::default();
        assert_eq!(kept(&pauses, 3..4), [3]);
        pauses.set(true, || Some(1));
        assert!(kept(&pauses, 7..8).is_empty());
        pauses.set(false, || Some(5));
        assert_eq!(kept(&pauses, 1..10), [1, 2, 3, 8, 9]);
    }

    #[test]
    fn an_unknown_edge_drops_nothing_more() {
        let pauses = Pauses::default();
        for (paused, id) in [(true, None), (false, Some(3)), (true, Some(5)), (false, None)] {
            pauses.set(paused, || id);
        }
        assert_eq!(kept(&pauses, 0..10).len(), 10);
    }
}
