//! Giving each name an id, so that a trace holds its text only once.

use foldhash::HashMap;

use super::proto::Interned;

/// Markers can have a new name at every step. Once the names take this much memory, new ones are written in full.
const MAX_INTERNED_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Names {
    ids: HashMap<String, u64>,
    bytes: usize,
    last_id: u64,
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
        let iid = self.id_outside_limit(name.to_owned());
        self.bytes += name.len() + size_of::<(String, u64)>();
        self.ids.insert(name.to_owned(), iid);
        iid
    }

    /// Gives a new id to a text, and does not remember it. The caller does that, under a limit of its own.
    pub fn id_outside_limit(&mut self, text: String) -> u64 {
        self.last_id += 1;
        let iid = self.last_id;
        self.new.push(Interned { iid, name: Some(text) });
        iid
    }
}
