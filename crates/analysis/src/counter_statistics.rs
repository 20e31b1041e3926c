//! Counter values gathered by kernel.

use std::collections::BTreeMap;

use foldhash::HashMap;
use model::Counter;
use timeline::{Catalog, Event};

use crate::{CounterValue, Spread};

/// One kernel's dispatches on one GPU.
#[derive(Default)]
pub struct KernelCounters {
    /// An index into the groups of work.
    pub group: usize,
    pub name: String,
    pub agent: u32,
    pub dispatches: u64,
    /// The counters, in the order asked for. Undefined values are left out of the spread.
    pub counters: Vec<(Counter, Spread)>,
    pub raw: BTreeMap<String, Spread>,
}

impl KernelCounters {
    /// The spread of a counter's values over the kernel's dispatches, if it has any.
    pub fn spread(&self, name: &str) -> Option<&Spread> {
        let found =
            self.counters.iter().find(|(counter, _)| counter.name.eq_ignore_ascii_case(name));
        found.map(|(_, spread)| spread).filter(|spread| spread.count > 0)
    }

    /// A counter's mean over the kernel's dispatches, if it has any values.
    pub fn mean(&self, name: &str) -> Option<f64> {
        self.spread(name)?.mean()
    }
}

#[derive(Default)]
pub struct CounterStatistics {
    /// In order of first launch.
    kernels: Vec<KernelCounters>,
    /// By group of work and agent.
    index: HashMap<(usize, u32), usize>,
}

impl CounterStatistics {
    pub(crate) fn add(
        &mut self,
        catalog: &Catalog,
        event: &Event,
        group: usize,
        name: &str,
        values: &[CounterValue],
    ) {
        let Some((sample, placement)) = event.counters().zip(event.placement()) else { return };
        let agent = placement.device;
        let index = *self.index.entry((group, agent)).or_insert_with(|| {
            self.kernels.push(KernelCounters {
                group,
                name: name.to_owned(),
                agent,
                ..Default::default()
            });
            self.kernels.len() - 1
        });
        let kernel = &mut self.kernels[index];
        kernel.dispatches += 1;
        for &(counter, value) in values {
            let known = kernel.counters.iter().position(|(known, _)| known.name == counter.name);
            let (_, spread) = match known {
                Some(index) => &mut kernel.counters[index],
                None => kernel.counters.push_mut((counter.clone(), Spread::default())),
            };
            if let Some(value) = value {
                spread.add(value);
            }
        }
        let raw_names = &catalog.counter_sets[sample.set as usize].counters;
        for (name, &value) in
            raw_names.iter().zip(&sample.values).filter(|(_, value)| value.is_finite())
        {
            kernel.raw.entry(name.clone()).or_default().add(value);
        }
    }

    pub fn kernels(&self) -> &[KernelCounters] {
        &self.kernels
    }
}

/// Whether a counter's values mean anything when added up, as a rate's or a share's do not.
pub fn is_additive(counter: &Counter) -> bool {
    counter.formula.parse::<counters::Expression>().is_ok_and(|formula| formula.is_additive())
}
