//! Numbers as C prints them.

#[inline]
pub fn append_decimal(value: u64, out: &mut Vec<u8>) {
    match value {
        0..10 => out.push(b'0' + value as u8),
        _ => out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
    }
}

/// C's `%e`, whose exponent has a sign and at least two digits.
pub fn scientific(value: f64, digits: usize) -> String {
    let text = format!("{value:.digits$e}");
    let parts = text
        .split_once('e')
        .and_then(|(mantissa, exponent)| Some((mantissa, exponent.parse::<i32>().ok()?)));
    parts.map_or_else(String::new, |(mantissa, exponent)| format!("{mantissa}e{exponent:+03}"))
}
