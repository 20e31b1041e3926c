//! Completing a run's part of the capture, once its program has ended.

use capture::{Capture, Damage, ProcessReader};
use model::Metadata;

use crate::display;

/// Compresses and indexes the files of the processes that have ended, and puts their checksums in the manifest.
pub fn seal_ended_processes(capture: &mut Capture, index: usize) -> capture::Result<()> {
    let has_ended = |entry: &Metadata| matches!(entry, Metadata::Process(process) if capture::has_ended(process));
    let mut still_running = 0;
    for reader in ProcessReader::of_running(&capture.run_path(index))? {
        if reader.metadata(&mut Damage::default())?.iter().any(has_ended) {
            let seal = reader.seal(|error| display::warning(&error.to_string()))?;
            capture.manifest.runs[index].seals.insert(reader.name(), seal);
        } else {
            still_running += 1;
        }
    }
    if still_running > 0 {
        display::warning(&format!(
            "{} outlived the program: `gputrace report` will show what is recorded from now on",
            display::count(still_running, "process")
        ));
    }
    capture.save()
}

/// Bookmarks only make a later report of a window quicker, so a failure to store them is not worth a message.
pub fn store_bookmarks(
    capture: &mut Capture,
    index: usize,
    bookmarks: Vec<(ProcessReader, Vec<u8>)>,
) {
    let mut has_changed = false;
    for (reader, content) in bookmarks.iter().filter(|(reader, _)| reader.is_sealed()) {
        let stored = capture.attach_blob(index, reader, timeline::BOOKMARKS_BLOB, content);
        has_changed |= stored.is_ok();
    }
    if has_changed {
        let _ = capture.save();
    }
}
