//! Tables whose cells are already text.

use analysis::words::grouped;

/// A table whose first row has the headings. Each other row is a name, perhaps indented, and then figures.
pub type TextTable = Vec<Vec<String>>;

pub fn headings(names: &str) -> Vec<String> {
    names.split(',').map(String::from).collect()
}

/// The last row of a table that shows only some of its rows.
pub fn more(rows: usize, shown: usize) -> Option<Vec<String>> {
    (rows > shown).then(|| vec![format!("  and {} more", grouped((rows - shown) as u64))])
}
