//! Kernels that leave the GPU empty, use local memory, or run at one of its peaks.

use std::collections::BTreeMap;

use timeline::Event;

use super::Finding;
use crate::lists::grow_to;
use crate::words::{bandwidth, count, duration};
use crate::work::{AddedWork, WorkStatistics};
use crate::{Throughput, WorkKind};

/// A shorter kernel would gain little from more blocks.
const LONG_KERNEL_NS: u64 = 50_000;
/// Less local memory than this is only the stack frame of a maths function's rare path.
const LEAST_LOCAL_BYTES: u32 = 64;
const NEAR_PEAK: f64 = 0.7;

/// The time in which long kernels had their GPU to themselves.
#[derive(Default)]
pub struct TimeAlone {
    /// By agent.
    gpus: Vec<LatestKernel>,
    by_shape: BTreeMap<usize, f64>,
}

#[derive(Default)]
struct LatestKernel {
    /// When all the kernels so far end.
    busy_until: u64,
    /// If the latest kernel is long, its shape and the time for which it has been alone.
    alone: Option<(usize, u64)>,
}

impl TimeAlone {
    #[inline]
    pub fn add(&mut self, event: &Event, work: &AddedWork) {
        let Some(kernel) = event.kernel() else { return };
        let latest = grow_to(&mut self.gpus, kernel.placement.device as usize);
        let overlap = latest.busy_until.saturating_sub(event.span.start);
        let length = event.span.end - event.span.start;
        if let Some((shape, time_alone)) = latest.alone.take() {
            *self.by_shape.entry(shape).or_default() += time_alone.saturating_sub(overlap) as f64;
        }
        latest.alone =
            (length >= LONG_KERNEL_NS).then_some((work.shape, length.saturating_sub(overlap)));
        latest.busy_until = event.span.end.max(latest.busy_until);
    }

    pub fn small_grid(mut self, work: &WorkStatistics) -> Option<Finding> {
        for (shape, time_alone) in self.gpus.into_iter().filter_map(|latest| latest.alone) {
            *self.by_shape.entry(shape).or_default() += time_alone as f64;
        }
        let small = self.by_shape.into_iter().filter_map(|(shape, time)| {
            let shape = &work.shapes[shape];
            let group = &work.groups[shape.group];
            let launch = shape.launch.as_ref()?;
            let units = u64::from(launch.compute_units);
            // Communication kernels are small on purpose.
            (launch.blocks <= units / 2 && !group.communicates).then(|| {
                let blocks = count(launch.blocks, "block");
                let evidence = format!("ran alone with {blocks} for {units} multiprocessors");
                (&*group.name, time * (1.0 - launch.blocks as f64 / units as f64), evidence)
            })
        });
        worst(
            "A grid too small for the GPU",
            small,
            "Split the work into more blocks, or run such kernels on several streams",
        )
    }
}

pub fn local_memory(work: &WorkStatistics) -> Option<Finding> {
    let spilling = work.shapes.iter().filter_map(|shape| {
        let group = &work.groups[shape.group];
        let bytes = shape.launch.as_ref()?.local_bytes;
        (bytes >= LEAST_LOCAL_BYTES && group.kind == WorkKind::Kernel && !group.communicates).then(
            || {
                let evidence = format!(
                    "has {} registers, and {bytes} bytes of spills or stack for each thread",
                    group.registers
                );
                (&*group.name, shape.spread.total, evidence)
            },
        )
    });
    worst(
        "Register spills",
        spilling,
        "Allow more registers (__launch_bounds__, -maxrregcount), or keep fewer values live",
    )
}

pub fn bounds(throughputs: &[Throughput]) -> [Option<Finding>; 2] {
    let memory = throughputs.iter().filter_map(|throughput| {
        let share = throughput.memory_share().filter(|&share| share >= NEAR_PEAK)?;
        let rate = bandwidth(throughput.bytes_per_second?);
        Some((
            &*throughput.kernel.name,
            throughput.time,
            format!("moves {rate}, {:.0}% of the peak", 100.0 * share),
        ))
    });
    let compute = throughputs.iter().filter_map(|throughput| {
        let (part, share) = throughput.compute_share().filter(|(_, share)| *share >= NEAR_PEAK)?;
        Some((
            &*throughput.kernel.name,
            throughput.time,
            format!("reaches {:.0}% of the peak for {part}", 100.0 * share),
        ))
    });
    [
        worst(
            "Memory-bound",
            memory,
            "Move fewer bytes: fuse kernels, reuse data in the cache, or use smaller types",
        ),
        worst(
            "Compute-bound",
            compute,
            "Do fewer operations, or use the tensor cores or a lower precision",
        ),
    ]
}

/// One finding for all the kernels, each given with its stake and evidence. It names the worst.
fn worst<'a>(
    title: &'static str,
    kernels: impl Iterator<Item = (&'a str, f64, String)>,
    cure: &'static str,
) -> Option<Finding> {
    const NAME_WIDTH: usize = 60;
    #[derive(Default)]
    struct Suspect {
        stake: f64,
        /// The stake and the evidence of the kernel's worst shape.
        worst_stake: f64,
        evidence: String,
    }
    let mut by_name: BTreeMap<&str, Suspect> = BTreeMap::new();
    for (name, stake, evidence) in kernels {
        let suspect = by_name.entry(name).or_default();
        suspect.stake += stake;
        if stake > suspect.worst_stake {
            suspect.worst_stake = stake;
            suspect.evidence = evidence;
        }
    }
    let stake = by_name.values().map(|suspect| suspect.stake).sum();
    let worst = by_name.iter().max_by(|(_, one), (_, other)| one.stake.total_cmp(&other.stake));
    let (name, Suspect { stake: own, evidence, .. }) = worst?;
    let name = filter::shortened_apart(&[name], NAME_WIDTH).concat();
    let others = match by_name.len() - 1 {
        0 => String::new(),
        more => format!(
            ", and {} of the stake is in {}",
            duration(stake - own),
            count(more, "more kernel")
        ),
    };
    Some(Finding { title, stake, evidence: format!("{name} {evidence}{others}"), cure })
}
