//! Packets, with their names interned, compressed in batches.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use prost::encoding::message;

use super::arguments::Arguments;
use super::interning::Names;
use super::proto::*;
use super::wire;
use crate::background::{BATCH_BYTES, BackgroundWriter, Sink};
use crate::files::OutputFile;
use crate::{FinishedFile, Result};

const COMPRESSION: Compression = Compression::new(1);
const SEQUENCE: u32 = 1;
/// A flow's id is its call's id, with the number of the link in the bits from here up.
const LINK_SHIFT: u32 = 40;

/// A slice takes the arguments that have been added to [`Writer::arguments`] since the one before.
#[derive(Default)]
pub struct Slice<'a> {
    pub category: &'a str,
    pub name: Cow<'a, str>,
    /// The id of the call from which flows lead to its work.
    pub call_id: u64,
    /// If the slice is that call, how many flows leave it.
    pub flows_out: u32,
    /// If the slice is that call's work, the number of the flow that arrives, from 1. Otherwise it is 0.
    pub flow_in: u32,
}

pub struct Writer<'name> {
    file: OutputFile,
    background: BackgroundWriter<CompressingFile>,
    batch: Vec<u8>,
    categories: Names,
    event_names: Names,
    pub arguments: Arguments<'name>,
    /// The fields so far of the event that is being written.
    event: Vec<u8>,
    last_track: u64,
}

impl<'name> Writer<'name> {
    pub fn new(file: OutputFile) -> Result<Self> {
        let background = BackgroundWriter::new(CompressingFile(file.handle()?));
        let mut writer = Self {
            file,
            background,
            batch: Vec::new(),
            categories: Names::default(),
            event_names: Names::default(),
            arguments: Arguments::default(),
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
    pub fn begin(&mut self, kind: u64, track: u64, time: u64, slice: &Slice) {
        let event = &mut self.event;
        std::mem::swap(event, &mut self.arguments.encoded);
        match self.event_names.id_if_room(&slice.name) {
            Some(id) => wire::number(event, track_event::NAME_IID, id),
            None => wire::bytes(event, track_event::NAME, slice.name.as_bytes()),
        }
        wire::number(event, track_event::CATEGORY_IID, self.categories.id(slice.category));
        let flow = |link: u32| slice.call_id | u64::from(link - 1) << LINK_SHIFT;
        (1..=slice.flows_out).for_each(|link| wire::fixed(event, track_event::FLOW, flow(link)));
        if slice.flow_in > 0 {
            wire::fixed(event, track_event::TERMINATING_FLOW, flow(slice.flow_in));
        }
        let tables =
            [&self.categories, &self.event_names, &self.arguments.names, &self.arguments.texts];
        if tables.iter().any(|names| !names.new.is_empty()) {
            self.define_new_names();
        }
        self.finish_event(kind, track, time);
    }

    #[cold]
    fn define_new_names(&mut self) {
        let new_names = InternedData {
            event_categories: std::mem::take(&mut self.categories.new),
            event_names: std::mem::take(&mut self.event_names.new),
            debug_annotation_names: std::mem::take(&mut self.arguments.names.new),
            debug_annotation_string_values: std::mem::take(&mut self.arguments.texts.new),
        };
        self.packet(TracePacket {
            interned_data: Some(new_names),
            sequence_flags: Some(NEEDS_STATE),
            ..Default::default()
        });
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
