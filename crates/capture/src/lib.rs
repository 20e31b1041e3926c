//! The capture on disk: a manifest, and files of checksummed chunks for each process.
//! docs/capture-format.md describes the bytes.
//!
//! A process appends to its own files through a [`ProcessWriter`]. Once it has ended, the launcher seals them,
//! which compresses and indexes them and puts their checksums in the [`Manifest`]. A [`ProcessReader`] reads a
//! process in any of these states, and in any format that has been released.

mod blobs;
mod chunk;
mod error;
mod files;
mod follower;
mod format1;
mod index;
mod json;
mod kept_file;
mod mailbox;
mod manifest;
mod modules;
mod page;
mod reader;
mod ring;
mod room;
mod seal;
mod segments;
mod sources;
mod store;
mod switch;
mod wire;
mod writer;

pub use error::{Error, Result};
pub use files::{open_regular, read_regular};
pub use follower::{Follower, Update};
pub use index::{ChunkEntry, ChunkSummary, Damage, Index, IndexedReader};
pub use json::{UnknownValue, parse_leniently, read_json, write_json};
pub use mailbox::{Mailbox, MailboxAddress};
pub use manifest::{
    FORMAT_VERSION, FileSeal, Host, Manifest, Outcome, ProcessSeal, Run, Unfollowed,
    UnwrittenProcesses,
};
pub use page::MarkerPage;
pub use reader::ProcessReader;
pub use ring::{ProcessTail, RunTail};
pub use room::spare_bytes;
pub use seal::has_ended;
pub use segments::{Log, delete_segments_before};
pub use sources::{LineTable, SourceLocation, Sources, TableLocation};
pub use store::{CONTROL_FOLDER, Capture, OUTPUT_LIST_FILE};
pub use switch::{LauncherWatch, Switch, SwitchState};
pub use wire::{Frame, Frames, append_postcard, encode_records};
pub use writer::{PageItem, ProcessWriter, announcement_path, finish_request_path, read_request};
