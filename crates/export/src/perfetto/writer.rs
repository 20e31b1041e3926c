//! Packets, with their names interned, compressed in batches.

use std::fs::File;
use std::io::{self, Write};
use std::marker::PhantomData;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use foldhash::HashMap;
use prost::encoding::message;
use record::Payload;
use timeline::FieldValue;

use super::proto::*;
use super::wire;
use crate::behind::Behind;
use crate::files::OutputFile;

/// Perfetto takes at most 512 KiB in a compressed packet.
const BATCH_BYTES: usize = 256 << 10;
const COMPRESSION: Compression = Compression::new(1);
const SEQUENCE: u32 = 1;
/// Markers can have a new name at every step. Past this much, new ones are written in full.
const MAX_INTERNED_BYTES: usize = 16 << 20;

pub enum Argument<'a> {
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Text(&'a str),
    /// A dictionary, which keeps the program's names apart from those of our own arguments.
    Fields(Box<[(String, FieldValue)]>),
}

impl From<Payload> for Argument<'_> {
    fn from(payload: Payload) -> Self {
        match payload {
            Payload::Unsigned(value) => Self::Unsigned(value),
            Payload::Signed(value) => Self::Signed(value),
            Payload::Float(value) => Self::Float(value),
        }
    }
}

impl Argument<'_> {
    /// Appends the value to an annotation. `intern` gives a text's id, if there is room for it.
    #[inline]
    fn write(&self, out: &mut Vec<u8>, intern: &mut dyn FnMut(&str) -> Option<u64>) {
        match self {
            Self::Unsigned(value) => wire::number(out, annotation::UNSIGNED, *value),
            Self::Signed(value) => wire::number(out, annotation::SIGNED, *value as u64),
            Self::Float(value) => wire::fixed(out, annotation::FLOAT, value.to_bits()),
            Self::Text(text) => match intern(text) {
                Some(id) => wire::number(out, annotation::TEXT_IID, id),
                None => wire::bytes(out, annotation::TEXT, text.as_bytes()),
            },
            Self::Fields(fields) => write_dictionary(out, fields, intern),
        }
    }
}

#[inline(never)]
fn write_dictionary(
    out: &mut Vec<u8>,
    fields: &[(String, FieldValue)],
    intern: &mut dyn FnMut(&str) -> Option<u64>,
) {
    for (name, value) in fields {
        let value = match value {
            FieldValue::Number(number) => Argument::from(*number),
            FieldValue::Text(text) => Argument::Text(text),
        };
        wire::nested(out, annotation::DICTIONARY_ENTRY, |out| {
            wire::bytes(out, annotation::NAME, name.as_bytes());
            value.write(out, intern);
        });
    }
}

#[derive(Default)]
pub struct Slice<'k, 'a> {
    pub category: &'a str,
    pub name: &'a str,
    pub arguments: Vec<(&'k str, Argument<'a>)>,
    pub flows_out: Vec<u64>,
    pub flow_in: Option<u64>,
}

#[derive(Default)]
struct Names {
    ids: HashMap<String, u64>,
    bytes: usize,
}

impl Names {
    fn id(&mut self, name: &str, new: &mut Vec<Interned>) -> u64 {
        self.ids.get(name).copied().unwrap_or_else(|| {
            let iid = self.ids.len() as u64 + 1;
            self.bytes += name.len() + size_of::<(String, u64)>();
            self.ids.insert(name.to_owned(), iid);
            new.push(Interned { iid, name: Some(name.to_owned()) });
            iid
        })
    }

    fn id_if_room(&mut self, name: &str, new: &mut Vec<Interned>) -> Option<u64> {
        (self.bytes < MAX_INTERNED_BYTES || self.ids.contains_key(name)).then(|| self.id(name, new))
    }
}

pub struct Writer<'k> {
    pub file: OutputFile,
    behind: Behind,
    batch: Vec<u8>,
    /// Categories, events' names, arguments' names and arguments' values.
    names: [Names; 4],
    /// Arguments' names by address and length, which is quicker. They outlive the writer.
    key_ids: HashMap<(usize, usize), u64>,
    keys: PhantomData<&'k str>,
    /// The fields so far of the event that is being written.
    event: Vec<u8>,
    last_track: u64,
}

