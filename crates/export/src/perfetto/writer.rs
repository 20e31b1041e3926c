//! Packets, with their names interned, compressed in batches.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Write};
use std::marker::PhantomData;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use foldhash::HashMap;
use model::{Payload, Scalar};
use prost::encoding::message;

use super::proto::*;
use super::wire;
use crate::background::{BATCH_BYTES, BackgroundWriter, Sink};
use crate::files::OutputFile;
use crate::{FinishedFile, Result};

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
    Fields(Box<[(String, Scalar)]>),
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
    fields: &[(String, Scalar)],
    intern: &mut dyn FnMut(&str) -> Option<u64>,
) {
    for (name, value) in fields {
        let value = match value {
            Scalar::Number(number) => Argument::from(*number),
            Scalar::Text(text) => Argument::Text(text),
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
    pub name: Cow<'a, str>,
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
    file: OutputFile,
    background: BackgroundWriter<CompressingFile>,
    batch: Vec<u8>,
    categories: Names,
    event_names: Names,
    argument_names: Names,
    argument_values: Names,
    /// The ids of arguments' names by their address and length, which are quicker to hash than their text. The names
    /// outlive the writer, so no address is used twice.
    key_ids: HashMap<(usize, usize), u64>,
    keys: PhantomData<&'k str>,
    /// The fields so far of the event that is being written.
    event: Vec<u8>,
    last_track: u64,
}

impl<'k> Writer<'k> {
    pub fn new(file: OutputFile) -> Result<Self> {
        let background = BackgroundWriter::new(CompressingFile(file.handle()?));
        let mut writer = Self {
            file,
            background,
            batch: Vec::new(),
            categories: Names::default(),
            event_names: Names::default(),
            argument_names: Names::default(),
            argument_values: Names::default(),
            key_ids: HashMap::default(),
            keys: PhantomData,
            event: Vec::new(),
            last_track: 0,
        };
        writer.packet(TracePacket { sequence_flags: Some(STATE_CLEARED), ..Default::default() });
        Ok(writer)
    }

    /// Returns the new track's uuid.
    pub fn track(&mut self, descriptor: TrackDescriptor) -> u64 {
        self.last_track += 1;
        let track_descriptor = Some(TrackDescriptor { uuid: self.last_track, ..descriptor });
        self.packet(TracePacket { track_descriptor, ..Default::default() });
        self.last_track
    }

    /// `kind` is [`SLICE_BEGIN`] or [`INSTANT`].
    pub fn begin(&mut self, kind: u64, track: u64, time: u64, slice: Slice<'k, '_>) {
        let mut new = InternedData::default();
        let event = &mut self.event;
        for (key, value) in slice.arguments {
            let address = (key.as_ptr().addr(), key.len());
            let key = *self
                .key_ids
                .entry(address)
                .or_insert_with(|| self.argument_names.id(key, &mut new.debug_annotation_names));
            wire::nested(event, track_event::ANNOTATION, |out| {
                wire::number(out, annotation::NAME_IID, key);
                value.write(out, &mut |text| {
                    self.argument_values.id_if_room(text, &mut new.debug_annotation_string_values)
                });
            });
        }
        match self.event_names.id_if_room(&slice.name, &mut new.event_names) {
            Some(id) => wire::number(event, track_event::NAME_IID, id),
            None => wire::bytes(event, track_event::NAME, slice.name.as_bytes()),
        }
        wire::number(
            event,
            track_event::CATEGORY_IID,
            self.categories.id(slice.category, &mut new.event_categories),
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

    #[inline]
    pub fn write_if_full(&mut self) -> Result<()> {
        self.background.write_if_full(&mut self.batch).map_err(|cause| self.file.failure(cause))
    }

    pub fn finish(self) -> Result<FinishedFile> {
        self.background.finish(self.batch).map_err(|cause| self.file.failure(cause))?;
        Ok(self.file.finish())
    }
}

/// Writes each batch of packets as one compressed packet.
struct CompressingFile(File);

impl Sink for CompressingFile {
    type Batch = Vec<u8>;
    const QUEUE_LENGTH: usize = 4;

    fn write_batch(&mut self, batch: Vec<u8>) -> io::Result<()> {
        let mut compressor = ZlibEncoder::new(Vec::with_capacity(BATCH_BYTES), COMPRESSION);
        compressor.write_all(&batch)?;
        let compressed = compressor.finish()?;
        if compressed.len() >= 2 * BATCH_BYTES {
            return self.0.write_all(&batch);
        }
        let packet = TracePacket { compressed_packets: Some(compressed), ..Default::default() };
        let mut bytes = Vec::new();
        message::encode(PACKET_FIELD, &packet, &mut bytes);
        self.0.write_all(&bytes)
    }
}
