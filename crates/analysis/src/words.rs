//! Numbers and names as people read them.

use std::path::Path;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// A number with its noun, such as `1 copy` or `12,000 copies`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    let noun = match noun.strip_suffix('y') {
        _ if number == 1 => noun.to_owned(),
        Some(stem) => format!("{stem}ies"),
        None if noun.ends_with(['s', 'h']) && !noun.ends_with("ph") => format!("{noun}es"),
        None => format!("{noun}s"),
    };
    format!("{} {noun}", grouped(number))
}

pub fn grouped(number: u64) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", grouped(number / 1000), number % 1000)
    }
}

/// Writes a whole number in full, any other to at least four digits, and an undefined one as `-`.
pub fn number(value: Option<f64>) -> String {
    match value {
        None => "-".into(),
        Some(value) if value < 0.0 => format!("-{}", number(Some(-value))),
        Some(value) if value >= 1e15 || value > 0.0 && value < 1e-3 => format!("{value:.3e}"),
        Some(value) if value >= 1000.0 || value.fract() == 0.0 => grouped(value.round() as u64),
        Some(value) => format!("{value:.*}", (3 - value.log10().floor() as i32) as usize),
    }
}

pub fn duration(nanoseconds: f64) -> String {
    scaled(nanoseconds, 1e3, &["ns", "µs", "ms", "s"])
}

pub fn bytes(bytes: f64) -> String {
    scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

pub fn bandwidth(bytes_per_second: f64) -> String {
    scaled(bytes_per_second, 1e3, &["B/s", "kB/s", "MB/s", "GB/s", "TB/s"])
}

/// Writes a value in `unit`, which is a counter's or a metric's.
pub fn quantity(value: f64, unit: &str) -> String {
    match unit {
        "ns" => duration(value),
        "bytes" => bytes(value),
        "bytes/s" => bandwidth(value),
        "operations/s" => {
            scaled(value, 1e3, &["op/s", "kop/s", "Mop/s", "Gop/s", "Top/s", "Pop/s"])
        }
        _ => number(Some(value)),
    }
}

/// Whether [`quantity`] writes the unit too.
pub fn has_scaled_unit(unit: &str) -> bool {
    ["ns", "bytes", "bytes/s", "operations/s"].contains(&unit)
}

/// Three significant digits, in the unit that suits.
fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value.abs() >= step * 0.9995 && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    let size = value.abs();
    let decimals =
        if unit == 0 { 0 } else { usize::from(size < 99.95) + usize::from(size < 9.995) };
    format!("{value:.decimals$} {}", units[unit])
}

/// Escapes control characters. Names come from the program, and must not be able to drive the terminal.
pub fn printable(text: &str) -> String {
    let reorders_text = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || reorders_text(c) {
            shown.extend(c.escape_default())
        } else {
            shown.push(c)
        }
    }
    shown
}

/// Cuts a name to this many columns of a terminal, and marks the cut.
pub fn shortened(name: &str, width: usize) -> String {
    if name.width() <= width {
        return name.to_owned();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    name.chars().take_while(fits).chain(['…']).collect()
}

/// A path without its leading `./`.
pub fn path(path: &Path) -> String {
    let relative = path.strip_prefix(".").ok().filter(|rest| !rest.as_os_str().is_empty());
    relative.unwrap_or(path).display().to_string()
}

/// What the system said, without the error's number or a temporary file's name.
pub fn cause(error: &std::io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn durations_keep_three_digits() {
        let shown = [0.0, 999.0, 999.7, 12_345.0, 99_960.0, 2.5e6, 4.2e12].map(super::duration);
        assert_eq!(shown, ["0 ns", "999 ns", "1.00 µs", "12.3 µs", "100 µs", "2.50 ms", "4200 s"]);
    }
}
