//! A kernel's source, with what was measured at each line. `gputrace annotate` and the HTML report both show this.

use std::collections::BTreeMap;

use analysis::words::{count, duration};
use analysis::{KernelLine, KernelSource, Statistics, stalls};
use timeline::{Catalog, Measured, Stacks};

/// A kernel's heading lists the stalls that have at least this share of its samples.
const LEAST_STALL_SHARE: f64 = 0.05;
/// A count is shown beside its ideal once it is this many times as large.
const LEAST_EXCESS: f64 = 1.05;
/// A run of lines that have no measurements is left out if it is longer than this.
const MOST_QUIET_LINES: u32 = 6;
pub const LINE_INFORMATION_CURE: &str =
    "Build with -lineinfo (nvcc or NVRTC), which leaves the code as fast as it is";

pub struct AnnotatedFile<'a> {
    pub path: &'a str,
    /// Whether the capture holds the file's text.
    pub has_text: bool,
    pub rows: Vec<SourceRow<'a>>,
}

pub enum SourceRow<'a> {
    Measured {
        number: u32,
        text: String,
        line: &'a KernelLine,
    },
    /// A line that lies between two measured ones.
    Quiet {
        number: u32,
        text: String,
    },
    /// Stands for a run of quiet lines that is too long to show.
    Omitted,
}

/// The source files of a kernel, in the order of their hottest lines.
pub fn files<'a>(catalog: &'a Catalog, kernel: &'a KernelSource) -> Vec<AnnotatedFile<'a>> {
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
    files.into_iter().map(|(path, lines)| annotate_file(catalog, path, lines)).collect()
}

fn annotate_file<'a>(
    catalog: &Catalog,
    path: &'a str,
    lines: BTreeMap<u32, &'a KernelLine>,
) -> AnnotatedFile<'a> {
    let texts = catalog.instructions.texts.get(path);
    let text_at = |number: u32| Some(texts?.get(&number)?.replace('\t', "    "));
    let mut rows = Vec::new();
    let mut previous: Option<u32> = None;
    for (number, line) in lines {
        let quiet = previous.map_or(number, |previous| previous + 1)..number;
        if quiet.len() <= MOST_QUIET_LINES as usize {
            rows.extend(
                quiet
                    .filter_map(|number| Some(SourceRow::Quiet { number, text: text_at(number)? })),
            );
        } else {
            rows.push(SourceRow::Omitted);
        }
        previous = Some(number);
        rows.push(SourceRow::Measured { number, text: text_at(number).unwrap_or_default(), line });
    }
    AnnotatedFile { path, has_text: texts.is_some(), rows }
}

/// A line's share of its kernel's samples or, if there are none, of its instructions.
pub fn share(kernel: &KernelSource, line: &KernelLine) -> f64 {
    let of_instructions = line.measured.instructions as f64 / kernel.total.instructions as f64;
    kernel.share_of_samples(line).unwrap_or(of_instructions)
}

/// The sentences under a kernel's name.
pub fn describe(catalog: &Catalog, statistics: &Statistics, kernel: &KernelSource) -> Vec<String> {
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

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

pub fn main_stall(measured: &Measured) -> &str {
    stalls::main(measured).map_or("", stalls::in_words)
}

/// Names the inlined function that has the most of a line's samples, such as `in sum (standard.py)`.
pub fn callee(stacks: &Stacks, line: &KernelLine) -> Option<String> {
    let frame = stacks.frame(line.callee?);
    Some(match &*frame.name {
        "" => format!("in {}", frame.file_name()),
        name => format!("in {name} ({})", frame.file_name()),
    })
}

/// Says how the counts fall short of the ideal, such as `8.0x sectors, 4 of 32 threads`. The text is empty if they do not.
pub fn excess(measured: &Measured) -> String {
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
