//! What `diff` and `check` print.

use analysis::gate::{
    Change, Comparison, Explanation, IDLE, METHOD, Overview, STEP_LAUNCHES, STEP_TIME, Standing,
    Subject, Verdict,
};
use analysis::words::{duration, quantity};
use export::text_table::{TextTable, headings, more};
use job::Presentation;
use model::budget::Bound;
use serde_json::{Value, json};

use super::document::{self, Block};
use super::{Console, count};

const CHANGES_SHOWN: usize = 10;
/// The limit on a table's rows rises to this for regressions, unclear rows, and what is new or gone.
const NOTABLE_SHOWN: usize = 40;
/// The metrics of a step, with their labels. Each has one row, so they share a table.
const STEP_METRICS: [(&str, &str); 3] =
    [(STEP_TIME, "step time"), (IDLE, "GPU idle"), (STEP_LAUNCHES, "kernels")];

pub fn comparison(
    comparison: &Comparison,
    limit: Option<f64>,
    runs: [Vec<String>; 2],
    overviews: [Option<Overview>; 2],
    presentation: Presentation,
) {
    let Comparison { gated, changes, explanations, warnings, .. } = comparison;
    let [regressions, unclear] =
        [Standing::Regression, Standing::Unclear].map(|it| comparison.count(it));
    let doubt = comparison.doubt();
    let json = || {
        let [base, new] = &runs;
        json!({
            "verdict": if regressions > 0 { "fail" } else if doubt.is_some() { "unclear" } else { "pass" }, "base": base, "new": new, "metrics": gated,
            "fail_above_percent": limit, "method": METHOD, "warnings": warnings, "changes": changes,
            "explanations": explanations,
        })
    };
    let mut tables = Vec::new();
    let mut unchanged = Vec::new();
    let is_of_steps =
        |changes: &&[Change]| STEP_METRICS.iter().any(|(metric, _)| *metric == changes[0].metric);
    for changes in
        changes.chunk_by(|a, b| a.metric == b.metric).filter(|changes| !is_of_steps(changes))
    {
        match change_table(changes, gated.contains(&changes[0].metric)) {
            Some(table) => tables.push(table),
            None => unchanged.push(changes[0].metric.as_str()),
        }
    }
    let mut lines = vec![format!("Base: {}. New: {}.", runs[0].join(", "), runs[1].join(", "))];
    lines.extend(
        (!unchanged.is_empty())
            .then(|| format!("No change beyond noise in {}.", unchanged.join(", "))),
    );
    lines.push(METHOD.into());
    lines.extend(warnings.iter().map(|warning| format!("Warning: {warning}.")));
    lines.extend((unclear > 0).then(|| {
        format!(
            "Unclear, and not counted: {} above the limit but within noise. Settle that with repeats (--base A B --new C D) or a counter.",
            count(unclear, "row")
        )
    }));
    let mut blocks = step_blocks(comparison);
    blocks.extend([Block::Tables(tables), Block::Lines(lines)]);
    blocks.extend(limit.and_then(|limit| ungated_rise(comparison, limit)).map(Block::Paragraph));
    blocks.extend(limit.map(|limit| {
        let of = format!("of more than {limit}% in {}", gated.join(", "));
        Block::Verdict(match regressions {
            0 if doubt.is_some() => {
                format!("COULD NOT JUDGE: {}", doubt.as_deref().unwrap_or_default())
            }
            0 => format!("PASS: no regression {of}"),
            _ => format!("FAIL: {} {of}", count(regressions, "regression")),
        })
    }));
    print(blocks, json, overviews, presentation);
}

/// Step time, and what accounts for a change in it.
fn step_blocks(comparison: &Comparison) -> Vec<Block> {
    if comparison.step_time().is_none() {
        let [base, new] = comparison.step_times.map(|time| time.map_or("none".into(), duration));
        let line =
            format!("Step time cannot be compared: the base has {base}, and the new run {new}.");
        return Vec::from_iter(
            (comparison.step_times != [None; 2]).then_some(Block::Paragraph(line)),
        );
    }
    let mut table = vec![headings("steady step,Verdict,Change,Base,New,Noise")];
    for (metric, name) in STEP_METRICS {
        let change = comparison.changes.iter().find(|change| change.metric == metric);
        table.extend(
            change.map(|change| change_row(&Change { name: name.into(), ..change.clone() })),
        );
    }
    let mut blocks = vec![Block::Tables(vec![table])];
    if !comparison.explanations.is_empty() {
        let rows = comparison.explanations.iter().map(|Explanation { kind, name, change }| {
            let sign = if *change > 0.0 { "+" } else { "" };
            vec![format!("  {} {name}", kind.noun()), format!("{sign}{}", duration(*change))]
        });
        let heading = headings("where the change is,In a step");
        blocks.push(Block::SourceTable([heading].into_iter().chain(rows).collect()));
    }
    blocks
}

/// A remark for when step time is not gated and rose above the limit, since a pass must not hide slower steps.
fn ungated_rise(comparison: &Comparison, limit: f64) -> Option<String> {
    let change = comparison
        .step_time()
        .filter(|_| !comparison.gated.iter().any(|metric| metric == STEP_TIME))?;
    let percent = change.percent.filter(|&percent| percent > limit)?;
    let doubt = if change.change > change.noise { "" } else { ", though within its noise" };
    let metrics = comparison.gated.join(",");
    Some(format!(
        "Step time rose by {percent:.0}%, which is above the limit{doubt}. It is not gated: add `--metric {metrics},step_time` for that."
    ))
}

