//! The launches whose records have yet to come. Any that are left after a forced flush were lost.

use std::ffi::CStr;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

/// By correlation id.
#[derive(Default)]
pub struct AwaitedLaunches(Mutex<HashMap<u64, AwaitedLaunch>>);

struct AwaitedLaunch {
    /// The kernel's true name, where the one in its record may be stale.
    name: Option<Arc<CStr>>,
    has_returned: bool,
}

impl AwaitedLaunches {
    /// A launch is added at its entry, since its record can arrive before it returns.
    #[inline]
    pub fn begin(&self, correlation: u64, name: Option<Arc<CStr>>) {
        host::lock(&self.0).insert(correlation, AwaitedLaunch { name, has_returned: false });
    }

    #[inline]
    pub fn end(&self, correlation: u64, succeeded: bool) {
        let mut launches = host::lock(&self.0);
        if !succeeded {
            launches.remove(&correlation);
        } else if let Some(launch) = launches.get_mut(&correlation) {
            launch.has_returned = true;
        }
    }

    /// Takes the correlation ids of a buffer's kernels, and returns the true names that are known. The lock is
    /// taken once for them all, since launching threads wait for it.
    pub fn arrived(&self, correlations: impl Iterator<Item = u64>) -> HashMap<u64, Arc<CStr>> {
        let mut launches = host::lock(&self.0);
        correlations.filter_map(|id| Some((id, launches.remove(&id)?.name?))).collect()
    }

    /// The launches that a forced flush must deliver, if it begins now.
    pub fn due(&self) -> Vec<u64> {
        let launches = host::lock(&self.0);
        launches.iter().filter(|(_, launch)| launch.has_returned).map(|(&id, _)| id).collect()
    }

    /// Gives up on those of `due` that have still not arrived, and returns them.
    pub fn give_up(&self, mut due: Vec<u64>) -> Vec<u64> {
        let mut launches = host::lock(&self.0);
        due.retain(|id| launches.remove(id).is_some());
        due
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
}
