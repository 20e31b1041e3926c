//! Protobuf fields, appended in one pass. prost measures a message at every level of nesting before
//! it writes it, which is too slow for events.

const VARINT: u32 = 0;
const FIXED_64: u32 = 1;
const WITH_LENGTH: u32 = 2;

#[inline(always)]
fn varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline(always)]
fn key(out: &mut Vec<u8>, field: u32, wire_type: u32) {
    varint(out, (field << 3 | wire_type).into());
}

#[inline(always)]
pub fn number(out: &mut Vec<u8>, field: u32, value: u64) {
    key(out, field, VARINT);
    varint(out, value);
}

#[inline]
pub fn fixed(out: &mut Vec<u8>, field: u32, bits: u64) {
    key(out, field, FIXED_64);
    out.extend_from_slice(&bits.to_le_bytes());
}

#[inline]
pub fn bytes(out: &mut Vec<u8>, field: u32, bytes: &[u8]) {
    key(out, field, WITH_LENGTH);
    varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

#[inline(always)]
pub fn nested(out: &mut Vec<u8>, field: u32, content: impl FnOnce(&mut Vec<u8>)) {
    key(out, field, WITH_LENGTH);
    let at = out.len();
    out.push(0);
    content(out);
    let length = out.len() - at - 1;
    if length < 0x80 {
        out[at] = length as u8;
    } else {
        out[at] = length as u8 | 0x80;
        varint(out, length as u64 >> 7);
        let extra_length_bytes = out.len() - at - 1 - length;
        out[at + 1..].rotate_right(extra_length_bytes);
    }
}

/// A nested message of two numbers, which is what most annotations are. The room for it is made once, not for each byte.
#[inline(always)]
pub fn nested_numbers(out: &mut Vec<u8>, field: u32, numbers: [(u32, u64); 2]) {
    const ROOM: usize = 32;
    key(out, field, WITH_LENGTH);
    let start = out.len();
    out.extend_from_slice(&[0; ROOM]);
    let room = &mut out[start..start + ROOM];
    // The first byte is for the length.
    let mut length = 0;
    for (inner_field, number) in numbers {
        for mut value in [u64::from(inner_field << 3 | VARINT), number] {
            while value >= 0x80 {
                length += 1;
                room[length] = value as u8 | 0x80;
                value >>= 7;
            }
            length += 1;
            room[length] = value as u8;
        }
    }
    room[0] = length as u8;
    out.truncate(start + 1 + length);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_numbers_are_nested_as_any_message_is() {
        for numbers in [[(1, 0), (3, 127)], [(1, 128), (3, 1 << 40)], [(200, u64::MAX); 2]] {
            let mut quick = Vec::new();
            let mut general = Vec::new();
            nested_numbers(&mut quick, 4, numbers);
            nested(&mut general, 4, |out| {
                numbers.into_iter().for_each(|(field, value)| number(out, field, value))
            });
            assert_eq!(quick, general);
        }
    }

    #[test]
    fn nesting_gives_prosts_bytes_at_every_length_of_length() {
        for length in [0, 127, 128, 16_383, 16_384, 3_000_000] {
            let content: Vec<_> = (0..length).map(|at| at as u8).collect();
            let mut ours = vec![9];
            let mut theirs = vec![9];
            nested(&mut ours, 47, |out| out.extend(&content));
            prost::encoding::bytes::encode(47, &content, &mut theirs);
            assert!(ours == theirs, "{length}");
        }
    }
}
