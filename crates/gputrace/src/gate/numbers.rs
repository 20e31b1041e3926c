//! Numbers as a spreadsheet saves them, with a decimal point or a decimal comma, and with or without groups of digits.
//!
//! `1.234` alone could be either kind. So the decimal mark is settled once for a whole table, by the cells that can be
//! read in only one way.

const MARKS: [char; 2] = ['.', ','];
/// Unlike the marks, these characters can only ever separate groups of digits.
const GROUP_SEPARATORS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// The decimal marks with which every cell can be read. Cells that are no number with either mark are ignored.
pub fn possible_marks<'a>(cells: impl Iterator<Item = &'a str>) -> Vec<char> {
    let mut possible = Vec::from(MARKS);
    for cell in cells {
        let fitting = Vec::from_iter(MARKS.into_iter().filter(|&mark| parse(cell, mark).is_some()));
        possible.retain(|mark| fitting.is_empty() || fitting.contains(mark));
    }
    possible
}

/// `None` unless the cell is a number that is not negative, with any groups in threes.
pub fn parse(cell: &str, decimal_mark: char) -> Option<f64> {
    let (mantissa, exponent) = cell.split_once(['e', 'E']).unwrap_or((cell, "0"));
    let (whole, fraction) = mantissa.split_once(decimal_mark).unwrap_or((mantissa, "0"));
    let groups =
        Vec::from_iter(whole.split(|it| MARKS.contains(&it) || GROUP_SEPARATORS.contains(&it)));
    let (first, later) = groups.split_first()?;
    let is_well_grouped = later.is_empty()
        || (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && later.iter().all(|group| group.len() == 3);
    let number: f64 = format!("{}.{fraction}e{exponent}", groups.concat()).parse().ok()?;
    (is_well_grouped && !mantissa.is_empty() && number.is_finite() && number >= 0.0)
        .then_some(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cells_that_have_one_reading_settle_the_mark() {
        let marks = |cells: &str| String::from_iter(possible_marks(cells.split('|')));
        assert_eq!(marks("1.234|40|a name|"), ".,");
        assert_eq!(marks("1.234|0,125"), ",");
        assert_eq!(marks("1.234|1.234.567"), ",");
        assert_eq!(marks("1,234|1234.567"), ".");
        assert_eq!(marks("2.5|2,5"), "");
    }

    #[test]
    fn numbers_are_read_with_their_groups_and_exponents() {
        let read = ["1.234,5", "1\u{a0}234,5", "1,2345E+03", "12.34,5", "-1", "", "inf"]
            .map(|it| parse(it, ','));
        assert_eq!(read, [Some(1234.5), Some(1234.5), Some(1234.5), None, None, None, None]);
    }
}
