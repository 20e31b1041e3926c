//! The page's figures, from the statistics.

use std::collections::BTreeSet;

use analysis::words::{bandwidth, bytes, duration, grouped};
use analysis::{Durations, PRECISIONS, Statistics, WorkKind};
use record::capture::Outcome;
use serde_json::{Value, json};
use timeline::{Catalog, Category};

use super::{cut, fitting};
use crate::Run;

const MOST_ROWS: usize = 1000;
const TABLE_BYTES: usize = 600_000;
const LIST_BYTES: usize = 100_000;
const NAME_WIDTH: usize = 56;
const LONGEST_NAME: usize = 2000;

pub fn overview(run: Run, statistics: &Statistics) -> Value {
    let (all, work) = (&statistics.ranges.outside().inclusive, &statistics.work);
    let mut figures =
        vec![("Run time", duration(run.end().saturating_sub(run.about.start) as f64))];
    figures.push(("Kernels", grouped(all.kernels)));
    figures.extend(
        all.known_gpu_time().map(|time| ("Kernel time", duration((time - all.copy_time) as f64))),
    );
    if let Some(activity) =
        statistics.activity.as_ref().filter(|activity| !activity.gpus.is_empty())
    {
        let [busy, idle] = activity
            .gpus
            .values()
            .fold([0.0; 2], |[busy, idle], gpu| [busy + gpu.busy as f64, idle + gpu.idle as f64]);
        figures.push((
            "GPU busy",
            format!("{} ({:.1}%)", duration(busy), 100.0 * busy / (busy + idle).max(1.0)),
        ));
        figures.push(("GPU idle", duration(idle)));
    }
    let copies = statistics
        .domains()
        .filter(|domain| domain.category == Category::Copy)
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

    let failure = run.about.outcome.filter(|&outcome| outcome != Outcome::Exited(0));
    let failure =
        failure.map(|outcome| format!("the program ended with status {}", outcome.status()));
    let losses = run
        .tally
        .losses
        .iter()
        .map(|(cause, count)| format!("{}: {}", cause.label(), grouped(*count)));
    let serialised = run
        .about
        .request
        .counters
        .as_ref()
        .map(|_| "counters ran the kernels one at a time, so calls and gaps are longer".into());
    let warnings = failure
        .into_iter()
        .chain(run.gaps.iter().chain(&run.tally.problems).chain(&run.tally.warnings).cloned())
        .chain(losses)
        .chain(serialised);
    let part = (!run.selection.is_empty()).then(|| {
        format!("this is only the part of the run that these flags chose: {}", run.selection)
    });
    let unsought = statistics.activity.is_none() && all.kernels > 0;
    let unsought = unsought.then(|| {
        "with a kernel filter or counters, idle time and its findings are not looked for".into()
    });
    let warnings = warnings.chain(part).chain(unsought);
    let findings = statistics.findings.iter().map(|finding| {
        json!({ "title": finding.title, "stake": finding.stake, "evidence": finding.evidence, "cure": finding.cure })
    });
    let gpus = work
        .agents
        .iter()
        .filter_map(|&agent| Some(cut(&run.catalog.gpu(agent)?.product, NAME_WIDTH)));
    json!({
        "command": cut(&run.manifest.command.join(" "), LONGEST_NAME),
        "gpus": fitting(LIST_BYTES, BTreeSet::from_iter(gpus).into_iter().map(Value::from)),
        "figures": figures,
        "warnings": fitting(LIST_BYTES, warnings.map(|warning| cut(&warning, LONGEST_NAME).into())),
        "findings": findings.collect::<Vec<_>>(),
    })
}

pub fn kernels(catalog: &Catalog, statistics: &Statistics) -> Value {
    let (work, loads) = (&statistics.work, analysis::loads(catalog, statistics));
    // Replayed kernels have no timestamps, but may have a counter of their time.
    let mut totals: Vec<_> = work
        .groups
        .iter()
        .map(|group| (group.durations.spread.count > 0).then_some(group.durations.total as f64))
        .collect();
    for load in
        loads.iter().filter(|load| work.groups[load.kernel.group].durations.spread.count == 0)
    {
        *totals[load.kernel.group].get_or_insert(0.0) += load.time;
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
        let (durations, occupancy) = (&group.durations, work.occupancy(group));
        let timed = |figure: u64| (durations.spread.count > 0).then_some(figure);
        json!({
            "name": name, "whole": cut(&group.name, LONGEST_NAME), "calls": group.launches,
            "total": total, "share": total.map(|total| 100.0 * total / whole),
            "median": timed(durations.percentile(50)), "p95": timed(durations.percentile(95)), "p99": timed(durations.percentile(99)),
            "occupancy": occupancy.map(|it| it.percent), "limit": occupancy.and_then(|it| it.limit), "histogram": histogram(durations),
        })
    });
    json!({ "rows": fitting(TABLE_BYTES, rows), "of": groups.len() })
}

pub fn ranges(catalog: &Catalog, statistics: &Statistics) -> Value {
    let mut ranges = statistics.ranges.rows();
    ranges.sort_by_key(|row| std::cmp::Reverse((row.inclusive.gpu_time, row.inclusive.kernels)));
    let rows = ranges.iter().take(MOST_ROWS).map(|row| {
        let (path, time) = (catalog.paths.text(row.path), |time: Option<u128>| time.map(|time| time as f64));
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

/// Of the GPU that ran the longest kernel. Null without the counters for it.
pub fn roofline(catalog: &Catalog, statistics: &Statistics) -> Value {
    let mut loads = analysis::loads(catalog, statistics);
    loads
        .retain(|load| load.operations_per_second > Some(0.0) && load.bytes_per_second > Some(0.0));
    loads.sort_by(|a, b| b.time.total_cmp(&a.time));
    let Some(first) = loads.first() else { return Value::Null };
    let peaks = PRECISIONS.iter().filter_map(|(name, _, peak)| Some((name, first.mean(peak)?)));
    let alike: Vec<_> = loads
        .iter()
        .filter(|load| load.peak_bytes_per_second == first.peak_bytes_per_second)
        .collect();
    let names: Vec<_> =
        alike.iter().take(MOST_ROWS).map(|load| load.kernel.name.as_str()).collect();
    let rows = alike.iter().zip(filter::shortened_apart(&names, NAME_WIDTH)).map(|(load, name)| {
        json!({
            "name": name, "whole": cut(&load.kernel.name, LONGEST_NAME), "total": load.time,
            "operations": load.operations_per_second, "bytes": load.bytes_per_second,
        })
    });
    json!({ "rows": fitting(LIST_BYTES, rows), "of": loads.len(), "bandwidth": first.peak_bytes_per_second, "peaks": peaks.collect::<Vec<_>>() })
}

/// Bins of equal ratio, from the least duration to the most.
fn histogram(durations: &Durations) -> Value {
    const BINS: usize = 24;
    if durations.spread.count == 0 {
        return Value::Null;
    }
    let (least, most, mut bins) = (durations.spread.min, durations.spread.max, [0; BINS]);
    for (value, count) in durations.counts() {
        let place = ((value as f64).ln_1p() - least.ln_1p()) / (most.ln_1p() - least.ln_1p());
        bins[((place * BINS as f64) as usize).min(BINS - 1)] += count;
    }
    json!({ "least": least, "most": most, "bins": bins })
}
