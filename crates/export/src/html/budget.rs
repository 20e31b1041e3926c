//! How many bytes each part of the page may take. Together with the script they come to under 5 MB.

use serde_json::Value;

pub const BLOCK_BYTES: usize = 1_900_000;
pub const SITE_BYTES: usize = 400_000;
pub const KERNEL_NAME_BYTES: usize = 400_000;
/// The limit for the names of the timeline's calls and ranges, and again for its paths of ranges.
pub const NAME_BYTES: usize = 100_000;
pub const FLAME_BYTES: usize = 200_000;
pub const KERNEL_SOURCE_BYTES: usize = 200_000;
/// The limit for the table of kernels, and again for that of ranges.
pub const MAIN_TABLE_BYTES: usize = 250_000;
/// The limit for each other table, for the user's lines, and for each list of messages.
pub const LIST_BYTES: usize = 50_000;

pub const MOST_ROWS: usize = 1000;
/// How many characters of a name are shown in a table.
pub const NAME_WIDTH: usize = 56;
/// How many bytes of the whole name are kept.
pub const LONGEST_NAME: usize = 2000;

/// JSON with every `<` escaped, so that no name can end the script element that holds it.
pub fn embedded(data: &Value) -> String {
    data.to_string().replace('<', "\\u003c")
}

/// The bytes that are left for one part of the page.
pub struct Budget(pub usize);

impl Budget {
    /// Takes an item's bytes out of the budget. Returns false if they are too many.
    pub fn spend(&mut self, item: &Value) -> bool {
        let left = self.0.checked_sub(embedded(item).len() + 1);
        self.0 = left.unwrap_or(self.0);
        left.is_some()
    }
}

/// As many of the first items as fit in `bytes` of the page.
pub fn fitting(bytes: usize, items: impl Iterator<Item = Value>) -> Vec<Value> {
    let mut budget = Budget(bytes);
    items.take_while(|item| budget.spend(item)).collect()
}

pub fn cut(text: &str, bytes: usize) -> String {
    let kept = &text[..text.floor_char_boundary(bytes)];
    if kept.len() < text.len() { format!("{kept}…") } else { text.to_owned() }
}
