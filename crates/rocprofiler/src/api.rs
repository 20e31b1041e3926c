//! The table of the SDK's functions. Every id is a struct of one `u64`, which is passed as one.

use std::ffi::c_char;

use libloading::os::unix::Library;

use crate::abi::{self, ByValue, CounterInfo, Header, Pointer, SamplingConfiguration};
use crate::{Error, Result};

/// A function whose signature depends on the SDK's version.
pub type Callback = *const ();
type OnBuffer = unsafe extern "C" fn(u64, u64, *const *const Header, usize, Pointer, u64);
type OnAgents = unsafe extern "C" fn(u32, *const Pointer, usize, Pointer) -> u32;
type OnConfigurations = unsafe extern "C" fn(*const SamplingConfiguration, usize, Pointer) -> u32;
type OnCounters = unsafe extern "C" fn(u64, *const u64, usize, Pointer) -> u32;
type OnArgument =
    unsafe extern "C" fn(u32, i32, u32, Pointer, i32, Text, Text, Text, i32, Pointer) -> i32;
type OnExternalId = unsafe extern "C" fn(u64, u64, u32, i32, u64, &mut u64, Pointer) -> i32;
type Text = *const c_char;
type OnKind = unsafe extern "C" fn(u32, Pointer) -> i32;
type OnOperation = unsafe extern "C" fn(u32, i32, Pointer) -> i32;

/// Parts of the names of functions that an early release may lack. Only a run that calls one fails without it.
const OPTIONAL: [&str; 3] = ["pc_sampling", "external_correlation", "operation_args"];

/// Each function may have a name from an earlier release after a `|`.
macro_rules! functions {
    ($(fn $name:ident $(| $earlier:ident)? ($($argument:ident: $type:ty),*);)*) => {
        pub struct Api {
            status_name: unsafe extern "C" fn(u32) -> *const c_char,
            $($name: Result<unsafe extern "C" fn($($type),*) -> u32>,)*
        }

        impl Api {
            /// The library must never be unloaded.
            pub fn bind(library: &Library) -> Result<Self> {
                // SAFETY: the signatures are those of AMD's headers.
                let api = unsafe {
                    Self {
                        status_name: find(library, &["get_status_name"])?,
                        $($name: find(library, &[stringify!($name) $(, stringify!($earlier))?]),)*
                    }
                };
                $(if !OPTIONAL.iter().any(|part| stringify!($name).contains(part)) {
                    api.$name.clone()?;
                })*
                Ok(api)
            }

            $(
                #[allow(clippy::too_many_arguments)]
                pub unsafe fn $name(&self, $($argument: $type),*) -> Result<()> {
                    // SAFETY: the caller meets the C function's requirements. A status's name is static.
                    unsafe {
                        match (self.$name.clone()?)($($argument),*) {
                            0 => Ok(()),
                            code => Err(Error::Sdk {
                                call: concat!("rocprofiler_", stringify!($name)),
                                code,
                                name: abi::text((self.status_name)(code)),
                            }),
                        }
                    }
                }
            )*
        }
    };
}

/// # Safety
/// `F` must be the function's type.
unsafe fn find<F: Copy>(library: &Library, names: &[&str]) -> Result<F> {
    // SAFETY: the caller's promise.
    let found = names
        .iter()
        .find_map(|name| unsafe { library.get::<F>(format!("rocprofiler_{name}").as_str()) }.ok());
    found
        .map(|function| *function)
        .ok_or_else(|| Error::Lacks(format!("function rocprofiler_{}", names[0])))
}

functions! {
    fn force_configure(configure: Callback);
    fn create_context(context: &mut u64);
    fn start_context(context: u64);
    fn stop_context(context: u64);
    fn create_buffer(context: u64, size: usize, watermark: usize, policy: u32, callback: OnBuffer, data: Pointer, buffer: &mut u64);
    fn flush_buffer(buffer: u64);
    fn configure_buffer_tracing_service(context: u64, kind: u32, operations: *const i32, count: usize, buffer: u64);
    fn configure_callback_tracing_service(context: u64, kind: u32, operations: *const i32, count: usize, callback: Callback, data: Pointer);
    fn configure_external_correlation_id_request_service(context: u64, kinds: *const u32, count: usize, callback: OnExternalId, data: Pointer);
    fn iterate_callback_tracing_kind_operation_args(record: ByValue<8>, callback: OnArgument, depth: i32, data: Pointer);
    fn iterate_buffer_tracing_kinds(callback: OnKind, data: Pointer);
    fn iterate_callback_tracing_kinds(callback: OnKind, data: Pointer);
    fn iterate_buffer_tracing_kind_operations(kind: u32, callback: OnOperation, data: Pointer);
    fn iterate_callback_tracing_kind_operations(kind: u32, callback: OnOperation, data: Pointer);
    fn query_buffer_tracing_kind_name(kind: u32, name: &mut *const c_char, length: *mut u64);
    fn query_callback_tracing_kind_name(kind: u32, name: &mut *const c_char, length: *mut u64);
    fn query_buffer_tracing_kind_operation_name(kind: u32, operation: i32, name: &mut *const c_char, length: *mut u64);
    fn query_callback_tracing_kind_operation_name(kind: u32, operation: i32, name: &mut *const c_char, length: *mut u64);
    fn query_available_agents(version: u32, callback: OnAgents, agent_size: usize, data: Pointer);
    fn query_pc_sampling_agent_configurations(agent: u64, callback: OnConfigurations, data: Pointer);
    fn configure_pc_sampling_service(context: u64, agent: u64, method: u32, unit: u32, interval: u64, buffer: u64, flags: i32);
    fn iterate_agent_supported_counters(agent: u64, callback: OnCounters, data: Pointer);
    fn query_counter_info(counter: u64, version: u32, info: &mut CounterInfo);
    fn query_record_counter_id(instance: u64, counter: &mut u64);
    fn create_counter_config | create_profile_config(agent: u64, counters: *const u64, count: usize, config: &mut u64);
    fn destroy_counter_config | destroy_profile_config(config: u64);
    fn configure_callback_dispatch_counting_service | configure_callback_dispatch_profile_counting_service(
        context: u64, on_dispatch: Callback, dispatch_data: Pointer, on_values: Callback, values_data: Pointer
    );
}

impl Error {
    /// Statuses were renumbered between releases, so they are known by name.
    pub(crate) fn is_status(&self, ending: &str) -> bool {
        matches!(self, Self::Sdk { name, .. } if name.ends_with(ending))
    }
}

/// Makes the `data` argument for a callback that is to fill `list`.
pub fn callback_data<T>(list: &mut Vec<T>) -> Pointer {
    std::ptr::from_mut(list).cast()
}

/// # Safety
/// `start` has `count` items, which live for `'a`.
pub unsafe fn items<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, count) } }
}
