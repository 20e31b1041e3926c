//! The file of limits that `gputrace check` reads.

use std::path::Path;

use model::budget::{Bound, Limit, Rule, Subject};

use super::source::Source;
use super::tree::{Field, Node, Tree};
use super::{Syntax, json, yaml};
use crate::time::Time;
use crate::value::{Value, bytes};
use crate::{Remarks, Result};

pub struct Budget {
    /// The flags that narrowed the runs that it is meant for.
    pub filters: String,
    pub rules: Vec<Rule>,
}

const KEYS: &str = "total, kernels, ranges, lines, operators, modules and filters";

pub fn read_budget(path: &Path, remarks: &mut Remarks) -> Result<Budget> {
    let source = &Source::read(path)?;
    let root = match source.syntax() {
        Syntax::Json => json::parse(source, remarks)?,
        _ => yaml::parse(source)?,
    };
    let mut budget = Budget { filters: String::new(), rules: Vec::new() };
    for field in fields(source, &root, &format!("a map with some of the keys {KEYS}"))? {
        let subject = match (field.name().as_str(), &field.value.value) {
            ("filters", Tree::Scalar(flags)) => {
                budget.filters = flags.clone();
                continue;
            }
            ("filters", _) => {
                return Err(source.error(field.at, "`filters` takes flags, as one text"));
            }
            ("total", _) => {
                budget.rules.push(rule(source, Subject::Total, field)?);
                continue;
            }
            ("kernels", _) => Subject::Kernel,
            ("ranges", _) => Subject::Range,
            ("lines", _) => Subject::Line,
            ("operators", _) => Subject::Operator,
            ("modules", _) => Subject::Module,
            _ => {
                return Err(source
                    .error(field.at, format!("unknown key `{}`. The keys are {KEYS}", field.key)));
            }
        };
        let expected = "a map from patterns to limits, such as `gemm: {time: 10ms}`";
        for entry in fields(source, &field.value, expected)? {
            budget.rules.push(rule(source, subject, entry)?);
        }
    }
    if budget.rules.is_empty() {
        Err(source.error(root.at, "the budget has no limit"))
    } else {
        Ok(budget)
    }
}

/// The fields of a node, which must be a map that is not empty.
fn fields<'a>(source: &Source, node: &'a Node, expected: &str) -> Result<&'a [Field]> {
    match &node.value {
        Tree::Map(fields) if !fields.is_empty() => Ok(fields),
        _ => Err(source.error(node.at, format!("expected {expected}"))),
    }
}

fn rule(source: &Source, subject: Subject, entry: &Field) -> Result<Rule> {
    let mut limits = Vec::new();
    let expected = "a map of limits, such as `{time: 10ms, launches: 100}`";
    for metric in fields(source, &entry.value, expected)? {
        let mut add = |bound, Field { at, value, .. }: &Field| {
            let word = if let Tree::Scalar(word) = &value.value { word } else { "" };
            let (value, unit) = quantity(word).ok_or_else(|| {
                source.error(
                    *at,
                    format!("`{word}` is not a limit such as 100, 2.5e6, 10ms or 64MiB"),
                )
            })?;
            let metric = metric.key.trim().replace('-', "_");
            let origin = source.place(*at);
            limits.push(Limit { metric, bound, value, unit, origin });
            Ok(())
        };
        if !matches!(metric.value.value, Tree::Map(_)) {
            add(Bound::Max, metric)?;
            continue;
        }
        for bound in fields(source, &metric.value, "`min` or `max`")? {
            match bound.name().as_str() {
                "min" => add(Bound::Min, bound)?,
                "max" => add(Bound::Max, bound)?,
                _ => {
                    return Err(source
                        .error(bound.at, format!("`{}` is neither `min` nor `max`", bound.key)));
                }
            }
        }
    }
    let pattern = if subject == Subject::Total { String::new() } else { entry.key.clone() };
    Ok(Rule { subject, pattern, origin: source.place(entry.at), limits })
}

fn quantity(word: &str) -> Option<(f64, Option<&'static str>)> {
    let word = word.trim().replace('_', "");
    if let Ok(plain) = word.parse::<f64>() {
        return plain.is_finite().then_some((plain, None));
    }
    let time = Time::from_words(std::slice::from_ref(&word)).ok();
    time.map(|time| (time.0 as f64, Some("ns"))).or_else(|| Some((bytes(&word)?, Some("bytes"))))
}
