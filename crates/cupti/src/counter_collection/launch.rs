//! Deciding how each launch is to run, and what is left to do when it returns.
//!
//! The profiler names a range only by its position, so values are matched to launches by order. A
//! GPU's lock is held from the entry of a launch to its exit, to keep the two orders the same.

use std::sync::Arc;

use backend::{CounterChoice, Dispatch, DispatchChooser, Verdict};
use model::LossCause;

use super::gpu::{Gpu, ProcessState};
use super::results::CountedKernel;
use super::sass_metrics;
use crate::error::Result;
use crate::graphs::Contents;
use crate::subscriber::DriverCall;

/// Why a graph's kernels cannot be counted.
///
/// The driver chains a graph's kernels to each other, unless kernel replay is running while it builds the
/// graph. Replay then never runs the chained ones, and the program gets wrong results. So only a graph that
/// was built under replay is ever counted. Patching has the same rule, since it would miss the chained kernels.
#[derive(Clone, Copy, PartialEq)]
pub enum WhyNotCounted {
    Conditional,
    Unlisted,
    BuiltDuringCapture,
    BuiltBesideCommunication,
    /// Counting had not started, or wanted none of the kernels that the graph had then.
    BuiltUnprepared,
    DisabledNode,
    RangesMismatched,
}

impl WhyNotCounted {
    fn describe(self) -> &'static str {
        match self {
            Self::Conditional => {
                "it has conditional nodes, which CUPTI cannot replay. The trace shows a loop's kernels only once"
            }
            Self::Unlisted => "the driver would not list its kernels",
            Self::BuiltDuringCapture => "it was built while a stream was being captured",
            Self::BuiltBesideCommunication => {
                "it was built while a communication kernel was running"
            }
            Self::BuiltUnprepared => "none of its kernels was to be counted when it was built",
            Self::DisabledNode => {
                "it has a disabled node, which breaks this CUPTI's profiler. CUPTI 13.0 can count it: \
                 name that with --cupti PATH"
            }
            Self::RangesMismatched => "the profiler measured another number of kernels than it has",
        }
    }
}

/// What to do when the driver call that is in progress returns, if it succeeds.
pub enum AtExit {
    Nothing,
    Uncounted(LossCause),
    /// The kernel made a range, if the profiler was running.
    Measured(Option<CountedKernel>),
    GraphMeasured {
        kernels: Vec<CountedKernel>,
        transfers: usize,
    },
    /// The launch runs patched kernels. Each has its name here, once for each time that it runs.
    Patched {
        kernels: Vec<String>,
        choice: Arc<CounterChoice>,
    },
    /// The launch was allowed to run beside others. `was_wanted` says that it would otherwise have been counted.
    Concurrent {
        was_wanted: bool,
    },
    GraphBuilt(Option<WhyNotCounted>),
}

/// Prepares the profiler at the entry of a call that launches work or builds a graph. The GPU is locked.
pub struct CallPlanner<'a> {
    pub shared: &'a ProcessState,
    pub call: &'a DriverCall,
    pub gpu: &'a mut Gpu,
    pub device: u32,
    pub chip: String,
    pub chooser: &'a dyn DispatchChooser,
    /// Starting or stopping the profiler would invalidate a capture on any stream.
    pub is_during_capture: bool,
}

