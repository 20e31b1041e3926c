//! The SDK's kinds and operations, which are found by name since their numbers change between releases.

use std::ffi::c_char;

use backend::Calls;
use foldhash::HashMap;
use model::Layer;

use crate::Result;
use crate::abi::{self, Pointer};
use crate::api::{Api, callback_data};

/// Each API's layer, the name of its kind in the SDK, and the stem of its output files.
pub const APIS: [(Layer, &str, &str); 6] = [
    (Layer::Runtime, "HIP_RUNTIME_API", "hip_api"),
    (Layer::Compiler, "HIP_COMPILER_API", "hip_api"),
    (Layer::Driver, "HSA_CORE_API", "hsa_api"),
    (Layer::Extension, "HSA_AMD_EXT_API", "hsa_api"),
    (Layer::Image, "HSA_IMAGE_EXT_API", "hsa_api"),
    (Layer::Finalizer, "HSA_FINALIZE_EXT_API", "hsa_api"),
];

pub struct Kind {
    pub name: String,
    pub operations: HashMap<i32, String>,
}

impl Kind {
    /// The operations to ask the SDK for, to which an empty list means all. `None` if none is wanted.
    pub fn operations_among(&self, calls: &Calls) -> Option<Vec<i32>> {
        if matches!(calls, Calls::All) {
            return Some(Vec::new());
        }
        let wanted = self.operations.iter().filter(|(_, name)| calls.include(name));
        Some(Vec::from_iter(wanted.map(|(&id, _)| id))).filter(|ids| !ids.is_empty())
    }

    pub fn api(&self) -> Option<(Layer, &'static str)> {
        APIS.into_iter().find(|api| api.1 == self.name).map(|(layer, _, family)| (layer, family))
    }
}

/// The kinds of buffer record or of callback, by number. The SDK numbers the two sets differently.
pub struct Kinds(HashMap<u32, Kind>);

unsafe extern "C" fn add_kind(kind: u32, list: Pointer) -> i32 {
    // SAFETY: the data is the vector that `callback_data` was given.
    unsafe { &mut *list.cast::<Vec<u32>>() }.push(kind);
    0
}

unsafe extern "C" fn add_operation(_kind: u32, operation: i32, list: Pointer) -> i32 {
    // SAFETY: as above.
    unsafe { &mut *list.cast::<Vec<i32>>() }.push(operation);
    0
}

macro_rules! reader {
    ($reader:ident: $kinds:ident, $kind_name:ident, $operations:ident, $operation_name:ident) => {
        pub fn $reader(api: &Api) -> Result<Self> {
            let mut numbers = Vec::<u32>::new();
            let no_length = std::ptr::null_mut();
            // SAFETY: each callback is given a vector of its type, and names are static.
            unsafe {
                api.$kinds(add_kind, callback_data(&mut numbers))?;
                let kind = |number| {
                    let name = name_from(|name| api.$kind_name(number, name, no_length))?;
                    let mut operations = Vec::<i32>::new();
                    // Some kinds have no operations.
                    let _ = api.$operations(number, add_operation, callback_data(&mut operations));
                    let named = |operation| {
                        Some((
                            operation,
                            name_from(|name| {
                                api.$operation_name(number, operation, name, no_length)
                            })?,
                        ))
                    };
                    Some((
                        number,
                        Kind {
                            name,
                            operations: operations.into_iter().filter_map(named).collect(),
                        },
                    ))
                };
                Ok(Self(numbers.into_iter().filter_map(kind).collect()))
            }
        }
    };
}

/// # Safety
/// `query` must leave the name null or point it at a terminated string.
unsafe fn name_from(query: impl FnOnce(&mut *const c_char) -> Result<()>) -> Option<String> {
    let mut name = std::ptr::null();
    // SAFETY: the caller's promise.
    query(&mut name).ok().map(|()| unsafe { abi::text(name) })
}

impl Kinds {
    reader!(of_buffers: iterate_buffer_tracing_kinds, query_buffer_tracing_kind_name,
        iterate_buffer_tracing_kind_operations, query_buffer_tracing_kind_operation_name);
    reader!(of_callbacks: iterate_callback_tracing_kinds, query_callback_tracing_kind_name,
        iterate_callback_tracing_kind_operations, query_callback_tracing_kind_operation_name);

    pub fn named(&self, name: &str) -> Option<(u32, &Kind)> {
        self.0.iter().find(|(_, kind)| kind.name == name).map(|(&number, kind)| (number, kind))
    }

    pub fn get(&self, number: u32) -> Option<&Kind> {
        self.0.get(&number)
    }
}
