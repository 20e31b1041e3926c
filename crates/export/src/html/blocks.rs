//! The events that the timeline draws, set aside until the run's steps are known.
//!
//! A long run has far more events than a page can hold, and only its steps say which of them deserve full detail.

use foldhash::HashMap;
use model::{Body, Span};
use serde::{Deserialize, Serialize};
use timeline::{CallSite, Event, OTHER_NAMES, Spill, Spool, Tally};

use super::lanes::{Lanes, Track};
use crate::{Result, RunContext};

/// Ranges can have a new name at every step, so names stop being told apart once they take this much memory.
const MOST_NAME_BYTES: usize = 16 << 20;
/// The GPU's queue is far shorter than this, so a launch is still remembered when its kernel starts.
const REMEMBERED_CALLS: usize = 1 << 16;

/// One event on the timeline. Names are indices into [`Names`].
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Block {
    pub lane: u32,
    pub start: u64,
    pub length: u64,
    pub name: u32,
    pub site: CallSite,
    /// A range's own path, or the path in which a call was made or work was issued.
    pub path: u32,
    pub call: Option<IssuingCall>,
}

/// The call that issued some GPU work.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct IssuingCall {
    /// The call's name, or 0 if the timeline does not show the call.
    pub name: u32,
    /// How long before the work the call began.
    pub lead: u64,
    pub length: u64,
}

/// The distinct names of the blocks. The name with index 0 stands for all the names that did not fit.
pub struct Names {
    pub all: Vec<String>,
    indices: HashMap<String, u32>,
    bytes: usize,
}

impl Names {
    pub fn index(&mut self, name: &str) -> u32 {
        if let Some(&known) = self.indices.get(name) {
            return known;
        }
        if self.bytes + name.len() > MOST_NAME_BYTES {
            return 0;
        }
        self.bytes += 2 * (name.len() + size_of::<String>());
        let index = self.all.len() as u32;
        self.all.push(name.to_owned());
        self.indices.insert(name.to_owned(), index);
        index
    }
}

/// What is needed to draw a stream's work that never finished.
#[derive(Default)]
struct StreamEnd {
    busy_until: u64,
    /// The earliest work with no times, unless the stream has run something that was issued after it.
    first_untimed: Option<Event>,
}

pub struct BlockLog<'a> {
    run: &'a RunContext<'a>,
    spool: Spool<Block>,
    lanes: Lanes,
    names: Names,
    /// The names of the catalog's kernels and functions, once they are known. Looking a long name up is slow.
    kernel_names: Vec<Option<u32>>,
    function_names: Vec<Option<u32>>,
    /// The ids and names of the latest calls, each at its id modulo the length.
    recent_calls: Vec<(u64, u32)>,
    /// Where each stream's work has got to, by the stream's id.
    stream_ends: HashMap<u32, StreamEnd>,
}

pub struct LoggedBlocks {
    /// The blocks, in the order of their starts.
    pub spool: Spool<Block>,
    /// The first work on each stream that hung or faulted. It is drawn up to the end of the run.
    pub unfinished: Vec<Block>,
    pub lanes: Lanes,
    pub names: Names,
}

impl<'a> BlockLog<'a> {
    pub fn new(run: &'a RunContext<'a>) -> Self {
        Self {
            run,
            spool: Spill::new(run.spill_folder).spool(),
            lanes: Lanes::default(),
            names: Names { all: vec![OTHER_NAMES.into()], indices: HashMap::default(), bytes: 0 },
            kernel_names: vec![None; run.catalog.kernels.len()],
            function_names: vec![None; run.catalog.functions.len()],
            recent_calls: vec![(0, 0); REMEMBERED_CALLS],
            stream_ends: HashMap::default(),
        }
    }

    #[inline]
    pub fn add(&mut self, event: &Event) -> Result<()> {
        if event.hidden {
            return Ok(());
        }
        if let Some(placement) = event.placement() {
            self.note_work(event, placement.stream);
        }
        let Some(block) = event.times().and_then(|span| self.block(event, span)) else {
            return Ok(());
        };
        if matches!(event.body, Body::Call(_)) {
            self.recent_calls[event.id as usize % REMEMBERED_CALLS] = (event.id, block.name);
        }
        Ok(self.spool.push(&block)?)
    }

    #[inline]
    fn note_work(&mut self, work: &Event, stream: u32) {
        let end = self.stream_ends.entry(stream).or_default();
        match work.times() {
            Some(span) => {
                end.busy_until = end.busy_until.max(span.end);
                end.first_untimed.take_if(|untimed| untimed.issued_at < work.issued_at);
            }
            None => _ = end.first_untimed.get_or_insert_with(|| work.clone()),
        }
    }

    #[inline]
    fn block(&mut self, event: &Event, span: Span) -> Option<Block> {
        let lane = self.lanes.place(Track::of(event)?, span)?;
        let has_call = event.placement().is_some() && event.issued_at != 0;
        let call = has_call.then(|| {
            let (id, name) = self.recent_calls[event.id as usize % REMEMBERED_CALLS];
            IssuingCall {
                name: if id == event.id { name } else { 0 },
                lead: span.start.saturating_sub(event.issued_at),
                length: event.returned_at.saturating_sub(event.issued_at),
            }
        });
        let name = self.name(event);
        Some(Block {
            lane,
            start: span.start,
            length: span.end - span.start,
            name,
            site: event.site,
            path: event.path,
            call,
        })
    }

    #[inline]
    fn name(&mut self, event: &Event) -> u32 {
        let cached = match &event.body {
            Body::Kernel(kernel) if event.new_name().is_none() => {
                &mut self.kernel_names[kernel.symbol as usize]
            }
            Body::Call(call) => &mut self.function_names[call.function as usize],
            _ => &mut None,
        };
        *cached.get_or_insert_with(|| {
            self.names.index(&self.run.catalog.name(event, self.run.style.names))
        })
    }

    pub fn finish(mut self, tally: &Tally) -> LoggedBlocks {
        let mut unfinished = Vec::new();
        for in_flight in &tally.in_flight {
            let Some(StreamEnd { busy_until, first_untimed: Some(work) }) =
                self.stream_ends.remove(&in_flight.stream)
            else {
                continue;
            };
            let start = busy_until.max(work.issued_at).max(self.run.about.start);
            unfinished.extend(self.block(&work, Span { start, end: self.run.end().max(start) }));
        }
        LoggedBlocks { spool: self.spool, unfinished, lanes: self.lanes, names: self.names }
    }
}
