//! The list of extra properties that a counter or a schema entry can have.

use std::ffi::c_char;

use model::CounterUnit;

use crate::abi::text;

const TIME: u16 = 2;
const COUNTER: u16 = 5;
/// No more items than this are read, so that a list that loops still ends.
const LONGEST_LIST: usize = 16;

/// `nvtxSemanticsHeader_t`.
#[repr(C)]
pub struct Header {
    struct_size: u32,
    id: u16,
    version: u16,
    next: *const Header,
}

/// `nvtxSemanticsTime_t`.
#[repr(C)]
struct Time {
    header: Header,
    clock: u64,
}

/// `nvtxSemanticsCounter_t`, as far as it is read.
#[repr(C)]
struct Counter {
    header: Header,
    flags: u64,
    unit: *const c_char,
    numerator: u64,
    denominator: u64,
}

#[derive(Default)]
pub struct Semantics {
    pub unit: Option<CounterUnit>,
    /// `NVTX_TIMESTAMP_TYPE_*`.
    pub clock: u64,
}

impl Semantics {
    /// # Safety
    /// `item` is null or starts a list of structs that are as long as their headers say.
    pub unsafe fn read(mut item: *const Header) -> Self {
        let mut semantics = Self::default();
        for _ in 0..LONGEST_LIST {
            // SAFETY: the caller's promise.
            let Some(header) = (unsafe { item.as_ref() }) else { break };
            let size = header.struct_size as usize;
            if header.id == TIME && size >= size_of::<Time>() {
                // SAFETY: the header gives the type and the size.
                semantics.clock = unsafe { (*item.cast::<Time>()).clock };
            } else if header.id == COUNTER && size >= size_of::<Counter>() {
                // SAFETY: the header gives the type and the size.
                let &Counter { unit, numerator, denominator, .. } = unsafe { &*item.cast() };
                // SAFETY: the unit is null or a terminated string.
                let name = unsafe { text(unit) };
                semantics.unit = Some(CounterUnit { name, numerator, denominator });
            }
            item = header.next;
        }
        semantics
    }
}
