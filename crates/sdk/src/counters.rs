//! Counters by any of their names.

use std::sync::Arc;

use counters::{Catalogue, Expression, Planner, Resolver};
use model::CounterGroup;

use crate::hub::Hub;
use crate::vendors::Search;
use crate::{
    CounterChoice, CounterValues, Dispatch, Error, Result, Verdict, names, probe, vendors,
};

/// A list of counters, worked out for each kind of GPU in the machine.
#[derive(Clone)]
pub struct Counters(Arc<[(CounterGroup, Arc<CounterChoice>)]>);

impl Counters {
    /// Takes the names that `gputrace -L` lists, such as `inst_executed`, `ipc` or `SQ_WAVES`. If they do
    /// not fit one pass, NVIDIA's GPUs replay each kernel, and on AMD's it is an error.
    pub fn plan(names: &[&str]) -> Result<Self> {
        let hub = Hub::get();
        let refused = |error: counters::Error| Error::Counter(error.to_string());
        // The back ends start first, because asking ROCm anything starts it, and it then accepts no new services.
        hub.change(|| vendors::start_present(&Search { for_counters: true, ..hub.search() }))?;
        let search = hub.search();
        let catalogue = Catalogue::built_in();
        let resolver = |chip: String| {
            Resolver::new(&catalogue, probe::oracle(&search, &chip).map_err(Error::Vendor)?)
                .map_err(refused)
        };
        let chips = probe::chips_present(&search).map_err(Error::Vendor)?;
        let mut planner = Planner::new(chips.into_iter().map(resolver).collect::<Result<_>>()?);
        let groups = planner
            .groups(&Vec::from_iter(names.iter().map(|name| name.to_string())))
            .map_err(refused)?;
        let with_choice = |(index, group): (u32, CounterGroup)| {
            let choice =
                CounterChoice { counters: group.raw.clone(), replay: group.replay, group: index };
            (group, Arc::new(choice))
        };
        Ok(Self((0..).zip(groups).map(with_choice).collect()))
    }

    /// The verdict that has these counters collected for a dispatch.
    pub fn choose(&self, dispatch: &Dispatch) -> Verdict {
        match self.0.iter().find(|(group, _)| group.chip == dispatch.chip) {
            _ if filter::KernelNames::new(dispatch.mangled_name).communicates() => {
                Verdict::Avoid { wanted: true }
            }
            Some((_, choice)) => Verdict::Count(Arc::clone(choice)),
            None => Verdict::Skip,
        }
    }

    /// Each counter's name and value, for a kernel that ran on this GPU. A value such as 0/0 is `None`.
    pub fn values(&self, raw: &CounterValues, device: u32) -> Vec<(String, Option<f64>)> {
        let Some(set) = names::counter_set(raw.set) else { return Vec::new() };
        let Some(device) = names::model_device(device) else { return Vec::new() };
        let measured = |name: &str| {
            raw.values.get(set.counters.iter().position(|known| known == name)?).copied()
        };
        let counters =
            self.0.get(set.group as usize).into_iter().flat_map(|(group, _)| &group.counters);
        counters
            .map(|counter| {
                let formula = counter.formula.parse::<Expression>().ok();
                (
                    counter.name.clone(),
                    formula.and_then(|formula| formula.evaluate(&device, &measured)),
                )
            })
            .collect()
    }
}
