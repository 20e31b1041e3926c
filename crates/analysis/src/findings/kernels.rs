//! Kernels that leave the GPU empty, use local memory, or run at one of its peaks.

use std::collections::BTreeMap;

use foldhash::HashMap;
use timeline::{Event, What};

use super::Finding;
use crate::words::{bandwidth, count, duration};
use crate::work::{Added, Work};
use crate::{Load, WorkKind};

/// A shorter kernel would gain little from more blocks.
const LONG_KERNEL_NS: u64 = 50_000;
/// Less is the stack frame of a maths function's rare path.
const LEAST_LOCAL_BYTES: u32 = 64;
const NEAR_PEAK: f64 = 0.7;

/// The time in which long kernels had their GPU to themselves.
#[derive(Default)]
pub struct Solitude {
    /// By agent: when its kernels end, and the shape and length of the latest if it has been alone.
    running: HashMap<u32, (u64, Option<(usize, u64)>)>,
    by_shape: BTreeMap<usize, f64>,
}

impl Solitude {
    #[inline]
    pub fn add(&mut self, event: &Event, work: Added) {
        let What::Kernel(dispatch) = &event.what else { return };
        let (until, alone) = self.running.entry(dispatch.kernel.placement.device).or_default();
        let (overlap, length) =
            (until.saturating_sub(event.span.start), event.span.end - event.span.start);
        if let Some((shape, length)) = alone.take() {
            *self.by_shape.entry(shape).or_default() += length.saturating_sub(overlap) as f64;
        }
        *alone = (length >= LONG_KERNEL_NS).then_some((work.shape, length.saturating_sub(overlap)));
        *until = event.span.end.max(*until);
    }

    pub fn small_grid(mut self, work: &Work) -> Option<Finding> {
        for (shape, length) in self.running.into_values().filter_map(|(_, alone)| alone) {
            *self.by_shape.entry(shape).or_default() += length as f64;
        }
        let small = self.by_shape.into_iter().filter_map(|(shape, time)| {
            let shape = &work.shapes[shape];
            let (launch, units) =
                shape.launch.as_ref().map(|it| (it, u64::from(it.compute_units)))?;
            // Communication kernels are small on purpose.
            (launch.blocks <= units / 2 && !work.groups[shape.group].communicates).then(|| {
                let evidence = format!(
                    "ran alone with {} for {units} multiprocessors",
                    count(launch.blocks, "block")
                );
                (
                    &*work.groups[shape.group].name,
                    time * (1.0 - launch.blocks as f64 / units as f64),
                    evidence,
                )
            })
        });
        worst(
            "A grid too small for the GPU",
            small,
            "Split the work into more blocks, or run such kernels on several streams",
        )
    }
}

pub fn local_memory(work: &Work) -> Option<Finding> {
    let spilling = work.shapes.iter().filter_map(|shape| {
        let (group, bytes) = (&work.groups[shape.group], shape.launch.as_ref()?.local_bytes);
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

pub fn bounds(loads: &[Load]) -> [Option<Finding>; 2] {
    let memory = loads.iter().filter_map(|load| {
        let share = load.memory_share().filter(|&share| share >= NEAR_PEAK)?;
        let rate = bandwidth(load.bytes_per_second?);
        Some((
            &*load.kernel.name,
            load.time,
            format!("moves {rate}, {:.0}% of the peak", 100.0 * share),
        ))
    });
    let compute = loads.iter().filter_map(|load| {
        let (part, share) = load.compute_share().filter(|(_, share)| *share >= NEAR_PEAK)?;
        Some((
            &*load.kernel.name,
            load.time,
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
    let mut by_name: BTreeMap<&str, (f64, f64, String)> = BTreeMap::new();
    for (name, stake, evidence) in kernels {
        let (total, most, shown) = by_name.entry(name).or_default();
        *total += stake;
        if stake > *most {
            (*most, *shown) = (stake, evidence);
        }
    }
    let stake = by_name.values().map(|kernel| kernel.0).sum();
    let (name, (own, _, evidence)) = by_name.iter().max_by(|a, b| a.1.0.total_cmp(&b.1.0))?;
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
