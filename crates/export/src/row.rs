//! An event as a row of cells, for the formats that are tables.
//!
//! A table's layout is a list of [`Field`]s. Most of them are either the columns that the event's kind declares,
//! or the constants here, which any event has.

use std::borrow::Cow;
use std::cell::OnceCell;

use model::{Column, KernelSymbol, Kind, Placement, Value};
use timeline::{Event, KernelInfo, PayloadFields, ProcessInfo};

use crate::{RunContext, names, payloads};

/// An event, with what its cells may borrow.
pub struct Row<'a> {
    pub run: &'a RunContext<'a>,
    pub event: &'a Event,
    /// The text of the event's path, if the format shows that and the event lies in a range.
    pub range_path: Option<&'a str>,
    /// The text of the event's stack, if the format shows that and the event has one.
    pub stack: Option<&'a str>,
    name: Cow<'a, str>,
    payload: OnceCell<PayloadFields>,
    payload_json: OnceCell<Option<String>>,
}

impl<'a> Row<'a> {
    #[inline]
    pub fn new(run: &'a RunContext<'a>, event: &'a Event) -> Self {
        Self {
            run,
            event,
            range_path: None,
            stack: None,
            name: run.catalog.name(event, run.style.names),
            payload: OnceCell::new(),
            payload_json: OnceCell::new(),
        }
    }

    #[inline]
    pub fn process(&self) -> &'a ProcessInfo {
        self.run.catalog.process(self.event)
    }

    /// `None` unless the event is a kernel.
    #[inline]
    pub fn kernel(&self) -> Option<&'a KernelInfo> {
        self.event.kernel().map(|kernel| self.run.catalog.kernel(kernel))
    }

    /// A number from a kernel's symbol.
    #[inline]
    pub fn of_symbol(&self, read: impl FnOnce(&KernelSymbol) -> Option<u32>) -> Value<'a> {
        let symbol = self.kernel().map(|kernel| &kernel.symbol);
        optional(symbol.filter(|symbol| symbol.known_registers().is_some()).and_then(read))
    }

    /// A number from the placement of GPU work.
    #[inline]
    fn of_placement(&self, read: impl FnOnce(&Placement) -> Option<u64>) -> Value<'a> {
        Value::Integer(self.event.placement().and_then(read))
    }

    /// A range's structured payloads. They are decoded once, however many cells show them.
    pub fn payload(&self) -> &PayloadFields {
        self.payload.get_or_init(|| {
            let range = self.event.body.range();
            range.map(|range| self.process().definitions.fields(range)).unwrap_or_default()
        })
    }

    pub fn payload_json(&self) -> Option<&str> {
        let as_text = || payloads::object(self.payload()).map(|object| object.to_string());
        self.payload_json.get_or_init(as_text).as_deref()
    }
}

#[inline]
pub fn optional(number: Option<impl Into<u64>>) -> Value<'static> {
    Value::Integer(number.map(Into::into))
}

/// Where a cell's value comes from.
#[derive(Clone, Copy)]
pub enum Field {
    /// A column that the event's kind declares.
    Declared(&'static Column),
    /// Something that is worked out from the whole event, or from the catalog.
    Computed(for<'a> fn(&'a Row<'a>) -> Value<'a>),
}

impl Field {
    /// In a constant, a name that the kind does not declare is a compile error.
    pub const fn declared(kind: Kind, name: &str) -> Self {
        Self::Declared(kind.declaration().column(name))
    }

    #[inline]
    pub fn read<'a>(self, row: &'a Row<'a>) -> Value<'a> {
        match self {
            Self::Declared(column) => (column.read)(&row.event.body),
            Self::Computed(read) => read(row),
        }
    }
}

use Field::Computed;

pub const KIND: Field = Computed(|row| Value::text(names::kind_name(row.run.catalog, row.event)));
pub const NAME: Field = Computed(|row| Value::text(&row.name));
pub const PID: Field = Computed(|row| Value::integer(row.process().process.pid));
/// The event's thread. It is unknown for GPU work whose call was not recorded.
pub const THREAD: Field = Computed(|row| optional(Some(row.event.thread).filter(|&id| id != 0)));
pub const CORRELATION: Field = Computed(|row| Value::integer(row.event.id));
pub const START: Field = Computed(|row| optional(row.event.times().map(|span| span.start)));
pub const END: Field = Computed(|row| optional(row.event.times().map(|span| span.end)));
pub const DURATION: Field = Computed(|row| optional(row.event.duration()));
pub const SOURCE: Field = Computed(|row| Value::Text(row.run.source_of(row.event)));

pub const DEVICE: Field = Computed(|row| Value::Device(row.event.placement().map(|at| at.device)));
pub const CONTEXT: Field = Computed(|row| row.of_placement(|at| Some(at.context.into())));
pub const STREAM: Field = Computed(|row| row.of_placement(|at| Some(at.stream.into())));
pub const QUEUE: Field = Computed(|row| row.of_placement(|at| Some(at.queue.into())));
pub const GRAPH: Field = Computed(|row| row.of_placement(|at| Some(at.graph?.graph.into())));
pub const GRAPH_NODE: Field = Computed(|row| row.of_placement(|at| Some(at.graph?.node)));

pub const DISPATCH: Field = Computed(|row| Value::integer(row.event.dispatch));
pub const REGISTERS: Field = Computed(|row| row.of_symbol(|symbol| Some(symbol.vector_registers)));
pub const SCRATCH_BYTES: Field = Computed(|row| row.of_symbol(|symbol| symbol.scratch_bytes));
pub const SERIALISED: Field = Computed(|row| Value::Flag(row.run.is_serialised()));
/// The size of a collective call's message.
pub const MESSAGE_BYTES: Field = Computed(|row| optional(row.payload().message_bytes));
