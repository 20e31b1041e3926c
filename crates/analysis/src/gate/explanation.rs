//! Which lines, operators and modules account for a change in step time. These rows never gate.

use std::collections::BTreeMap;

use model::Request;
use serde::Serialize;
use timeline::Stacks;

use super::profile::{Profile, Subject};
use crate::{Line, Statistics};

const SHOWN_OF_EACH_KIND: usize = 3;
/// A row is named only if it accounts for this share of the change.
const LEAST_SHARE: f64 = 0.1;

/// The GPU time, and for a line also the idle time, that something causes in one step.
#[derive(Clone, Debug, PartialEq)]
pub struct StepCost {
    kind: Subject,
    /// What the row is matched by in another run. A line goes by its file, function and text, since its number moves
    /// with every edit.
    key: String,
    name: String,
    time: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Explanation {
    pub kind: Subject,
    pub name: String,
    /// The change, in nanoseconds for each step.
    pub change: f64,
}

/// What to multiply a run's times by, to get those of one rank's step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepScale {
    /// The factor for GPU time, which is known only for the whole run.
    pub gpu_time: f64,
    pub steady_idle: f64,
}

impl StepScale {
    pub(super) fn of(statistics: &Statistics) -> Option<Self> {
        let steps = statistics.steps.as_ref()?;
        let lead = steps.lead_loop()?;
        let share_of_one = |count: u64| 1.0 / (count as f64 * steps.loops.len() as f64);
        Some(Self {
            gpu_time: share_of_one(lead.steady_steps() + lead.warm_up_steps),
            steady_idle: share_of_one(lead.steady_steps()),
        })
    }
}

pub(super) fn step_costs(
    stacks: &Stacks,
    statistics: &Statistics,
    request: &Request,
) -> Vec<StepCost> {
    let Some((sources, scale)) = statistics.sources.as_ref().zip(StepScale::of(statistics)) else {
        return Vec::new();
    };
    let per_step = |gpu_time: u128, steady_idle: u128| {
        scale.gpu_time * gpu_time as f64 + scale.steady_idle * steady_idle as f64
    };
    let mut costs = Vec::from_iter(sources.lines.iter().filter_map(|row| {
        let Line::User(line) = row.line else { return None };
        Some(StepCost {
            kind: Subject::Line,
            key: stacks.lasting_name(line),
            name: stacks.line_with_text(line),
            time: per_step(row.costs.work.gpu_time, row.costs.steady_idle_time),
        })
    }));
    let named = |kind, name: &str, time| StepCost {
        kind,
        key: name.into(),
        name: name.into(),
        time: per_step(time, 0),
    };
    if request.pytorch {
        costs.extend(
            sources
                .operators
                .iter()
                .map(|row| named(Subject::Operator, &row.name, row.costs.work.gpu_time)),
        );
    }
    // Only a module's exclusive time counts. With the modules inside it, the model itself would explain every change.
    costs.extend(
        sources
            .modules
            .iter()
            .map(|row| named(Subject::Module, row.path(), row.exclusive_gpu_time)),
    );
    costs
}

/// The rows that moved most in the direction of `change`. A kind of row counts only if every run has it.
pub(super) fn explain(sides: &[Vec<(String, Profile)>; 2], change: f64) -> Vec<Explanation> {
    let mut rows = BTreeMap::<_, Explanation>::new();
    for (sign, runs) in [-1.0, 1.0].into_iter().zip(sides) {
        for StepCost { kind, key, name, time } in runs.iter().flat_map(|(_, run)| &run.step_costs) {
            let row = rows.entry((*kind, key)).or_insert(Explanation {
                kind: *kind,
                name: String::new(),
                change: 0.0,
            });
            row.name.clone_from(name);
            row.change += sign * time / runs.len() as f64;
        }
    }
    let is_in_every_run = |kind| {
        sides.iter().flatten().all(|(_, run)| run.step_costs.iter().any(|it| it.kind == kind))
    };
    let mut rows =
        Vec::from_iter(rows.into_values().filter(|row| row.change / change >= LEAST_SHARE));
    rows.sort_by(|one, other| {
        one.kind.cmp(&other.kind).then(other.change.abs().total_cmp(&one.change.abs()))
    });
    let kinds = rows
        .chunk_by(|one, other| one.kind == other.kind)
        .filter(|rows| is_in_every_run(rows[0].kind));
    kinds.flat_map(|rows| rows.iter().take(SHOWN_OF_EACH_KIND).cloned()).collect()
}
