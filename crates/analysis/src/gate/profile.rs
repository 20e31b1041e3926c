//! What is compared of a run. Baselines store these types, so a change to one is a change of format.

use std::collections::{BTreeMap, BTreeSet};

use model::GroupBy;
pub use model::budget::Subject;
use serde::{Deserialize, Serialize};

use super::explanation::StepCost;
use super::overview::Overview;

/// The time of kernels, graphs, copies and memsets, added up.
pub const TIME: &str = "time";
/// The part of [`TIME`] in copies and memsets.
pub const COPY_TIME: &str = "copy_time";
pub const LAUNCHES: &str = "launches";
pub const BYTES: &str = "bytes";
pub const SYNCS: &str = "syncs";
pub const PEAK_MEMORY: &str = "peak_memory";
pub const REGISTERS: &str = "registers";
/// The name of a second total, which the noise in copies does not blur.
pub(super) const KERNEL_TOTAL: &str = "total of kernels";
/// How often a range was entered.
pub const CALLS: &str = "calls";
/// The mean time of the steady steps. Only the total has this metric and the next two.
pub const STEP_TIME: &str = "step_time";
/// The part of [`STEP_TIME`] in which the GPU is idle.
pub const IDLE: &str = "idle";
/// The number of kernels in a steady step. If that differs much, two runs' steps may be turns of different loops.
pub const STEP_LAUNCHES: &str = "step_launches";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub gpus: BTreeSet<String>,
    /// How many ranks ran kernels, if that is known.
    #[serde(default)]
    pub ranks: Option<usize>,
    pub group_by: GroupBy,
    /// Whether markers were traced.
    pub has_ranges: bool,
    /// Which kinds of item from stacks the profile has: lines, operators or modules.
    #[serde(default)]
    pub breakdowns: BTreeSet<Subject>,
    /// The value of `--step-range`.
    #[serde(default)]
    pub step_range: Option<String>,
    /// The number of steady steps. Only a capture with a loop has it.
    #[serde(skip)]
    pub(super) steady_steps: Option<u64>,
    /// The tool that recorded the run, if that was not gputrace.
    #[serde(skip)]
    pub(super) tool: Option<String>,
    /// Whether this run's kernels get no rows in a comparison, because the other run has different kernels.
    #[serde(skip)]
    pub(super) compares_kernels_only_in_total: bool,
    /// The metrics that were measured for all of the work.
    pub metrics: BTreeMap<String, Metric>,
    /// The total, kernels and copies by name, and then each range followed by those in it.
    pub items: Vec<Item>,
    /// What a step costs by line, operator and module. Only a capture with stacks has this.
    #[serde(skip)]
    pub(super) step_costs: Vec<StepCost>,
    /// What a page shows of the run. Only a capture or a trace has it.
    #[serde(skip)]
    pub overview: Option<Overview>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Metric {
    pub unit: String,
    pub combines: Combines,
    /// The flags that chose what was measured.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub filters: String,
    /// Whether the metric is a time that was taken while counters made kernels run one at a time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub serialised: bool,
}

/// How the values of several launches make one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Combines {
    Sum,
    Max,
    /// A rate or a share. Only kernels have one, and neither a rise nor a fall is sure to be better.
    Mean,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Item {
    pub kind: Subject,
    /// A range or a module has the names of those around it first. A line has its file's name and its function.
    pub name: Vec<String>,
    pub values: BTreeMap<String, f64>,
    /// How far the item's time may differ in another run, in nanoseconds.
    pub noise: f64,
    /// The part of the noise in the item's copies, which is worked out for a comparison.
    #[serde(skip)]
    pub(super) copy_noise: f64,
}

impl Item {
    /// What items are matched by.
    pub fn key(&self) -> (Subject, Vec<String>) {
        let part = |part: &String| {
            if self.kind == Subject::Kernel { filter::comparable_name(part) } else { part.clone() }
        };
        (self.kind, self.name.iter().map(part).collect())
    }

    pub fn label(&self) -> String {
        match (self.kind, self.name.last()) {
            (_, None) => "total".into(),
            (Subject::Module, Some(path)) => path.clone(),
            _ => self.name.join(" > "),
        }
    }

    pub fn value(&self, metric: &str) -> Option<f64> {
        self.values.get(metric).copied()
    }
}

impl Profile {
    /// Finds a metric, and returns it with its own spelling of the name, which may differ in case.
    pub fn metric(&self, name: &str) -> Option<(&String, &Metric)> {
        let name = match name {
            "synchronisations" | "synchronizations" => SYNCS,
            _ => name,
        };
        let ignoring_case =
            || self.metrics.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        self.metrics.get_key_value(name).or_else(ignoring_case)
    }

