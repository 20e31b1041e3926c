//! The annotated source of the kernels that took the most time.

use analysis::{KernelSource, Statistics};
use serde_json::{Value, json};
use timeline::Catalog;

use super::budget::{KERNEL_SOURCE_BYTES, LONGEST_NAME, cut};
use super::links::Links;
use super::tables::{table, with_kernel};
use crate::annotation::{self, SourceRow};

/// How many lines of one kernel are shown. A generated kernel can be far longer, and must not crowd out the others.
const MOST_LINES: usize = 400;
const LONGEST_LINE: usize = 200;

pub fn kernels(catalog: &Catalog, statistics: &Statistics, links: &mut Links) -> Value {
    let annotated = statistics.kernel_sources.iter().map(|kernel| {
        let mut lines_left = MOST_LINES;
        let mut files = Vec::new();
        for mut file in annotation::files(catalog, kernel) {
            let is_cut = file.rows.len() > lines_left;
            file.rows.truncate(lines_left);
            lines_left -= file.rows.len();
            let rows = Vec::from_iter(
                file.rows.into_iter().map(|row| source_row(catalog, kernel, row, links)),
            );
            files.push(
                json!({ "path": cut(file.path, LONGEST_NAME), "rows": rows, "isCut": is_cut }),
            );
        }
        let sentences = annotation::describe(catalog, statistics, kernel);
        with_kernel(json!({ "sentences": sentences, "files": files }), &kernel.name, links)
    });
    table(KERNEL_SOURCE_BYTES, annotated)
}

fn source_row(
    catalog: &Catalog,
    kernel: &KernelSource,
    row: SourceRow,
    links: &mut Links,
) -> Value {
    match row {
        SourceRow::Omitted => json!({ "text": "…" }),
        SourceRow::Quiet { number, text } => {
            json!({ "number": number, "text": cut(&text, LONGEST_LINE) })
        }
        SourceRow::Measured { number, text, line } => json!({
            "number": number, "text": cut(&text, LONGEST_LINE), "line": links.line(line.line),
            "share": 100.0 * annotation::share(kernel, line), "stall": annotation::main_stall(&line.measured),
            "excess": annotation::excess(&line.measured), "callee": annotation::callee(&catalog.stacks, line),
        }),
    }
}
