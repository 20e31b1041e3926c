//! GPU time by stack, for flame graph viewers: `results.pprof` and `results.folded`.
//!
//! Each kernel or copy is one more frame, on top of the stack that launched it. If only one stack launches a
//! kernel, its sampled lines go on top of that. Samples do not say which launch they are from, so they cannot be
//! shared out among several stacks.

mod pprof;

use std::collections::BTreeMap;

use analysis::KernelSource;
use foldhash::HashMap;
use timeline::{CallSite, Event, FrameKind, Paths, SourceFrame, Stacks};

use crate::{Destination, Exporter, FinishedFile, Result, RunContext, RunResults};

pub struct FlameGraph<'a> {
    run: &'a RunContext<'a>,
    destination: Destination,
    file_name: &'static str,
    encode: fn(&[Sample], &RunResults) -> Vec<u8>,
    /// The totals of the GPU's work, by its name and then by its call site.
    totals: HashMap<String, HashMap<CallSite, Total>>,
}

#[derive(Clone, Copy, Default)]
struct Total {
    gpu_time: u64,
    launches: u64,
}

/// All the work that has one name and one stack.
struct Sample<'a> {
    /// From the outermost frame in. The work itself comes after the host's frames, and before any of its own lines.
    frames: Vec<&'a SourceFrame>,
    total: Total,
}

impl<'a> FlameGraph<'a> {
    pub fn pprof(run: &'a RunContext<'a>, destination: Destination) -> Self {
        Self {
            run,
            destination,
            file_name: "results.pprof",
            encode: pprof::encode,
            totals: HashMap::default(),
        }
    }

    pub fn folded(run: &'a RunContext<'a>, destination: Destination) -> Self {
        Self { file_name: "results.folded", encode: folded_lines, ..Self::pprof(run, destination) }
    }
}

impl Exporter for FlameGraph<'_> {
    fn add_event(&mut self, event: &Event, _: &Paths) -> Result<()> {
        let Some(duration) = event.placement().and(event.duration()) else { return Ok(()) };
        let name = self.run.catalog.name(event, self.run.style.names);
        let sites = match self.totals.get_mut(&*name) {
            Some(known) => known,
            None => self.totals.entry(name.into_owned()).or_default(),
        };
        let total = sites.entry(event.site).or_default();
        total.gpu_time = total.gpu_time.saturating_add(duration);
        total.launches += 1;
        Ok(())
    }

    fn takes_hidden_events(&self) -> bool {
        true
    }

    fn finish(self: Box<Self>, results: &RunResults) -> Result<Vec<FinishedFile>> {
        if self.totals.is_empty() {
            return Ok(Vec::new());
        }
        let stacks = &self.run.catalog.stacks;
        let unknown = SourceFrame::unknown();
        let leaf = |name: &str| SourceFrame::named(FrameKind::Operator, name);
        let work =
            BTreeMap::from_iter(self.totals.into_iter().map(|(name, sites)| (leaf(&name), sites)));
        let kernel_sources =
            results.statistics.iter().flat_map(|statistics| &statistics.kernel_sources);
        let mut sampled_kernels = HashMap::<&str, Option<&KernelSource>>::default();
        for kernel in kernel_sources.filter(|kernel| kernel.total.samples() > 0) {
            // With short names, several kernels can share a frame. Such a frame gets `None`, and is not split by line.
            sampled_kernels
                .entry(&kernel.name)
                .and_modify(|only| *only = None)
                .or_insert(Some(kernel));
        }
        let mut samples = Vec::new();
        for (leaf, sites) in &work {
            for (&site, &total) in BTreeMap::from_iter(sites) {
                let mut frames = Vec::from_iter(
                    stacks.frames_of(site).into_iter().map(|frame| stacks.frame(frame)),
                );
                frames
                    .extend((site.is_empty() && self.run.about.request.stacks).then_some(&unknown));
                frames.push(leaf);
                let sample = Sample { frames, total };
                match sampled_kernels
                    .get(&*leaf.name)
                    .copied()
                    .flatten()
                    .filter(|_| sites.len() == 1)
                {
                    Some(kernel) => samples.extend(split_by_line(sample, kernel, stacks)),
                    None => samples.push(sample),
                }
            }
        }
        Ok(vec![self.destination.write(self.file_name, &(self.encode)(&samples, results))?])
    }
}

/// Shares a kernel's time out among its lines, by their samples. The kernel's own frame keeps its launches, and the
/// time of any code that has no line.
fn split_by_line<'a>(
    mut whole: Sample<'a>,
    kernel: &KernelSource,
    stacks: &'a Stacks,
) -> Vec<Sample<'a>> {
    let time = u128::from(whole.total.gpu_time);
    let all_samples = u128::from(kernel.total.samples());
    let mut parts = Vec::new();
    for (&stack, &samples) in &kernel.samples_by_stack {
        let gpu_time =
            ((time * u128::from(samples) / all_samples) as u64).min(whole.total.gpu_time);
        if stack.is_some() && gpu_time > 0 {
            let lines = stacks
                .frames_of(CallSite::of_call(stack))
                .into_iter()
                .map(|frame| stacks.frame(frame));
            let frames = whole.frames.iter().copied().chain(lines).collect();
            parts.push(Sample { frames, total: Total { gpu_time, launches: 0 } });
            whole.total.gpu_time -= gpu_time;
        }
    }
    parts.push(whole);
    parts
}

/// Brendan Gregg's format: a line for each stack, with semicolons between its frames and then its weight. A root frame
/// says what the weight is, and whether the run is whole.
fn folded_lines(samples: &[Sample], results: &RunResults) -> Vec<u8> {
    let root =
        if results.gaps.is_empty() { "GPU time in ns" } else { "GPU time in ns (incomplete)" };
    let label =
        |frame: &&SourceFrame| frame.to_string().replace(';', ",").replace(char::is_control, " ");
    let line = |sample: &Sample| {
        format!(
            "{root};{} {}\n",
            Vec::from_iter(sample.frames.iter().map(label)).join(";"),
            sample.total.gpu_time
        )
    };
    let mut lines = Vec::from_iter(samples.iter().map(line));
    lines.sort();
    lines.concat().into_bytes()
}
