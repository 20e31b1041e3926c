//! Decoding a code object's table of lines. CPython's `Objects/lnotab_notes.txt` and `locations.md` give the formats.

/// The line of the instruction at `offset`, which is in bytes. `None` if the instruction has none.
pub fn line_at(minor_version: u32, table: &[u8], first_line: i64, offset: u32) -> Option<u32> {
    let line = match minor_version {
        10 => line_in_pairs(table, first_line, offset),
        _ => line_in_locations(table, first_line, offset),
    };
    line?.try_into().ok()
}

/// Python 3.10 has pairs of bytes: how much bytecode an entry covers, and by how much its line differs.
fn line_in_pairs(table: &[u8], mut line: i64, offset: u32) -> Option<i64> {
    const NO_LINE: i8 = -128;
    let mut end = 0;
    for &[length, step] in table.as_chunks().0 {
        let step = Some(step as i8).filter(|&step| step != NO_LINE);
        line += i64::from(step.unwrap_or(0));
        end += u32::from(length);
        if offset < end {
            return step.map(|_| line);
        }
    }
    None
}

/// Later versions have entries of varying length. Only the first byte of each has its top bit set. That byte gives
/// the entry's form, and how many instructions it covers.
fn line_in_locations(table: &[u8], mut line: i64, offset: u32) -> Option<i64> {
    const NO_LOCATION: u8 = 15;
    let mut end = 0;
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let form = entry[0] >> 3 & 15;
        line += match form {
            10..=12 => i64::from(form - 10),
            13 | 14 => signed_number(&entry[1..])?,
            _ => 0,
        };
        end += 2 * (u32::from(entry[0] & 7) + 1);
        if offset < end {
            return (form != NO_LOCATION).then_some(line);
        }
    }
    None
}

/// A number has 6 bits in each byte, the lowest first. The seventh bit says that more follow, and the number's own
/// lowest bit is its sign.
fn signed_number(bytes: &[u8]) -> Option<i64> {
    let last = bytes.iter().take(6).position(|byte| byte & 0x40 == 0)?;
    let number =
        bytes[..=last].iter().rev().fold(0, |high, byte| high << 6 | i64::from(byte & 0x3f));
    Some(if number & 1 == 1 { -(number >> 1) } else { number >> 1 })
}