impl CallPlanner<'_> {
    pub fn kernel(mut self) -> Result<AtExit> {
        let name = self.call.kernel_name().to_string_lossy();
        let context = self.call.context;
        self.gpu.call_begins(&name);
        Ok(match self.choose(&name, false) {
            Verdict::Avoid { wanted } => self.run_concurrently(wanted)?,
            Verdict::Skip => {
                self.gpu.expect_unwanted_kernel(context).map(|()| AtExit::Measured(None))?
            }
            Verdict::Count(_) if self.is_during_capture => {
                AtExit::Uncounted(LossCause::LaunchedDuringCapture)
            }
            Verdict::Count(_) if !self.gpu.make_serial(context)? => {
                AtExit::Uncounted(LossCause::CommunicationSkipped)
            }
            Verdict::Count(choice) => {
                self.gpu.start_for_kernel(context, &choice)?;
                if sass_metrics::are_needed_for(&choice.counters) {
                    return Ok(AtExit::Patched { kernels: vec![name.into_owned()], choice });
                }
                let set = self.gpu.set_of(&choice, choice.group);
                AtExit::Measured(Some(CountedKernel {
                    correlation: self.call.correlation,
                    set,
                    position: None,
                }))
            }
        })
    }

    /// If a graph is being updated, `earlier_reason` says why it could not be counted before. An update cannot cure that.
    pub fn build_graph(
        self,
        contents: Option<Contents>,
        earlier_reason: Option<WhyNotCounted>,
    ) -> Result<AtExit> {
        let blocked = |reason| Ok(AtExit::GraphBuilt(Some(reason)));
        if let Some(reason) = earlier_reason {
            return blocked(reason);
        }
        let contents = match countable(contents) {
            Ok(contents) => contents,
            Err(reason) => return blocked(reason),
        };
        let names = enabled_kernel_names(&contents).unwrap_or_default();
        let first_wanted =
            names.iter().find_map(|name| Some((name, self.choose(name, true).choice()?.clone())));
        let Some((name, choice)) = first_wanted else {
            return blocked(WhyNotCounted::BuiltUnprepared);
        };
        if self.is_during_capture {
            return blocked(WhyNotCounted::BuiltDuringCapture);
        }
        self.gpu.call_begins(name);
        if !self.gpu.make_serial(self.call.context)? {
            return blocked(WhyNotCounted::BuiltBesideCommunication);
        }
        self.gpu.start_for_graph(
            self.call.context,
            &choice,
            contents.kernels.len() + contents.transfers,
        )?;
        Ok(AtExit::GraphBuilt(None))
    }

    /// A graph's kernels are counted all together or not at all, and only under kernel replay.
    pub fn graph(
        mut self,
        contents: Option<Contents>,
        reason: Option<WhyNotCounted>,
    ) -> Result<AtExit> {
        let ProcessState { client, results, .. } = self.shared;
        let DriverCall { context, correlation, .. } = *self.call;
        let names = contents.as_ref().and_then(enabled_kernel_names).unwrap_or_default();
        self.gpu.call_begins(names.first().map_or("a graph", String::as_str));
        self.gpu.expect_unwanted_graph(context)?;
        let has_disabled_node = contents
            .as_ref()
            .is_some_and(|contents| contents.kernels.iter().any(|kernel| !kernel.is_enabled));
        let would_break_profiler =
            has_disabled_node && !client.version.counts_around_disabled_nodes();
        if would_break_profiler {
            self.gpu.suspend_serial_tracing(context)?;
        }

        let verdicts = Vec::from_iter(names.iter().map(|name| self.choose(name, false)));
        let choice = verdicts.iter().find_map(Verdict::choice);
        if verdicts.iter().any(|verdict| matches!(verdict, Verdict::Avoid { .. })) {
            let is_wanted = |verdict: &Verdict| matches!(verdict, Verdict::Avoid { wanted: true });
            return self.run_concurrently(choice.is_some() || verdicts.iter().any(is_wanted));
        }
        if !client.pauses.keeps(correlation) {
            return Ok(AtExit::Nothing);
        }
        // The kernels that cannot be listed may be wanted, whatever is said of the others.
        let contents = match countable(contents) {
            Ok(contents) => contents,
            Err(reason) => return Ok(self.uncounted_graph(reason)),
        };
        let Some(choice) = choice else { return Ok(AtExit::Nothing) };
        if let Some(reason) = reason {
            return Ok(self.uncounted_graph(reason));
        }
        if would_break_profiler {
            return Ok(self.uncounted_graph(WhyNotCounted::DisabledNode));
        }
        if self.is_during_capture {
            return Ok(AtExit::Uncounted(LossCause::LaunchedDuringCapture));
        }
        if !self.gpu.make_serial(context)? {
            return Ok(AtExit::Uncounted(LossCause::CommunicationSkipped));
        }

        self.gpu.start_for_graph(context, choice, contents.kernels.len() + contents.transfers)?;
        results.expect_graph(correlation);
        if sass_metrics::are_needed_for(&choice.counters) {
            return Ok(AtExit::Patched { kernels: names, choice: Arc::clone(choice) });
        }
        let kernels = (0..).zip(&verdicts).map(|(position, verdict)| {
            let own = verdict.choice().filter(|own| own.counters == choice.counters);
            let set = self.gpu.set_of(choice, own.unwrap_or(choice).group);
            CountedKernel { correlation, set, position: Some(position) }
        });
        Ok(AtExit::GraphMeasured { kernels: kernels.collect(), transfers: contents.transfers })
    }

    /// A retired way of launching gives no name, so its kernels cannot be chosen.
    pub fn legacy(self) -> Result<AtExit> {
        self.gpu.expect_unwanted_graph(self.call.context)?;
        if !self.shared.client.pauses.keeps(self.call.correlation) {
            return Ok(AtExit::Nothing);
        }
        let message = "kernels launched with cuLaunch, cuLaunchGrid or on several GPUs at once get no counters";
        self.shared.client.warn(message.into());
        Ok(AtExit::Uncounted(LossCause::GraphNotCounted))
    }

    fn choose(&self, mangled_name: &str, foreseen: bool) -> Verdict {
        self.chooser.choose(&Dispatch {
            foreseen,
            mangled_name,
            device: self.device,
            chip: &self.chip,
        })
    }

    fn run_concurrently(&mut self, was_wanted: bool) -> Result<AtExit> {
        self.gpu.make_concurrent(self.call.context).map(|()| AtExit::Concurrent { was_wanted })
    }

    fn uncounted_graph(&self, reason: WhyNotCounted) -> AtExit {
        report_uncounted_graph(self.shared, reason);
        AtExit::Uncounted(LossCause::GraphNotCounted)
    }
}

pub fn report_uncounted_graph(shared: &ProcessState, reason: WhyNotCounted) {
    shared.client.warn(format!("a graph gets no counters, because {}", reason.describe()));
}

/// Returns the graph if every kernel that it will run is known by name.
fn countable(contents: Option<Contents>) -> std::result::Result<Contents, WhyNotCounted> {
    let contents = contents.ok_or(WhyNotCounted::Unlisted)?;
    if contents.has_conditions {
        return Err(WhyNotCounted::Conditional);
    }
    if contents.enabled_kernels().any(|kernel| kernel.name.is_none()) {
        return Err(WhyNotCounted::Unlisted);
    }
    Ok(contents)
}

fn enabled_kernel_names(contents: &Contents) -> Option<Vec<String>> {
    let names = contents
        .enabled_kernels()
        .map(|kernel| Some(kernel.name.as_ref()?.to_string_lossy().into_owned()));
    names.collect()
}
