//! Telling change from noise between two sets of runs.

use std::collections::BTreeMap;

use serde::Serialize;

use super::across_tools::make_comparable;
use super::explanation::{Explanation, explain};
use super::profile::*;
use crate::Spread;
use crate::noise::Scatter;

pub const METHOD: &str = "A time has changed if it moved by more than its noise. For GPU time, that adds, in quadrature and \
    for each run, 3 standard errors of the scatter between launches at one place in the step, 0.35 µs a launch and 35% of a \
    copy's time (all of a pageable one's), and then 2%. Repeats shrink it, down to 3 standard errors of their own spread, \
    which is the only noise in counts. For step time it is 25%, or with repeats on both sides 2 standard errors of their spread.";
/// The new runs' noise counts for at most this many times the base's. A regression in a few launches would otherwise
/// pass for scatter, and excuse itself.
const MOST_NEW_NOISE_OVER_BASE: f64 = 2.0;
const DRIFT: f64 = 0.02;
/// The host's speed differs by up to this from one run to the next, and one run cannot show by how much it did.
const HOST_DRIFT: f64 = 0.25;
/// A few runs of a drifting host scatter so widely that three standard errors would hide a real regression.
const STEP_STANDARD_ERRORS: f64 = 2.0;
/// A smaller change in step time is not explained, even where it is beyond noise.
const LEAST_EXPLAINED_SHARE: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Same,
    /// The value moved by no more than its noise.
    WithinNoise,
    /// The value rose within its noise but by more than the limit, so a regression cannot be ruled out.
    Unclear,
    Less,
    More,
    /// The value rose by more than the limit, in a metric that is gated.
    Regression,
    New,
    Gone,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    pub metric: String,
    pub unit: String,
    pub kind: Subject,
    pub name: String,
    pub base: Option<f64>,
    pub new: Option<f64>,
    /// What is missing on one side counts as 0 there.
    pub change: f64,
    pub percent: Option<f64>,
    pub noise: f64,
    pub standing: Standing,
}

#[derive(Debug, Default)]
pub struct Comparison {
    /// The gated metrics, as the profiles spell them.
    pub gated: Vec<String>,
    /// The gated metrics come first. Within a metric, the totals come first, and then the largest changes.
    pub changes: Vec<Change>,
    /// What accounts for a change in step time.
    pub explanations: Vec<Explanation>,
    /// The step time of each side's first run. These are given even if they cannot be compared.
    pub step_times: [Option<f64>; 2],
    pub warnings: Vec<String>,
}

impl Comparison {
    pub fn step_time(&self) -> Option<&Change> {
        self.changes.iter().find(|change| change.metric == STEP_TIME)
    }

    /// Why the comparison can be called neither a pass nor a regression, if so.
    pub fn doubt(&self) -> Option<String> {
        let is_in_doubt = |change: &&Change| {
            let is_noisy_by_copies = change.name == "total"
                && self.changes.iter().any(|other| other.name == KERNEL_TOTAL);
            change.standing == Standing::Unclear
                && change.kind == Subject::Total
                && !(change.metric == TIME && is_noisy_by_copies)
        };
        let change = self
            .changes
            .iter()
            .find(is_in_doubt)
            .filter(|_| self.count(Standing::Regression) == 0)?;
        let cure = match &*change.metric {
            metric if drifts_with_host(metric) => {
                "Give three runs or more of each side, taken by turns"
            }
            _ => "Give more repeats, or gate on a counter",
        };
        Some(format!(
            "the {} rose by more than the limit in {}, but within its noise. {cure}",
            change.name, change.metric
        ))
    }

    pub fn count(&self, standing: Standing) -> usize {
        self.changes.iter().filter(|change| change.standing == standing).count()
    }
}

