//! The tables of ranks and of collectives, which the terminal and the HTML report both show.

use analysis::words::{duration, grouped, printable};
use analysis::{RankRow, Statistics, Straggling};

use crate::text_table::{TextTable, headings, more};

const RANKS_SHOWN: usize = 16;
const COLLECTIVES_SHOWN: usize = 5;

/// The table, and the sentences that name the stragglers. `None` unless the run has several ranks with kernels.
pub fn ranks(rows: &[RankRow]) -> Option<(TextTable, Vec<String>)> {
    let first = rows.iter().filter_map(|row| row.span).map(|span| span.start).min()?;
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
            printable(&row.host),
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
    Some((table, lines))
}

/// Where the time of each communication kernel went, over all ranks.
pub fn collectives(statistics: &Statistics) -> Option<TextTable> {
    let rows = Some(statistics.collectives.by_kernel()).filter(|rows| !rows.is_empty())?;
    let mut table = vec![headings("COLLECTIVE,Calls,Total,Transfer,Waiting,Beside compute")];
    for (group, times) in rows.iter().take(COLLECTIVES_SHOWN) {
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
    table.extend(more(rows.len(), COLLECTIVES_SHOWN));
    Some(table)
}
