//! Holding a run to absolute limits.

use filter::Pattern;
use model::budget::{Bound, Limit, Rule};
use serde::Serialize;
use timeline::{OTHER_NAMES, Paths};

use super::profile::*;
use crate::work::OTHER_SHAPES;

/// A kernel's time for each launch, or a range's for each call.
const MEAN_TIME: &str = "mean_time";

#[derive(Debug, Serialize)]
pub struct Verdict {
    pub kind: Subject,
    pub pattern: String,
    pub matches: usize,
    pub metric: String,
    pub unit: String,
    pub bound: Bound,
    pub limit: f64,
    /// `None` if nothing matches, or nothing that does has the metric.
    pub value: Option<f64>,
    pub passed: bool,
}

/// Judges a profile by each limit. `filters` are the flags that the budget was written for. Fails, saying why, if a
/// limit cannot be judged.
pub fn check(profile: &Profile, rules: &[Rule], filters: &str) -> Result<Vec<Verdict>, String> {
    let mut verdicts = Vec::new();
    for rule in rules {
        let matches = matching(profile, rule).map_err(|why| format!("{}: {why}", rule.origin))?;
        for limit in &rule.limits {
            let verdict = judge(profile, rule, &matches, limit, filters);
            verdicts.push(verdict.map_err(|why| format!("{}: {why}", limit.origin))?);
        }
    }
    Ok(verdicts)
}

/// The items that a rule is about: those with exactly its key as their name, or else those that it matches as a
/// pattern.
fn matching<'a>(profile: &'a Profile, rule: &Rule) -> Result<Vec<&'a Item>, String> {
    let pattern = Pattern::new(&rule.pattern);
    let candidates = Vec::from_iter(profile.items.iter().filter(|item| item.kind == rule.subject));
    let is_a_full_name = |item: &Item| {
        item.kind == Subject::Kernel
            && rule.pattern.contains('(')
            && filter::comparable_name(own_name(item)) == filter::comparable_name(&rule.pattern)
    };
    let names_one_kernel = candidates.iter().any(|item| is_a_full_name(item));
    let is_match = |item: &Item| match item.kind {
        Subject::Total => true,
        _ if names_one_kernel => is_a_full_name(item),
        Subject::Kernel | Subject::Copy => {
            pattern.is_in(own_name(item)) || pattern.is_in(filter::bare_name(own_name(item)))
        }
        _ => [own_name(item), &item.label()]
            .iter()
            .any(|name| **name == rule.pattern || pattern.is_in(name)),
    };

    let mut matches = Vec::<&Item>::new();
    for item in candidates {
        // A range or a module inside one that matches is already part of that one.
        let is_counted = item.kind.nests()
            && matches.last().is_some_and(|outer| item.name.starts_with(&outer.name));
        if !is_counted {
            let is_match = is_match(item);
            refuse_if_names_are_lost(item, rule, is_match)?;
            matches.extend(is_match.then_some(item));
        }
    }
    if let Some(message) = filter::abandoned_match() {
        return Err(message.into());
    }
    // A name such as `copy(float**)` is no valid pattern, so only now is it known to be a mistake.
    if matches.is_empty() {
        Pattern::check(&rule.pattern)
            .map_err(|why| format!("{why}. Nor is it the exact name of anything in the run"))?;
    }
    Ok(matches)
}

fn own_name(item: &Item) -> &str {
    item.name.last().map_or("", String::as_str)
}

/// Fails if the item stands for things that have no names of their own, any of which the rule may be about.
fn refuse_if_names_are_lost(item: &Item, rule: &Rule, is_match: bool) -> Result<(), String> {
    // Under `--group-by shape`, a kernel's name ends as in `[4 blocks of 256]`.
    let asks_for_a_shape = rule.pattern.contains("blocks");
    let has_lost_its_shape = asks_for_a_shape && own_name(item).ends_with(OTHER_SHAPES);
    if own_name(item).starts_with(OTHER_NAMES) || has_lost_its_shape {
        Err(format!(
            "the run has too many different names, and some were folded into `{}`, so the limit may miss them. \
             Leave counts and ids out of names, or put the limit on a range around them",
            item.label()
        ))
    } else if !is_match
        && item.kind == Subject::Range
        && item.name.len() >= Paths::MAX_DEPTH as usize
    {
        let depth = Paths::MAX_DEPTH;
        Err(format!("ranges more than {depth} deep have no rows, so the limit may miss some"))
    } else {
        Ok(())
    }
}

fn judge(
    profile: &Profile,
    rule: &Rule,
    matches: &[&Item],
    limit: &Limit,
    filters: &str,
) -> Result<Verdict, String> {
    let is_mean_time = limit.metric.eq_ignore_ascii_case(MEAN_TIME);
    let asked = if is_mean_time { TIME } else { &limit.metric };
    let (name, metric) =
        profile.metric(asked).ok_or_else(|| format!("the run {}", profile.lacks(asked)))?;
    if metric.filters.split_whitespace().ne(filters.split_whitespace()) {
        return Err(match metric.filters.as_str() {
            "" => format!("the budget is for `{filters}`, and the run has no filter"),
            own => format!(
                "the run was filtered. If the budget is meant for that, give it the key `filters: {own}`"
            ),
        });
    } else if rule.subject == Subject::Range && !profile.has_ranges {
        return Err(
            "the run has no ranges, since markers were not traced. Add --marker-trace".into()
        );
    } else if metric.serialised {
        return Err("the run's times were taken while counters ran its kernels one at a time. Time it without counters".into());
    } else if name == TIME
        && rule.subject == Subject::Total
        && !profile.metrics.contains_key(COPY_TIME)
    {
        return Err("the total time includes copies, which the run lacks. Put the limit on `kernels: {.: ...}`".into());
    } else if is_mean_time && matches.iter().any(|item| item.value(CALLS) == Some(0.0)) {
        return Err("a range in a graph has no calls of its own. Limit its `time`, or the range around the launch".into());
    } else if limit.unit.is_some_and(|unit| unit != metric.unit) {
        return Err(format!("`{name}` does not take that unit"));
    } else if limit.unit.is_none() && metric.unit == "ns" && limit.value != 0.0 {
        return Err(format!("give `{}` a unit, as in 10ms", limit.metric));
    }

    let values = |name: &str| {
        matches.iter().filter_map(|item| item.value(name)).collect::<Vec<_>>().into_iter()
    };
    let sum = |name| values(name).reduce(|sum, more| sum + more);
    let value = match (metric.combines, limit.bound) {
        _ if is_mean_time => {
            let each = sum(if rule.subject == Subject::Range { CALLS } else { LAUNCHES });
            sum(TIME).zip(each.filter(|&each| each > 0.0)).map(|(time, each)| time / each)
        }
        (Combines::Sum, _) => sum(name),
        (_, Bound::Min) => values(name).reduce(f64::min),
        _ => values(name).reduce(f64::max),
    };
    if value.is_none() && !matches.is_empty() {
        let what = if rule.subject == Subject::Total {
            "the total".into()
        } else {
            format!("what `{}` matches", rule.pattern)
        };
        return Err(format!("{what} has no `{}`", limit.metric));
    }
    Ok(Verdict {
        kind: rule.subject,
        pattern: rule.pattern.clone(),
        matches: matches.len(),
        metric: if is_mean_time { MEAN_TIME.into() } else { name.clone() },
        unit: metric.unit.clone(),
        bound: limit.bound,
        limit: limit.value,
        value,
        passed: value.is_some_and(|value| match limit.bound {
            Bound::Max => value <= limit.value,
            Bound::Min => value >= limit.value,
        }),
    })
}
