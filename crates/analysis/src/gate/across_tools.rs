//! What can be compared between runs that different tools recorded, or whose GPUs run different kernels.

use std::collections::BTreeSet;

use super::profile::{Profile, STEP_TIME, Subject, TIME};

/// Runs count as having different kernels if the names that they share cover less than this share of some run's kernel
/// time.
const LEAST_SHARED_TIME: f64 = 0.5;

/// Whether the runs cannot be compared kernel by kernel, because another tool or another GPU gave other names. A new
/// name between two runs of gputrace on one GPU is a change in the program, and is shown as that.
pub fn have_other_kernels(runs: &[&Profile]) -> bool {
    let kernels = |run: &Profile| {
        Vec::from_iter(run.items.iter().filter(|item| item.kind == Subject::Kernel).cloned())
    };
    let keys =
        runs.iter().map(|run| BTreeSet::from_iter(kernels(run).iter().map(|item| item.key())));
    let shared = keys.reduce(|shared, more| &shared & &more).unwrap_or_default();
    let shares_little = |run: &&Profile| {
        let (common, own): (Vec<_>, Vec<_>) =
            kernels(run).into_iter().partition(|item| shared.contains(&item.key()));
        let [common, own] = [common, own]
            .map(|items| items.iter().filter_map(|item| item.value(TIME)).sum::<f64>());
        common < LEAST_SHARED_TIME * (common + own)
    };
    let are_unlike = runs
        .iter()
        .any(|run| run.tool.is_some() || !run.gpus.is_empty() && run.gpus != runs[0].gpus);
    are_unlike && runs.iter().any(shares_little)
}

/// Leaves out the rows of kernels where their names differ and other rows can stand in. Returns what the user must know.
pub(super) fn make_comparable(sides: &mut [Vec<(String, Profile)>; 2]) -> Vec<String> {
    let runs = Vec::from_iter(sides.iter().flatten().map(|(_, run)| run));
    let mut warnings = Vec::from_iter(difference_of_tools(&runs));
    let all_have = |kind| runs.iter().all(|run| run.items.iter().any(|item| item.kind == kind));
    let has_import = runs.iter().any(|run| run.tool.is_some());
    if !have_other_kernels(&runs) {
        return warnings;
    } else if all_have(Subject::Operator) {
        warnings.push(
            "most kernels have other names in the two runs, so they are compared by operator"
                .into(),
        );
    } else if all_have(Subject::Range) && has_import {
        warnings.push(
            "most kernels have other names in the two runs, so they are compared by range".into(),
        );
    } else {
        warnings.push("most kernels have other names in the two runs. Record both with PyTorch's operators to compare by those".into());
        return warnings;
    }
    sides.iter_mut().flatten().for_each(|(_, run)| run.compares_kernels_only_in_total = true);
    warnings
}

fn difference_of_tools(runs: &[&Profile]) -> Option<String> {
    let tools =
        BTreeSet::from_iter(runs.iter().map(|run| run.tool.as_deref().unwrap_or("gputrace")));
    if tools.len() < 2 {
        return None;
    }
    let all_metrics =
        BTreeSet::from_iter(runs.iter().flat_map(|run| run.metrics.keys().map(String::as_str)));
    let (shared, lacking): (Vec<_>, Vec<_>) = all_metrics
        .into_iter()
        .partition(|&name| runs.iter().all(|run| run.metrics.contains_key(name)));
    let mut text = format!(
        "the runs were recorded by {}. Both have {}, which can be compared if they cover the same work",
        Vec::from_iter(tools).join(" and "),
        shared.join(", ")
    );
    if shared.contains(&STEP_TIME) {
        text += ". step_time and idle include what each tool adds to the host's time";
    }
    if !lacking.is_empty() {
        text += &format!(". Not every run has {}", lacking.join(", "));
    }
    Some(text)
}
