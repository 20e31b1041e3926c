//! The sizes of the memory pools behind `cudaMallocAsync`. CUPTI makes no record when a pool grows, but
//! each allocation from one says how large the pool then is.

use backend::Sink;
use foldhash::HashMap;
use model::{Metadata, PoolSize};

use crate::abi::activity::*;

/// The size that was last reported, by the pool's address.
#[derive(Default)]
pub struct Pools(HashMap<u64, u64>);

impl Pools {
    pub fn allocated(&mut self, change: &CUpti_ActivityMemory4, sink: &dyn Sink) {
        let pool = change.memoryPoolConfig;
        // An imported pool has its owner's pid in place of a size.
        if pool.memoryPoolType == CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL {
            let time = change.timestamp;
            self.report(
                PoolSize { device: change.deviceId, pool: pool.address, bytes: pool.size, time },
                sink,
            );
        }
    }

    /// The record of a pool's making is passed over, since it gives a size before any memory is taken.
    pub fn changed(&mut self, change: &CUpti_ActivityMemoryPool2, sink: &dyn Sink) {
        let bytes = match change.memoryPoolOperationType {
            CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_TRIMMED => change.size,
            CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_DESTROYED => 0,
            _ => return,
        };
        if change.memoryPoolType == CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL {
            let time = change.timestamp;
            self.report(
                PoolSize { device: change.deviceId, pool: change.address, bytes, time },
                sink,
            );
        }
    }

    fn report(&mut self, size: PoolSize, sink: &dyn Sink) {
        if self.0.insert(size.pool, size.bytes).unwrap_or(0) != size.bytes {
            sink.metadata(Metadata::PoolSize(size));
        }
    }
}
