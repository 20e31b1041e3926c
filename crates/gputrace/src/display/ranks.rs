//! The tables of ranks, and how their hosts' clocks were aligned.

use analysis::Statistics;
use analysis::words::duration;
use export::rank_tables;
use timeline::Source;

use super::count;
use super::document::Block;

pub fn blocks(statistics: &Statistics) -> Vec<Block> {
    let mut blocks = vec![Block::Tables(Vec::from_iter(rank_tables::collectives(statistics)))];
    if let Some((table, stragglers)) = rank_tables::ranks(statistics.ranks.rows()) {
        blocks.extend([Block::Tables(vec![table]), Block::Lines(stragglers)]);
    }
    blocks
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
