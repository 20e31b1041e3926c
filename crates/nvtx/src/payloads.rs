//! The payload extension, `nvToolsExtPayload.h`: schemas, and the bytes that they describe.
//!
//! Schemas are only copied here. The size that the program gives with a payload alone decides how much
//! of its memory is read.

use std::ffi::{c_char, c_void};

use model::{Meaning, PayloadEnum, PayloadSchema, RawPayload, SchemaEntry};

use crate::abi::{array, text};
use crate::definitions;
use crate::handles::Interned;
use crate::semantics::{self, Semantics};

/// Slots of the payload extension that make no marker.
pub fn functions() -> [(usize, *const c_void); 3] {
    [(0, register_schema as _), (1, register_enum as _), (8, timestamp as _)]
}

/// `nvtxPayloadData_t`.
#[repr(C)]
pub struct PayloadData {
    schema: u64,
    size: usize,
    bytes: *const u8,
}

impl PayloadData {
    /// # Safety
    /// The fields are as NVTX requires of its callers.
    pub unsafe fn copy(&self) -> RawPayload {
        // SAFETY: the caller's promise.
        RawPayload { schema: self.schema, bytes: unsafe { copy_bytes(self.bytes, self.size) } }
    }
}

/// Copies a payload or a sample, up to [`RawPayload::MAX_BYTES`].
///
/// # Safety
/// `bytes` is null or points to `size` bytes, unless `size` is `SIZE_MAX`.
pub unsafe fn copy_bytes(bytes: *const u8, size: usize) -> Vec<u8> {
    // `SIZE_MAX` asks the tool to work out the size, which would mean trusting the schema.
    let kept = if size == usize::MAX { 0 } else { size.min(RawPayload::MAX_BYTES) };
    // SAFETY: the caller's promise.
    unsafe { array(bytes, kept) }.to_vec()
}

/// `nvtxPayloadSchemaAttr_t`, as far as every version has it.
#[repr(C)]
struct SchemaAttributes {
    field_mask: u64,
    name: *const c_char,
    schema_type: u64,
    flags: u64,
    entries: *const Entry,
    entry_count: usize,
    size: u64,
    packing: u64,
    id: u64,
}

impl SchemaAttributes {
    const HAS_SIZE: u64 = 1 << 6;
    const HAS_PACKING: u64 = 1 << 7;
    const HAS_ID: u64 = 1 << 8;
    /// The type, the entries and their count.
    const MANDATORY: u64 = 1 << 2 | 1 << 4 | 1 << 5;
}

/// `nvtxPayloadSchemaEntry_t`.
#[repr(C)]
struct Entry {
    flags: u64,
    entry_type: u64,
    name: *const c_char,
    description: *const c_char,
    length: u64,
    offset: u64,
    semantics: *const semantics::Header,
    reserved: *const c_void,
}

/// `nvtxPayloadEnumAttr_t`, as far as every version has it.
#[repr(C)]
struct EnumAttributes {
    field_mask: u64,
    name: *const c_char,
    entries: *const EnumEntry,
    entry_count: usize,
    size: u64,
    id: u64,
}

impl EnumAttributes {
    const HAS_SIZE: u64 = 1 << 4;
    const HAS_ID: u64 = 1 << 5;
    /// The entries and their count.
    const MANDATORY: u64 = 1 << 2 | 1 << 3;
}

/// `nvtxPayloadEnum_t`.
#[repr(C)]
struct EnumEntry {
    name: *const c_char,
    value: u64,
    is_flag: i8,
}

/// The field's value, or 0 if the mask leaves the field out, since it may then hold anything.
fn if_set(mask: u64, bit: u64, field: &u64) -> u64 {
    if mask & bit == 0 { 0 } else { *field }
}

unsafe extern "C" fn register_schema(
    domain: *const Interned,
    attributes: Option<&SchemaAttributes>,
) -> u64 {
    use SchemaAttributes as Schema;
    let Some(given) = attributes.filter(|it| !it.field_mask & Schema::MANDATORY == 0) else {
        return 0;
    };
    // SAFETY: NVTX's contract.
    crate::rare_call(0, || unsafe {
        let entries = array(given.entries, given.entry_count).iter().map(|entry| SchemaEntry {
            name: text(entry.name),
            entry_type: entry.entry_type,
            flags: entry.flags,
            length: entry.length,
            offset: entry.offset,
            unit: Semantics::read(entry.semantics).unit,
        });
        let schema = PayloadSchema {
            schema_type: given.schema_type,
            size: if_set(given.field_mask, Schema::HAS_SIZE, &given.size),
            packing: if_set(given.field_mask, Schema::HAS_PACKING, &given.packing),
            entries: entries.collect(),
        };
        let id = if_set(given.field_mask, Schema::HAS_ID, &given.id);
        definitions::register(Interned::text_of(domain), id, Meaning::Schema(schema))
    })
}

unsafe extern "C" fn register_enum(
    domain: *const Interned,
    attributes: Option<&EnumAttributes>,
) -> u64 {
    use EnumAttributes as Enum;
    let Some(given) = attributes.filter(|it| !it.field_mask & Enum::MANDATORY == 0) else {
        return 0;
    };
    // SAFETY: NVTX's contract.
    crate::rare_call(0, || unsafe {
        let entries = array(given.entries, given.entry_count);
        let names = entries.iter().map(|entry| (entry.value, text(entry.name))).collect();
        let size = if_set(given.field_mask, Enum::HAS_SIZE, &given.size);
        let id = if_set(given.field_mask, Enum::HAS_ID, &given.id);
        let meaning = Meaning::Enum(PayloadEnum { size, names });
        definitions::register(Interned::text_of(domain), id, meaning)
    })
}

/// Programs stamp the samples of a batch with this.
extern "C" fn timestamp() -> i64 {
    host::now() as i64
}