/// Compares the base runs with the new ones. Each run comes with its name. Fails, saying why, if a gated metric cannot be compared.
pub fn compare(
    mut sides: [Vec<(String, Profile)>; 2],
    gated: &[String],
    limit_percent: Option<f64>,
) -> Result<Comparison, String> {
    let mut comparison =
        Comparison { warnings: make_comparable(&mut sides), ..Comparison::default() };
    let has =
        |name| sides.iter().flatten().filter(|(_, run)| run.metrics.contains_key(name)).count();
    if (1..sides.iter().flatten().count()).contains(&has(COPY_TIME)) {
        comparison
            .warnings
            .push("not every run has its copies, so times are of kernels alone".into());
        sides.iter_mut().flatten().for_each(|(_, run)| run.leave_out_copies());
    }
    sides.iter_mut().flatten().for_each(|(_, run)| run.separate_copies());
    let runs: Vec<_> = sides.iter().flatten().collect();
    let (first_name, first) = runs.first().ok_or("there are no runs")?;
    if let Some((name, _)) = runs.iter().find(|(_, run)| run.group_by != first.group_by) {
        return Err(format!("{first_name} and {name} differ in --group-by"));
    }
    let sizes = Vec::from_iter(runs.iter().filter_map(|(name, run)| Some((name, run.ranks?))));
    if let Some([(one, these), (other, those)]) = sizes.array_windows().find(|[a, b]| a.1 != b.1) {
        let [these, those] = [these, those].map(|&ranks| crate::words::count(ranks, "rank"));
        return Err(format!("{one} has the kernels of {these}, and {other} of {those}"));
    }
    let named: Vec<_> = runs.iter().filter(|(_, run)| !run.gpus.is_empty()).collect();
    if let Some([(one, these), (other, those)]) =
        named.array_windows().find(|[a, b]| a.1.gpus != b.1.gpus)
    {
        let [these, those] =
            [these, those].map(|run| Vec::from_iter(run.gpus.clone()).join(" and "));
        comparison
            .warnings
            .push(format!("the GPUs differ: {one} ran on {these}, and {other} on {those}"));
    }
    let has_ranges = runs.iter().all(|(_, run)| run.has_ranges);
    let [base_has_a_range, new_has_a_range] = sides.each_ref().map(|runs| {
        runs.iter().flat_map(|(_, run)| &run.items).any(|item| item.kind == Subject::Range)
    });
    if !has_ranges && (base_has_a_range || new_has_a_range) {
        comparison.warnings.push("not every run traced markers, so ranges are left out".into());
    }
    if has_ranges && base_has_a_range && !new_has_a_range {
        comparison.warnings.push("every marker range is gone".into());
    }

    for name in gated {
        let (name, metric) = common_metric(&runs, name)?;
        if metric.combines == Combines::Mean {
            return Err(format!(
                "`{name}` is a rate or a share, in which more is not always worse. Give it a limit with `gputrace check`"
            ));
        } else if !comparison.gated.contains(name) {
            comparison.gated.push(name.clone());
        }
    }
    let mut metrics = comparison.gated.clone();
    let others = first.metrics.keys().filter(|name| common_metric(&runs, name).is_ok());
    metrics.extend(others.filter(|name| !comparison.gated.contains(name)).cloned());

    let mut table: BTreeMap<_, [Vec<Option<&Item>>; 2]> = BTreeMap::new();
    for (side, runs) in sides.iter().enumerate() {
        for (repeat, (_, run)) in runs.iter().enumerate() {
            let has_row = |item: &&Item| match item.kind {
                Subject::Range => has_ranges,
                Subject::Kernel => !run.compares_kernels_only_in_total,
                _ => true,
            };
            for item in run.items.iter().filter(has_row) {
                let blank = || sides.each_ref().map(|runs| vec![None; runs.len()]);
                table.entry(item.key()).or_insert_with(blank)[side][repeat] = Some(item);
            }
        }
    }
    for name in metrics {
        let limit = limit_percent.filter(|_| comparison.gated.contains(&name));
        let start = comparison.changes.len();
        let metric = (name.as_str(), &first.metrics[&name]);
        comparison.changes.extend(table.values().filter_map(|items| change(items, metric, limit)));
        let is_on_both_sides = |change: &Change| change.base.is_some() && change.new.is_some();
        if comparison.gated.contains(&name)
            && !comparison.changes[start..].iter().any(is_on_both_sides)
        {
            return Err(format!("nothing in both runs has a value of `{name}`"));
        }
        comparison.changes[start..].sort_by(|a, b| {
            (b.kind == Subject::Total)
                .cmp(&(a.kind == Subject::Total))
                .then(b.change.abs().total_cmp(&a.change.abs()))
        });
    }
    explain_step_time(&mut comparison, &sides);
    check_steps_are_alike(&mut comparison, &sides)?;
    Ok(comparison)
}

