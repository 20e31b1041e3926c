//! How much of the GPUs' memory is allocated at each moment.

use foldhash::HashMap;
use timeline::{Catalog, Event, What};

#[derive(Default)]
pub(crate) struct MemoryInUse {
    /// By process: the size at each address, since a free may not give one.
    blocks: HashMap<u32, HashMap<u64, u64>>,
    pub now: u128,
    pub peak: u128,
}

impl MemoryInUse {
    #[inline]
    pub fn add(&mut self, catalog: &Catalog, event: &Event) {
        let What::Allocation(change) = &event.what else { return };
        let has_ended = |process: &u32, _: &mut _| {
            catalog.processes[*process as usize].last_time < event.span.start
        };
        let left: u128 = (self.blocks.extract_if(has_ended))
            .flat_map(|(_, blocks)| blocks.into_values().map(u128::from))
            .sum();
        let blocks = self.blocks.entry(event.process).or_default();
        let freed = blocks.remove(&change.address).unwrap_or(0);
        self.now -= left + u128::from(freed);
        if change.operation.allocates() && change.memory.device.is_some() {
            blocks.insert(change.address, change.bytes);
            self.now += u128::from(change.bytes);
            self.peak = self.peak.max(self.now);
        }
    }
}
