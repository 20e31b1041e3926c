//! Giving each name an id, so that a trace holds its text only once.

use foldhash::HashMap;

use super::proto::Interned;

/// Markers can have a new name at every step. Past this much, new ones are written in full.
const MAX_INTERNED_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Names {
    ids: HashMap<String, u64>,
    bytes: usize,
    /// The names that the trace has yet to define.
    pub new: Vec<Interned>,
}

impl Names {
    #[inline]
    pub fn id(&mut self, name: &str) -> u64 {
        self.ids.get(name).copied().unwrap_or_else(|| self.add(name))
    }

    #[inline]
    pub fn id_if_room(&mut self, name: &str) -> Option<u64> {
        let known = self.ids.get(name).copied();
        known.or_else(|| (self.bytes < MAX_INTERNED_BYTES).then(|| self.add(name)))
    }

    #[cold]
    fn add(&mut self, name: &str) -> u64 {
        let iid = self.ids.len() as u64 + 1;
        self.bytes += name.len() + size_of::<(String, u64)>();
        self.ids.insert(name.to_owned(), iid);
        self.new.push(Interned { iid, name: Some(name.to_owned()) });
        iid
    }
}
