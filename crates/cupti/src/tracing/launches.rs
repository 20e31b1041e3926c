//! The launches whose records have yet to come. Any that are left after a forced flush were lost.
//!
//! A launching thread only appends to a log. The table of launches is brought up to date by the thread that reads
//! records, since looking a launch up in a table that another core is changing would slow every launch.

use std::ffi::CStr;
use std::sync::{Arc, Mutex, MutexGuard};

use foldhash::HashMap;

use super::thread_logs::ThreadLogs;

/// A launching thread empties its own log at this length. It gets so long only if no records come.
const LONGEST_LOG: usize = 1 << 14;

/// The launches, by correlation id.
type Table = HashMap<u64, AwaitedLaunch>;

#[derive(Default)]
pub struct AwaitedLaunches {
    logs: ThreadLogs<LaunchEvent>,
    table: Mutex<Table>,
}

enum LaunchEvent {
    Began { correlation: u64, launch: AwaitedLaunch },
    Returned { correlation: u64, succeeded: bool },
}

struct AwaitedLaunch {
    /// The kernel's true name, where the one in its record may be stale.
    name: Option<Arc<CStr>>,
    has_returned: bool,
    /// If this is not set, the launch may have no record, and is awaited only until it returns.
    must_have_record: bool,
}

impl AwaitedLaunches {
    /// A launch is added at its entry, since its record can arrive before it returns.
    #[inline]
    pub fn begin(&self, correlation: u64, name: Option<Arc<CStr>>) {
        let launch = AwaitedLaunch { name, has_returned: false, must_have_record: true };
        self.log(LaunchEvent::Began { correlation, launch });
    }

    /// As [`Self::begin`], for the launch of a graph that is not known to hold a kernel.
    pub fn begin_uncertain(&self, correlation: u64) {
        let launch = AwaitedLaunch { name: None, has_returned: false, must_have_record: false };
        self.log(LaunchEvent::Began { correlation, launch });
    }

    pub fn awaits_any_up_to(&self, last_correlation: u64) -> bool {
        self.current_table().keys().any(|&id| id <= last_correlation)
    }

    #[inline]
    pub fn end(&self, correlation: u64, succeeded: bool) {
        self.log(LaunchEvent::Returned { correlation, succeeded });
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

    /// Gives up on the launches in `due` that have still not arrived, and returns them.
    pub fn give_up(&self, mut due: Vec<u64>) -> Vec<u64> {
        let mut table = self.current_table();
        due.retain(|id| table.remove(id).is_some());
        due
    }

    #[inline]
    fn log(&self, event: LaunchEvent) {
        if self.logs.push(event) >= LONGEST_LOG {
            drop(self.current_table());
        }
    }

    fn current_table(&self) -> MutexGuard<'_, Table> {
        let mut table = host::lock(&self.table);
        for event in self.logs.take_all() {
            match event {
                LaunchEvent::Began { correlation, launch } => _ = table.insert(correlation, launch),
                LaunchEvent::Returned { correlation, succeeded } => {
                    match table.get_mut(&correlation) {
                        Some(launch) if succeeded && launch.must_have_record => {
                            launch.has_returned = true
                        }
                        _ => _ = table.remove(&correlation),
                    }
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
        assert!(launches.logs.take_all().len() < LONGEST_LOG);
        assert!(launches.current_table().is_empty());
    }
}