    /// Why `name` is not among the metrics.
    pub(super) fn lacks(&self, name: &str) -> String {
        let known = self.metrics.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        let hint = match name {
            _ if let Some(tool) = &self.tool => format!(
                "This trace of {tool} does not give it. It has {known}"
            ),
            PEAK_MEMORY => "It needs --memory-allocation-trace, for the whole run".into(),
            STEP_TIME | IDLE | STEP_LAUNCHES => {
                "That needs a loop of steps, no kernel filter and no counters. A baseline from an earlier release must be \
                 saved again"
                    .into()
            }
            CALLS => "It needs --marker-trace".into(),
            TIME | COPY_TIME | BYTES => "Runs with counters may lack it".into(),
            _ => format!(
                "A counter needs --pmc or --set, and a value for every kernel. It has {known}"
            ),
        };
        format!("has no `{name}`. {hint}")
    }

    /// Keeps only the `wanted` kinds of item from stacks. Fails, saying why, if the profile lacks one of them.
    pub fn keep_breakdowns(&mut self, wanted: &BTreeSet<Subject>) -> Result<(), String> {
        if let Some(&lacking) = wanted.difference(&self.breakdowns).next() {
            let noun = lacking.noun();
            let flag = if lacking == Subject::Line { "--stacks" } else { "--pytorch" };
            return Err(format!(
                "has no rows by {noun}. They need a run with {flag}, and a baseline must have been saved with `--by {noun}`"
            ));
        }
        self.items
            .retain(|item| wanted.contains(&item.kind) || !self.breakdowns.contains(&item.kind));
        self.breakdowns = wanted.clone();
        Ok(())
    }

    /// Adds the metrics that only another pass of the same program measured.
    pub fn absorb(&mut self, pass: Self) {
        let new: BTreeMap<_, _> =
            pass.metrics.into_iter().filter(|(name, _)| !self.metrics.contains_key(name)).collect();
        let mut items: BTreeMap<_, _> =
            self.items.drain(..).map(|item| (item.key(), item)).collect();
        for mut item in pass.items {
            item.values.retain(|metric, _| new.contains_key(metric));
            let known = items.entry(item.key()).or_insert_with(|| item.clone());
            if new.contains_key(TIME) {
                known.noise = item.noise;
            }
            known.values.extend(item.values);
        }
        self.items = items.into_values().filter(|item| !item.values.is_empty()).collect();
        self.metrics.extend(new);
        self.gpus.extend(pass.gpus);
        self.breakdowns.extend(pass.breakdowns);
    }

    /// The total's value of a metric.
    pub fn total(&self, metric: &str) -> Option<f64> {
        self.items.iter().find(|item| item.kind == Subject::Total)?.value(metric)
    }

    fn noise_of_all(&self, kind: Subject) -> f64 {
        self.items
            .iter()
            .filter(|item| item.kind == kind)
            .map(|item| item.noise.powi(2))
            .sum::<f64>()
            .sqrt()
    }

    /// Gives copies a time and a noise of their own, and kernels a total.
    pub(super) fn separate_copies(&mut self) {
        let of_copies = self.noise_of_all(Subject::Copy);
        for item in &mut self.items {
            item.copy_noise = item.noise.min(of_copies);
            if let Some(time) = item.value(TIME).filter(|_| item.kind == Subject::Copy) {
                item.values.insert(COPY_TIME.into(), time);
            }
        }
        let total = self.items.iter().find(|item| item.kind == Subject::Total);
        if let Some((time, copies)) =
            total.and_then(|total| total.value(TIME).zip(total.value(COPY_TIME)))
        {
            self.items.push(Item {
                kind: Subject::Total,
                name: vec![KERNEL_TOTAL.into()],
                values: [(TIME.into(), time - copies)].into(),
                noise: self.noise_of_all(Subject::Kernel),
                copy_noise: 0.0,
            });
        }
    }

    /// Takes the copies out, for comparing with a run that has no times for copies.
    pub(super) fn leave_out_copies(&mut self) {
        self.metrics.remove(COPY_TIME);
        self.items.retain(|item| item.kind != Subject::Copy);
        let of_kernels = self.noise_of_all(Subject::Kernel);
        for item in &mut self.items {
            if let Some((copies, time)) =
                item.values.remove(COPY_TIME).zip(item.values.get_mut(TIME))
            {
                *time -= copies;
                item.noise = item.noise.min(of_kernels);
            }
        }
    }
}
