//! Reading the text of source lines.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;
use std::time::SystemTime;

/// Only generated code has larger files or longer lines. Lines past the first limit get no text.
const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_LINE_BYTES: usize = 300;

/// The wanted lines of a file, by their numbers, with their secrets redacted.
///
/// There are none if the file has changed since `unchanged_since`, or was edited after the `binary` that was built from it.
pub fn read_lines(
    path: &Path,
    wanted: &BTreeSet<u32>,
    binary: Option<&Path>,
    unchanged_since: SystemTime,
) -> BTreeMap<u32, String> {
    let lines = (1..).zip(all_lines(path, binary, unchanged_since));
    lines
        .filter(|(number, _)| wanted.contains(number))
        .map(|(number, line)| (number, presentable(&line)))
        .collect()
}

/// Every line of a file as it is written, under the same conditions as for [`read_lines`].
pub(crate) fn all_lines(
    path: &Path,
    binary: Option<&Path>,
    unchanged_since: SystemTime,
) -> Vec<String> {
    let content = read_if_current(path, binary, unchanged_since).unwrap_or_default();
    let (text, ..) = encoding_rs::UTF_8.decode(&content);
    // Python and the C compilers also end a line at a carriage return alone.
    text.lines().flat_map(|line| line.split('\r')).map(String::from).collect()
}

fn read_if_current(
    path: &Path,
    binary: Option<&Path>,
    unchanged_since: SystemTime,
) -> Option<Vec<u8>> {
    // A relative name was relative to a folder that is not known.
    let file = path.is_absolute().then(|| capture::open_regular(path).ok())??;
    let modified = |path: &Path| path.metadata().and_then(|about| about.modified()).ok();
    let is_newer_than_binary = binary.is_some_and(|binary| modified(path) > modified(binary));
    if is_newer_than_binary || !crate::is_unchanged_since(&file, unchanged_since) {
        return None;
    }
    let mut content = Vec::new();
    file.take(MAX_FILE_BYTES).read_to_end(&mut content).ok().map(|_| content)
}

/// The line is cut only after it is redacted, since half of a secret is no longer seen to be one.
fn presentable(line: &str) -> String {
    let line = line.trim_end();
    let mut redacted =
        model::redact_source_line(&line[..line.floor_char_boundary(10 * MAX_LINE_BYTES)]);
    redacted.truncate(redacted.floor_char_boundary(MAX_LINE_BYTES));
    redacted
}
