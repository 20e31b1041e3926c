//! The table that names each record's `kind` and `operation`.

use serde_json::{Value, json};
use timeline::{Catalog, Event, What};

/// rocprofv3's, at its numbers, and then ours. After `=` come a kind's operations.
const KINDS: &str = "NONE HSA_CORE_API HSA_AMD_EXT_API HSA_IMAGE_EXT_API HSA_FINALIZE_EXT_API HIP_RUNTIME_API \
    HIP_COMPILER_API MARKER_CORE_API MARKER_CONTROL_API MARKER_NAME_API \
    MEMORY_COPY=MEMORY_COPY_NONE,MEMORY_COPY_HOST_TO_HOST,MEMORY_COPY_HOST_TO_DEVICE,MEMORY_COPY_DEVICE_TO_HOST,\
    MEMORY_COPY_DEVICE_TO_DEVICE \
    KERNEL_DISPATCH=KERNEL_DISPATCH_NONE,KERNEL_DISPATCH_ENQUEUE,KERNEL_DISPATCH_COMPLETE \
    SCRATCH_MEMORY=SCRATCH_MEMORY_NONE,SCRATCH_MEMORY_ALLOC,SCRATCH_MEMORY_FREE,SCRATCH_MEMORY_ASYNC_RECLAIM \
    CORRELATION_ID_RETIREMENT RCCL_API OMPT \
    MEMORY_ALLOCATION=MEMORY_ALLOCATION_NONE,MEMORY_ALLOCATION_ALLOCATE,MEMORY_ALLOCATION_VMEM_ALLOCATE,\
    MEMORY_ALLOCATION_FREE,MEMORY_ALLOCATION_VMEM_FREE \
    RUNTIME_INITIALIZATION ROCDECODE_API ROCJPEG_API HIP_STREAM HIP_RUNTIME_API_EXT HIP_COMPILER_API_EXT \
    ROCDECODE_API_EXT KFD KFD KFD KFD KFD KFD KFD KFD \
    MARKER_CORE_RANGE_API=roctxMarkA,roctxThreadRangeA,roctxProcessRangeA,roctxGetThreadId \
    MEMORY_SET=MEMORY_SET CONTEXT=CONTEXT_CREATE,CONTEXT_DESTROY CUDA_RUNTIME_API CUDA_DRIVER_API GRAPH_LAUNCH=GRAPH_LAUNCH";

pub struct Kinds<'a> {
    catalog: &'a Catalog,
    kinds: Vec<(&'a str, Vec<String>)>,
    by_function: Vec<Option<(usize, usize)>>,
    of_kernels: (usize, usize),
}

impl<'a> Kinds<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        let kinds = KINDS.split(' ').map(|entry| {
            let (kind, operations) = entry.split_once('=').unwrap_or((entry, ""));
            (kind, operations.split_terminator(',').map(String::from).collect())
        });
        let by_function = vec![None; catalog.functions.len()];
        let mut table = Self { catalog, kinds: kinds.collect(), by_function, of_kernels: (0, 0) };
        table.of_kernels = table.number("KERNEL_DISPATCH", Some("KERNEL_DISPATCH_COMPLETE"));
        table
    }

    /// The numbers of an event's kind and operation.
    pub fn of(&mut self, event: &Event) -> (usize, usize) {
        let (kind, name) = (self.catalog.kind(event), self.catalog.name(event, Default::default()));
        match &event.what {
            What::Call(call) => {
                let known = self.by_function[call.function as usize];
                let numbers = known.unwrap_or_else(|| self.number(kind, Some(name)));
                *self.by_function[call.function as usize].insert(numbers)
            }
            What::Marker(marker) if !marker.collective => {
                (self.number(kind, None).0, marker.kind as usize)
            }
            What::Kernel(_) => self.of_kernels,
            What::Graph(_) => self.number(kind, Some(kind)),
            _ => self.number(kind, Some(name)),
        }
    }

    fn number(&mut self, kind: &'a str, operation: Option<&str>) -> (usize, usize) {
        let number = self.kinds.iter().position(|known| known.0 == kind).unwrap_or_else(|| {
            self.kinds.push((kind, Vec::new()));
            self.kinds.len() - 1
        });
        let operations = &mut self.kinds[number].1;
        let operation = operation.map_or(0, |name| {
            operations.iter().position(|known| known == name).unwrap_or_else(|| {
                operations.push(name.to_owned());
                operations.len() - 1
            })
        });
        (number, operation)
    }

    pub fn table(&self) -> Value {
        self.kinds
            .iter()
            .map(|(kind, operations)| json!({ "kind": kind, "operations": operations }))
            .collect()
    }
}
