//! Interned strings, for names that millions of records repeat.
//!
//! One table serves the whole program and is never freed, so a [`Text`] can be read on any thread with no
//! table at hand. A program can give every range a new name, so the table has a limit. A text that does not
//! fit owns its string instead, and behaves the same.

use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

const MAX_TEXTS: usize = 1 << 16;
const MAX_TOTAL_BYTES: usize = 16 << 20;
const MAX_TEXT_BYTES: usize = 4 << 10;

/// The interned strings by id. Id 0 is never set, and stands for the empty string.
static STRINGS: [OnceLock<&'static str>; MAX_TEXTS] = [const { OnceLock::new() }; MAX_TEXTS];
static TABLE: LazyLock<Mutex<Table>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Table {
    ids: HashMap<&'static str, u16>,
    bytes: usize,
}

impl Table {
    /// `None` if the string is new and does not fit.
    fn intern(&mut self, string: &str) -> Option<u16> {
        if let Some(&id) = self.ids.get(string) {
            return Some(id);
        }
        let id = self.ids.len() + 1;
        if id == MAX_TEXTS || self.bytes + string.len() > MAX_TOTAL_BYTES {
            return None;
        }
        let stored = STRINGS[id].get_or_init(|| String::from(string).leak());
        self.ids.insert(stored, id as u16);
        self.bytes += string.len();
        Some(id as u16)
    }
}

/// A string that is cheap to copy. Its serialised form may be only an id, which means nothing to another run
/// of gputrace.
#[derive(Clone, Serialize, Deserialize)]
pub struct Text(Storage);

#[derive(Clone, Serialize, Deserialize)]
enum Storage {
    Interned(u16),
    Owned(Arc<str>),
}

impl Text {
    pub const EMPTY: Self = Self(Storage::Interned(0));

    /// Takes a lock. [`Interner`] avoids that for strings that it has seen before.
    pub fn new(string: &str) -> Self {
        let id = match string.len() {
            0 => Some(0),
            1..=MAX_TEXT_BYTES => {
                TABLE.lock().unwrap_or_else(PoisonError::into_inner).intern(string)
            }
            _ => None,
        };
        Self(id.map_or_else(|| Storage::Owned(string.into()), Storage::Interned))
    }

    /// A small number that stands for this string alone, if it is interned. It can index a cache.
    #[inline]
    pub fn id(&self) -> Option<u16> {
        match self.0 {
            Storage::Interned(id) => Some(id),
            Storage::Owned(_) => None,
        }
    }

    /// The text that [`Self::id`] gave this number for.
    #[inline]
    pub const fn with_id(id: u16) -> Self {
        Self(Storage::Interned(id))
    }

    /// The memory that this text holds outside the table.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        match &self.0 {
            Storage::Interned(_) => 0,
            Storage::Owned(string) => string.len() + 4 * size_of::<usize>(),
        }
    }
}

impl std::ops::Deref for Text {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        match &self.0 {
            Storage::Interned(id) => STRINGS[*id as usize].get().copied().unwrap_or_default(),
            Storage::Owned(string) => string,
        }
    }
}

impl PartialEq for Text {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match self.id().zip(other.id()) {
            Some((own_id, other_id)) => own_id == other_id,
            None => **self == **other,
        }
    }
}

impl Eq for Text {}

/// The table never accepts a string that it once refused, so equal texts are stored in the same way.
impl std::hash::Hash for Text {
    #[inline]
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        match &self.0 {
            Storage::Interned(id) => id.hash(state),
            Storage::Owned(string) => string.hash(state),
        }
    }
}

impl std::fmt::Debug for Text {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        (**self).fmt(out)
    }
}

/// One thread's cache in front of the shared table.
#[derive(Default)]
pub struct Interner {
    known: HashMap<&'static str, u16>,
}

impl Interner {
    #[inline]
    pub fn intern(&mut self, string: &str) -> Text {
        if string.is_empty() {
            return Text::EMPTY;
        }
        if let Some(&id) = self.known.get(string) {
            return Text(Storage::Interned(id));
        }
        let text = Text::new(string);
        if let Some(id) = text.id() {
            self.known.extend(STRINGS[id as usize].get().map(|&stored| (stored, id)));
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_keep_their_strings_whether_or_not_they_fit_the_table() {
        let mut interner = Interner::default();
        let early = interner.intern("early");
        assert!(early.id().is_some());
        assert_eq!(Text::new(&"x".repeat(MAX_TEXT_BYTES + 1)).id(), None);
        for step in 0..MAX_TEXTS + 10 {
            let name = format!("step {step}");
            assert_eq!(*interner.intern(&name), name);
        }
        let late = interner.intern("late");
        assert_eq!(late.id(), None);
        assert_eq!(late, Text::new("late"));
        assert_eq!(early.id(), Text::new("early").id());
        assert_ne!(early, late);
        assert_eq!(&*Text::EMPTY, "");
    }
}
