//! The page's figures, from the statistics.

use std::collections::BTreeSet;

use analysis::words::{bandwidth, bytes, duration, grouped};
use analysis::{Durations, PRECISIONS, Statistics, WorkKind};
use capture::Outcome;
use model::Kind;
use serde_json::{Value, json};
use timeline::{Catalog, Paths};

use super::{cut, fitting};
use crate::{RunContext, RunResults};

const MOST_ROWS: usize = 1000;
const TABLE_BYTES: usize = 600_000;
const LIST_BYTES: usize = 100_000;
const NAME_WIDTH: usize = 56;
const LONGEST_NAME: usize = 2000;

/// The labelled figures at the top of the page.
fn headline_figures(run: &RunContext, statistics: &Statistics) -> Vec<(&'static str, String)> {
    let all = &statistics.ranges.outside().inclusive;
    let mut figures =
        vec![("Run time", duration(run.end().saturating_sub(run.about.start) as f64))];
    figures.push(("Kernels", grouped(all.kernels)));
    figures.extend(
        all.known_gpu_time().map(|time| ("Kernel time", duration((time - all.copy_time) as f64))),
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

fn warnings(run: &RunContext, results: &RunResults, statistics: &Statistics) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(outcome) = run.about.outcome.filter(|&outcome| outcome != Outcome::Exited(0)) {
        warnings.push(format!("the program ended with status {}", outcome.status()));
    }
    warnings.extend(results.gaps.iter().chain(results.warnings).cloned());
    if run.is_serialised() {
        warnings
            .push("counters ran the kernels one at a time, so calls and gaps are longer".into());
    }
    if !run.selection.is_empty() {
        let flags = run.selection;
        warnings.push(format!("this is only the part of the run that these flags chose: {flags}"));
    }
    if statistics.activity.is_none() && statistics.ranges.outside().inclusive.kernels > 0 {
        warnings.push(
            "with a kernel filter or counters, idle time and its findings are not looked for"
                .into(),
        );
    }
    warnings
}

pub fn overview(run: &RunContext, results: &RunResults, statistics: &Statistics) -> Value {
    let warnings = warnings(run, results, statistics).into_iter();
    let findings = statistics.findings.iter().map(|finding| {
        let heading = finding.heading(&run.catalog.stacks, statistics);
        json!({ "heading": heading, "evidence": finding.evidence, "cure": finding.cure })
    });
    let gpus = statistics
        .work
        .agents
        .iter()
        .filter_map(|&agent| Some(cut(&run.catalog.gpu(agent)?.product, NAME_WIDTH)));
    json!({
        "command": cut(&run.manifest.command.join(" "), LONGEST_NAME),
        "gpus": fitting(LIST_BYTES, BTreeSet::from_iter(gpus).into_iter().map(Value::from)),
        "figures": headline_figures(run, statistics),
        "warnings": fitting(LIST_BYTES, warnings.map(|warning| cut(&warning, LONGEST_NAME).into())),
        "findings": findings.collect::<Vec<_>>(),
    })
}

pub fn kernels(catalog: &Catalog, statistics: &Statistics) -> Value {
    let work = &statistics.work;
    let throughputs = analysis::throughputs(catalog, statistics);
    // Replayed kernels have no timestamps, but may have a counter of their time.
    let mut totals: Vec<_> = work
        .groups
        .iter()
        .map(|group| (group.durations.count > 0).then_some(group.durations.total as f64))
        .collect();
    for throughput in throughputs
        .iter()
        .filter(|throughput| work.groups[throughput.kernel.group].durations.count == 0)
    {
        *totals[throughput.kernel.group].get_or_insert(0.0) += throughput.time;
    }
    let mut groups: Vec<_> = work
        .groups
        .iter()
        .zip(totals)
        .filter(|(group, _)| group.kind != WorkKind::Transfer)
        .collect();
    groups.sort_by(|a, b| b.1.unwrap_or(0.0).total_cmp(&a.1.unwrap_or(0.0)));
    let whole: f64 = groups.iter().filter_map(|(_, total)| *total).sum();
    let names: Vec<_> =
        groups.iter().take(MOST_ROWS).map(|(group, _)| group.name.as_str()).collect();
    let rows = groups.iter().zip(filter::shortened_apart(&names, NAME_WIDTH)).map(|((group, total), name)| {
        let durations = &group.durations;
        let occupancy = work.occupancy(group);
        let timed = |figure: u64| (durations.count > 0).then_some(figure);
        json!({
            "name": name, "whole": cut(&group.name, LONGEST_NAME), "calls": group.launches,
            "total": total, "share": total.map(|total| 100.0 * total / whole),
            "median": timed(durations.percentile(50)), "p95": timed(durations.percentile(95)), "p99": timed(durations.percentile(99)),
            "occupancy": occupancy.map(|it| it.percent), "limit": occupancy.and_then(|it| it.limit), "histogram": histogram(durations),
        })
    });
    json!({ "rows": fitting(TABLE_BYTES, rows), "of": groups.len() })
}

pub fn ranges(paths: &Paths, statistics: &Statistics) -> Value {
    let mut ranges = statistics.ranges.rows();
    ranges.sort_by_key(|row| std::cmp::Reverse((row.inclusive.gpu_time, row.inclusive.kernels)));
    let rows = ranges.iter().take(MOST_ROWS).map(|row| {
        let path = paths.text(row.path);
        let time = |time: Option<u128>| time.map(|time| time as f64);
        // The end of a path says most.
        let tail = &path[path.ceil_char_boundary(path.len().saturating_sub(NAME_WIDTH))..];
        json!({
            "name": if tail.len() < path.len() { format!("…{tail}") } else { path.clone() }, "whole": cut(&path, LONGEST_NAME),
            "calls": row.calls, "host": time(row.host_time()), "kernels": row.inclusive.kernels,
            "gpu": time(row.inclusive.known_gpu_time()), "exclusive": time(row.own.known_gpu_time()), "histogram": histogram(&row.host),
        })
    });
    json!({ "rows": fitting(TABLE_BYTES, rows), "of": ranges.len() })
}

/// The roofline of the GPU that ran the longest kernel. It is null if the run lacks the counters for one.
pub fn roofline(catalog: &Catalog, statistics: &Statistics) -> Value {
    let mut throughputs = analysis::throughputs(catalog, statistics);
    throughputs.retain(|throughput| {
        throughput.operations_per_second > Some(0.0) && throughput.bytes_per_second > Some(0.0)
    });
    throughputs.sort_by(|a, b| b.time.total_cmp(&a.time));
    let Some(first) = throughputs.first() else { return Value::Null };
    let peaks = PRECISIONS.iter().filter_map(|(name, _, peak)| Some((name, first.mean(peak)?)));
    let alike: Vec<_> = throughputs
        .iter()
        .filter(|throughput| throughput.peak_bytes_per_second == first.peak_bytes_per_second)
        .collect();
    let names: Vec<_> =
        alike.iter().take(MOST_ROWS).map(|throughput| throughput.kernel.name.as_str()).collect();
    let rows = alike.iter().zip(filter::shortened_apart(&names, NAME_WIDTH)).map(|(throughput, name)| {
        json!({
            "name": name, "whole": cut(&throughput.kernel.name, LONGEST_NAME), "total": throughput.time,
            "operations": throughput.operations_per_second, "bytes": throughput.bytes_per_second,
        })
    });
    json!({ "rows": fitting(LIST_BYTES, rows), "of": throughputs.len(), "bandwidth": first.peak_bytes_per_second, "peaks": peaks.collect::<Vec<_>>() })
}

/// Bins of equal ratio, from the least duration to the most.
fn histogram(durations: &Durations) -> Value {
    const BINS: usize = 24;
    if durations.count == 0 {
        return Value::Null;
    }
    let least = durations.min as f64;
    let most = durations.max as f64;
    let mut bins = [0; BINS];
    for (value, count) in durations.counts() {
        let place = ((value as f64).ln_1p() - least.ln_1p()) / (most.ln_1p() - least.ln_1p());
        bins[((place * BINS as f64) as usize).min(BINS - 1)] += count;
    }
    json!({ "least": least, "most": most, "bins": bins })
}
