//! The part of the summary that comes from stacks: the lines that cost most, what the GPU waited for, and PyTorch's
//! operators and modules.

use analysis::words::duration;
use analysis::{Costs, GapLines, GapTimes, Line, LineRow, SourceStatistics, Statistics};
use model::Request;
use timeline::{FrameId, FrameKind, Stacks};

use super::document::{Block, Table, headings};
use super::summary::more;
use super::{count, grouped};

const ROWS_SHOWN: usize = 10;
const GAPS_SHOWN: usize = 3;
/// Gaps are told only if they add up to this share of the GPUs' time, and to this many nanoseconds.
const LEAST_IDLE_SHARE: f64 = 0.05;
const LEAST_IDLE_NS: f64 = 1e6;

pub fn blocks(stacks: &Stacks, statistics: &Statistics, request: &Request) -> Vec<Block> {
    let Some(sources) = statistics.sources.as_ref().filter(|sources| !sources.lines.is_empty())
    else {
        return Vec::new();
    };
    let names = LineNames { stacks, sources };
    let mut blocks = vec![Block::SourceTable(names.table(statistics.activity.is_some()))];
    // Without `--pytorch` only the operators of the backward pass are known, which would give a false picture.
    if request.pytorch {
        let operators = sources.operators.iter().map(|row| (row.name.as_str(), &row.costs));
        blocks.extend(work_table("OPERATOR", operators).map(Block::SourceTable));
    }
    let modules = sources.modules.iter().map(|row| {
        (if request.pytorch { row.path() } else { last_two_classes(row.path()) }, &row.costs)
    });
    blocks.extend(work_table("MODULE", modules).map(Block::SourceTable));
    let gpus = statistics.activity.iter().flat_map(|activity| activity.gpus.values());
    let gpus_time: f64 = gpus.map(|gpu| gpu.busy as f64 + gpu.idle as f64).sum();
    let least_idle = LEAST_IDLE_NS.max(LEAST_IDLE_SHARE * gpus_time);
    let gaps = sources
        .long_gaps
        .iter()
        .take(GAPS_SHOWN)
        .filter(|(_, times)| times.idle as f64 >= least_idle);
    let mut lines = Vec::from_iter(gaps.map(|(lines, times)| names.gap_sentence(lines, times)));
    lines.extend(hints(stacks, sources, request));
    blocks.push(Block::Lines(lines));
    blocks
}

struct LineNames<'a> {
    stacks: &'a Stacks,
    sources: &'a SourceStatistics,
}

impl LineNames<'_> {
    fn table(&self, has_idle_time: bool) -> Table {
        let rows = &self.sources.lines;
        let has_backward = rows.iter().any(|row| row.costs.backward_time > 0);
        // The terminal drops columns from the right, so the least important come last.
        let is_shown = [true, true, has_idle_time, true, has_backward, true];
        let shown = |cells: Vec<String>| {
            cells.into_iter().zip(is_shown).filter(|it| it.1).map(|it| it.0).collect()
        };
        let mut table =
            vec![shown(headings("SOURCE LINE,GPU time,GPU idle,Waiting,Backward,Kernels"))];
        for LineRow { line, callee, costs } in rows.iter().take(ROWS_SHOWN) {
            let times = [costs.idle_time, costs.wait_time, costs.backward_time].map(time_or_dash);
            let first = [format!("  {}", self.with_text(*line)), gpu_time(costs)];
            table.push(shown(
                first.into_iter().chain(times).chain([grouped(costs.work.kernels)]).collect(),
            ));
            table.extend(
                callee.map(|callee| vec![format!("    in {}", self.stacks.frame(callee).name)]),
            );
        }
        table.extend(more(rows.len(), ROWS_SHOWN));
        table
    }

    fn with_text(&self, line: Line) -> String {
        match line {
            Line::User(frame) => match self.stacks.text(frame) {
                Some(text) => format!("{}  {text}", self.place(frame)),
                None if self.stacks.frame(frame).line.is_some() => {
                    format!("{}  ({})", self.place(frame), self.stacks.frame(frame).name)
                }
                None => self.place(frame),
            },
            Line::LibraryCode => Line::LIBRARY_CODE.into(),
            Line::Unknown => timeline::UNKNOWN.into(),
        }
    }

    /// A file is shown with its folder only if another of the user's files has the same name.
    fn place(&self, frame: FrameId) -> String {
        let own = self.stacks.frame(frame);
        let has_namesake = self.sources.lines.iter().any(|row| {
            let Line::User(other) = row.line else { return false };
            let other = self.stacks.frame(other);
            other.file_name() == own.file_name() && other.file != own.file
        });
        let slash = own.file.rmatch_indices('/').nth(usize::from(has_namesake));
        own.place_in(&own.file[slash.map_or(0, |(at, _)| at + 1)..])
    }

    fn gap_sentence(&self, lines: &GapLines, times: &GapTimes) -> String {
        let place = match (lines.sampled, lines.previous_call, lines.next_call) {
            (Some(line), ..) => format!(" at {}", self.place(line)),
            (None, Some(previous), Some(next)) => {
                format!(" between {} and {}", self.place(previous), self.place(next))
            }
            (None, None, Some(next)) => format!(" before {}", self.place(next)),
            (None, _, None) => String::new(),
        };
        let states = [
            ("running", times.running.saturating_sub(times.garbage_collection)),
            ("collecting garbage", times.garbage_collection),
            ("blocked", times.blocked),
        ];
        let notable = states.into_iter().filter(|(_, time)| *time >= times.idle / 20);
        let notable = Vec::from_iter(
            notable.map(|(state, time)| format!("{state} for {}", duration(time as f64))),
        );
        let states = if notable.is_empty() {
            String::new()
        } else {
            format!(" It was {}.", notable.join(" and "))
        };
        let idle = duration(times.idle as f64);
        format!(
            "The GPU waited {idle} in {} for the host{place}.{states}",
            count(times.gaps, "gap")
        )
    }
}

