//! Kernels that use local memory, or run at one of the GPU's peaks. What a cure would save cannot be predicted for these.

use std::collections::{BTreeMap, BTreeSet};

use super::{Finding, FindingKind, kernel_name};
use crate::roofline::NEAR_PEAK;
use crate::words::{bandwidth, count};
use crate::{Statistics, Throughput, WorkKind};

/// Less local memory than this is only the stack frame of a maths function's rare path.
const LEAST_LOCAL_BYTES: u32 = 64;
/// The kernels with a fault are reported only if together they take this share of the time, and this many nanoseconds.
const LEAST_SHARE: f64 = 0.1;
const LEAST_TIME_NS: f64 = 1e6;

pub(super) const SPILLS_CURE: &str =
    "Allow more registers (__launch_bounds__, -maxrregcount), or keep fewer values live";

/// A kernel that has some fault, in one of its shapes or on one GPU.
struct Suspect {
    group: usize,
    time: f64,
    evidence: String,
}

pub fn findings(statistics: &Statistics, throughputs: &[Throughput]) -> Vec<Finding> {
    let work = &statistics.work;
    // Exact counts show whether local memory is really used, and have a finding of their own.
    let counted = statistics.kernel_sources.iter().filter(|kernel| kernel.has_counts());
    let counted_shapes = BTreeSet::from_iter(counted.flat_map(|kernel| &kernel.shapes));
    let spilling = work.shapes.iter().enumerate().filter_map(|(index, shape)| {
        let group = &work.groups[shape.group];
        let bytes = shape.launch.as_ref()?.local_bytes;
        let can_be_changed = group.kind == WorkKind::Kernel && !group.is_from_a_library;
        (bytes >= LEAST_LOCAL_BYTES && can_be_changed && !counted_shapes.contains(&index)).then(
            || Suspect {
                group: shape.group,
                time: shape.total_time as f64,
                evidence: format!(
                    "has {} registers, and {bytes} bytes of spills or stack for each thread",
                    group.registers
                ),
            },
        )
    });
    let suspect = |throughput: &Throughput, evidence| Suspect {
        group: throughput.kernel.group,
        time: throughput.time,
        evidence,
    };
    let memory_bound = throughputs.iter().filter_map(|throughput| {
        let share = throughput.memory_share().filter(|&share| share >= NEAR_PEAK)?;
        let rate = bandwidth(throughput.bytes_per_second?);
        Some(suspect(throughput, format!("moves {rate}, {:.0}% of the peak", 100.0 * share)))
    });
    let compute_bound = throughputs.iter().filter_map(|throughput| {
        let (part, share) = throughput.compute_share().filter(|(_, share)| *share >= NEAR_PEAK)?;
        Some(suspect(throughput, format!("reaches {:.0}% of the peak for {part}", 100.0 * share)))
    });

    let timed = statistics.ranges.outside().inclusive.gpu_time as f64;
    let gpu_time = timed.max(throughputs.iter().map(|throughput| throughput.time).sum());
    let finding =
        |kind, suspects: Vec<Suspect>, cure| finding(statistics, gpu_time, kind, suspects, cure);
    let findings = [
        finding(FindingKind::RegisterSpills, spilling.collect(), SPILLS_CURE),
        finding(
            FindingKind::MemoryBound,
            memory_bound.collect(),
            "Move fewer bytes: fuse kernels, reuse data in the cache, or use smaller types",
        ),
        finding(
            FindingKind::ComputeBound,
            compute_bound.collect(),
            "Do fewer operations, or use the tensor cores or a lower precision",
        ),
    ];
    findings.into_iter().flatten().collect()
}

/// One finding for all the suspects. It names the kernel that takes longest.
fn finding(
    statistics: &Statistics,
    gpu_time: f64,
    kind: FindingKind,
    suspects: Vec<Suspect>,
    cure: &'static str,
) -> Option<Finding> {
    let mut by_group = BTreeMap::<usize, f64>::new();
    suspects.iter().for_each(|suspect| *by_group.entry(suspect.group).or_default() += suspect.time);
    let time: f64 = by_group.values().sum();
    // A quicker kernel does little for a step in which the GPU is mostly idle.
    let busy_share = statistics
        .lead_loop()
        .map_or(1.0, |it| 1.0 - it.breakdown.idle() as f64 / it.breakdown.total() as f64);
    if time < LEAST_TIME_NS || busy_share * time < LEAST_SHARE * gpu_time {
        return None;
    }
    let rank = |suspect: &&Suspect| (by_group[&suspect.group] as u64, suspect.time as u64);
    let Suspect { group, evidence, .. } = suspects.iter().max_by_key(rank)?;
    let name = kernel_name(&statistics.work.groups[*group].name);
    let who = match by_group.len() - 1 {
        0 => "It takes".to_owned(),
        more => format!("It and {} take", count(more, "more kernel")),
    };
    let evidence =
        format!("{name} {evidence}. {who} {:.0}% of the GPU time", 100.0 * time / gpu_time);
    let line = statistics.sources.as_ref().and_then(|sources| sources.line_of_group(*group));
    let kernel = Some(statistics.work.groups[*group].name.clone());
    Some(Finding {
        kind,
        line,
        kernel,
        example: None,
        saving: None,
        evidence,
        cure,
        is_outside_steps: false,
    })
}
