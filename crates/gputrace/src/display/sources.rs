//! The part of the summary that comes from stacks: the lines that cost most, and PyTorch's operators and modules.

use analysis::words::duration;
use analysis::{Costs, Line, LineRow, SourceStatistics, Statistics};
use export::text_table::{TextTable, headings, more};
use model::Request;
use timeline::{FrameId, FrameKind, Stacks};

use super::document::Block;
use super::grouped;
use super::summary::rows_shown;

pub fn blocks(
    stacks: &Stacks,
    statistics: &Statistics,
    request: &Request,
    is_short: bool,
) -> Vec<Block> {
    let Some(sources) = statistics.sources.as_ref().filter(|sources| !sources.lines.is_empty())
    else {
        return Vec::new();
    };
    let most_rows = rows_shown(is_short);
    let names = LineNames { stacks, sources };
    let has_code = request.imported.as_ref().is_none_or(|import| !import.lacks_python);
    let mut tables = Vec::from_iter(has_code.then(|| names.table(statistics, most_rows, is_short)));
    // Without `--pytorch` only the operators of the backward pass are known, which would give a false picture.
    if request.pytorch {
        let operators = sources.operators.iter().map(|row| (row.name.as_str(), &row.costs));
        tables.extend(work_table("OPERATOR", operators, most_rows));
    }
    if request.pytorch || !is_short {
        let modules = sources.modules.iter().map(|row| {
            (if request.pytorch { row.path() } else { last_two_classes(row.path()) }, &row.costs)
        });
        tables.extend(work_table("MODULE", modules, most_rows));
    }
    tables.into_iter().map(Block::SourceTable).collect()
}

struct LineNames<'a> {
    stacks: &'a Stacks,
    sources: &'a SourceStatistics,
}

impl LineNames<'_> {
    /// A short table of a program with steps leaves out the idle time of start-up, which would outweigh the rest.
    fn table(&self, statistics: &Statistics, most_rows: usize, is_short: bool) -> TextTable {
        let is_steady = is_short && statistics.lead_loop().is_some();
        let idle_time =
            |costs: &Costs| if is_steady { costs.steady_idle_time } else { costs.idle_time };
        let rows = self.sources.ranked_lines(is_steady);
        let has_backward = rows.iter().any(|row| row.costs.backward_time > 0);
        // The terminal drops columns from the right, so the least important come last.
        let is_shown = [true, true, statistics.activity.is_some(), true, has_backward, true];
        let shown = |cells: Vec<String>| {
            cells.into_iter().zip(is_shown).filter(|it| it.1).map(|it| it.0).collect()
        };
        let idle = if is_steady { "Steady idle" } else { "GPU idle" };
        let mut table =
            vec![shown(headings(&format!("SOURCE LINE,GPU time,{idle},Waiting,Backward,Kernels")))];
        for LineRow { line, callee, costs } in rows.iter().take(most_rows) {
            let times = [idle_time(costs), costs.wait_time, costs.backward_time].map(time_or_dash);
            let first = [format!("  {}", self.with_text(*line)), gpu_time(costs)];
            table.push(shown(
                first.into_iter().chain(times).chain([grouped(costs.work.kernels)]).collect(),
            ));
            table.extend(
                callee.map(|callee| vec![format!("    in {}", self.stacks.frame(callee).name)]),
            );
        }
        table.extend(more(rows.len(), most_rows));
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
}

/// Shortens a module's path. The whole path of classes would fill the line, and its end is what tells it from the
/// others.
fn last_two_classes(path: &str) -> &str {
    path.rmatch_indices('.').nth(1).map_or(path, |(dot, _)| &path[dot + 1..])
}

/// The table of operators or of modules. `None` if there are no rows.
fn work_table<'a>(
    title: &str,
    rows: impl ExactSizeIterator<Item = (&'a str, &'a Costs)>,
    most_rows: usize,
) -> Option<TextTable> {
    let all = Some(rows.len()).filter(|&all| all > 0)?;
    let mut table = vec![headings(&format!("{title},GPU time,Backward,Kernels"))];
    table.extend(rows.take(most_rows).map(|(name, costs)| {
        vec![
            format!("  {name}"),
            gpu_time(costs),
            time_or_dash(costs.backward_time),
            grouped(costs.work.kernels),
        ]
    }));
    table.extend(more(all, most_rows));
    Some(table)
}

fn gpu_time(costs: &Costs) -> String {
    time_or_dash(costs.work.known_gpu_time().unwrap_or(0))
}

fn time_or_dash(time: u128) -> String {
    if time == 0 { "-".into() } else { duration(time as f64) }
}

/// How the next run or report could say more.
pub fn hints(stacks: &Stacks, sources: &SourceStatistics, request: &Request) -> Vec<String> {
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
