//! Other tools' traces as ordinary captures. docs/importing.md says what each format gives.
//!
//! [`find`] tells which traces a path holds. Each format's module then reads its file in a stream, and hands what it
//! finds to a [`trace::Trace`]. That sorts through temporary files, so memory does not grow with the number of events.

mod error;
mod host_stacks;
mod json;
mod kineto;
mod nsys;
mod process;
mod recognition;
mod rocprofv3;
mod sqlite;
mod text;
mod trace;
mod writing;

use std::path::Path;

use capture::Capture;
pub use error::{Error, Result};
pub use recognition::{Format, Input, find};
use trace::Trace;

/// Makes a sealed capture in the empty folder `destination`. Temporary files go there too.
pub fn import(input: &Input, destination: &Path) -> Result<Capture> {
    let mut trace = Trace::new(input.format.tool(), destination);
    let read = match input.format {
        Format::Kineto => kineto::read,
        Format::Nsys => nsys::read,
        Format::Rocpd => rocprofv3::database::read,
        Format::Rocprofv3Json => rocprofv3::json::read,
        Format::Rocprofv3Csv => rocprofv3::csv::read,
    };
    read(&input.path, &mut trace)?;
    if trace.span.is_none() {
        return Err(Error::unfit(&input.path, "holds no GPU work, calls or ranges"));
    }
    writing::write(trace, destination)
}
