//! The arguments of the next slice, which Perfetto calls debug annotations. They are encoded as they are added.

use std::marker::PhantomData;

use foldhash::HashMap;
use model::{Payload, Scalar};
use timeline::{CallSite, Stacks};

use super::interning::Names;
use super::proto::{annotation, track_event};
use super::wire;
use crate::stack_text::stack_text;

/// A stack's text is long, so once those texts take this much in all, a slice with a new stack keeps only its source
/// line.
const MAX_STACK_BYTES: usize = 64 << 20;

/// The names of the arguments must outlive this struct, because it knows them by their addresses.
#[derive(Default)]
pub struct Arguments<'name> {
    pub encoded: Vec<u8>,
    pub names: Names,
    pub texts: Names,
    /// The ids of names by their address and length, which are quicker to hash than their text. The names outlive
    /// the map, so no address is used twice.
    ids_by_address: HashMap<(usize, usize), u64>,
    /// The ids of the texts of stacks, and the length of those texts together.
    stack_ids: HashMap<CallSite, u64>,
    stack_bytes: usize,
    lifetime: PhantomData<fn(&'name str) -> &'name str>,
}

impl<'name> Arguments<'name> {
    #[inline]
    pub fn number(&mut self, name: &'name str, value: impl Into<u64>) -> &mut Self {
        let fields =
            [(annotation::NAME_IID, self.id_of(name)), (annotation::UNSIGNED, value.into())];
        wire::nested_numbers(&mut self.encoded, track_event::ANNOTATION, fields);
        self
    }

    #[inline]
    pub fn optional_number(
        &mut self,
        name: &'name str,
        value: Option<impl Into<u64>>,
    ) -> &mut Self {
        if let Some(value) = value { self.number(name, value) } else { self }
    }

    /// Adds a number of any type. With `None`, nothing is added.
    pub fn payload(&mut self, name: &'name str, value: Option<Payload>) -> &mut Self {
        let Some(value) = value else { return self };
        self.add(name, |out, _| write_number(out, value))
    }

    /// Adds a text. With `None`, nothing is added.
    pub fn text<'text>(
        &mut self,
        name: &'name str,
        text: impl Into<Option<&'text str>>,
    ) -> &mut Self {
        let Some(text) = text.into() else { return self };
        self.add(name, |out, texts| write_text(out, text, texts))
    }

    pub fn stack(&mut self, stacks: &Stacks, site: CallSite) {
        if !self.stack_ids.contains_key(&site) && self.stack_bytes < MAX_STACK_BYTES {
            let text = stack_text(stacks, site);
            self.stack_bytes += text.len();
            self.stack_ids.insert(site, self.texts.id_outside_limit(text));
        }
        if let Some(&id) = self.stack_ids.get(&site) {
            self.add("stack", |out, _| wire::number(out, annotation::TEXT_IID, id));
        }
    }

    /// Adds the program's fields as a dictionary, which keeps their names apart from those of our own arguments. An
    /// empty dictionary is left out.
    pub fn dictionary<'field>(
        &mut self,
        name: &'name str,
        fields: impl ExactSizeIterator<Item = (&'field String, &'field Scalar)>,
    ) -> &mut Self {
        if fields.len() == 0 {
            return self;
        }
        self.add(name, |out, texts| {
            for (name, value) in fields {
                wire::nested(out, annotation::DICTIONARY_ENTRY, |out| {
                    wire::bytes(out, annotation::NAME, name.as_bytes());
                    match value {
                        Scalar::Number(number) => write_number(out, *number),
                        Scalar::Text(text) => write_text(out, text, texts),
                    }
                });
            }
        })
    }

    #[inline]
    fn add(
        &mut self,
        name: &'name str,
        write_value: impl FnOnce(&mut Vec<u8>, &mut Names),
    ) -> &mut Self {
        let id = self.id_of(name);
        wire::nested(&mut self.encoded, track_event::ANNOTATION, |out| {
            wire::number(out, annotation::NAME_IID, id);
            write_value(out, &mut self.texts);
        });
        self
    }

    #[inline]
    fn id_of(&mut self, name: &'name str) -> u64 {
        let address = (name.as_ptr().addr(), name.len());
        match self.ids_by_address.get(&address) {
            Some(&known) => known,
            None => *self.ids_by_address.entry(address).or_insert(self.names.id(name)),
        }
    }
}

fn write_number(out: &mut Vec<u8>, number: Payload) {
    match number {
        Payload::Unsigned(value) => wire::number(out, annotation::UNSIGNED, value),
        Payload::Signed(value) => wire::number(out, annotation::SIGNED, value as u64),
        Payload::Float(value) => wire::fixed(out, annotation::FLOAT, value.to_bits()),
    }
}

#[inline]
fn write_text(out: &mut Vec<u8>, text: &str, texts: &mut Names) {
    match texts.id_if_room(text) {
        Some(id) => wire::number(out, annotation::TEXT_IID, id),
        None => wire::bytes(out, annotation::TEXT, text.as_bytes()),
    }
}
