//! Reading a large JSON file one member and one item at a time.

use std::fmt;
use std::marker::PhantomData;
use std::path::Path;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::error::{Error, Result};
use crate::text;

/// What a reader found wrong with one item. The item's position is added to it.
pub type ItemResult = std::result::Result<(), String>;

/// Takes the members of an object as they come.
pub trait ObjectReader {
    /// Reads one member. It must take the member's value from `object`, if only to [`skip`] it.
    fn member<'de, A: MapAccess<'de>>(
        &mut self,
        key: &str,
        object: &mut A,
    ) -> std::result::Result<(), A::Error>;
}

/// Reads a file that is one object.
pub fn read_file(path: &Path, reader: &mut impl ObjectReader) -> Result<()> {
    let mut json =
        serde_json::Deserializer::from_reader(text::open(path).map_err(Error::unreadable(path))?);
    let read = Members(reader).deserialize(&mut json).and_then(|()| json.end());
    read.map_err(|fault| Error::damaged(path, fault))
}

pub fn skip<'de, A: MapAccess<'de>>(object: &mut A) -> std::result::Result<(), A::Error> {
    object.next_value::<IgnoredAny>().map(drop)
}

/// Takes a member's value, which is a list, one item at a time.
pub fn each_item<'de, A: MapAccess<'de>, T: Deserialize<'de>>(
    object: &mut A,
    add: impl FnMut(T) -> ItemResult,
) -> std::result::Result<(), A::Error> {
    object.next_value_seed(Items(add, PhantomData))
}

/// Hands the members of an object to a reader. If the value is a list of objects, it does so for each of them.
pub struct Members<'a, R>(pub &'a mut R);

impl<'de, R: ObjectReader> DeserializeSeed<'de> for Members<'_, R> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> std::result::Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de, R: ObjectReader> Visitor<'de> for Members<'_, R> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> std::result::Result<(), A::Error> {
        while let Some(key) = object.next_key::<String>()? {
            self.0.member(&key, &mut object)?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> std::result::Result<(), A::Error> {
        while list.next_element_seed(Members(&mut *self.0))?.is_some() {}
        Ok(())
    }
}

struct Items<F, T>(F, PhantomData<T>);

impl<'de, F: FnMut(T) -> ItemResult, T: Deserialize<'de>> DeserializeSeed<'de> for Items<F, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> std::result::Result<(), D::Error> {
        json.deserialize_seq(self)
    }
}

impl<'de, F: FnMut(T) -> ItemResult, T: Deserialize<'de>> Visitor<'de> for Items<F, T> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> std::result::Result<(), A::Error> {
        while let Some(item) = list.next_element()? {
            self.0(item).map_err(de::Error::custom)?;
        }
        Ok(())
    }
}
