//! The lines inside kernels: the summary's table of the hottest ones, and a kernel's annotated source.

use std::collections::BTreeMap;

use analysis::words::{duration, shortened};
use analysis::{KernelLine, KernelSource, Statistics, stalls};
use timeline::{Catalog, Measured, Stacks};

use super::document::{Block, headings, wrapped};
use super::summary::{SHORT_ROWS, more};
use super::{Console, count, printable, table};

const ROWS_SHOWN: usize = 10;
const NAME_WIDTH: usize = 48;
/// A kernel's heading lists the stalls that have this share of its samples.
const LEAST_STALL_SHARE: f64 = 0.05;
/// A count is shown beside its ideal once it is this many times as large.
const LEAST_EXCESS: f64 = 1.05;
/// More lines than this in a row that have nothing to show are left out.
const MOST_QUIET_LINES: u32 = 6;
const LINE_INFORMATION_CURE: &str =
    "Build with -lineinfo (nvcc or NVRTC), which leaves the code as fast as it is";

pub fn blocks(stacks: &Stacks, statistics: &Statistics, is_short: bool) -> Vec<Block> {
    let kernels = &statistics.kernel_sources;
    let hottest = analysis::hottest_lines(kernels);
    let all_time: f64 = hottest.iter().map(|(.., time)| time).sum();
    let most_rows = if is_short { SHORT_ROWS } else { ROWS_SHOWN };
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
    for sentence in describe(catalog, statistics, kernel) {
        text += &wrapped(&format!("  {sentence}"), width, 4);
    }
    // Files come in the order of their hottest lines.
    let mut files = Vec::<(&str, BTreeMap<u32, &KernelLine>)>::new();
    for line in &kernel.lines {
        let Some(frame) = line.line.map(|frame| catalog.stacks.frame(frame)) else { continue };
        let known = files.iter().position(|(file, _)| *file == frame.file);
        let (_, lines) = match known {
            Some(index) => &mut files[index],
            None => files.push_mut((&frame.file, BTreeMap::new())),
        };
        lines.insert(frame.line.unwrap_or(0), line);
    }
    for (file, lines) in files {
        let note = if catalog.instructions.texts.contains_key(file) {
            ""
        } else {
            " (the capture does not have its text)"
        };
        text += &format!("\n{}{note}\n", printable(file));
        text += &table::columns(&source_rows(catalog, kernel, file, &lines));
    }
    text
}

/// The sentences under a kernel's name.
fn describe(catalog: &Catalog, statistics: &Statistics, kernel: &KernelSource) -> Vec<String> {
    let samples = kernel.total.samples();
    let measures = [
        kernel.gpu_time.map(|time| format!("{} of GPU time", duration(time))),
        Some(count(samples, "sample")),
        (kernel.counted_launches > 0)
            .then(|| format!("exact counts of {}", count(kernel.counted_launches, "launch"))),
    ];
    let mut sentences = vec![Vec::from_iter(measures.into_iter().flatten()).join(", ") + "."];
    if samples > 0 && statistics.leaves_out_some_launches {
        sentences.push(
            "The time is that of the chosen launches, but the samples may be from others too."
                .into(),
        );
    }
    if samples > 0 {
        let large = stalls::ranked(&kernel.total)
            .into_iter()
            .filter(|(_, share)| *share >= LEAST_STALL_SHARE);
        let stalls = large.map(|(reason, share)| {
            format!("{:.0}% {} ({reason})", 100.0 * share, stalls::in_words(reason))
        });
        sentences.push(format!("Stalls: {}.", Vec::from_iter(stalls).join("; ")));
    }
    if !kernel.has_lines() {
        let excess = excess(&kernel.total);
        sentences.extend((!excess.is_empty()).then(|| format!("Against the ideal: {excess}.")));
        let cure =
            if kernel.is_from_a_library { "It is a library's" } else { LINE_INFORMATION_CURE };
        sentences.push(format!("The kernel has no line information. {cure}."));
    } else if let Some(share) = kernel
        .lines
        .iter()
        .find(|line| line.line.is_none())
        .and_then(|line| kernel.share_of_samples(line))
    {
        sentences.push(format!(
            "{} of the samples are in code that the compiler gave no line.",
            percent(share)
        ));
    }
    for fault in analysis::faults_of(catalog, statistics, kernel) {
        let (_, title) = fault.kind.id_and_title();
        let place = fault
            .line
            .map(|line| format!(" at {}", catalog.stacks.frame(line).short_place()))
            .unwrap_or_default();
        let gain = fault
            .gain
            .map(|gain| format!(" (curing it likely saves {:.0}% of the kernel)", 100.0 * gain))
            .unwrap_or_default();
        sentences.push(format!("{title}{place}{gain}: it {}. {}.", fault.evidence, fault.cure));
    }
    sentences
}