/// A whole path of classes would fill the line, and its end is what tells it from the others.
fn last_two_classes(path: &str) -> &str {
    path.rmatch_indices('.').nth(1).map_or(path, |(dot, _)| &path[dot + 1..])
}

/// `None` if there are no rows.
fn work_table<'a>(
    title: &str,
    rows: impl ExactSizeIterator<Item = (&'a str, &'a Costs)>,
) -> Option<Table> {
    let all = Some(rows.len()).filter(|&all| all > 0)?;
    let mut table = vec![headings(&format!("{title},GPU time,Backward,Kernels"))];
    table.extend(rows.take(ROWS_SHOWN).map(|(name, costs)| {
        vec![
            format!("  {name}"),
            gpu_time(costs),
            time_or_dash(costs.backward_time),
            grouped(costs.work.kernels),
        ]
    }));
    table.extend(more(all, ROWS_SHOWN));
    Some(table)
}

fn gpu_time(costs: &Costs) -> String {
    time_or_dash(costs.work.known_gpu_time().unwrap_or(0))
}

fn time_or_dash(time: u128) -> String {
    if time == 0 { "-".into() } else { duration(time as f64) }
}

/// How the next run or report could say more.
fn hints(stacks: &Stacks, sources: &SourceStatistics, request: &Request) -> Vec<String> {
    let mut hints = Vec::new();
    if !request.pytorch && stacks.has_pytorch() {
        hints.push("Run with --pytorch for GPU time by operator and by module path.".to_owned());
    }
    let gpu_time: u128 = sources.lines.iter().map(|row| row.costs.work.gpu_time).sum();
    let Some(top) = sources.lines.iter().find(|row| 2 * row.costs.work.gpu_time > gpu_time) else {
        return hints;
    };
    let callee = top.callee.map(|callee| stacks.frame(callee));
    let package = callee
        .filter(|callee| callee.kind == FrameKind::Python)
        .and_then(|it| package_of(&it.file));
    let is_native = |frame: FrameId| stacks.frame(frame).kind == FrameKind::Native;
    let lacks_lines = match top.line {
        Line::User(frame) => is_native(frame) && stacks.frame(frame).line.is_none(),
        _ => package.is_none() && callee.is_none_or(|callee| callee.kind == FrameKind::Native),
    };
    if let Some(package) = package.filter(|package| *package != "torch") {
        hints.push(format!(
            "To see the lines inside {package}, add `--user-code /{package}/` to a run or a report."
        ));
    } else if lacks_lines && top.line != Line::Unknown {
        hints
            .push("For the lines of native code, build it with -g and do not strip it.".to_owned());
    }
    hints
}

fn package_of(file: &str) -> Option<&str> {
    Some(file.split_once("-packages/")?.1.split_once('/')?.0)
}