/// Whether a metric is a time of the whole step, which depends on the host's speed as well as the GPU's.
fn drifts_with_host(metric: &str) -> bool {
    [STEP_TIME, IDLE].contains(&metric)
}

fn explain_step_time(comparison: &mut Comparison, sides: &[Vec<(String, Profile)>; 2]) {
    comparison.step_times = sides.each_ref().map(|runs| runs.first()?.1.total(STEP_TIME));
    let Some(&Change { base: Some(base), change, .. }) = comparison.step_time() else { return };
    if change.abs() >= LEAST_EXPLAINED_SHARE * base {
        comparison.explanations = explain(sides, change);
    }
}

/// Fusing kernels changes how many a step has. If the number of steps has changed as much, another loop was found.
fn check_steps_are_alike(
    comparison: &mut Comparison,
    sides: &[Vec<(String, Profile)>; 2],
) -> Result<(), String> {
    let [Some((_, base)), Some((_, new))] = sides.each_ref().map(|runs| runs.first()) else {
        return Ok(());
    };
    let [Some(base_kernels), Some(new_kernels)] = [base, new].map(|run| run.total(STEP_LAUNCHES))
    else {
        return Ok(());
    };
    let differ_much = |one: f64, other: f64| one.max(other) > 2.0 * one.min(other);
    if base.step_range.is_some() || !differ_much(base_kernels, new_kernels) {
        return Ok(());
    }
    let message = format!(
        "a step has {base_kernels} kernels in the base and {new_kernels} in the new run. If those are turns of \
         different loops, mark the steps with a range and give --step-range"
    );
    let is_gated = comparison.gated.iter().any(|metric| drifts_with_host(metric));
    let counts = base.steady_steps.zip(new.steady_steps);
    if is_gated && counts.is_some_and(|(base, new)| differ_much(base as f64, new as f64)) {
        return Err(message);
    }
    comparison.warnings.push(message);
    Ok(())
}

/// The metric, if every run measured it in the same way.
fn common_metric<'a>(
    runs: &[&'a (String, Profile)],
    name: &str,
) -> Result<(&'a String, &'a Metric), String> {
    let of = |(path, run): &'a (String, Profile)| {
        run.metric(name)
            .map(|metric| (path, metric))
            .ok_or_else(|| format!("{path} {}", run.lacks(name)))
    };
    let (first_path, (spelling, first)) = of(runs[0])?;
    for run in runs {
        let (path, (own_spelling, metric)) = of(run)?;
        let flags = |metric: &Metric| match metric.filters.as_str() {
            "" => "no filter".to_owned(),
            filters => format!("`{filters}`"),
        };
        if metric.filters != first.filters {
            let these = flags(first);
            let those = flags(metric);
            return Err(format!(
                "the runs were filtered differently: {first_path} has {these}, and {path} has {those}"
            ));
        } else if metric.serialised != first.serialised {
            let (with, without) =
                if metric.serialised { (path, first_path) } else { (first_path, path) };
            return Err(format!(
                "{with} was timed while counters ran its kernels one at a time, and {without} was not. Time both alike, or give another --metric"
            ));
        } else if [STEP_TIME, IDLE, STEP_LAUNCHES].contains(&&**spelling)
            && run.1.step_range != runs[0].1.step_range
        {
            return Err(format!("{first_path} and {path} differ in --step-range"));
        } else if (own_spelling, &metric.unit, metric.combines)
            != (spelling, &first.unit, first.combines)
        {
            return Err(format!("`{name}` is not the same counter in {first_path} and in {path}"));
        }
    }
    Ok((spelling, first))
}

/// One side's repeats of one item.
struct Repeats {
    spread: Spread,
    /// The square of the noise in the mean, as each run shows it alone.
    own_noise: f64,
}

impl Repeats {
    fn of(repeats: &[Option<&Item>], name: &str, combines: Combines) -> Option<Self> {
        let values: Vec<_> = repeats.iter().map(|item| (*item)?.value(name)).collect();
        values.iter().flatten().next()?;
        let mut spread = Spread::default();
        let missing = (combines == Combines::Sum).then_some(0.0);
        values
            .into_iter()
            .filter_map(|value| value.or(missing))
            .for_each(|value| _ = spread.add(value));
        let noise = |item: &&Item| if name == COPY_TIME { item.copy_noise } else { item.noise };
        let squares: f64 = repeats.iter().flatten().map(|item| noise(item).powi(2)).sum();
        Some(Self { spread, own_noise: squares / (repeats.len() as f64).powi(2) })
    }
}

