//! `--kokkos-trace`: the hooks that Kokkos looks for in a tool, which make a marker of each of its labels.

use std::ffi::{CStr, c_char};
use std::sync::Mutex;

use model::{Marker, MarkerAction, MarkerEvent};

use crate::lifecycle::Injector;
use crate::markers::record_marker;

/// NVTX and ROCTx number their ranges from 1, so ours begin far above those.
const FIRST_RANGE: u64 = 1 << 56;

/// The label of each section that the program has made, by its id.
static SECTIONS: Mutex<Vec<String>> = Mutex::new(Vec::new());

fn emit(action: MarkerAction, range: u64, text: &str) {
    host::contain_panic((), || {
        Injector::prepare_for_markers();
        let marker = Marker { action, domain: "", text, category: 0, payload: None };
        record_marker(&MarkerEvent { time: host::now(), thread: host::thread_id(), range, marker });
    });
}

/// # Safety
/// `label` must be a terminated string.
unsafe fn emit_labelled(action: MarkerAction, label: *const c_char) {
    // SAFETY: the caller's promise.
    emit(action, 0, &unsafe { CStr::from_ptr(label) }.to_string_lossy());
}

/// Declares the pair of hooks that Kokkos calls before and after something, on the same thread.
macro_rules! nested_ranges {
    ($($begin:ident $end:ident,)*) => {$(
        /// # Safety
        /// The arguments must come from Kokkos.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $begin(label: *const c_char) {
            // SAFETY: Kokkos passes a terminated string.
            unsafe { emit_labelled(MarkerAction::Push, label) }
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $end() {
            emit(MarkerAction::Pop, 0, "");
        }
    )*};
}

// Most of these also get a device and a place for an id, which a nested range does not need.
nested_ranges! {
    kokkosp_begin_parallel_for kokkosp_end_parallel_for,
    kokkosp_begin_parallel_reduce kokkosp_end_parallel_reduce,
    kokkosp_begin_parallel_scan kokkosp_end_parallel_scan,
    kokkosp_begin_fence kokkosp_end_fence,
    kokkosp_push_profile_region kokkosp_pop_profile_region,
}

/// # Safety
/// The argument must come from Kokkos.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kokkosp_profile_event(label: *const c_char) {
    // SAFETY: Kokkos passes a terminated string.
    unsafe { emit_labelled(MarkerAction::Mark, label) }
}

/// # Safety
/// The arguments must come from Kokkos.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kokkosp_create_profile_section(label: *const c_char, id: &mut u32) {
    let mut sections = host::lock(&SECTIONS);
    // SAFETY: Kokkos passes a terminated string.
    let label = unsafe { CStr::from_ptr(label) }.to_string_lossy().into_owned();
    *id = sections.len() as u32;
    sections.push(label);
}

#[unsafe(no_mangle)]
pub extern "C" fn kokkosp_start_profile_section(id: u32) {
    let label = host::lock(&SECTIONS).get(id as usize).cloned();
    label.iter().for_each(|label| emit(MarkerAction::Start, FIRST_RANGE + u64::from(id), label));
}

#[unsafe(no_mangle)]
pub extern "C" fn kokkosp_stop_profile_section(id: u32) {
    emit(MarkerAction::End, FIRST_RANGE + u64::from(id), "");
}

/// Unless it is told otherwise, Kokkos waits for the GPU around every kernel while a tool is loaded. That would change
/// what is measured. The first field of its settings says whether it must.
#[unsafe(no_mangle)]
pub extern "C" fn kokkosp_request_tool_settings(
    _setting_count: u32,
    requires_global_fencing: &mut bool,
) {
    *requires_global_fencing = false;
}
