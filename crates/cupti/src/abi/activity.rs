//! `cupti_activity.h`. Each CUPTI release only appends to these records. The fields that the oldest ones
//! lack are `copyCount`, `endDeviceId` and `endContextId`.

use std::ffi::c_char;

use super::Handle;

c_constants! {
    CUPTI_ACTIVITY_KIND_MEMCPY = 1,
    CUPTI_ACTIVITY_KIND_MEMSET = 2,
    CUPTI_ACTIVITY_KIND_KERNEL = 3,
    CUPTI_ACTIVITY_KIND_DRIVER = 4,
    CUPTI_ACTIVITY_KIND_RUNTIME = 5,
    CUPTI_ACTIVITY_KIND_CONTEXT = 9,
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL = 10,
    CUPTI_ACTIVITY_KIND_MEMCPY2 = 22,
    CUPTI_ACTIVITY_KIND_MEMORY2 = 49,
    CUPTI_ACTIVITY_KIND_MEMORY_POOL = 50,
    CUPTI_ACTIVITY_KIND_GRAPH_TRACE = 51,
    CUPTI_ACTIVITY_FLAG_FLUSH_FORCED = 1,
    CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM = 1,
    CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED = 8,
    CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER = 9,
    CUPTI_ACTIVITY_MEMCPY_KIND_HTOD = 1,
    CUPTI_ACTIVITY_MEMCPY_KIND_DTOH = 2,
    CUPTI_ACTIVITY_MEMCPY_KIND_HTOA = 3,
    CUPTI_ACTIVITY_MEMCPY_KIND_ATOH = 4,
    CUPTI_ACTIVITY_MEMCPY_KIND_HTOH = 9,
    CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE = 1,
    CUPTI_ACTIVITY_MEMORY_KIND_PINNED = 2,
    CUPTI_ACTIVITY_MEMORY_KIND_DEVICE = 3,
    CUPTI_ACTIVITY_MEMORY_KIND_ARRAY = 4,
    CUPTI_ACTIVITY_MEMORY_KIND_MANAGED = 5,
    CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC = 6,
    CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC = 7,
    CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION = 1,
    CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE = 2,
    CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL = 1,
    CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_DESTROYED = 2,
    CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_TRIMMED = 3,
}

c_structs! {
    CUpti_ActivityAPI {
        kind: u32, cbid: u32, start: u64, end: u64,
        processId: u32, threadId: u32, correlationId: u32, returnValue: u32,
    }
    CUpti_ActivityKernel9 {
        kind: u32, cacheConfig: u8, sharedMemoryConfig: u8, registersPerThread: u16,
        partitionedGlobalCacheRequested: u32, partitionedGlobalCacheExecuted: u32,
        start: u64, end: u64, completed: u64, deviceId: u32, contextId: u32, streamId: u32,
        gridX: u32, gridY: u32, gridZ: u32, blockX: u32, blockY: u32, blockZ: u32,
        staticSharedMemory: u32, dynamicSharedMemory: u32, localMemoryPerThread: u32, localMemoryTotal: u32,
        correlationId: u32, gridId: i64, name: *const c_char, reserved0: Handle, queued: u64, submitted: u64,
        launchType: u8, isSharedMemoryCarveoutRequested: u8, sharedMemoryExecuted: u32,
        graphNodeId: u64, shmemLimitConfig: u32, graphId: u32,
        pAccessPolicyWindow: Handle, channelID: u32,
    }
    CUpti_ActivityMemcpy6 {
        kind: u32, copyKind: u8, srcKind: u8, dstKind: u8, flags: u8, bytes: u64, start: u64, end: u64,
        deviceId: u32, contextId: u32, streamId: u32, correlationId: u32, runtimeCorrelationId: u32,
        reserved0: Handle, graphNodeId: u64, graphId: u32, channelID: u32, channelType: u32, copyCount: u64,
    }
    CUpti_ActivityMemcpyPtoP4 {
        kind: u32, copyKind: u8, srcKind: u8, dstKind: u8, flags: u8, bytes: u64, start: u64, end: u64,
        deviceId: u32, contextId: u32, streamId: u32, srcDeviceId: u32, srcContextId: u32,
        dstDeviceId: u32, dstContextId: u32, correlationId: u32,
        reserved0: Handle, graphNodeId: u64, graphId: u32, channelID: u32,
    }
    CUpti_ActivityMemset4 {
        kind: u32, value: u32, bytes: u64, start: u64, end: u64,
        deviceId: u32, contextId: u32, streamId: u32, correlationId: u32, flags: u16, memoryKind: u16,
        reserved0: Handle, graphNodeId: u64, graphId: u32, channelID: u32,
    }
    CUpti_ActivityMemory4 {
        kind: u32, memoryOperationType: u32, memoryKind: u32, correlationId: u32,
        address: u64, bytes: u64, timestamp: u64, PC: u64, processId: u32, deviceId: u32,
        contextId: u32, streamId: u32, name: *const c_char, isAsync: u32, memoryPoolConfig: MemoryPoolConfig,
    }
    CUpti_ActivityMemoryPool2 {
        kind: u32, memoryPoolOperationType: u32, memoryPoolType: u32, correlationId: u32, processId: u32,
        deviceId: u32, minBytesToKeep: usize, address: u64, size: u64, releaseThreshold: u64, timestamp: u64,
    }
    CUpti_ActivityGraphTrace2 {
        kind: u32, correlationId: u32, start: u64, end: u64, deviceId: u32, graphId: u32, contextId: u32, streamId: u32,
        reserved: Handle, endDeviceId: u32, endContextId: u32,
    }
    CUpti_ActivityContext3 {
        kind: u32, contextId: u32, deviceId: u32, computeApiKind: u16, nullStreamId: u16,
    }
}

/// The `memoryPoolConfig` member of [`CUpti_ActivityMemory4`], whose type has no name in the header.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct MemoryPoolConfig {
    pub memoryPoolType: u32,
    pub address: u64,
    pub releaseThreshold: u64,
    pub size: u64,
    pub utilizedSize: u64,
}
