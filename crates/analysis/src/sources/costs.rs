//! What some part of the source code cost.

use std::collections::BTreeMap;

use crate::Amounts;
use crate::noise::Scatter;

#[derive(Clone, Debug, Default)]
pub struct Costs {
    pub work: Amounts,
    /// The part of the GPU time that autograd launched, in a backward pass.
    pub backward_time: u128,
    /// The host's time in calls that wait for the GPU.
    pub wait_time: u128,
    /// The time for which a GPU was idle, and this code was what it waited for.
    pub idle_time: u128,
    /// The part of `idle_time` in steady steps.
    pub steady_idle_time: u128,
    /// By group of work.
    pub(super) groups: BTreeMap<usize, GroupCosts>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct GroupCosts {
    pub gpu_time: u128,
    pub scatter: Scatter,
}

impl GroupCosts {
    pub fn add(&mut self, more: Self) {
        self.gpu_time += more.gpu_time;
        self.scatter.add(more.scatter);
    }
}

impl Costs {
    /// What rows are ranked by.
    pub fn weight(&self) -> u128 {
        self.work.gpu_time + self.wait_time + self.idle_time
    }

    pub(super) fn absorb(&mut self, more: &Self) {
        self.work.absorb(&more.work);
        self.backward_time += more.backward_time;
        self.wait_time += more.wait_time;
        self.idle_time += more.idle_time;
        self.steady_idle_time += more.steady_idle_time;
        for (&group, &costs) in &more.groups {
            self.groups.entry(group).or_default().add(costs);
        }
    }

    /// The square of the noise in the GPU time.
    pub(crate) fn noise_squared(&self) -> f64 {
        self.groups.values().map(|group| group.scatter.noise_squared()).sum()
    }
}
