//! The kernel that takes most of the steady steps. It is where to look next if a run has no findings.

use std::collections::BTreeMap;

use timeline::FrameId;

use super::experiment::Experiment;
use super::kernel_name;
use crate::WorkKind;

/// A kernel with a smaller share of the compute is not worth a look by itself.
const LEAST_SHARE: f64 = 0.1;

#[derive(Clone)]
pub struct LongestKernel {
    pub name: String,
    /// The line that has most of its time.
    pub line: Option<FrameId>,
    /// Its share of the time in which the GPU computes.
    pub share: f64,
    pub is_from_a_library: bool,
}

impl Experiment<'_> {
    /// The kernel with the most compute time among the operations.
    /// A graph's launch is a single operation, so the kernels inside graphs are never chosen.
    pub(super) fn longest_kernel(&self) -> Option<LongestKernel> {
        let mut time_by_token = vec![0; self.log.tokens.len()];
        for operation in self.operations.iter() {
            time_by_token[operation.token as usize] += operation.busy.computing;
        }
        let mut lines_by_group = BTreeMap::<u32, BTreeMap<Option<FrameId>, u64>>::new();
        for (index, token) in self.log.tokens.iter().enumerate() {
            if let Some(group) = token.group {
                let lines = lines_by_group.entry(group).or_default();
                *lines.entry(self.lines[index]).or_default() += time_by_token[index];
            }
        }
        let total_of = |lines: &BTreeMap<_, u64>| lines.values().sum::<u64>();
        let (&group, lines) = lines_by_group.iter().max_by_key(|(_, lines)| total_of(lines))?;
        let (&line, _) = lines.iter().max_by_key(|(_, time)| **time)?;
        let share = total_of(lines) as f64 / time_by_token.iter().sum::<u64>() as f64;
        let group = &self.context.work.groups[group as usize];
        (group.kind == WorkKind::Kernel && share >= LEAST_SHARE).then(|| LongestKernel {
            name: kernel_name(&group.name),
            line,
            share,
            is_from_a_library: group.is_from_a_library,
        })
    }
}
