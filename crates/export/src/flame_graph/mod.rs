//! GPU time by stack, for flame graph viewers: `results.pprof` and `results.folded`.
//!
//! Each kernel or copy is one more frame, on top of the stack that launched it.

mod pprof;

use std::collections::BTreeMap;

use foldhash::HashMap;
use timeline::{CallSite, Event, FrameKind, Paths, SourceFrame};

use crate::{Destination, Exporter, FinishedFile, Result, RunContext, RunResults};

pub struct FlameGraph<'a> {
    run: &'a RunContext<'a>,
    destination: Destination,
    file_name: &'static str,
    encode: fn(&[Sample], &RunResults) -> Vec<u8>,
    /// By the work's name, and then by its site.
    totals: HashMap<String, HashMap<CallSite, Total>>,
}

#[derive(Clone, Copy, Default)]
struct Total {
    gpu_time: u64,
    launches: u64,
}

/// All the work that has one name and one stack.
struct Sample<'a> {
    /// From the outermost frame in. The last is the work itself.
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
        let mut samples = Vec::new();
        for (leaf, sites) in &work {
            for (&site, &total) in BTreeMap::from_iter(sites) {
                let mut frames = Vec::from_iter(
                    stacks.frames_of(site).into_iter().map(|frame| stacks.frame(frame)),
                );
                frames
                    .extend((site.is_empty() && self.run.about.request.stacks).then_some(&unknown));
                frames.push(leaf);
                samples.push(Sample { frames, total });
            }
        }
        Ok(vec![self.destination.write(self.file_name, &(self.encode)(&samples, results))?])
    }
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
