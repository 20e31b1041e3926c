//! The page's tables. They have the same rows as the terminal's tables and the statistics files.

use std::cmp::Reverse;

use analysis::{CategoryStatistics, Costs, Durations, Line, Statistics};
use model::Kind;
use serde_json::{Value, json};
use timeline::Paths;

use super::budget::{
    LIST_BYTES, LONGEST_NAME, MAIN_TABLE_BYTES, MOST_ROWS, NAME_WIDTH, cut, fitting,
};
use super::links::{Links, split_grouping};
use crate::{RunContext, rank_tables};

pub fn all(run: &RunContext, paths: &Paths, statistics: &Statistics, links: &mut Links) -> Value {
    let request = &run.about.request;
    let sources = statistics.sources.as_ref();
    let has_code = request.imported.as_ref().is_none_or(|import| !import.lacks_python);
    let has_steps = statistics.lead_loop().is_some();
    let lines = sources
        .filter(|_| has_code)
        .map(|sources| sources.ranked_lines(has_steps))
        .unwrap_or_default();
    // Without `--pytorch` only the operators of the backward pass are known, which would give a false picture.
    let operators =
        sources.filter(|_| request.pytorch).map_or(&[][..], |sources| &sources.operators);
    let modules = sources.map_or(&[][..], |sources| &sources.modules);
    let line_rows = lines.iter().map(|row| match row.line {
        Line::User(line) => {
            let mut cells = with_costs(&run.catalog.stacks.line_with_text(line), &row.costs);
            cells["line"] = links.line(Some(line)).into();
            cells
        }
        Line::LibraryCode => with_costs(Line::LIBRARY_CODE, &row.costs),
        Line::Unknown => with_costs(timeline::UNKNOWN, &row.costs),
    });
    json!({
        "lines": table(LIST_BYTES, line_rows),
        "operators": table(LIST_BYTES, operators.iter().map(|row| with_costs(&row.name, &row.costs))),
        "modules": table(LIST_BYTES, modules.iter().map(|row| with_costs(row.path(), &row.costs))),
        "kernels": work(statistics, Kind::Kernel, links),
        "graphs": work(statistics, Kind::GraphLaunch, links),
        "copies": work(statistics, Kind::Copy, links),
        "untimed": untimed(statistics, links),
        "ranges": ranges(paths, statistics),
        "ranks": ranks(statistics),
    })
}

/// The first rows that fit, and how many there are in all.
pub fn table(bytes: usize, rows: impl ExactSizeIterator<Item = Value>) -> Value {
    let count = rows.len();
    json!({ "rows": fitting(bytes, rows.take(MOST_ROWS)), "of": count })
}

/// Gives a row the name of a kernel. The name itself is in the page's list of kernels, if that has room for it.
pub fn with_kernel(mut row: Value, name: &str, links: &Links) -> Value {
    match links.kernel(name) {
        Some(kernel) => {
            row["kernel"] = kernel.into();
            row["grouping"] = split_grouping(name).1.into();
        }
        None => row["name"] = cut(name, 2 * NAME_WIDTH).into(),
    }
    row
}

fn with_costs(name: &str, costs: &Costs) -> Value {
    json!({
        "name": cut(name, 4 * NAME_WIDTH), "gpu": as_float(costs.work.known_gpu_time()), "backward": costs.backward_time as f64,
        "idle": costs.idle_time as f64, "steadyIdle": costs.steady_idle_time as f64, "waiting": costs.wait_time as f64,
        "kernels": costs.work.kernels,
    })
}

fn as_float(nanoseconds: Option<u128>) -> Option<f64> {
    nanoseconds.map(|nanoseconds| nanoseconds as f64)
}

fn work(statistics: &Statistics, kind: Kind, links: &Links) -> Option<Value> {
    let CategoryStatistics { all, rows, .. } =
        statistics.categories().find(|table| table.category.kind == kind)?;
    let cells = rows.iter().map(|row| {
        let durations = row.durations;
        let figures = json!({
            "calls": durations.count, "total": durations.total as f64, "share": durations.percent_of(all.total),
            "median": durations.percentile(50), "p95": durations.percentile(95), "p99": durations.percentile(99),
            "occupancy": row.occupancy.map(|it| it.percent), "occupancyInWords": row.occupancy.map(|it| it.to_string()),
            "bandwidth": row.bytes_per_second, "histogram": histogram(durations),
        });
        with_kernel(figures, row.name, links)
    });
    Some(table(if kind == Kind::Kernel { MAIN_TABLE_BYTES } else { LIST_BYTES }, cells))
}

/// The launches that no other table counts, because they hung, faulted or were replayed for counters.
fn untimed(statistics: &Statistics, links: &Links) -> Value {
    let groups = statistics.work.groups.iter().enumerate();
    let groups = Vec::from_iter(groups.filter(|(_, group)| group.launches > group.durations.count));
    let rows = groups.into_iter().map(|(index, group)| {
        let counters = statistics.counters.kernels().iter().find(|kernel| kernel.group == index);
        let counted_time = counters.and_then(|kernel| kernel.mean("gpu_time"));
        let figures =
            json!({ "calls": group.launches - group.durations.count, "counted": counted_time });
        with_kernel(figures, &group.name, links)
    });
    table(LIST_BYTES, rows)
}

/// The tables of collectives and ranks. They are short, so the page gets them as the text that the terminal shows.
fn ranks(statistics: &Statistics) -> Value {
    let (ranks, stragglers) = rank_tables::ranks(statistics.ranks.rows()).unzip();
    let mut tables = Vec::from_iter(rank_tables::collectives(statistics).into_iter().chain(ranks));
    for cell in tables.iter_mut().flatten().flatten() {
        *cell = cut(cell, 2 * NAME_WIDTH);
    }
    json!({ "tables": tables, "stragglers": stragglers.unwrap_or_default() })
}

fn ranges(paths: &Paths, statistics: &Statistics) -> Value {
    let mut ranges = statistics.ranges.rows();
    ranges.sort_by_key(|row| Reverse((row.inclusive.gpu_time, row.inclusive.kernels)));
    let rows = ranges.iter().map(|row| {
        let path = paths.text(row.path);
        // A long path is cut at its start, because its end says the most.
        let tail = &path[path.ceil_char_boundary(path.len().saturating_sub(NAME_WIDTH))..];
        json!({
            "range": row.path, "name": if tail.len() < path.len() { format!("…{tail}") } else { path.clone() },
            "whole": cut(&path, LONGEST_NAME), "calls": row.calls, "host": as_float(row.host_time()), "kernels": row.inclusive.kernels,
            "gpu": as_float(row.inclusive.known_gpu_time()), "exclusive": as_float(row.own.known_gpu_time()), "histogram": histogram(&row.host),
        })
    });
    table(MAIN_TABLE_BYTES, rows)
}

/// Counts the durations in bins on a logarithmic scale, from the least duration to the most.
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
