//! The figures of one refresh, and their plain form for output that is no terminal.

use analysis::words::{duration, printable, shortened};
use analysis::{Line, Statistics};
use model::{Kind, Span};
use report::RunReport;
use timeline::Catalog;

const PLAIN_ROWS: usize = 3;
const PLAIN_NAME_WIDTH: usize = 100;
const KERNEL_NAME_WIDTH: usize = 80;
/// No terminal has room for more rows than this.
const MAX_ROWS: usize = 100;

#[derive(Default)]
pub struct Figures {
    pub headline: String,
    /// Each GPU's name, and the share of the time in which it was busy, from 0 to 1.
    pub gpus: Vec<(String, f64)>,
    /// The kernels and the lines are each in the order of their GPU time, the longest first.
    pub kernels: Vec<Row>,
    pub lines: Vec<Row>,
}

pub struct Row {
    pub name: String,
    /// This row's share of the GPU time of all rows, from 0 to 1.
    pub share: f64,
    pub launches_per_second: f64,
}

impl Figures {
    pub fn only(headline: &str) -> Self {
        Self { headline: headline.into(), ..Self::default() }
    }

    pub fn of(RunReport { catalog, statistics, .. }: &RunReport, window: Span) -> Self {
        let length = window.duration().unwrap_or(0).max(1) as f64;
        let activity = statistics.activity.iter().flat_map(|activity| &activity.gpus);
        let gpus = activity.filter_map(|(&agent, gpu)| {
            let name = format!("GPU {} ({})", agent - 1, catalog.gpu(agent)?.product);
            Some((printable(&name), (gpu.busy as f64 / length).min(1.0)))
        });
        let work = statistics
            .categories()
            .filter(|it| matches!(it.category.kind, Kind::Kernel | Kind::GraphLaunch));
        let kernels = work
            .flat_map(|it| it.rows)
            .map(|row| (row.name.to_owned(), row.durations.total, row.durations.count));
        let line_rows = statistics.sources.iter().flat_map(|sources| &sources.lines);
        let lines = line_rows.map(|row| {
            (name_of(row.line, catalog), row.costs.work.gpu_time, row.costs.work.kernels)
        });
        Self {
            headline: headline(statistics, length),
            gpus: gpus.collect(),
            kernels: with_short_kernel_names(rows(kernels.collect(), length)),
            lines: rows(lines.collect(), length),
        }
    }

    pub fn plain_lines(&self) -> String {
        let mut text = format!("{} {}\n", jiff::Zoned::now().strftime("%T"), self.headline);
        for (name, busy) in &self.gpus {
            text += &format!("  busy   {:5.1}%  {name}\n", 100.0 * busy);
        }
        for (kind, rows) in [("kernel", &self.kernels), ("line  ", &self.lines)] {
            for Row { name, share, .. } in rows.iter().take(PLAIN_ROWS) {
                text += &format!(
                    "  {kind} {:5.1}%  {}\n",
                    100.0 * share,
                    shortened(name, PLAIN_NAME_WIDTH)
                );
            }
        }
        text
    }
}

fn headline(statistics: &Statistics, window_ns: f64) -> String {
    let window = duration(window_ns);
    match statistics.lead_loop() {
        Some(main_loop) => {
            let [median, p99] =
                [50, 99].map(|percent| duration(main_loop.durations.percentile(percent) as f64));
            format!(
                "{:.1} steps a second (median {median}, P99 {p99}) in the last {window}",
                1e9 / main_loop.durations.mean()
            )
        }
        None if statistics.work.groups.is_empty() => format!("No GPU work in the last {window}"),
        None => {
            format!("No steps were found in the last {window}. A longer --window may show them")
        }
    }
}

fn name_of(line: Line, catalog: &Catalog) -> String {
    match line {
        Line::User(frame) => {
            let place = catalog.stacks.frame(frame).short_place();
            format!("{place}  {}", catalog.stacks.text(frame).unwrap_or_default())
        }
        Line::LibraryCode => Line::LIBRARY_CODE.into(),
        Line::Unknown => timeline::UNKNOWN.into(),
    }
}

/// Takes each row's name, GPU time and launches.
fn rows(mut totals: Vec<(String, u128, u64)>, window_ns: f64) -> Vec<Row> {
    totals.retain(|&(_, time, _)| time > 0);
    totals.sort_by_key(|&(_, time, _)| std::cmp::Reverse(time));
    let all_time: u128 = totals.iter().map(|(_, time, _)| time).sum();
    let row = |(name, time, launches): (String, u128, u64)| Row {
        name: printable(&name),
        share: time as f64 / all_time as f64,
        launches_per_second: launches as f64 * 1e9 / window_ns,
    };
    totals.into_iter().take(MAX_ROWS).map(row).collect()
}

/// Shortens kernel names as the summary does. The screen would otherwise cut a template's name off before the part that
/// tells it from others.
fn with_short_kernel_names(rows: Vec<Row>) -> Vec<Row> {
    let names = Vec::from_iter(rows.iter().map(|row| row.name.as_str()));
    let short_names = filter::shortened_apart(&names, KERNEL_NAME_WIDTH);
    rows.into_iter().zip(short_names).map(|(row, name)| Row { name, ..row }).collect()
}
