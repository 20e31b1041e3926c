//! The lines inside kernels: the summary's table of the hottest ones, and a kernel's annotated source.

use analysis::words::{duration, shortened};
use analysis::{KernelSource, Statistics};
use export::annotation::{self, LINE_INFORMATION_CURE, SourceRow, callee, main_stall, percent};
use export::text_table::{headings, more};
use timeline::{Catalog, Stacks};

use super::document::{Block, wrapped};
use super::summary::rows_shown;
use super::{Console, printable, table};

const NAME_WIDTH: usize = 48;

pub fn blocks(stacks: &Stacks, statistics: &Statistics, is_short: bool) -> Vec<Block> {
    let kernels = &statistics.kernel_sources;
    let hottest = analysis::hottest_lines(kernels);
    let all_time: f64 = hottest.iter().map(|(.., time)| time).sum();
    let most_rows = rows_shown(is_short);
    let mut rows = vec![headings("LINE IN A KERNEL,GPU time,Share,Main stall")];
    for &(kernel, line, time) in hottest.iter().take(most_rows) {
        let name = match line.line {
            Some(frame) => format!(
                "{}  {}",
                stacks.frame(frame).short_place(),
                stacks.text(frame).unwrap_or(&kernel.names.short)
            ),
            None => format!(
                "(no lines)  {}",
                filter::shortened_apart(&[&kernel.name], NAME_WIDTH).concat()
            ),
        };
        rows.push(vec![
            format!("  {name}"),
            duration(time),
            percent(time / all_time),
            main_stall(&line.measured).into(),
        ]);
        rows.extend(callee(stacks, line).map(|callee| vec![format!("    {callee}")]));
    }
    rows.extend(more(hottest.len(), most_rows));
    Vec::from_iter((!hottest.is_empty()).then_some(Block::SourceTable(rows)))
}

/// What the user could do next.
pub fn hints(statistics: &Statistics) -> Vec<String> {
    let kernels = &statistics.kernel_sources;
    let mut own_kernels = kernels.iter().filter(|kernel| !kernel.is_from_a_library);
    let mut hints = Vec::new();
    if let Some(kernel) = own_kernels.clone().find(|kernel| !kernel.has_lines()) {
        hints.push(format!(
            "{} has no line information. {LINE_INFORMATION_CURE}.",
            kernel.names.short
        ));
    }
    if !kernels.is_empty() {
        let lacks_counts = own_kernels.any(|kernel| !kernel.has_counts())
            && !kernels.iter().any(KernelSource::has_counts);
        let next = if lacks_counts {
            " --set source also finds uncoalesced access, bank conflicts and divergence."
        } else {
            ""
        };
        hints.push(format!("`gputrace annotate DIR [KERNEL]` shows a kernel line by line.{next}"));
    }
    hints
}

pub fn annotated_source(
    catalog: &Catalog,
    statistics: &Statistics,
    kernel: &KernelSource,
) -> String {
    let width = Console::Stdout.width();
    let mut text = shortened(&printable(&kernel.name), 3 * width) + "\n";
    for sentence in annotation::describe(catalog, statistics, kernel) {
        text += &wrapped(&format!("  {sentence}"), width, 4);
    }
    for file in annotation::files(catalog, kernel) {
        let note = if file.has_text { "" } else { " (the capture does not have its text)" };
        text += &format!("\n{}{note}\n", printable(file.path));
        text += &table::columns(&source_rows(&catalog.stacks, kernel, file.rows));
    }
    text
}

fn source_rows(stacks: &Stacks, kernel: &KernelSource, source: Vec<SourceRow>) -> Vec<[String; 5]> {
    let only_text =
        |number: String, text: String| [String::new(), String::new(), String::new(), number, text];
    let has_samples = kernel.total.samples() > 0;
    let excess_heading = if kernel.has_counts() { "Against the ideal" } else { "" };
    let first_headings = if has_samples { [" Share", "Main stall"] } else { ["Instructions", ""] };
    let mut rows = vec![
        [first_headings[0], first_headings[1], excess_heading, "Line", "Source"].map(String::from),
    ];
    for row in source {
        match row {
            SourceRow::Omitted => rows.push(only_text(" ...".into(), String::new())),
            SourceRow::Quiet { number, text } => rows.push(only_text(format!("{number:>4}"), text)),
            SourceRow::Measured { number, text, line } => {
                rows.push([
                    format!("{:>6}", percent(annotation::share(kernel, line))),
                    main_stall(&line.measured).into(),
                    annotation::excess(&line.measured),
                    format!("{number:>4}"),
                    text,
                ]);
                let callee = callee(stacks, line);
                rows.extend(
                    callee.map(|callee| only_text(String::new(), format!("    ^ {callee}"))),
                );
            }
        }
    }
    rows
}