/// The table of one metric's changes. `None` if the metric is not gated and nothing changed.
fn change_table(changes: &[Change], is_gated: bool) -> Option<TextTable> {
    let has_moved = |change: &Change| matches!(change.standing, Standing::Less | Standing::More);
    if !is_gated && !changes.iter().any(has_moved) {
        return None;
    }
    let is_notable = |change: &Change| match change.standing {
        Standing::Regression | Standing::Unclear => true,
        Standing::New | Standing::Gone => is_gated,
        _ => false,
    };
    let is_listed = |change: &&Change| {
        change.kind == Subject::Total
            || is_notable(change)
            || has_moved(change)
            || is_gated && change.change != 0.0
    };
    let mut listed: Vec<_> = changes.iter().filter(is_listed).enumerate().collect();
    let all = listed.len();
    listed.sort_by_key(|(_, it)| {
        (
            it.kind != Subject::Total,
            it.standing != Standing::Regression,
            !is_notable(it),
            !has_moved(it),
        )
    });
    let notable = listed.iter().filter(|(_, change)| is_notable(change)).count();
    listed.truncate(2 + notable.clamp(CHANGES_SHOWN, NOTABLE_SHOWN));
    listed.sort_by_key(|(rank, _)| *rank);

    let mut table =
        vec![[vec![changes[0].metric.clone()], headings("Verdict,Change,Base,New,Noise")].concat()];
    table.extend(listed.iter().map(|(_, change)| change_row(change)));
    table.extend(more(all, listed.len()));
    Some(table)
}

fn change_row(
    Change { unit, kind, name, base, new, percent, noise, standing, .. }: &Change,
) -> Vec<String> {
    let verdict = match standing {
        Standing::Same => "same",
        Standing::WithinNoise => "noise",
        Standing::Unclear => "unclear",
        Standing::Less => "less",
        Standing::More => "more",
        Standing::Regression => "REGRESSION",
        Standing::New => "new",
        Standing::Gone => "gone",
    };
    let figure = |value: Option<f64>| value.map_or("-".into(), |value| quantity(value, unit));
    let noise = match base.filter(|&base| base > 0.0 && *noise > 0.0) {
        None => "-".into(),
        // A percentage in the thousands says less than the amount does.
        Some(base) if *noise > base => format!("±{}", quantity(*noise, unit)),
        Some(base) => format!("±{:.1}%", 100.0 * noise / base),
    };
    vec![
        match kind {
            Subject::Total | Subject::Kernel | Subject::Copy => format!("  {name}"),
            _ => format!("  {} {name}", kind.noun()),
        },
        verdict.into(),
        percent.map_or("-".into(), |percent| {
            format!("{percent:+.*}%", if percent.abs() < 1.0 { 2 } else { 1 })
        }),
        figure(*base),
        figure(*new),
        noise,
    ]
}

pub fn verdicts(verdicts: &[Verdict], presentation: Presentation) {
    let failed = verdicts.iter().filter(|verdict| !verdict.passed).count();
    let mut table = vec![headings("Budget,Verdict,Metric,Value,Limit,Matches")];
    table.extend(verdicts.iter().map(
        |Verdict { kind, pattern, matches, metric, unit, bound, limit, value, passed }| {
            let name = match kind {
                Subject::Total => "  total".into(),
                _ => format!("  {} {pattern}", kind.noun()),
            };
            let verdict = match value {
                None => "NO MATCH",
                _ if *passed => "ok",
                _ => "FAIL",
            };
            let value = value.map_or("-".into(), |value| quantity(value, unit));
            let limit = format!(
                "{} {}",
                if *bound == Bound::Max { "≤" } else { "≥" },
                quantity(*limit, unit)
            );
            vec![name, verdict.into(), metric.clone(), value, limit, matches.to_string()]
        },
    ));
    let limits = count(verdicts.len(), "limit");
    let verdict = if failed == 0 {
        format!("PASS: {limits} met")
    } else {
        format!("FAIL: {failed} of {limits} not met")
    };
    let json =
        || json!({ "verdict": if failed == 0 { "pass" } else { "fail" }, "limits": verdicts });
    print(
        vec![Block::Tables(vec![table]), Block::Verdict(verdict)],
        json,
        [None, None],
        presentation,
    );
}

/// Prints the failure as a verdict, for a reader who sees only stdout. The table format needs none, since on a terminal
/// the error says it all.
pub fn could_not_judge(why: &str, presentation: Presentation) {
    if presentation != Presentation::Table {
        let blocks = vec![Block::Verdict(format!("COULD NOT JUDGE: {why}"))];
        print(blocks, || json!({ "verdict": "error", "error": why }), [None, None], presentation);
    }
}

/// Only the HTML page shows the `overviews` of the base and the new run.
fn print(
    mut blocks: Vec<Block>,
    json: impl FnOnce() -> Value,
    overviews: [Option<Overview>; 2],
    presentation: Presentation,
) {
    let console = Console::Stdout;
    if presentation == Presentation::Json {
        return console.print(&format!("{:#}\n", json()));
    }
    // A page is read from the top and a terminal from the bottom, so a page gets the verdict first.
    if presentation != Presentation::Table && matches!(blocks.last(), Some(Block::Verdict(_))) {
        blocks.rotate_right(1);
    }
    if presentation == Presentation::Html {
        return console.print(&export::comparison_page(json!(blocks), &overviews));
    }
    console.print(&document::render(&blocks, presentation, console.width()));
}
