//! The findings whose cure changes some of the program's calls. Each says what its cure does to those calls in a
//! replay.

use std::collections::BTreeMap;

use super::experiment::{Experiment, Place, heaviest};
use super::replay::{LAUNCH_CALL_NS, Task};
use super::{Example, Finding, FindingKind, kernel_name};
use crate::steps::{Action, HOST_BUSY_NS, Operation, SMALL_COPY_BYTES, length};
use crate::words::{bandwidth, bytes, count, duration};

const TINY_KERNEL_NS: u64 = 20_000;
/// Tiny launches and small copies matter only once there are this many in all.
const MANY: usize = 100;
/// Where there are no steps, something must happen this often to be taken for a loop.
const LEAST_REPEATS: usize = 20;
/// Small copies can be packed only if a step has this many, or has little else.
const LEAST_COPIES_TO_PACK: f64 = 8.0;
/// Two lines are in the same inner loop if their launches are mostly within this many calls of each other.
const NEIGHBOURING_CALLS: usize = 32;

/// Some operations that one cure would change.
#[derive(Default)]
struct Selection {
    /// The operations' indices, in call order.
    indices: Vec<usize>,
    /// The time that their calls and their work took.
    time: u64,
}

impl Experiment<'_> {
    pub(super) fn findings_in_calls(&self) -> Vec<Finding> {
        let mut findings = [self.small_copies(), self.pageable_copies()].concat();
        // The cures for copies also remove the waits on their lines, and give better advice than a finding of waits
        // would.
        let is_covered = |wait: &Finding| {
            findings.iter().any(|copy| copy.line == wait.line && copy.saving >= wait.saving)
        };
        let waits = Vec::from_iter(self.waits().into_iter().filter(|wait| !is_covered(wait)));
        findings.extend(waits);
        findings.extend(self.tiny_launches());
        findings.extend(self.allocations());
        findings.extend(self.small_grids());
        findings
    }

    /// Groups the operations that `is_wanted` accepts by place, and returns the places where they take the most time.
    /// For an operation that has no line, `place_without_line` is given its index and returns the token to group it by.
    fn select(
        &self,
        is_wanted: impl Fn(&Operation) -> bool,
        place_without_line: impl Fn(usize) -> u32,
    ) -> Vec<(Place, Selection)> {
        let mut places = BTreeMap::<Place, Selection>::new();
        for (index, operation) in self.operations.iter().enumerate().filter(|(_, it)| is_wanted(it))
        {
            let place = self
                .line_of(operation)
                .map_or_else(|| Place::Token(place_without_line(index)), Place::Line);
            let selection = places.entry(place).or_default();
            selection.indices.push(index);
            selection.time += length(operation.call) + length(operation.work);
        }
        heaviest(places.into_iter().map(|(place, selection)| {
            let time = selection.time;
            ((place, selection), time)
        }))
    }

    /// The time saved by applying `cure` to the operations at some indices.
    fn saving_at(&self, indices: &[usize], cure: impl Fn(&Operation, &mut Task)) -> Option<f64> {
        let mut is_selected = vec![false; self.operations.len()];
        indices.iter().for_each(|&index| is_selected[index] = true);
        self.saving(|index, task| {
            if is_selected[index] {
                cure(&self.operations[index], task);
            }
        })
    }

    /// Some copies, each with the wait that follows it on the same line, as PyTorch adds one to a blocking copy.
    fn with_their_waits(&self, copies: &[usize]) -> Vec<usize> {
        let wait_after = |&index: &usize| {
            let next = self.operations.get(index + 1).filter(|next| next.action == Action::Wait)?;
            (self.line_of(next) == self.line_of(&self.operations[index])).then_some(index + 1)
        };
        copies.iter().copied().chain(copies.iter().filter_map(wait_after)).collect()
    }

    /// The operation in the middle of the run, which is likelier to be typical than the first or the last.
    fn middle_of(&self, indices: &[usize]) -> &Operation {
        &self.operations[indices[indices.len() / 2]]
    }

    fn repeats(&self, times: usize) -> bool {
        times
            >= self.step_count().map_or(LEAST_REPEATS, |steps| steps.min(LEAST_REPEATS).div_ceil(2))
    }

    fn total(&self, indices: &[usize], amount: impl Fn(&Operation) -> u64) -> u64 {
        indices.iter().map(|&index| amount(&self.operations[index])).sum()
    }

    fn waits(&self) -> Vec<Finding> {
        let is_wanted = |it: &Operation| {
            it.waits && it.action != Action::Free && it.copied_bytes <= SMALL_COPY_BYTES
        };
        // Reading a result is a copy and then a wait. What the two have in common is the kernel before them.
        let kernel_before = |index: usize| {
            let mut earlier = self.operations[..index].iter().rev().take(NEIGHBOURING_CALLS);
            earlier
                .find(|it| matches!(it.action, Action::Launch | Action::Graph))
                .map_or(0, |it| it.token)
        };
        let finding = |(place, Selection { indices, .. }): (Place, Selection)| {
            let waits = Vec::from_iter(indices.chunk_by(|one, next| one + 1 == *next));
            let removed = self.removable_waits(&waits);
            let saving = self
                .repeats(waits.len())
                .then(|| self.saving_at(&removed, |_, task| task.remove()))??;
            // A wait may be a copy and then a synchronisation, and it is the last call that blocks.
            let blocking_calls = Vec::from_iter(waits.iter().map(|calls| calls[calls.len() - 1]));
            let example = Example::Call(self.middle_of(&blocking_calls).call);
            Some(self.sync_finding(place, waits.len(), saving, example))
        };
        self.select(is_wanted, kernel_before).into_iter().filter_map(finding).collect()
    }

    pub(super) fn sync_finding(
        &self,
        place: Place,
        waits: usize,
        saving: f64,
        example: Example,
    ) -> Finding {
        let evidence =
            format!("{}, after which the GPU has nothing queued", self.rate(waits, "wait"));
        let cure = "Keep results on the GPU and read them less often, so that the host can queue work ahead";
        Finding::predicted(FindingKind::SyncInLoop, place.line(), saving, evidence, cure, example)
    }

    /// A line that waits several times in a step can gather its results, but still has to read them once. So its last
    /// wait in each step stays. Each wait is given as the indices of its calls.
    fn removable_waits(&self, waits: &[&[usize]]) -> Vec<usize> {
        let steps = self.steps.unwrap_or_default();
        let step_of =
            |wait: &[usize]| steps.partition_point(|step| step.end <= self.indices.start + wait[0]);
        let by_step = waits.chunk_by(|one, next| step_of(one) == step_of(next));
        by_step
            .flat_map(|waits| &waits[..(waits.len() - 1).max(1)])
            .flat_map(|wait| wait.to_vec())
            .collect()
    }

    fn tiny_launches(&self) -> Vec<Finding> {
        let is_tiny =
            |it: &Operation| it.action == Action::Launch && length(it.work) < TINY_KERNEL_NS;
        let mut findings = Vec::new();
        let mut is_taken = vec![false; self.operations.len()];
        for (place, Selection { indices, .. }) in self.select(is_tiny, |_| 0) {
            if is_taken[indices[0]] {
                continue;
            }
            let indices = self.with_rest_of_inner_loop(indices, is_tiny);
            indices.iter().for_each(|&index| is_taken[index] = true);
            let in_a_graph = |_: &Operation, task: &mut Task| {
                // A graph cannot span a wait, so what the host does after one stays.
                if !task.follows_wait {
                    drop_loop_overhead(task);
                }
                task.call_time = 0;
                task.queued_gap = 0;
            };
            let Some(saving) =
                (indices.len() >= MANY).then(|| self.saving_at(&indices, in_a_graph)).flatten()
            else {
                continue;
            };
            let mean =
                duration(self.total(&indices, |it| length(it.work)) as f64 / indices.len() as f64);
            let evidence = format!(
                "the host cannot keep up with {}, which take {mean} on average",
                self.rate(indices.len(), "kernel")
            );
            let cure =
                "Fuse them or do the loop's work in one call, or launch them as a CUDA graph";
            findings.push(Finding::predicted(
                FindingKind::TinyLaunches,
                place.line(),
                saving,
                evidence,
                cure,
                Example::Work(self.middle_of(&indices).work),
            ));
        }
        findings
    }

    /// Adds to one line's launches those of the other lines that take turns with it, since one cure would be for the
    /// whole loop.
    fn with_rest_of_inner_loop(
        &self,
        own: Vec<usize>,
        is_wanted: impl Fn(&Operation) -> bool,
    ) -> Vec<usize> {
        let is_between_own = |index: usize| {
            let next = own.partition_point(|&other| other < index);
            next > 0
                && own.get(next).is_some_and(|after| after - own[next - 1] <= NEIGHBOURING_CALLS)
        };
        let mut by_line = BTreeMap::<_, Vec<usize>>::new();
        for (index, operation) in self.operations.iter().enumerate().filter(|(_, it)| is_wanted(it))
        {
            by_line.entry(self.line_of(operation)).or_default().push(index);
        }
        by_line.retain(|_, indices| {
            let between = indices.iter().filter(|&&index| is_between_own(index)).count();
            *indices == own || 5 * between >= 4 * indices.len()
        });
        let mut indices = Vec::from_iter(by_line.into_values().flatten());
        indices.sort_unstable();
        indices
    }

    fn small_copies(&self) -> Vec<Finding> {
        let is_small = |it: &Operation| {
            matches!(it.action, Action::Copy { .. }) && it.copied_bytes <= SMALL_COPY_BYTES
        };
        let finding = |(place, Selection { mut indices, .. }): (Place, Selection)| {
            // A result that is waited for may decide what the program does next, and then it cannot be packed.
            indices.retain(|&index| {
                let copy = &self.operations[index];
                let is_waited_for = copy.waits || self.with_their_waits(&[index]).len() > 1;
                !(is_waited_for && matches!(copy.action, Action::Copy { reaches_host: true, .. }))
            });
            let copies = indices.len();
            let can_be_packed = self.per_step(copies as u64) >= LEAST_COPIES_TO_PACK
                || 3 * copies >= self.operations.len();
            if copies < MANY || !can_be_packed {
                return None;
            }
            let saving = self.saving_at(&self.with_their_waits(&indices), |_, task| {
                task.remove();
                drop_loop_overhead(task);
            })?;
            let mean = bytes(self.total(&indices, |it| it.copied_bytes) as f64 / copies as f64);
            let evidence = format!(
                "the program makes {}, which move {mean} on average",
                self.rate(copies, "copy")
            );
            let cure = "Pack them into one large copy";
            Some(Finding::predicted(
                FindingKind::SmallCopies,
                place.line(),
                saving,
                evidence,
                cure,
                Example::Work(self.middle_of(&indices).work),
            ))
        };
        self.select(is_small, |_| 0).into_iter().filter_map(finding).collect()
    }

    fn pageable_copies(&self) -> Vec<Finding> {
        let is_wanted = |it: &Operation| {
            matches!(it.action, Action::Copy { is_pageable: true, .. })
                && it.copied_bytes > SMALL_COPY_BYTES
        };
        let pinned = |operation: &Operation, task: &mut Task| match operation.action {
            Action::Copy { reaches_host, .. } => {
                let pinned_time = (1e9 * operation.copied_bytes as f64
                    / self.context.pinned_bytes_per_second)
                    as u64;
                task.gpu_time = task.gpu_time.map(|time| time.min(pinned_time));
                task.call_time = LAUNCH_CALL_NS;
                task.latency = 2 * LAUNCH_CALL_NS;
                // The program still needs a result that it reads.
                task.waits = reaches_host;
            }
            _ => task.remove(),
        };
        let finding = |(place, Selection { indices, .. }): (Place, Selection)| {
            let saving = self.saving_at(&self.with_their_waits(&indices), pinned)?;
            let moved = self.total(&indices, |it| it.copied_bytes) as f64;
            let rate =
                bandwidth(1e9 * moved / self.total(&indices, |it| length(it.work)).max(1) as f64);
            let size = bytes(moved / indices.len() as f64);
            let evidence = format!(
                "the host waits for {}, moving {size} each at {rate}",
                self.rate(indices.len(), "copy")
            );
            let cure = "Pin the host's memory and copy asynchronously (pin_memory=True and non_blocking=True, or cudaMallocHost)";
            Some(Finding::predicted(
                FindingKind::PageableCopies,
                place.line(),
                saving,
                evidence,
                cure,
                Example::Work(self.middle_of(&indices).work),
            ))
        };
        self.select(is_wanted, |_| 0).into_iter().filter_map(finding).collect()
    }

    /// Makes one finding for all allocations, since an allocation and its free are cured together. It names the slowest
    /// line.
    fn allocations(&self) -> Option<Finding> {
        let is_wanted = |it: &Operation| matches!(it.action, Action::Allocate | Action::Free);
        let indices = Vec::from_iter(
            (0..self.operations.len()).filter(|&index| is_wanted(&self.operations[index])),
        );
        let frees = self.total(&indices, |it| u64::from(it.action == Action::Free)) as usize;
        // A pool that is still growing allocates, and does not free.
        let saving = self
            .repeats(frees.min(indices.len() - frees))
            .then(|| self.saving_at(&indices, |_, task| task.remove()))??;
        let (place, slowest_line) =
            self.select(|it| it.action == Action::Allocate, |_| 0).into_iter().next()?;
        let evidence = format!(
            "the program makes {}, and each free waits for the GPU",
            self.rate(indices.len() - frees, "allocation")
        );
        let cure = "Allocate once and reuse, or use a stream-ordered pool (cudaMallocAsync)";
        Some(Finding::predicted(
            FindingKind::AllocationInLoop,
            place.line(),
            saving,
            evidence,
            cure,
            Example::Call(self.middle_of(&slowest_line.indices).call),
        ))
    }

    fn small_grids(&self) -> Vec<Finding> {
        let is_wanted = |it: &Operation| {
            matches!(it.action, Action::Launch | Action::Graph) && it.full_grid_saving > 0
        };
        let finding = |(_, Selection { indices, .. }): (Place, Selection)| {
            let saving = self.saving_at(&indices, |operation, task| {
                task.gpu_time =
                    task.gpu_time.map(|time| time.saturating_sub(operation.full_grid_saving));
            })?;
            let worst = indices
                .iter()
                .map(|&index| &self.operations[index])
                .max_by_key(|it| it.full_grid_saving)?;
            let grid = self.log.tokens[worst.token as usize].small_grid?;
            let shape = &self.context.work.shapes[grid.shape];
            let launch = shape.launch.as_ref()?;
            let full_name = &self.context.work.groups[shape.group].name;
            let name = kernel_name(full_name);
            let blocks = count(launch.blocks, "block");
            let evidence = format!(
                "{name} runs alone with {blocks} for {} multiprocessors",
                launch.compute_units
            );
            let cure = "Split the work into more blocks, or run such kernels on several streams";
            let line = self.context.stacks.origin(grid.site).line;
            let finding = Finding::predicted(
                FindingKind::SmallGrid,
                line,
                saving,
                evidence,
                cure,
                Example::Work(worst.work),
            );
            Some(Finding { kernel: Some(full_name.clone()), ..finding })
        };
        self.select(is_wanted, |index| self.operations[index].token)
            .into_iter()
            .filter_map(finding)
            .collect()
    }
}

/// A short time between two calls is the loop's own overhead, which goes when the calls do. A long one is other work.
fn drop_loop_overhead(task: &mut Task) {
    if task.host_time < HOST_BUSY_NS {
        task.host_time = 0;
    }
}
