//! Decoding the bytes of NVTX's structured payloads.
//!
//! A schema becomes a flat list of fields when it is defined. Its offsets and lengths come from the
//! program and may be wrong, so a field is read only if it lies within the payload.

use std::sync::Arc;

use model::{CounterUnit, Payload, PayloadEnum, PayloadSchema, Scalar, SchemaEntry};

/// Bounds what arrays and nesting can multiply a schema to.
const MAX_FIELDS: usize = 256;
const STATIC_SCHEMA: u64 = 1;
const UTF32_STRING: u64 = 78;
/// These flags say that the entry is a pointer, or an offset, to its value.
const INDIRECT_FLAGS: u64 = 0b111 << 1;
const ARRAY_FLAGS: u64 = 0b111 << 4;
const FIXED_ARRAY: u64 = 1 << 4;
const HIDDEN_FLAG: u64 = 1 << 9;
const TIMESTAMP_FLAG: u64 = 2 << 10;

#[derive(Clone, Debug)]
enum Encoding {
    Unsigned,
    Signed,
    Float,
    Utf8,
    Utf32,
    Enum(Arc<[(u64, String)]>),
}

#[derive(Clone, Debug)]
pub(crate) struct Field {
    /// The name, such as `shape[1]` or `tile.rows`. It is empty for a bare value.
    pub name: String,
    pub unit: Option<CounterUnit>,
    pub is_timestamp: bool,
    encoding: Encoding,
    offset: u64,
    size: u64,
}

impl Field {
    /// `None` if the payload ends before the field does.
    pub fn read(&self, payload: &[u8]) -> Option<Scalar> {
        let bytes = payload.get(self.offset as usize..)?.get(..self.size as usize)?;
        let bits = || bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let unused_bits = || 64 - 8 * self.size;
        let number = match &self.encoding {
            Encoding::Unsigned => Payload::Unsigned(bits()),
            Encoding::Signed => Payload::Signed((bits() << unused_bits()) as i64 >> unused_bits()),
            Encoding::Float if self.size == 4 => {
                Payload::Float(f32::from_bits(bits() as u32).into())
            }
            Encoding::Float => Payload::Float(f64::from_bits(bits())),
            Encoding::Utf8 => {
                let text = bytes.split(|&byte| byte == 0).next()?;
                return Some(Scalar::Text(String::from_utf8_lossy(text).into_owned()));
            }
            Encoding::Utf32 => {
                let units = bytes.as_chunks().0.iter().map(|unit| u32::from_le_bytes(*unit));
                let text = units
                    .take_while(|&unit| unit != 0)
                    .map(|unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER));
                return Some(Scalar::Text(text.collect()));
            }
            Encoding::Enum(names) => {
                // A negative value is registered with all 64 bits, whatever the enum's size.
                match names.iter().find(|(value, _)| (value ^ bits()) << unused_bits() == 0) {
                    Some((_, name)) => return Some(Scalar::Text(name.clone())),
                    None => Payload::Unsigned(bits()),
                }
            }
        };
        Some(Scalar::Number(number))
    }
}

/// Where the fields of one type lie.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub fields: Vec<Field>,
    /// Whether some entry has no field, because it cannot be decoded.
    pub is_partial: bool,
    /// The type's size, or `None` if it is not known. An entry that follows must then give its own offset.
    size: Option<u64>,
    alignment: u64,
}

impl Layout {
    pub const UNKNOWN: Self =
        Self { fields: Vec::new(), is_partial: true, size: None, alignment: 1 };

    fn single(encoding: Encoding, size: u64, alignment: u64) -> Self {
        let name = String::new();
        let field = Field { name, unit: None, is_timestamp: false, encoding, offset: 0, size };
        Self { fields: vec![field], is_partial: false, size: Some(size), alignment }
    }

    /// The layout of a type that takes up room, but is not decoded.
    fn opaque(size: u64) -> Self {
        Self { size: Some(size), alignment: size, ..Self::UNKNOWN }
    }

    /// One of `NVTX_PAYLOAD_ENTRY_TYPE_*` that is not a string, as 64-bit Linux lays it out.
    fn predefined(entry_type: u64) -> Option<Self> {
        let (encoding, size) = match entry_type {
            1 | 11 => (Encoding::Signed, 1),
            3 | 13 => (Encoding::Signed, 2),
            5 | 15 | 24 => (Encoding::Signed, 4),
            7 | 9 | 17 => (Encoding::Signed, 8),
            2 | 12 | 25 | 32 => (Encoding::Unsigned, 1),
            4 | 14 | 26 => (Encoding::Unsigned, 2),
            6 | 16 | 27 | 68 | 69 | 71 | 73 => (Encoding::Unsigned, 4),
            8 | 10 | 18 | 22 | 23 | 70 | 72 | 74 => (Encoding::Unsigned, 8),
            19 | 43 => (Encoding::Float, 4),
            20 | 44 => (Encoding::Float, 8),
            // Floats of 16 bits, TF32, a registered string's handle, and numbers of 128 bits.
            42 | 50 => return Some(Self::opaque(2)),
            52 => return Some(Self::opaque(4)),
            80 => return Some(Self::opaque(8)),
            21 | 33 | 34 | 45 => return Some(Self::opaque(16)),
            _ => return None,
        };
        Some(Self::single(encoding, size, size))
    }

