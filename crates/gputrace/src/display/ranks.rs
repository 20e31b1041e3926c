//! The table of ranks, and how their hosts' clocks were aligned.

use analysis::words::duration;
use analysis::{RankRow, Statistics, Straggling};
use timeline::Source;

use super::document::{Block, headings};
use super::summary::{SHORT_ROWS, more};
use super::{count, grouped};

const RANKS_SHOWN: usize = 16;

pub fn table(rows: &[RankRow]) -> Vec<Block> {
    let Some(first) = rows.iter().filter_map(|row| row.span).map(|span| span.start).min() else {
        return Vec::new();
    };
    let mut shown: Vec<_> = rows.iter().enumerate().collect();
    shown.sort_by_key(|(_, row)| row.straggles.is_none());
    shown.truncate(RANKS_SHOWN);
    shown.sort_by_key(|(at, _)| *at);
    let mut table = vec![headings("RANK,Compute,Communication,Kernels,Ends at,Host")];
    table.extend(shown.iter().map(|(_, row)| {
        vec![
            format!("  {}{}", row.label, if row.straggles.is_some() { " (straggler)" } else { "" }),
            duration(row.compute_time as f64),
            duration(row.communication_time as f64),
            grouped(row.kernels),
            duration(row.span.map_or(0, |span| span.end - first) as f64),
            super::printable(&row.host),
        ]
    }));
    table.extend(more(rows.len(), RANKS_SHOWN));
    let stragglers = shown.iter().filter_map(|(_, row)| {
        let why = match row.straggles? {
            Straggling::CommunicatesLeast => {
                "spends the least time in communication kernels, where the others wait for it"
            }
            Straggling::ComputesLongest => "computes for longest",
        };
        Some(format!("The straggler is {}, which {why}.", row.label))
    });
    let mut lines: Vec<_> = stragglers.collect();
    if lines.is_empty() && rows.iter().any(|row| row.position.rank.is_some()) {
        lines.push("No rank stands out as a straggler.".into());
    }
    vec![Block::Tables(vec![table]), Block::Lines(lines)]
}

/// Where the time of each communication kernel went, over all ranks.
pub fn collectives(statistics: &Statistics) -> Option<Block> {
    let rows = Some(statistics.collectives.by_kernel()).filter(|rows| !rows.is_empty())?;
    let mut table = vec![headings("COLLECTIVE,Calls,Total,Transfer,Waiting,Beside compute")];
    for (group, times) in rows.iter().take(SHORT_ROWS) {
        let [at_most, at_least] =
            if statistics.collectives.is_lower_bound(times) { ["≤ ", "≥ "] } else { [""; 2] };
        let bounded = |bound, time: Option<u64>| {
            time.map_or("-".into(), |time| format!("{bound}{}", duration(time as f64)))
        };
        table.push(vec![
            format!("  {}", statistics.work.groups[*group].name),
            grouped(times.calls),
            duration(times.total as f64),
            bounded(at_most, times.known_transfer()),
            bounded(at_least, times.known_waiting()),
            format!("{:.0}%", 100.0 * times.overlapped as f64 / times.total.max(1) as f64),
        ]);
    }
    table.extend(more(rows.len(), SHORT_ROWS));
    Some(Block::Tables(vec![table]))
}

pub fn merging(source: &Source) -> String {
    if source.representative.manifest.runs.iter().any(|run| run.request.imported.is_some()) {
        return format!(
            "merging {} by their own timestamps",
            count(source.captures.len(), "trace")
        );
    }
    let merged = format!(
        "merging {} from {}",
        count(source.captures.len(), "capture"),
        count(source.hosts.len(), "host")
    );
    let mut errors: Vec<_> = source.hosts.iter().filter_map(|host| host.clock_error_ns).collect();
    errors.sort_unstable();
    match (source.hosts.len() - errors.len(), &errors[..]) {
        _ if source.hosts.len() == 1 => format!("{merged}, so they share one clock"),
        (0, [.., second, most]) => format!(
            "{merged}, aligned by their wall clocks. By their time services, any two are within {}",
            duration(*second as f64 + *most as f64)
        ),
        (unknown, _) => format!(
            "{merged}, aligned by their wall clocks. How well is unknown, as {} had no time service: durations are exact, but the order between hosts may not be",
            count(unknown, "host")
        ),
    }
}
