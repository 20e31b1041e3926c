//! The times at which a run collects.

use serde::{Deserialize, Serialize};

use crate::{Metadata, Span};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Collection {
    #[default]
    Always,
    /// From each [`Metadata::Region`] that opens to the next that closes, in each process.
    Regions,
    Scheduled(Schedule),
    /// The launcher switches recording on and off, and each process says when with a [`Metadata::Switched`].
    Controlled,
    /// One stretch that was cut from a controlled run, and saved as a capture of its own.
    Window(Span),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedule {
    /// When the program was started.
    pub origin: u64,
    /// The periods run one after the other.
    pub periods: Vec<Period>,
}

/// A wait and then a window, in nanoseconds, `repeat` times over. A `repeat` of 0 means for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Period {
    pub delay: u64,
    pub duration: u64,
    pub repeat: u64,
}

impl Schedule {
    /// The first window that ends after `time`.
    pub fn next_window(&self, time: u64) -> Option<Span> {
        let mut begin = self.origin;
        for &Period { delay, duration, repeat } in &self.periods {
            let cycle = delay.saturating_add(duration).max(1);
            let turn = time.saturating_sub(begin) / cycle;
            if repeat == 0 || turn < repeat {
                let start = (begin + turn * cycle).saturating_add(delay);
                return Some(Span { start, end: start.saturating_add(duration) });
            }
            begin += repeat * cycle;
        }
        None
    }

    pub fn covers(&self, time: u64) -> bool {
        self.next_window(time).is_some_and(|window| window.start <= time)
    }
}

/// The windows of time in which one process collected.
#[derive(Clone, Debug, Default)]
pub struct Windows {
    collection: Collection,
    /// The times at which regions opened and closed, in turn.
    edges: Vec<u64>,
    follows_switch: bool,
}

impl Windows {
    pub fn new(collection: &Collection) -> Self {
        Self { collection: collection.clone(), edges: Vec::new(), follows_switch: false }
    }

    pub fn learn(&mut self, metadata: &Metadata) {
        let (open, time) = match (&self.collection, metadata) {
            (Collection::Regions, &Metadata::Region { open, time }) => (open, time),
            (Collection::Controlled, &Metadata::Switched { is_recording, time, .. }) => {
                self.follows_switch = true;
                (is_recording, time)
            }
            _ => return,
        };
        if open == self.edges.len().is_multiple_of(2) {
            self.edges.push(time.max(self.edges.last().copied().unwrap_or(0)));
        }
    }

    pub fn may_pause(&self) -> bool {
        !matches!(self.collection, Collection::Always | Collection::Window(_))
    }

    #[inline]
    pub fn cover(&self, time: u64) -> bool {
        match &self.collection {
            Collection::Always => true,
            // A process with no GPU does not follow the switch. Its markers are deleted outside the windows.
            Collection::Controlled if !self.follows_switch => true,
            Collection::Regions | Collection::Controlled => {
                self.edges.partition_point(|&edge| edge <= time) % 2 == 1
            }
            Collection::Scheduled(schedule) => schedule.covers(time),
            Collection::Window(span) => span.contains(time),
        }
    }

    /// A number that is the same for two times in one window, and different if there was a pause between them.
    #[inline]
    pub fn label(&self, time: u64) -> u64 {
        match &self.collection {
            Collection::Always | Collection::Window(_) => 0,
            Collection::Regions | Collection::Controlled => {
                self.edges.partition_point(|&edge| edge <= time) as u64
            }
            Collection::Scheduled(schedule) => {
                schedule.next_window(time).map_or(u64::MAX, |window| window.start)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covered(windows: &Windows, until: u64) -> Vec<u64> {
        (0..until).filter(|&time| windows.cover(time)).collect()
    }

    #[test]
    fn periods_follow_each_other_and_the_last_can_be_endless() {
        let period = |delay, duration, repeat| Period { delay, duration, repeat };
        let scheduled = |periods| Collection::Scheduled(Schedule { origin: 10, periods });
        let twice = scheduled(vec![period(3, 2, 2)]);
        assert_eq!(covered(&Windows::new(&twice), 99), [13, 14, 18, 19]);
        let then_endless = scheduled(vec![period(0, 2, 1), period(4, 1, 0)]);
        assert_eq!(covered(&Windows::new(&then_endless), 30), [10, 11, 16, 21, 26]);
    }

    #[test]
    fn a_repeated_start_or_stop_changes_nothing() {
        let mut windows = Windows::new(&Collection::Regions);
        for (open, time) in [(false, 1), (true, 2), (true, 3), (false, 4), (false, 5), (true, 8)] {
            windows.learn(&Metadata::Region { open, time });
        }
        assert_eq!(covered(&windows, 10), [2, 3, 8, 9]);
    }
}
