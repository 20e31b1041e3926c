//! A run's samples and exact counts inside kernels, added up by source line.
//!
//! They have no launch and no place in time, so they are read ahead of the events, and kept in the catalog.

use std::collections::BTreeMap;

use capture::{Damage, Index, Sources};
use filter::KernelNames;
use foldhash::HashMap;
use model::instruction_metrics as metrics;
use model::{Body, InstructionValues, Metadata, Record, Span, StackId};

use crate::error::Result;
use crate::stacks::Stacks;

/// What was measured at some instructions. [`model::instruction_metrics`] explains each count.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measured {
    /// The samples, by the vendor's word for why the warp was waiting.
    pub stalls: BTreeMap<String, u64>,
    /// The samples of the warps that a barrier here was holding. Those count as stalls of an instruction after it.
    pub held_by_barrier: u64,
    pub instructions: u64,
    pub thread_instructions: u64,
    pub sectors: u64,
    pub ideal_sectors: u64,
    pub wavefronts: u64,
    pub ideal_wavefronts: u64,
    pub local_sectors: u64,
}

impl Measured {
    pub const BARRIER: &str = "barrier";

    pub fn samples(&self) -> u64 {
        self.stalls.values().fold(0, |total, &samples| total.saturating_add(samples))
    }

    pub fn add(&mut self, more: &Self) {
        for (reason, &samples) in &more.stalls {
            self.add_stall(reason, samples);
        }
        add_to(&mut self.held_by_barrier, more.held_by_barrier);
        add_to(&mut self.instructions, more.instructions);
        add_to(&mut self.thread_instructions, more.thread_instructions);
        add_to(&mut self.sectors, more.sectors);
        add_to(&mut self.ideal_sectors, more.ideal_sectors);
        add_to(&mut self.wavefronts, more.wavefronts);
        add_to(&mut self.ideal_wavefronts, more.ideal_wavefronts);
        add_to(&mut self.local_sectors, more.local_sectors);
    }

    fn add_stall(&mut self, reason: &str, samples: u64) {
        match self.stalls.get_mut(reason) {
            Some(total) => add_to(total, samples),
            None => _ = self.stalls.insert(reason.to_owned(), samples),
        }
    }

    /// A metric that only a later release knows is left out.
    fn add_metric(&mut self, name: &str, value: u64) {
        match name {
            metrics::INSTRUCTIONS => add_to(&mut self.instructions, value),
            metrics::THREAD_INSTRUCTIONS => add_to(&mut self.thread_instructions, value),
            metrics::SECTORS => add_to(&mut self.sectors, value),
            metrics::IDEAL_SECTORS => add_to(&mut self.ideal_sectors, value),
            metrics::WAVEFRONTS => add_to(&mut self.wavefronts, value),
            metrics::IDEAL_WAVEFRONTS => add_to(&mut self.ideal_wavefronts, value),
            metrics::LOCAL_SECTORS => add_to(&mut self.local_sectors, value),
            _ => name
                .strip_prefix(metrics::STALL_PREFIX)
                .into_iter()
                .for_each(|reason| self.add_stall(reason, value)),
        }
    }
}

/// The sum saturates, since a capture may come from anywhere and hold any numbers.
fn add_to(total: &mut u64, more: u64) {
    *total = total.saturating_add(more);
}

/// One function's values on one GPU of one rank. Variants of a kernel that share its name are taken together.
#[derive(Clone, Debug, Default)]
pub struct FunctionValues {
    /// What was measured, by the stack of inlined calls. Code that has no line is under `None`.
    pub by_location: BTreeMap<Option<StackId>, Measured>,
    /// How many launches the exact counts are of.
    pub counted_launches: u64,
    /// The samples at which the warp's scheduler issued nothing.
    pub idle_samples: u64,
    /// The cycles that the samples stand for, added up over the compute units. It is 0 if the period is not known.
    pub sampled_cycles: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FunctionKey {
    pub mangled_name: String,
    /// An index into the catalog's agents.
    pub agent: u32,
    /// The process's rank, or 0 if it has none.
    pub rank: u64,
}

#[derive(Clone, Debug, Default)]
pub struct InstructionProfile {
    pub functions: BTreeMap<FunctionKey, FunctionValues>,
    /// The kernels' source, by file and line, with its indentation.
    pub texts: BTreeMap<String, BTreeMap<u32, String>>,
    /// Whether some samples were dropped, so that their number says nothing about time.
    pub has_dropped_samples: bool,
}

/// What is needed of a process to read its values.
pub(crate) struct ProcessValues<'a> {
    pub index: &'a Index,
    pub metadata: &'a [Metadata],
    pub sources: &'a Sources,
    /// The catalog's agent for each of the process's GPUs.
    pub agents: &'a HashMap<u32, u32>,
    pub rank: u64,
    /// Only the values that overlap this time are wanted.
    pub window: Option<Span>,
}

