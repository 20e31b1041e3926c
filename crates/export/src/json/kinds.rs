//! The table that names each record's `kind` and `operation`.

use foldhash::HashMap;
use model::{Body, NameStyle};
use serde_json::{Value, json};
use timeline::{Catalog, Event};

use crate::names::kind_name;

/// rocprofv3's kinds at its own numbers, and then ours. After `=` come a kind's operations. Any other kind or
/// operation is added when it is first seen.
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

/// The numbers of a record's kind, and of its operation within that kind.
#[derive(Clone, Copy)]
pub struct KindNumbers {
    pub kind: usize,
    pub operation: usize,
}

pub struct KindTable<'a> {
    catalog: &'a Catalog,
    kinds: Vec<KindEntry<'a>>,
    kind_numbers: HashMap<&'a str, usize>,
    /// The numbers of each function's calls, and those of kernels. They save hashing two names for most records.
    of_functions: Vec<Option<KindNumbers>>,
    of_kernels: Option<KindNumbers>,
}

struct KindEntry<'a> {
    name: &'a str,
    operation_numbers: HashMap<String, usize>,
}

impl<'a> KindTable<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        let entry = |text: &'a str| {
            let (name, operations) = text.split_once('=').unwrap_or((text, ""));
            let operations = operations.split_terminator(',').map(String::from);
            KindEntry { name, operation_numbers: operations.zip(0..).collect() }
        };
        let kinds = Vec::from_iter(KINDS.split(' ').map(entry));
        let kind_numbers = kinds.iter().map(|kind| kind.name).zip(0..).collect();
        Self { catalog, kinds, kind_numbers, of_functions: Vec::new(), of_kernels: None }
    }

    #[inline]
    pub fn numbers_of(&mut self, event: &Event) -> KindNumbers {
        if let Some(&mut Some(known)) = self.cache_for(event) {
            return known;
        }
        let numbers = self.look_up(event);
        if let Some(cache) = self.cache_for(event) {
            *cache = Some(numbers);
        }
        numbers
    }

    #[inline]
    fn cache_for(&mut self, event: &Event) -> Option<&mut Option<KindNumbers>> {
        match &event.body {
            Body::Kernel(_) => Some(&mut self.of_kernels),
            Body::Call(call) => {
                let function = call.function as usize;
                self.of_functions.resize(self.of_functions.len().max(function + 1), None);
                self.of_functions.get_mut(function)
            }
            _ => None,
        }
    }

    fn look_up(&mut self, event: &Event) -> KindNumbers {
        let name = kind_name(self.catalog, event);
        let kind = *self.kind_numbers.entry(name).or_insert_with(|| {
            self.kinds.push(KindEntry { name, operation_numbers: HashMap::default() });
            self.kinds.len() - 1
        });
        let operation = match &event.body {
            Body::Range(range) => return KindNumbers { kind, operation: range.kind as usize },
            Body::Kernel(_) => "KERNEL_DISPATCH_COMPLETE".into(),
            Body::GraphLaunch(_) => name.into(),
            _ => self.catalog.name(event, NameStyle::default()),
        };
        let numbers = &mut self.kinds[kind].operation_numbers;
        let next = numbers.len();
        let known = numbers.get(&*operation).copied();
        let operation =
            known.unwrap_or_else(|| *numbers.entry(operation.into_owned()).or_insert(next));
        KindNumbers { kind, operation }
    }

    pub fn to_json(&self) -> Value {
        let entry = |kind: &KindEntry| {
            let mut operations = Vec::from_iter(kind.operation_numbers.keys());
            operations.sort_by_key(|&name| kind.operation_numbers[name]);
            json!({ "kind": kind.name, "operations": operations })
        };
        self.kinds.iter().map(entry).collect()
    }
}
