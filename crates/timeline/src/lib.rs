//! One run of a capture as batches of events in time order, joined and named.
//!
//! Each process goes through the same stages, and data never flows back to an earlier one:
//!
//! 1. `decode` reads each record once. It pairs markers into ranges, and puts the other records in the order of
//!    their correlation ids.
//! 2. `correlate` joins each call with the work that it issued, and numbers both.
//! 3. `attribute` finds the marker ranges around each call, and where each graph node was captured.
//! 4. The events are put in time order, and leave in batches.
//!
//! The capture's index says what is still to come, so each stage holds only the few records that are out of order.
//! If those outgrow their memory, the [`Sorter`] spills them to disk. The result is therefore right at any lateness.
//!
//! One process is streamed straight to the consumer. Several are joined in parallel and then merged by time, since
//! each one's ids follow on from those of the processes before it.

mod alignment;
mod attribute;
mod bookmarks;
mod catalog;
mod correlate;
mod counter_samples;
mod decode;
mod definitions;
mod error;
mod event;
mod input;
mod instructions;
mod issued;
mod merge;
mod numbering;
mod parallel;
mod payload_layout;
mod prefetch;
mod projection;
mod purpose;
mod run;
mod sorter;
mod source;
mod stacks;
mod stream;
mod tally;
mod view;

pub use alignment::{AlignedRow, Alignment, Series};
pub use attribute::{OTHER_NAMES, Paths, RangePath};
pub use bookmarks::BOOKMARKS_BLOB;
pub use catalog::{Agent, Catalog, KernelInfo, ProcessInfo};
pub use counter_samples::CounterSample;
pub use decode::RangePairer;
pub use definitions::{CounterSeries, Definitions, PayloadFields};
pub use error::{Error, Result};
pub use event::{Category, Event};
pub use instructions::{FunctionKey, FunctionValues, InstructionProfile, Measured};
pub use issued::IssuingCall;
pub use projection::{Projection, Projector};
pub use purpose::Purpose;
pub use run::RecordedRun;
pub use sorter::{Merge, Sortable, Sorter, Spill, Spool};
pub use source::Source;
pub use stacks::{CallSite, ChargedLine, FrameId, FrameKind, Origin, SourceFrame, Stacks, UNKNOWN};
pub use stream::{OnProgress, Timeline, TimelineSummary};
pub use tally::{InFlight, InFlightWork, Loss, Tally};
pub use view::View;
