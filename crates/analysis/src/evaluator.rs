//! From a kernel's raw counter values to the counters that were asked for.

use counters::Expression;
use model::{Counter, CounterRequest, CounterValues};
use timeline::{Catalog, Event};

/// A counter with its value, which is `None` where it is undefined.
pub type CounterValue<'a> = (&'a Counter, Option<f64>);

pub struct CounterEvaluator<'a> {
    catalog: &'a Catalog,
    /// The counters of each of the catalog's counter sets. A formula that this release cannot read is `None`.
    formulas: Vec<Vec<(&'a Counter, Option<Expression>)>>,
}

impl<'a> CounterEvaluator<'a> {
    pub fn new(catalog: &'a Catalog, request: Option<&'a CounterRequest>) -> Self {
        let groups = request.map_or(&[][..], |request| &request.groups);
        let formulas = catalog.counter_sets.iter().map(|set| {
            let counters =
                groups.get(set.group as usize).into_iter().flat_map(|group| &group.counters);
            counters.map(|counter| (counter, counter.formula.parse().ok())).collect()
        });
        Self { catalog, formulas: formulas.collect() }
    }

    /// The values of an event's counters. There are none unless it is a kernel whose counters were collected.
    #[inline]
    pub fn values(&self, event: &Event) -> Vec<CounterValue<'a>> {
        event.counters().and_then(|raw| self.evaluate(event, raw)).unwrap_or_default()
    }

    fn evaluate(&self, event: &Event, raw: &CounterValues) -> Option<Vec<CounterValue<'a>>> {
        let device = self.catalog.gpu(event.placement()?.device)?;
        let names = &self.catalog.counter_sets[raw.set as usize].counters;
        let raw_value =
            |name: &str| raw.values.get(names.iter().position(|known| known == name)?).copied();
        let applies =
            |counter: &Counter| counter.device.is_none_or(|only| only == event.device_ordinal());
        let formulas =
            self.formulas[raw.set as usize].iter().filter(|(counter, _)| applies(counter));
        let values = formulas.map(|(counter, formula)| {
            (*counter, formula.as_ref().and_then(|formula| formula.evaluate(device, &raw_value)))
        });
        Some(values.collect())
    }
}
