//! The launches whose records have yet to come. Any that are left after a forced flush were lost.
//!
//! A launching thread only appends to a log. The table of launches is brought up to date by the thread that reads
//! records, since looking a launch up in a table that another core is changing would slow every launch.

use std::ffi::CStr;
use std::sync::{Arc, Mutex, MutexGuard};

use foldhash::HashMap;

/// Threads share this many logs, so that they seldom wait for each other.
const LOGS: usize = 16;
/// A launching thread empties its own log at this length. It gets so long only if no records come.
const LONGEST_LOG: usize = 1 << 14;

/// The launches, by correlation id.
type Table = HashMap<u64, AwaitedLaunch>;

#[derive(Default)]
pub struct AwaitedLaunches {
    logs: [Log; LOGS],
    table: Mutex<Table>,
}

/// It is aligned so that no two logs share a cache line.
#[derive(Default)]
#[repr(align(128))]
struct Log(Mutex<Vec<Step>>);

enum Step {
    Began { correlation: u64, name: Option<Arc<CStr>> },
    Returned { correlation: u64, succeeded: bool },
}

struct AwaitedLaunch {
    /// The kernel's true name, where the one in its record may be stale.
    name: Option<Arc<CStr>>,
    has_returned: bool,
}

impl AwaitedLaunches {
    /// A launch is added at its entry, since its record can arrive before it returns.
    #[inline]
    pub fn begin(&self, correlation: u64, name: Option<Arc<CStr>>) {
        self.log(Step::Began { correlation, name });
    }

    #[inline]
    pub fn end(&self, correlation: u64, succeeded: bool) {
        self.log(Step::Returned { correlation, succeeded });
    }

    /// Takes the correlation ids of a buffer's kernels, and returns the true names that are known.
    pub fn arrived(&self, correlations: impl Iterator<Item = u64>) -> HashMap<u64, Arc<CStr>> {
        let mut table = self.current_table();
        correlations.filter_map(|id| Some((id, table.remove(&id)?.name?))).collect()
    }

    /// The launches that a forced flush must deliver, if it begins now.
    pub fn due(&self) -> Vec<u64> {
        let table = self.current_table();
        table.iter().filter(|(_, launch)| launch.has_returned).map(|(&id, _)| id).collect()
    }

    /// Gives up on those of `due` that have still not arrived, and returns them.
    pub fn give_up(&self, mut due: Vec<u64>) -> Vec<u64> {
        let mut table = self.current_table();
        due.retain(|id| table.remove(id).is_some());
        due
    }

    #[inline]
    fn log(&self, step: Step) {
        let mut steps = host::lock(&self.logs[host::thread_id() as usize % LOGS].0);
        steps.push(step);
        if steps.len() >= LONGEST_LOG {
            drop(steps);
            drop(self.current_table());
        }
    }

    fn current_table(&self) -> MutexGuard<'_, Table> {
        let mut table = host::lock(&self.table);
        let mut steps = Vec::new();
        for log in &self.logs {
            // The log keeps its memory, so that launches need not allocate.
            steps.append(&mut host::lock(&log.0));
        }
        for step in steps {
            match step {
                Step::Began { correlation, name } => {
                    table.insert(correlation, AwaitedLaunch { name, has_returned: false });
                }
                Step::Returned { correlation, succeeded: true } => {
                    table.entry(correlation).and_modify(|launch| launch.has_returned = true);
                }
                Step::Returned { correlation, succeeded: false } => {
                    drop(table.remove(&correlation))
                }
            }
        }
        table
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_launch_that_succeeded_before_the_flush_can_be_lost() {
        let launches = AwaitedLaunches::default();
        (1..=5).for_each(|correlation| launches.begin(correlation, None));
        launches.end(1, true);
        launches.end(2, false);
        launches.end(3, true);
        let due = launches.due();
        launches.end(4, true);
        launches.arrived([3].into_iter());
        assert_eq!(launches.give_up(due), [1]);
    }

    #[test]
    fn launches_that_keep_failing_take_no_more_memory() {
        let launches = AwaitedLaunches::default();
        for correlation in 0..2 * LONGEST_LOG as u64 {
            launches.begin(correlation, None);
            launches.end(correlation, false);
        }
        assert!(launches.logs.iter().all(|log| host::lock(&log.0).len() < LONGEST_LOG));
        assert!(launches.current_table().is_empty());
    }
}