/// The measured lines of one file, with the text between them.
fn source_rows(
    catalog: &Catalog,
    kernel: &KernelSource,
    file: &str,
    lines: &BTreeMap<u32, &KernelLine>,
) -> Vec<[String; 5]> {
    let texts = catalog.instructions.texts.get(file);
    let text_at = |number: u32| {
        texts.and_then(|texts| texts.get(&number)).map(|text| text.replace('\t', "    "))
    };
    let only_text =
        |number: String, text: String| [String::new(), String::new(), String::new(), number, text];
    let has_samples = kernel.total.samples() > 0;
    let excess_heading = if kernel.has_counts() { "Against the ideal" } else { "" };
    let first_headings = if has_samples { [" Share", "Main stall"] } else { ["Instructions", ""] };
    let mut rows = vec![
        [first_headings[0], first_headings[1], excess_heading, "Line", "Source"].map(String::from),
    ];
    let mut previous: Option<u32> = None;
    for (&number, line) in lines {
        let quiet = previous.map_or(number, |previous| previous + 1)..number;
        if quiet.len() <= MOST_QUIET_LINES as usize {
            rows.extend(
                quiet
                    .filter_map(|number| Some(only_text(format!("{number:>4}"), text_at(number)?))),
            );
        } else {
            rows.push(only_text(" ...".into(), String::new()));
        }
        previous = Some(number);
        let of_instructions = line.measured.instructions as f64 / kernel.total.instructions as f64;
        let share = kernel.share_of_samples(line).unwrap_or(of_instructions);
        rows.push([
            format!("{:>6}", percent(share)),
            main_stall(&line.measured).into(),
            excess(&line.measured),
            format!("{number:>4}"),
            text_at(number).unwrap_or_default(),
        ]);
        rows.extend(
            callee(&catalog.stacks, line)
                .map(|callee| only_text(String::new(), format!("    ^ {callee}"))),
        );
    }
    rows
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn main_stall(measured: &Measured) -> &str {
    stalls::main(measured).map_or("", stalls::in_words)
}

/// Such as `in sum (standard.py)`.
fn callee(stacks: &Stacks, line: &KernelLine) -> Option<String> {
    let frame = stacks.frame(line.callee?);
    Some(match &*frame.name {
        "" => format!("in {}", frame.file_name()),
        name => format!("in {name} ({})", frame.file_name()),
    })
}

/// Such as `8.0x sectors, 4 of 32 threads`. It is empty if the counts are ideal.
fn excess(measured: &Measured) -> String {
    const WARP_THREADS: f64 = 32.0;
    const MOST_DIVERGENT_THREADS: f64 = 24.0;
    let times_ideal = |actual: u64, ideal: u64, noun: &str| {
        let ratio = actual as f64 / ideal as f64;
        (ideal > 0 && ratio >= LEAST_EXCESS).then(|| format!("{ratio:.1}x {noun}"))
    };
    let threads = measured.thread_instructions as f64 / measured.instructions as f64;
    let parts = [
        times_ideal(measured.sectors, measured.ideal_sectors, "sectors"),
        times_ideal(measured.wavefronts, measured.ideal_wavefronts, "wavefronts"),
        (threads <= MOST_DIVERGENT_THREADS)
            .then(|| format!("{threads:.0} of {WARP_THREADS} threads")),
        (measured.local_sectors > 0).then(|| "local memory".into()),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}
