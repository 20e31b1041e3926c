//! Sharing the GPU among tests that all start at once.
//!
//! Most tests only count events, and run side by side. Beside them, those that need the GPU's counters take
//! turns. Those that measure times, bytes or free memory come last, one at a time.

use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    Shared,
    Counters,
    Alone,
}

struct Schedule {
    /// What each test that has not begun needs, and each that is running.
    waiting: Vec<Need>,
    running: Vec<Need>,
}

static SCHEDULE: Mutex<Schedule> =
    Mutex::new(Schedule { waiting: Vec::new(), running: Vec::new() });
static CHANGED: Condvar = Condvar::new();

/// A test's right to use the GPU, until it is dropped.
pub struct Turn {
    need: Need,
    began: Instant,
}

impl Schedule {
    fn admits(&self, need: Need) -> bool {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        match need {
            _ if self.running.contains(&Need::Alone) => false,
            Need::Shared => self.running.len() < cores,
            Need::Counters => !self.running.contains(&Need::Counters),
            Need::Alone => {
                self.running.is_empty() && self.waiting.iter().all(|other| *other == Need::Alone)
            }
        }
    }
}

impl Turn {
    pub fn wait_for(need: Need) -> Self {
        if need == Need::Alone {
            // The other tests are starting too, and must be seen waiting.
            std::thread::sleep(Duration::from_millis(100));
        }
        let mut schedule = SCHEDULE.lock().unwrap();
        schedule.waiting.push(need);
        let mut schedule = CHANGED.wait_while(schedule, |schedule| !schedule.admits(need)).unwrap();
        remove_one(&mut schedule.waiting, need);
        schedule.running.push(need);
        Self { need, began: Instant::now() }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        remove_one(&mut SCHEDULE.lock().unwrap().running, self.need);
        CHANGED.notify_all();
        println!("had the GPU for {:.1} s ({:?})", self.began.elapsed().as_secs_f64(), self.need);
    }
}

fn remove_one(needs: &mut Vec<Need>, need: Need) {
    needs.remove(needs.iter().position(|other| *other == need).unwrap());
}