    /// A string of `length` code units, if `entry_type` is a string in UTF-8 or UTF-32.
    fn string(entry_type: u64, length: u64) -> Option<Self> {
        match entry_type {
            _ if length == 0 => None,
            75 | 76 => Some(Self::single(Encoding::Utf8, length, 1)),
            UTF32_STRING => Some(Self::single(Encoding::Utf32, length.saturating_mul(4), 4)),
            _ => None,
        }
    }

    /// The layout of a payload of `size` bytes that has a predefined type in place of a schema.
    pub fn of_bare_value(entry_type: u64, size: u64) -> Self {
        let length = if entry_type == UTF32_STRING { size / 4 } else { size };
        Self::predefined(entry_type).or(Self::string(entry_type, length)).unwrap_or(Self::UNKNOWN)
    }

    pub fn of_enum(PayloadEnum { size, names }: &PayloadEnum) -> Self {
        match size {
            1 | 2 | 4 | 8 => Self::single(Encoding::Enum(names[..].into()), *size, *size),
            _ => Self::UNKNOWN,
        }
    }

    /// `defined` gives the layouts of earlier schemas and enums, so a schema cannot contain itself.
    pub fn of_schema<'a>(
        schema: &PayloadSchema,
        defined: impl Fn(u64) -> Option<&'a Self>,
    ) -> Self {
        if schema.schema_type != STATIC_SCHEMA {
            return Self::UNKNOWN;
        }
        let mut layout = Self { is_partial: false, size: Some(0), ..Self::UNKNOWN };
        for (index, entry) in schema.entries.iter().enumerate() {
            let inner = Self::of_entry(entry, &defined);
            let alignment = match schema.packing {
                0 => inner.alignment,
                packing => inner.alignment.min(packing),
            };
            let offset = match entry.offset {
                0 => layout.size.and_then(|end| end.checked_next_multiple_of(alignment)),
                offset => Some(offset),
            };
            layout.alignment = layout.alignment.max(alignment);
            layout.size = offset.zip(inner.size).and_then(|(at, size)| at.checked_add(size));
            if entry.flags & HIDDEN_FLAG != 0 {
                continue;
            }
            let is_anonymous = entry.name.is_empty() && schema.entries.len() > 1;
            let name = if is_anonymous { index.to_string() } else { entry.name.clone() };
            let first_new = layout.fields.len();
            layout.embed(&inner, &name, offset);
            for field in &mut layout.fields[first_new..] {
                field.is_timestamp |= entry.flags & TIMESTAMP_FLAG != 0;
                field.unit = field.unit.take().or_else(|| entry.unit.clone());
            }
        }
        layout.size = match schema.size {
            0 => layout.size.and_then(|end| end.checked_next_multiple_of(layout.alignment)),
            size => Some(size),
        };
        layout
    }

    fn of_entry<'a>(entry: &SchemaEntry, defined: impl Fn(u64) -> Option<&'a Self>) -> Self {
        let array = entry.flags & ARRAY_FLAGS;
        if entry.flags & INDIRECT_FLAGS != 0 || ![0, FIXED_ARRAY].contains(&array) {
            return Self::UNKNOWN;
        }
        if let Some(string) = Self::string(entry.entry_type, entry.length) {
            return string;
        }
        let element = Self::predefined(entry.entry_type)
            .or_else(|| defined(entry.entry_type).cloned())
            .unwrap_or(Self::UNKNOWN);
        if array == FIXED_ARRAY { element.repeated(entry.length) } else { element }
    }

    fn repeated(&self, length: u64) -> Self {
        let offset_of = |index: u64| self.size?.checked_mul(index);
        let is_partial = length > MAX_FIELDS as u64;
        let size = offset_of(length);
        let mut array = Self { fields: Vec::new(), is_partial, size, alignment: self.alignment };
        for index in 0..length.min(MAX_FIELDS as u64) {
            array.embed(self, &format!("[{index}]"), offset_of(index));
        }
        array
    }

    /// Adds the fields of a member that is called `name` and lies at `offset`, if that is known.
    fn embed(&mut self, member: &Self, name: &str, offset: Option<u64>) {
        let room = MAX_FIELDS - self.fields.len();
        self.is_partial |= member.is_partial || offset.is_none() || member.fields.len() > room;
        let Some(offset) = offset else { return };
        for field in member.fields.iter().take(room) {
            let name = match field.name.as_str() {
                inner if name.is_empty() || inner.starts_with('[') => format!("{name}{inner}"),
                // Python wraps each number in a schema of its own, whose entry is named after the type.
                _ if member.fields.len() == 1 => name.to_owned(),
                inner => format!("{name}.{inner}"),
            };
            let offset = offset.saturating_add(field.offset);
            self.fields.push(Field { name, offset, ..field.clone() });
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const INT8: u64 = 11;
    const UINT16: u64 = 14;
    const INT32: u64 = 15;
    const FLOAT16: u64 = 42;
    const NESTED: u64 = 1 << 24;

    fn entry(name: &str, entry_type: u64) -> SchemaEntry {
        SchemaEntry { name: name.into(), entry_type, ..SchemaEntry::default() }
    }

    fn layout(packing: u64, entries: &[SchemaEntry], nested: Option<&Layout>) -> Layout {
        let entries = entries.to_vec();
        let schema = PayloadSchema { schema_type: STATIC_SCHEMA, size: 0, packing, entries };
        Layout::of_schema(&schema, |id| nested.filter(|_| id == NESTED))
    }

    fn offsets(layout: &Layout) -> Vec<(&str, u64)> {
        layout.fields.iter().map(|field| (field.name.as_str(), field.offset)).collect()
    }

    #[test]
    fn entries_without_offsets_lie_where_c_puts_them() {
        let entries = [entry("a", INT8), entry("b", INT32), entry("", UINT16)];
        let natural = layout(0, &entries, None);
        assert_eq!(offsets(&natural), [("a", 0), ("b", 4), ("2", 8)]);
        assert_eq!(offsets(&layout(2, &entries, None)), [("a", 0), ("b", 2), ("2", 6)]);

        let pair = SchemaEntry { flags: FIXED_ARRAY, length: 2, ..entry("p", NESTED) };
        let outer = layout(0, &[entry("x", INT8), pair, entry("y", INT8)], Some(&natural));
        assert_eq!(
            offsets(&outer)[4..],
            [("p[1].a", 16), ("p[1].b", 20), ("p[1].2", 24), ("y", 28)]
        );
        assert!(!outer.is_partial);
    }

    #[test]
    fn after_an_entry_of_unknown_size_only_given_offsets_count() {
        let placed = SchemaEntry { offset: 32, ..entry("placed", INT8) };
        let entries = [
            entry("half", FLOAT16),
            entry("a", INT8),
            entry("?", 999),
            entry("lost", INT8),
            placed,
        ];
        let layout = layout(0, &entries, None);
        assert_eq!(offsets(&layout), [("a", 2), ("placed", 32)]);
        assert!(layout.is_partial);
    }

    #[test]
    fn an_enum_gives_a_name_where_it_has_one() {
        let names = vec![(-1i64 as u64, "none".into())];
        let field = &Layout::of_enum(&PayloadEnum { size: 2, names }).fields[0];
        assert_eq!(field.read(&[0xff, 0xff]), Some(Scalar::Text("none".into())));
        assert_eq!(field.read(&[1, 1]), Some(Scalar::Number(Payload::Unsigned(257))));
        assert_eq!(field.read(&[1]), None);
    }

    fn any_entry() -> impl Strategy<Value = SchemaEntry> {
        let number = || prop_oneof![Just(0), 0..40u64, Just(u64::MAX), any::<u64>()];
        let flags = prop_oneof![Just(0), Just(FIXED_ARRAY), any::<u64>()];
        (prop_oneof![0..82u64, Just(NESTED)], flags, number(), number()).prop_map(
            |(kind, flags, length, offset)| SchemaEntry {
                flags,
                length,
                offset,
                ..entry("", kind)
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_schema_reads_beyond_its_payload(
            entries in prop::collection::vec(any_entry(), 0..6),
            packing in 0..9u64,
            payload in prop::collection::vec(any::<u8>(), 0..48),
        ) {
            let outer = layout(packing, &entries, Some(&layout(0, &entries, None)));
            prop_assert!(outer.fields.len() <= MAX_FIELDS);
            for field in &outer.fields {
                let fits = field.offset.saturating_add(field.size) <= payload.len() as u64;
                prop_assert_eq!(field.read(&payload).is_some(), fits);
            }
        }
    }
}
