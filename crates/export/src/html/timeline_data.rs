//! The timeline, as the page's `blocks.js` reads it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use analysis::{Gap, Statistics, StepStatistics};
use model::Span;
use serde_json::{Value, json};
use timeline::Paths;

use super::blocks::{Block, LoggedBlocks, Names};
use super::budget::{BLOCK_BYTES, Budget, NAME_BYTES, cut, embedded};
use super::detail::{Drawing, Drawn};
use super::lanes::{Lanes, Track};
use super::links::Links;
use super::sites::Sites;
use crate::{Result, RunContext};

const LONGEST_LABEL: usize = 200;

pub fn timeline(
    run: &RunContext,
    paths: &Paths,
    statistics: &Statistics,
    LoggedBlocks { spool, unfinished, mut lanes, mut names }: LoggedBlocks,
    links: &mut Links,
) -> Result<Value> {
    let mut drawing = Drawing::new(statistics);
    let mut events = spool.read()?;
    while let Some(block) = events.next_item()? {
        drawing.add_event(block);
    }
    unfinished.iter().for_each(|&block| drawing.add_in_detail(block));
    if let Some(steps) = &statistics.steps {
        add_gaps(&mut drawing, steps, &mut lanes, &mut names);
        add_steps(&mut drawing, steps, &mut lanes);
    }

    let mut encoder = Encoder {
        origin: run.about.start,
        paths,
        names: &names,
        links,
        sites: Sites::new(&run.catalog.stacks),
        used_names: BTreeMap::new(),
        used_paths: BTreeMap::new(),
        name_budget: Budget(NAME_BYTES),
        path_budget: Budget(NAME_BYTES),
    };
    encoder.reserve_room_for_detail(&drawing);
    let mut order = Vec::from_iter(0..lanes.all.len());
    order.sort_by_key(|&lane| lanes.all[lane]);
    // A run with very long times and many stacks needs more bytes for each block than most, so blocks are joined until
    // they fit.
    let encoded_lanes = loop {
        let encoded = Value::from_iter(order.iter().map(|&index| {
            let mut lane = lanes.all[index].describe(run.catalog);
            lane["blocks"] = encoder.lane(lanes.all[index].track, &drawing.lanes[index]);
            lane
        }));
        if embedded(&encoded).len() <= BLOCK_BYTES || !drawing.coarsen() {
            break encoded;
        }
    };
    let since_origin = |time: u64| time.saturating_sub(run.about.start);
    let unfinished =
        unfinished.iter().map(|block| order.iter().position(|&lane| lane == block.lane as usize));
    let detailed_steps = drawing.detailed_steps.iter().map(|step| {
        json!({ "number": step.number, "start": since_origin(step.span.start), "end": since_origin(step.span.end), "isCut": step.is_cut })
    });
    Ok(json!({
        "lanes": encoded_lanes, "unfinishedLanes": Vec::from_iter(unfinished), "detailedSteps": Vec::from_iter(detailed_steps),
        "names": encoder.used_names, "paths": encoder.used_paths, "stacks": encoder.sites.data(),
        "resolution": drawing.resolution, "leftOut": lanes.left_out,
    }))
}

/// A gap is named after the id and the description of its cause.
fn add_gaps(drawing: &mut Drawing, steps: &StepStatistics, lanes: &mut Lanes, names: &mut Names) {
    let mut gaps = Vec::from_iter(steps.gaps.iter().flat_map(|gaps| gaps.iter()));
    gaps.sort_by_key(|gap| gap.start);
    for &Gap { length, start, process, cause, site } in gaps {
        if let Some(lane) =
            lanes.place(Track::Idle { process }, Span { start, end: start + length })
        {
            let name = names.index(&format!("{}: {}", cause.id(), cause.description()));
            drawing.add_derived(Block { lane, start, length, name, site, ..Block::default() });
        }
    }
}

