//! The summary's tables of kernels, copies, calls and ranges.

use analysis::words::{bandwidth, duration};
use analysis::{CategoryStatistics, RangeRow, Row, Statistics};
use export::text_table::{TextTable, headings, more};
use model::Kind;
use timeline::{Catalog, Paths};

use super::document::Block;
use super::grouped;

const ROWS_SHOWN: usize = 10;
/// The rows of each table in a summary of one screen.
const ROWS_SHOWN_IF_SHORT: usize = 5;
const RANGES_SHOWN: usize = 15;

pub(super) fn rows_shown(is_short: bool) -> usize {
    if is_short { ROWS_SHOWN_IF_SHORT } else { ROWS_SHOWN }
}

pub fn tables(catalog: &Catalog, paths: &Paths, statistics: &Statistics) -> Vec<Block> {
    let ranges = ranges(paths, statistics);
    let domains = statistics
        .categories()
        .filter(|domain| domain.category.kind != Kind::Range || ranges.is_none());
    let domains = domains.map(|domain| domain_table(catalog, &domain, ROWS_SHOWN)).collect();
    let mut blocks = vec![Block::Tables(domains), Block::Tables(Vec::from_iter(ranges))];
    blocks.extend(super::ranks::blocks(statistics));
    blocks.push(Block::Lines(activity(catalog, statistics)));
    blocks
}

/// The tables of a summary of one screen: the longest kernels, or graphs, and any stragglers.
pub fn short_tables(catalog: &Catalog, statistics: &Statistics) -> Vec<Block> {
    let work = statistics
        .categories()
        .filter(|domain| matches!(domain.category.kind, Kind::Kernel | Kind::GraphLaunch));
    let mut blocks = vec![Block::Tables(
        work.map(|domain| domain_table(catalog, &domain, ROWS_SHOWN_IF_SHORT)).collect(),
    )];
    blocks.extend(super::ranks::blocks(statistics));
    let has_steps = statistics.lead_loop().is_some();
    blocks.extend((!has_steps).then(|| Block::Lines(activity(catalog, statistics))));
    blocks
}

fn domain_table(
    catalog: &Catalog,
    CategoryStatistics { category, all, rows }: &CategoryStatistics,
    most_rows: usize,
) -> TextTable {
    let own_column = match category.kind {
        Kind::Kernel if rows.iter().any(|row| row.occupancy.is_some()) => ",Occupancy",
        Kind::Copy | Kind::Memset => ",Bandwidth",
        _ => "",
    };
    let name = export::names::domain_name(catalog, *category);
    let mut table = vec![headings(&format!("{name},Calls,Total,Share,Median,P95,P99{own_column}"))];
    table.extend(rows.iter().take(most_rows).map(|row| domain_row(row, all.total)));
    table.extend(more(rows.len(), most_rows));
    table
}

fn domain_row(
    Row { name, durations, occupancy, bytes_per_second, .. }: &Row,
    whole: u128,
) -> Vec<String> {
    let share =
        durations.percent_of(whole).map_or_else(String::new, |percent| format!("{percent:.1}%"));
    let first =
        [format!("  {name}"), grouped(durations.count), duration(durations.total as f64), share];
    let percentiles = [50, 95, 99].map(|percent| duration(durations.percentile(percent) as f64));
    let occupancy = occupancy.map(|occupancy| occupancy.to_string());
    first
        .into_iter()
        .chain(percentiles)
        .chain(occupancy)
        .chain(bytes_per_second.map(bandwidth))
        .collect()
}

/// The table of ranges. `None` unless some range has GPU work.
fn ranges(paths: &Paths, statistics: &Statistics) -> Option<TextTable> {
    let rows = statistics.ranges.rows();
    let outside = statistics.ranges.outside();
    let weight = |row: &RangeRow| (row.inclusive.gpu_time, row.inclusive.kernels);
    rows.iter().find(|row| weight(row) > (0, 0))?;
    // A range weighs as much as any inside it and comes before them, so none is shown without its parent.
    let mut shown: Vec<_> = (0..rows.len()).collect();
    shown.sort_by_key(|&at| std::cmp::Reverse(weight(rows[at])));
    shown.truncate(RANGES_SHOWN);
    shown.sort_unstable();

    let time = |time: Option<u128>| time.map_or("-".into(), |time| duration(time as f64));
    let cells = |name: String, row: &RangeRow, all: &analysis::Amounts| {
        let calls = if row.calls == 0 { "-".into() } else { grouped(row.calls) };
        vec![
            name,
            time(all.known_gpu_time()),
            time(row.own.known_gpu_time()),
            grouped(all.kernels),
            calls,
            time(row.host_time()),
        ]
    };
    let mut table = vec![headings("RANGE,GPU time,Exclusive,Kernels,Calls,Host time")];
    table.extend(shown.into_iter().map(|at| {
        let path = paths.get(rows[at].path);
        cells("  ".repeat(path.depth as usize) + &path.name, rows[at], &rows[at].inclusive)
    }));
    table.extend(more(rows.len(), RANGES_SHOWN));
    let has_own = outside.own.gpu_time > 0 || outside.own.kernels > 0;
    table.extend(has_own.then(|| cells("  (in no range)".into(), outside, &outside.own)));
    Some(table)
}

fn activity(catalog: &Catalog, statistics: &Statistics) -> Vec<String> {
    const GPUS_SHOWN: usize = 8;
    let gpus = statistics.activity.iter().flat_map(|activity| &activity.gpus);
    let mut lines: Vec<_> = gpus.filter_map(|(&agent, gpu)| {
        let product = &catalog.gpu(agent)?.product;
        Some(format!(
            "GPU {}{} was busy for {} ({:.1}%) and idle for {}, from its first work to its last.",
            agent - 1,
            if product.is_empty() { String::new() } else { format!(" ({product})") },
            duration(gpu.busy as f64),
            gpu.busy_percent()?,
            duration(gpu.idle as f64)
        ))
    }).collect();
    if lines.len() > GPUS_SHOWN {
        let more = lines.split_off(GPUS_SHOWN).len();
        lines.push(format!("{} in gpu_stats.csv.", super::count(more, "more GPU")));
    }
    lines
}
