//! Each kernel's operations against its bytes, under the GPU's peaks.

use analysis::{PRECISIONS, Statistics};
use serde_json::{Value, json};
use timeline::Catalog;

use super::budget::LIST_BYTES;
use super::links::Links;
use super::tables::{table, with_kernel};

/// The roofline of the GPU that ran the longest kernel. `None` if the run lacks the counters for one.
pub fn roofline(catalog: &Catalog, statistics: &Statistics, links: &Links) -> Option<Value> {
    let mut throughputs = analysis::throughputs(catalog, statistics);
    throughputs.retain(|it| it.operations_per_second.is_some() && it.bytes_per_second.is_some());
    throughputs.sort_by(|a, b| b.time.total_cmp(&a.time));
    let longest = throughputs.first()?;
    let bandwidth = longest.peak_bytes_per_second;
    let peaks = Vec::from_iter(
        PRECISIONS.iter().filter_map(|(name, _, peak)| Some((name, longest.mean(peak)?))),
    );
    throughputs.retain(|throughput| throughput.peak_bytes_per_second == bandwidth);
    let rows = throughputs.iter().map(|throughput| {
        let figures = json!({
            "total": throughput.time, "operations": throughput.operations_per_second,
            "bytes": throughput.bytes_per_second, "limit": throughput.limit(),
        });
        with_kernel(figures, &throughput.kernel.name, links)
    });
    Some(json!({ "table": table(LIST_BYTES, rows), "bandwidth": bandwidth, "peaks": peaks }))
}
