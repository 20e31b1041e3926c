//! The top of the page: what is wrong with the capture, the answer, the totals and the steps.

use std::collections::BTreeSet;

use analysis::words::{bandwidth, bytes, duration, grouped};
use analysis::{Example, Part, Statistics};
use capture::Outcome;
use model::Kind;
use serde_json::{Value, json};

use super::budget::{LIST_BYTES, LONGEST_NAME, NAME_WIDTH, cut, fitting};
use super::links::Links;
use crate::{Answer, Coverage, RunContext, RunResults};

/// The chart of steps has this many bars at most.
const MOST_STEPS: usize = 2000;

pub fn overview(
    run: &RunContext,
    results: &RunResults,
    statistics: &Statistics,
    links: &mut Links,
) -> Value {
    let incomplete = [results.gaps, results.losses].concat();
    let coverage =
        Coverage { is_narrowed: !run.selection.is_empty(), is_incomplete: !incomplete.is_empty() };
    let answer =
        Answer::new(run.catalog, statistics, &run.about.request, run.about.start, coverage);
    let step_parts = answer.step_parts.iter().map(|part| {
        json!({
            "id": part.part.map(Part::id), "name": part.name, "line": links.line(part.line), "time": part.time,
            "percent": format!("{:.0}", part.percent),
        })
    });
    let step_parts = Vec::from_iter(step_parts);
    let findings = statistics.findings.iter().map(|finding| {
        json!({
            "heading": finding.heading(&run.catalog.stacks, statistics), "evidence": finding.evidence, "cure": finding.cure,
            "line": links.line(finding.line), "kernel": finding.kernel.as_ref().and_then(|name| links.kernel(name)),
            "id": finding.kind.id_and_title().0, "example": finding.example.map(|it| example(it, run.about.start)),
        })
    });
    let gpus = statistics
        .work
        .agents
        .iter()
        .filter_map(|&agent| Some(cut(&run.catalog.gpu(agent)?.product, NAME_WIDTH)));
    let trigger = run
        .about
        .trigger
        .iter()
        .map(|trigger| format!("This snapshot was taken because {trigger}."));
    json!({
        "command": cut(&run.manifest.command.join(" "), LONGEST_NAME),
        "gpus": messages(BTreeSet::from_iter(gpus.filter(|name| !name.is_empty()))),
        "incomplete": messages(incomplete),
        "warnings": messages(warnings(run, results)),
        "notes": messages(notes(run, results, statistics)),
        "headline": answer.headline,
        "stepParts": step_parts,
        "inPlaceOfFindings": answer.in_place_of_findings,
        "findings": Vec::from_iter(findings),
        "remarks": messages(trigger.chain(answer.remarks)),
        "figures": figures(run, statistics),
    })
}

/// The kind of block that shows an example, and its times.
fn example(example: Example, origin: u64) -> Value {
    let (kind, span) = match example {
        Example::Call(span) => ("call", span),
        Example::Work(span) => ("work", span),
        Example::HostWork(span) => ("gap", span),
    };
    json!({ "kind": kind, "start": span.start.saturating_sub(origin), "end": span.end.saturating_sub(origin) })
}

fn messages(texts: impl IntoIterator<Item = String>) -> Vec<Value> {
    fitting(LIST_BYTES / 4, texts.into_iter().map(|text| cut(&text, LONGEST_NAME).into()))
}

fn warnings(run: &RunContext, results: &RunResults) -> Vec<String> {
    let failure = run.about.outcome.filter(|&outcome| outcome != Outcome::Exited(0));
    let mut warnings = Vec::from_iter(
        failure.map(|outcome| format!("the program ended with status {}", outcome.status())),
    );
    warnings.extend_from_slice(results.warnings);
    if !run.selection.is_empty() {
        warnings.push(format!(
            "this is only the part of the run that these flags chose: {}",
            run.selection
        ));
    }
    warnings
}

fn notes(run: &RunContext, results: &RunResults, statistics: &Statistics) -> Vec<String> {
    let mut notes = results.notes.to_vec();
    if run.is_serialised() {
        notes.push("counters ran the kernels one at a time, so calls and gaps are longer".into());
    }
    if statistics.activity.is_none() && statistics.ranges.outside().inclusive.kernels > 0 {
        notes.push(
            "with a kernel filter or counters, idle time and its findings are not looked for"
                .into(),
        );
    }
    notes
}

/// The totals of the whole run, each with its label.
fn figures(run: &RunContext, statistics: &Statistics) -> Vec<(&'static str, String)> {
    let all = &statistics.ranges.outside().inclusive;
    let mut figures =
        vec![("Run time", duration(run.end().saturating_sub(run.about.start) as f64))];
    figures.push(("Kernels", grouped(all.kernels)));
    let time_label =
        if all.graph_launches > 0 { "Time of kernels and graphs" } else { "Kernel time" };
    figures.extend(
        all.known_gpu_time().map(|time| (time_label, duration((time - all.copy_time) as f64))),
    );
    if let Some(activity) =
        statistics.activity.as_ref().filter(|activity| !activity.gpus.is_empty())
    {
        let busy: f64 = activity.gpus.values().map(|gpu| gpu.busy as f64).sum();
        let idle: f64 = activity.gpus.values().map(|gpu| gpu.idle as f64).sum();
        figures.push((
            "GPU busy",
            format!("{} ({:.1}%)", duration(busy), 100.0 * busy / (busy + idle).max(1.0)),
        ));
        figures.push(("GPU idle", duration(idle)));
    }
    let copies = statistics
        .categories()
        .filter(|domain| domain.category.kind == Kind::Copy)
        .flat_map(|domain| domain.rows);
    figures.extend(copies.filter_map(|row| {
        let name = match row.name.trim_start_matches("MEMORY_COPY_") {
            "HOST_TO_DEVICE" => "Host to device",
            "DEVICE_TO_HOST" => "Device to host",
            "DEVICE_TO_DEVICE" => "Device to device",
            _ => "Host to host",
        };
        Some((
            name,
            format!("{} at {}", bytes(row.bytes? as f64), bandwidth(row.bytes_per_second?)),
        ))
    }));
    figures
}

/// Each step as its number, start, duration, busy time and kernels. If there are too many, each bar is the slowest of its neighbours.
pub fn steps(run: &RunContext, statistics: &Statistics) -> Option<Value> {
    let steps = statistics.steps.as_ref()?;
    let lead = steps.lead_loop()?;
    let numbered = Vec::from_iter((1u64..).zip(&lead.steps));
    let steps_per_bar = numbered.len().div_ceil(MOST_STEPS).max(1);
    let slowest = numbered
        .chunks(steps_per_bar)
        .filter_map(|steps| steps.iter().max_by_key(|(_, step)| step.duration));
    let bars = slowest.map(|(number, step)| {
        json!([
            number,
            step.start.saturating_sub(run.about.start),
            step.duration,
            step.gpu_busy,
            step.kernels
        ])
    });
    Some(json!({
        "bars": Vec::from_iter(bars), "stepsPerBar": steps_per_bar, "warmUp": lead.warm_up_steps,
        "process": steps.lead_process, "median": lead.durations.percentile(50),
    }))
}
