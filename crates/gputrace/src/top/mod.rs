//! `gputrace top`: what a run that is going on has done in the last few seconds.

mod figures;
mod screen;

use std::io::IsTerminal;
use std::path::Path;
use std::time::{Duration, Instant};

use capture::{Capture, Run, RunTail};
use figures::Figures;
use job::{Options, Output};
use model::{Collection, NameStyle, Span};
use screen::Screen;
use tempfile::TempDir;
use timeline::{Source, View};

use crate::failure::{Failure, Result};
use crate::seal::Sealer;
use crate::server::{self, LiveRun, excerpt};
use crate::{display, report_command};

const REFRESH_PERIOD: Duration = Duration::from_secs(1);
const DEFAULT_WINDOW_NS: u64 = 3_000_000_000;
/// Calls from this long before the window are read too, since their kernels may run in it.
const QUEUE_TIME_NS: u64 = 1_000_000_000;

/// Returns the exit status.
pub fn top(target: &Path, refreshes: Option<u64>, options: &Options) -> Result<u8> {
    let mut runs = Vec::from_iter(server::find_live_runs(target)?.into_iter().map(WatchedRun::new));
    let stored = report_command::stored_output(&runs[0].live.capture, runs[0].index)?;
    let output = Output {
        step_range: options.step_range.clone().or(stored.step_range),
        names: if options.truncate_kernels == Some(true) { NameStyle::Short } else { stored.names },
        ..Output::default()
    };
    let window_ns = options.window.map_or(DEFAULT_WINDOW_NS, |length| length.0);
    let title = runs[0].live.capture.manifest.command.join(" ");
    let mut screen = std::io::stdout().is_terminal().then(Screen::open).transpose()?;
    for refresh in 1.. {
        let next_refresh = Instant::now() + REFRESH_PERIOD;
        runs.retain(|run| run.live.is_alive());
        if runs.is_empty() {
            drop(screen);
            display::say("the run has ended");
            break;
        }
        let figures = measure(&mut runs, window_ns, &output)?;
        let is_last = refreshes == Some(refresh);
        let goes_on = match &mut screen {
            Some(screen) => screen.show_until(&title, &figures, next_refresh)?,
            None => {
                let has_reader = display::try_stdout(&figures.plain_lines());
                if has_reader && !is_last {
                    std::thread::sleep(next_refresh.saturating_duration_since(Instant::now()));
                }
                has_reader
            }
        };
        if is_last || !goes_on {
            break;
        }
    }
    Ok(0)
}

fn measure(runs: &mut [WatchedRun], window_ns: u64, output: &Output) -> Result<Figures> {
    let (_folders, captures): (Vec<_>, Vec<_>) =
        runs.iter_mut().filter_map(|run| run.excerpt(window_ns)).unzip();
    if captures.is_empty() {
        let stands_by = runs.iter().all(|run| run.live.recording_since().is_none());
        return Ok(Figures::only(if stands_by {
            "Standing by. `gputrace start` begins recording."
        } else {
            "Waiting for records."
        }));
    }
    let source = Source::merged(&captures).map_err(Failure::bad_input)?;
    let Run { start, end, .. } = source.manifest.runs[0];
    let window = Span { start: end.saturating_sub(window_ns).max(start), end };
    let report =
        excerpt::analyse(&source, output, View { window: Some(window), ..View::default() })?;
    Ok(Figures::of(&report, window))
}

struct WatchedRun {
    live: LiveRun,
    /// The index in the manifest of the run that is going on.
    index: usize,
    tail: RunTail,
    sealer: Sealer,
}

impl WatchedRun {
    fn new(live: LiveRun) -> Self {
        let index = live.capture.manifest.runs.len() - 1;
        let tail = RunTail::new(&live.capture.run_path(index));
        let age = live.now().saturating_sub(live.capture.manifest.runs[index].start);
        Self { sealer: Sealer::new(host::now().saturating_sub(age)), live, index, tail }
    }

    /// A temporary capture of the run's last seconds. `None` if there is nothing to show at present.
    fn excerpt(&mut self, window_ns: u64) -> Option<(TempDir, Capture)> {
        let end = self.live.now().saturating_sub(excerpt::DELIVERY_LAG_NS);
        let start = end
            .saturating_sub(window_ns.saturating_add(QUEUE_TIME_NS))
            .max(self.live.recording_since()?);
        let span = Some(Span { start, end }).filter(|_| start < end)?;
        // The launcher may have deleted a segment before it was read. A new reader starts from the tombstone.
        let copied = self.copy(span).or_else(|_| {
            self.tail = RunTail::new(&self.live.capture.run_path(self.index));
            self.copy(span)
        });
        copied.ok()
    }

    fn copy(&mut self, span: Span) -> Result<(TempDir, Capture)> {
        self.tail
            .poll()
            .and_then(|()| self.tail.forget_before(span.start))
            .map_err(Failure::tool)?;
        let live_run = &self.live.capture.manifest.runs[self.index];
        let mut run = excerpt::window_of(live_run, span);
        // A window would leave out the work that runs in it and was launched before it.
        run.request.collection = match &live_run.request.collection {
            Collection::Controlled => Collection::Always,
            other => other.clone(),
        };
        let (folder, mut capture) =
            excerpt::temporary_capture(&self.live.capture, &mut self.tail, run)?;
        self.sealer.seal(&mut capture, 0, |_| true).map_err(Failure::tool)?;
        Ok((folder, capture))
    }
}
