//! How much of the GPUs' memory is allocated at each moment.

use foldhash::HashMap;
use model::Body;
use timeline::{Catalog, Event};

#[derive(Default)]
pub struct MemoryInUse {
    /// By process: the size at each address, since a free may not give one. The blocks that have no address
    /// are added up under 0.
    blocks: HashMap<u32, HashMap<u64, u64>>,
    pub now: u128,
    pub peak: u128,
}

impl MemoryInUse {
    #[inline]
    pub fn add(&mut self, catalog: &Catalog, event: &Event) {
        let Body::Allocation(change) = &event.body else { return };
        let has_ended = |process: &u32, _: &mut _| {
            catalog.processes[*process as usize].last_time < event.span.start
        };
        // A process that has ended gives its memory back without freeing it.
        let released: u128 = (self.blocks.extract_if(has_ended))
            .flat_map(|(_, blocks)| blocks.into_values().map(u128::from))
            .sum();
        let blocks = self.blocks.entry(event.process).or_default();
        let before = blocks.remove(&change.address).unwrap_or(0);
        let others = if change.has_address() { 0 } else { before };
        let after = match (change.operation.allocates(), change.memory.device) {
            (true, Some(_)) => others.saturating_add(change.bytes),
            (false, Some(_)) => others.saturating_sub(change.bytes),
            (_, None) => others,
        };
        if after > 0 {
            blocks.insert(change.address, after);
        }
        self.now = self.now + u128::from(after) - released - u128::from(before);
        self.peak = self.peak.max(self.now);
    }
}