/// A step's block has the step's number in place of a name.
fn add_steps(drawing: &mut Drawing, steps: &StepStatistics, lanes: &mut Lanes) {
    for (number, step) in (1u32..).zip(steps.lead_loop().map_or(&[][..], |lead| &lead.steps)) {
        // Steps that ranges mark can overlap on the GPU, but they still share one lane.
        let Some(lane) = lanes.place(Track::Steps, Span::instant(0)) else { return };
        drawing.add_derived(Block {
            lane,
            start: step.start,
            length: step.duration,
            name: number,
            ..Block::default()
        });
    }
}

/// Turns blocks into numbers, and gathers the names, paths and stacks that those refer to.
struct Encoder<'a, 'links> {
    origin: u64,
    paths: &'a Paths,
    names: &'a Names,
    links: &'a mut Links<'links>,
    sites: Sites<'a>,
    /// A name is a text, or for GPU work that the page lists, the number of the kernel.
    used_names: BTreeMap<u32, Value>,
    /// Each path's parent, and its own name.
    used_paths: BTreeMap<u32, Value>,
    name_budget: Budget,
    path_budget: Budget,
}

impl Encoder<'_, '_> {
    /// Gives the detailed steps their stacks and names first, since the room for those may run out.
    fn reserve_room_for_detail(&mut self, drawing: &Drawing) {
        for step in &drawing.detailed_steps {
            let mut blocks = Vec::from_iter(
                drawing.lanes.iter().flatten().filter(|it| step.span.contains(it.span.start)),
            );
            blocks.sort_by_key(|block| Reverse(block.busy));
            for block in blocks {
                self.sites.number(block.longest.site, self.links);
                self.path(block.longest.path);
            }
        }
    }

    fn lane(&mut self, track: Track, blocks: &[Drawn]) -> Value {
        let mut previous_start = self.origin;
        let mut encoded = Vec::new();
        for &Drawn { longest, span, events, busy, .. } in blocks {
            let since_previous = span.start.wrapping_sub(previous_start).cast_signed();
            previous_start = span.start;
            let name = match track {
                Track::Steps => longest.name,
                _ => self.name(longest.name, matches!(track, Track::Stream { .. })),
            };
            let site = self.sites.number(longest.site, self.links);
            let mut numbers = vec![
                span.end - span.start,
                name.into(),
                site as u64,
                self.path(longest.path).into(),
                events,
            ];
            if events > 1 {
                numbers.push(busy);
            } else if let Some(call) = longest.call {
                numbers.extend([self.name(call.name, false).into(), call.lead, call.length]);
            }
            encoded.push(Value::from_iter(
                [since_previous.into()].into_iter().chain(numbers.into_iter().map(Value::from)),
            ));
        }
        encoded.into()
    }

    /// Returns 0 if the page has no room for the name.
    fn name(&mut self, index: u32, is_of_work: bool) -> u32 {
        if index == 0 || self.used_names.contains_key(&index) {
            return index;
        }
        let text = &self.names.all[index as usize];
        let kernel = self.links.kernel(text).filter(|_| is_of_work);
        let entry = kernel.map_or_else(|| cut(text, LONGEST_LABEL).into(), Value::from);
        if kernel.is_none() && !self.name_budget.spend(&json!([index, entry])) {
            return 0;
        }
        self.used_names.insert(index, entry);
        index
    }

    /// Returns the path, or the nearest one around it that the page has room for.
    fn path(&mut self, path: u32) -> u32 {
        if path == Paths::OUTSIDE || self.used_paths.contains_key(&path) {
            return path;
        }
        let own = self.paths.get(path);
        let parent = self.path(own.parent);
        let entry = json!([parent, cut(&own.name, LONGEST_LABEL)]);
        if parent != own.parent || !self.path_budget.spend(&json!([path, entry])) {
            return parent;
        }
        self.used_paths.insert(path, entry);
        path
    }
}