/// How one metric of one item differs between the two sides.
struct Difference {
    /// The means of the base runs and of the new runs.
    means: [Option<f64>; 2],
    /// The noise in the difference of those means.
    noise: f64,
    /// By how much the least new run exceeds the greatest base run, if that is beyond noise.
    clear_rise: f64,
}

fn difference(items: &[Vec<Option<&Item>>; 2], name: &str, combines: Combines) -> Difference {
    let samples = items.each_ref().map(|repeats| Repeats::of(repeats, name, combines));
    let means = samples.each_ref().map(|sample| sample.as_ref()?.spread.mean());
    let [Some(base), Some(new)] = &samples else {
        return Difference { means, noise: 0.0, clear_rise: 0.0 };
    };
    let [base_runs, new_runs] = [base, new].map(|sample| sample.spread.count as f64);
    let squares =
        |sample: &Repeats| sample.spread.deviation().powi(2) * (sample.spread.count - 1) as f64;
    let pooled = (squares(base) + squares(new)) / (base_runs + new_runs - 2.0).max(1.0);
    let shrinkage = 1.0 / base_runs + 1.0 / new_runs;
    let is_of_steps = drifts_with_host(name);
    let standard_errors = if is_of_steps { STEP_STANDARD_ERRORS } else { Scatter::STANDARD_ERRORS };
    let between = standard_errors * (pooled * shrinkage).sqrt();
    let within = match name {
        // Idle time is what is left of the step, so it drifts by as many nanoseconds as the step does.
        _ if is_of_steps => {
            let step_time =
                Repeats::of(&items[0], STEP_TIME, combines).and_then(|it| it.spread.mean());
            step_time.unwrap_or(0.0)
                * if base_runs.min(new_runs) < 2.0 { HOST_DRIFT } else { DRIFT }
        }
        TIME | COPY_TIME => {
            let most = MOST_NEW_NOISE_OVER_BASE.powi(2) * base.own_noise * base_runs / new_runs;
            let drift = (DRIFT * means[0].unwrap_or(0.0)).powi(2) * shrinkage / 2.0;
            (base.own_noise + new.own_noise.min(most) + drift).sqrt()
        }
        _ => 0.0,
    };
    let rise = new.spread.min - base.spread.max;
    Difference {
        means,
        noise: between.max(within),
        clear_rise: if rise > within { rise } else { 0.0 },
    }
}

fn change(
    items: &[Vec<Option<&Item>>; 2],
    (name, metric): (&str, &Metric),
    limit: Option<f64>,
) -> Option<Change> {
    let item = items.iter().rev().flatten().flatten().next()?;
    let Difference { means: [base, new], noise, clear_rise } =
        difference(items, name, metric.combines);
    base.or(new)?;
    let change = new.unwrap_or(0.0) - base.unwrap_or(0.0);
    let is_over = |base: f64, change: f64| limit.is_some_and(|limit| change > base * limit / 100.0);
    // More launches of a tiny kernel take more time, however little each one adds.
    let launches_rose = || match difference(items, LAUNCHES, Combines::Sum) {
        Difference { means: [Some(base), Some(new)], noise, .. } => {
            name == TIME && new - base > noise && is_over(base, new - base)
        }
        _ => false,
    };
    let standing = match (base, new) {
        (None, _) => Standing::New,
        (_, None) => Standing::Gone,
        _ if change == 0.0 => Standing::Same,
        (Some(base), _)
            if is_over(base, change)
                && (change > noise || is_over(base, clear_rise) || launches_rose()) =>
        {
            Standing::Regression
        }
        (Some(base), _) if is_over(base, change) => Standing::Unclear,
        _ if change.abs() <= noise => Standing::WithinNoise,
        _ if change < 0.0 => Standing::Less,
        _ => Standing::More,
    };
    Some(Change {
        metric: name.to_owned(),
        unit: metric.unit.clone(),
        kind: item.kind,
        name: item.label(),
        base,
        new,
        change,
        percent: base
            .filter(|&base| base != 0.0 && new.is_some())
            .map(|base| 100.0 * change / base),
        noise,
        standing,
    })
}
