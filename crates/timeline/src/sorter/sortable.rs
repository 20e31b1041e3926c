//! What a type needs in order to be sorted and spilled.

use serde::Serialize;
use serde::de::DeserializeOwned;

pub trait Sortable: Serialize + DeserializeOwned {
    type Key: Ord + Copy;

    fn key(&self) -> Self::Key;

    /// The memory that the item holds outside itself. An estimate will do.
    fn heap_bytes(&self) -> usize;
}
