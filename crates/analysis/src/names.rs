//! Durations by name, for the events that are not GPU work.

use std::sync::Arc;

use foldhash::HashMap;
use model::{Name, NameStyle};
use timeline::{Catalog, Event, OTHER_NAMES};

use crate::Durations;
use crate::lists::grow_to;

/// Markers can have a new name at every step. Past either limit, the rest of the names share a row.
const MAX_NAMES: usize = 100_000;
const MAX_NAME_BYTES: usize = 48 << 20;

#[derive(Default)]
pub(crate) struct DurationsByName {
    rows: Vec<(Arc<str>, Durations)>,
    row_by_name: HashMap<Arc<str>, usize>,
    name_bytes: usize,
    /// The row of each function or interned text, by its number. This saves hashing its name.
    row_by_id: Vec<Option<u32>>,
}

impl DurationsByName {
    #[inline]
    pub fn add(&mut self, catalog: &Catalog, event: &Event, duration: u64) {
        let id = match event.body.name() {
            Name::Function(index) => Some(index as usize),
            Name::Given(text) => text.id().map(|id| id as usize),
            _ => None,
        };
        let row = match id.and_then(|id| *self.row_by_id.get(id)?) {
            Some(known) => known as usize,
            None => self.look_up(&catalog.name(event, NameStyle::default()), id),
        };
        self.rows[row].1.add(duration);
    }

    fn look_up(&mut self, name: &str, id: Option<usize>) -> usize {
        let row = self.row_by_name.get(name).copied().unwrap_or_else(|| self.add_row(name));
        if let Some(id) = id {
            *grow_to(&mut self.row_by_id, id) = Some(row as u32);
        }
        row
    }

    fn add_row(&mut self, name: &str) -> usize {
        let has_room =
            self.rows.len() < MAX_NAMES && self.name_bytes + name.len() <= MAX_NAME_BYTES;
        let name = Arc::<str>::from(if has_room { name } else { OTHER_NAMES });
        *self.row_by_name.entry(Arc::clone(&name)).or_insert_with(|| {
            self.name_bytes += name.len();
            self.rows.push((name, Durations::default()));
            self.rows.len() - 1
        })
    }

    pub fn rows(&self) -> impl Iterator<Item = (&str, &Durations)> {
        self.rows.iter().map(|(name, durations)| (&**name, durations))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_past_the_limit_on_bytes_share_a_row_and_short_ones_still_fit() {
        let mut names = DurationsByName::default();
        let long_name = |number: usize| format!("{number:02}") + &"x".repeat(5 << 20);
        let rows = Vec::from_iter((0..12).map(|number| names.look_up(&long_name(number), None)));
        assert_eq!(rows, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9]);
        assert_eq!(&*names.rows[9].0, OTHER_NAMES);
        assert_eq!(names.look_up("short", None), 10);
        assert_eq!(names.look_up(&long_name(3), None), 3);
    }
}