impl<'k> Writer<'k> {
    pub fn new(file: OutputFile) -> crate::Result<Self> {
        let behind = (file.as_file().try_clone())
            .and_then(|file| Behind::start(move |batch| write_compressed(&file, batch)))
            .map_err(|cause| file.failure(cause))?;
        let mut writer = Self {
            file,
            behind,
            batch: Vec::new(),
            names: Default::default(),
            key_ids: HashMap::default(),
            keys: PhantomData,
            event: Vec::new(),
            last_track: 0,
        };
        writer.packet(TracePacket { sequence_flags: Some(STATE_CLEARED), ..Default::default() });
        Ok(writer)
    }

    /// Returns its uuid.
    pub fn track(&mut self, descriptor: TrackDescriptor) -> u64 {
        self.last_track += 1;
        let track_descriptor = Some(TrackDescriptor { uuid: self.last_track, ..descriptor });
        self.packet(TracePacket { track_descriptor, ..Default::default() });
        self.last_track
    }

    /// `kind` is [`SLICE_BEGIN`] or [`INSTANT`].
    pub fn begin(&mut self, kind: u64, track: u64, time: u64, slice: Slice<'k, '_>) {
        let ([categories, names, keys, values], mut new) =
            (&mut self.names, InternedData::default());
        let event = &mut self.event;
        for (key, value) in slice.arguments {
            let address = (key.as_ptr().addr(), key.len());
            let key = *self
                .key_ids
                .entry(address)
                .or_insert_with(|| keys.id(key, &mut new.debug_annotation_names));
            wire::nested(event, track_event::ANNOTATION, |out| {
                wire::number(out, annotation::NAME_IID, key);
                value.write(out, &mut |text| {
                    values.id_if_room(text, &mut new.debug_annotation_string_values)
                });
            });
        }
        match names.id_if_room(slice.name, &mut new.event_names) {
            Some(id) => wire::number(event, track_event::NAME_IID, id),
            None => wire::bytes(event, track_event::NAME, slice.name.as_bytes()),
        }
        wire::number(
            event,
            track_event::CATEGORY_IID,
            categories.id(slice.category, &mut new.event_categories),
        );
        slice.flows_out.into_iter().for_each(|flow| wire::fixed(event, track_event::FLOW, flow));
        slice
            .flow_in
            .into_iter()
            .for_each(|flow| wire::fixed(event, track_event::TERMINATING_FLOW, flow));
        if prost::Message::encoded_len(&new) > 0 {
            self.packet(TracePacket {
                interned_data: Some(new),
                sequence_flags: Some(NEEDS_STATE),
                ..Default::default()
            });
        }
        self.finish_event(kind, track, time);
    }

    pub fn end(&mut self, track: u64, time: u64) {
        self.finish_event(SLICE_END, track, time);
    }

    pub fn counter(&mut self, track: u64, time: u64, value: f64) {
        wire::fixed(&mut self.event, track_event::COUNTER_VALUE, value.to_bits());
        self.finish_event(COUNTER, track, time);
    }

    #[inline]
    fn finish_event(&mut self, kind: u64, track: u64, time: u64) {
        wire::number(&mut self.event, track_event::TYPE, kind);
        wire::number(&mut self.event, track_event::TRACK, track);
        wire::nested(&mut self.batch, PACKET_FIELD, |out| {
            wire::number(out, packet::TIMESTAMP, time);
            wire::number(out, packet::SEQUENCE, SEQUENCE.into());
            wire::number(out, packet::FLAGS, NEEDS_STATE.into());
            wire::bytes(out, packet::TRACK_EVENT, &self.event);
        });
        self.event.clear();
    }

    fn packet(&mut self, packet: TracePacket) {
        let packet = TracePacket { trusted_packet_sequence_id: Some(SEQUENCE), ..packet };
        message::encode(PACKET_FIELD, &packet, &mut self.batch);
    }

    pub fn write_if_full(&mut self) -> io::Result<()> {
        if self.batch.len() < BATCH_BYTES { Ok(()) } else { self.behind.take(&mut self.batch) }
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.behind.take(&mut self.batch).and_then(|()| self.behind.finish())
    }
}

fn write_compressed(mut file: &File, batch: &[u8]) -> io::Result<()> {
    let mut compressor = ZlibEncoder::new(Vec::with_capacity(BATCH_BYTES), COMPRESSION);
    compressor.write_all(batch)?;
    let compressed = compressor.finish()?;
    if compressed.len() >= 2 * BATCH_BYTES {
        return file.write_all(batch);
    }
    let (packet, mut bytes) =
        (TracePacket { compressed_packets: Some(compressed), ..Default::default() }, Vec::new());
    message::encode(PACKET_FIELD, &packet, &mut bytes);
    file.write_all(&bytes)
}