/// A function as one process knows it.
struct LocatedFunction<'a> {
    mangled_name: &'a str,
    /// Each offset at which the location changes, in rising order.
    locations: Vec<(u32, Option<StackId>)>,
    barriers: Vec<u32>,
}

impl LocatedFunction<'_> {
    /// The barrier that a warp at `offset` may be waiting for. A warp goes on past a barrier for a few instructions, and
    /// only then waits for it.
    fn barrier_before(&self, offset: u32) -> Option<u32> {
        const FURTHEST_BYTES: u32 = 256;
        let earlier = &self.barriers[..self.barriers.partition_point(|&barrier| barrier <= offset)];
        earlier.last().copied().filter(|&barrier| offset.saturating_sub(barrier) <= FURTHEST_BYTES)
    }

    fn location_at(&self, offset: u32) -> Option<StackId> {
        let after = self.locations.partition_point(|&(start, _)| start <= offset);
        self.locations[..after].last()?.1
    }
}

impl InstructionProfile {
    /// Damage is not counted here, since the same chunks are read again for their events.
    pub(crate) fn add_process(
        &mut self,
        process: &ProcessValues,
        stacks: &mut Stacks,
    ) -> Result<()> {
        let mut functions = HashMap::default();
        let mut metric_names = HashMap::default();
        for entry in process.metadata {
            match entry {
                Metadata::InstructionMetric { id, name } => {
                    _ = metric_names.insert(*id, name.as_str())
                }
                Metadata::GpuFunction(function) => {
                    _ = functions
                        .insert(function.id, Self::locate(function, process.sources, stacks))
                }
                Metadata::Loss { cause, .. } => {
                    self.has_dropped_samples |= cause.affects_only_samples()
                }
                _ => {}
            }
        }
        if functions.is_empty() {
            return Ok(());
        }
        for (file, lines) in &process.sources.texts {
            self.texts.entry(file.clone()).or_default().extend(lines.clone());
        }
        let mut reader = process.index.reader();
        for chunk in process.index.records.iter().filter(|chunk| chunk.summary.uncorrelated > 0) {
            let frames = reader.read(chunk, &mut Damage::default())?;
            for record in
                frames.filter(|frame| frame.correlation == 0).filter_map(|frame| frame.record())
            {
                if let Record { span, body: Body::InstructionValues(values), .. } = record
                    && process.window.is_none_or(|window| window.overlaps(span))
                    && let Some(function) = functions.get(&values.function)
                    && let Some(&agent) = process.agents.get(&values.device)
                {
                    let key = FunctionKey {
                        mangled_name: function.mangled_name.to_owned(),
                        agent,
                        rank: process.rank,
                    };
                    self.functions.entry(key).or_default().add(&values, function, &metric_names);
                }
            }
        }
        Ok(())
    }

    fn locate<'a>(
        function: &'a model::GpuFunction,
        sources: &Sources,
        stacks: &mut Stacks,
    ) -> LocatedFunction<'a> {
        let mangled_name = &function.mangled_name;
        let Some(table) = sources.line_tables.get(&function.id) else {
            return LocatedFunction { mangled_name, locations: Vec::new(), barriers: Vec::new() };
        };
        let location_stacks =
            stacks.add_line_table(table, &KernelNames::new(mangled_name).short, sources);
        let with_stack = |&(offset, location): &(u32, u32)| {
            (offset, location_stacks.get(location as usize).copied().flatten())
        };
        LocatedFunction {
            mangled_name,
            locations: table.rows.iter().map(with_stack).collect(),
            barriers: table.barriers.clone(),
        }
    }
}

impl FunctionValues {
    fn add(
        &mut self,
        record: &InstructionValues,
        function: &LocatedFunction,
        metric_names: &HashMap<u32, &str>,
    ) {
        add_to(&mut self.counted_launches, record.launches);
        for value in &record.values {
            let Some(&name) = metric_names.get(&value.metric) else { continue };
            if name == metrics::IDLE_SAMPLES {
                add_to(&mut self.idle_samples, value.value);
                continue;
            }
            self.by_location
                .entry(function.location_at(value.offset))
                .or_default()
                .add_metric(name, value.value);
            let Some(reason) = name.strip_prefix(metrics::STALL_PREFIX) else { continue };
            add_to(&mut self.sampled_cycles, value.value.saturating_mul(record.period_cycles));
            if reason == Measured::BARRIER {
                let barrier = function
                    .location_at(function.barrier_before(value.offset).unwrap_or(value.offset));
                add_to(
                    &mut self.by_location.entry(barrier).or_default().held_by_barrier,
                    value.value,
                );
            }
        }
    }
}
