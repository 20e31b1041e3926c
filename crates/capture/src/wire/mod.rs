//! The stored form of records and metadata. The types here are private, and change only as
//! docs/capture-format.md allows, whatever happens to the model's.

mod append;
mod cursor;
mod frames;
mod frequent;
mod metadata;
mod records;

pub use append::append_postcard;
pub use frames::{Encoder, Frame, Frames, MARKER_OVERHEAD_BYTES, encode_in_chunks, encode_records};
pub use metadata::{decode_metadata, encode_metadata};
