//! Turning the faults inside kernels into findings, weighted by each kernel's share of the step.

use std::collections::BTreeSet;

use timeline::Catalog;

use super::faults::{self, Fault};
use super::{Finding, kernel_name};
use crate::{KernelSource, Statistics, WorkKind};

/// A cure is offered only if it saves this share of the step, or of the kernels' time if there is no loop.
const LEAST_SHARE: f64 = 0.05;
/// A kernel with less than this share of its time in the steady steps is no part of the loop.
const LEAST_SHARE_IN_STEPS: f64 = 0.05;
/// A fault whose gain is not known is weighed as if it took this share of its kernel's time.
const ASSUMED_GAIN: f64 = 0.5;

/// One fault of a kernel, with the times by which it is weighed.
struct KernelFault<'a> {
    name: &'a str,
    fault: Fault,
    /// The time of all the kernel's launches, and of those in the steady steps.
    time: f64,
    time_in_steps: f64,
}

pub fn findings(catalog: &Catalog, statistics: &Statistics) -> Vec<Finding> {
    let work = &statistics.work;
    let mut found = Vec::new();
    for kernel in &statistics.kernel_sources {
        let time = kernel.shapes.iter().map(|&shape| work.shapes[shape].total_time as f64).sum();
        let time_in_steps = time_in_steps(statistics, kernel);
        let faults = faults::faults_of(catalog, statistics, kernel).into_iter();
        found.extend(faults.map(|fault| KernelFault {
            name: &kernel.name,
            fault,
            time,
            time_in_steps,
        }));
    }
    let mut counted_time = 0.0;
    for kernel in statistics.counters.kernels() {
        let time = kernel.spread("gpu_time").map_or(0.0, |spread| spread.total);
        counted_time += time;
        let faults = faults::in_counters(catalog, kernel)
            .filter(|_| !work.groups[kernel.group].is_from_a_library);
        found.extend(faults.into_iter().flatten().map(|fault| KernelFault {
            name: &kernel.name,
            fault,
            time,
            time_in_steps: 0.0,
        }));
    }
    // Replayed kernels have no times but those of their counters.
    let running = work.groups.iter().filter(|group| group.kind != WorkKind::Transfer);
    let gpu_time = counted_time.max(running.map(|group| group.durations.total as f64).sum());
    found.into_iter().filter_map(|fault| weigh(statistics, gpu_time, fault)).collect()
}

fn time_in_steps(statistics: &Statistics, kernel: &KernelSource) -> f64 {
    let Some((lead_loop, histories)) =
        statistics.lead_loop().zip(statistics.launch_histories.as_ref())
    else {
        return 0.0;
    };
    let variants = BTreeSet::from_iter(
        kernel.shapes.iter().filter_map(|&shape| statistics.work.shapes[shape].kernel),
    );
    variants
        .into_iter()
        .map(|variant| histories[variant as usize].time_within(&lead_loop.steady_period))
        .sum()
}

/// `None` if the cure would do too little for the program. `gpu_time` is the time of all kernels.
fn weigh(
    statistics: &Statistics,
    gpu_time: f64,
    KernelFault { name, fault, time, time_in_steps }: KernelFault,
) -> Option<Finding> {
    let gain = fault.gain.unwrap_or(ASSUMED_GAIN);
    let share_of_gpu_time = gain * time / gpu_time;
    let steps =
        statistics.steps.as_ref().and_then(|steps| Some((&steps.loops, steps.lead_loop()?)));
    let (saving, share) = match steps {
        Some((loops, lead_loop)) if time_in_steps >= LEAST_SHARE_IN_STEPS * time => {
            let steps_of_all_ranks: u64 =
                loops.values().map(|main_loop| main_loop.steady_steps()).sum();
            let saving = lead_loop
                .prediction
                .saving_for_gpu_time(gain * time_in_steps / steps_of_all_ranks as f64);
            (Some(saving), saving / lead_loop.untraced_time())
        }
        // Savings are given for one step, which this kernel is no part of.
        Some(_) => (None, share_of_gpu_time),
        None => (Some(gain * time), share_of_gpu_time),
    };
    let percent = 100.0 * time / gpu_time;
    let mut evidence = format!(
        "{} {}. It takes {percent:.0}% of all kernels' time",
        kernel_name(name),
        fault.evidence
    );
    evidence.extend(
        fault.gain.map(|gain| format!(", and would likely take {:.0}% less", 100.0 * gain)),
    );
    let is_outside_steps = saving.is_none();
    let saving = saving.filter(|_| fault.gain.is_some());
    (share >= LEAST_SHARE).then_some(Finding {
        kind: fault.kind,
        line: fault.line,
        kernel: Some(name.to_owned()),
        example: None,
        saving,
        evidence,
        cure: fault.cure,
        is_outside_steps,
    })
}
