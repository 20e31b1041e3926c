//! Counter values gathered by kernel.

use std::collections::BTreeMap;

use foldhash::HashMap;
use record::Counter;
use timeline::{Catalog, Dispatch};

use crate::Spread;

/// One kernel's dispatches on one GPU.
pub struct KernelCounters {
    /// An index into the groups of work.
    pub group: usize,
    pub name: String,
    pub agent: u32,
    pub dispatches: u64,
    /// In the order asked for. Undefined values are left out of the spread.
    pub counters: Vec<(Counter, Spread)>,
    pub raw: BTreeMap<String, Spread>,
}

impl KernelCounters {
    /// Of its dispatches' values of a counter.
    pub fn spread(&self, name: &str) -> Option<&Spread> {
        let found =
            self.counters.iter().find(|(counter, _)| counter.name.eq_ignore_ascii_case(name));
        found.map(|(_, spread)| spread).filter(|spread| spread.count > 0)
    }
}

#[derive(Default)]
pub struct CounterStatistics {
    /// In order of first launch.
    kernels: Vec<KernelCounters>,
    index: HashMap<(usize, u32), usize>,
}

impl CounterStatistics {
    pub(crate) fn add(
        &mut self,
        catalog: &Catalog,
        dispatch: &Dispatch,
        (group, name): (usize, &str),
        values: &[(&Counter, Option<f64>)],
    ) {
        let Some(sample) = &dispatch.counters else { return };
        let agent = dispatch.kernel.placement.device;
        let at = *self.index.entry((group, agent)).or_insert_with(|| {
            let (name, counters, raw) = (name.to_owned(), Vec::new(), BTreeMap::new());
            self.kernels.push(KernelCounters { group, name, agent, dispatches: 0, counters, raw });
            self.kernels.len() - 1
        });
        let kernel = &mut self.kernels[at];
        kernel.dispatches += 1;
        for &(counter, value) in values {
            let spread =
                match kernel.counters.iter().position(|(known, _)| known.name == counter.name) {
                    Some(at) => &mut kernel.counters[at].1,
                    None => &mut kernel.counters.push_mut((counter.clone(), Spread::default())).1,
                };
            value.into_iter().for_each(|value| _ = spread.add(value));
        }
        let raw = catalog.counter_sets[sample.set as usize].counters.iter().zip(&sample.values);
        raw.filter(|(_, value)| value.is_finite())
            .for_each(|(name, &value)| _ = kernel.raw.entry(name.clone()).or_default().add(value));
    }

    pub fn kernels(&self) -> &[KernelCounters] {
        &self.kernels
    }
}

/// Whether a counter's values mean anything when added up, as a rate's or a share's do not.
pub fn is_additive(counter: &Counter) -> bool {
    counter.formula.parse::<counters::Expression>().is_ok_and(|formula| formula.is_additive())
}
