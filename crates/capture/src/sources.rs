//! What the launcher learns from a process's files once it has ended: the source lines of its native frames and
//! its kernels, and the text of those lines. This is stored as a blob of JSON, so that the capture needs none of those files later.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::index::Damage;
use crate::reader::ProcessReader;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sources {
    /// By the number of a native frame, the function that it lies in and then each that is inlined there.
    pub native_frames: BTreeMap<u32, Vec<SourceLocation>>,
    /// By the id of a [`model::GpuFunction`]. Code that was built without line information has none.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub line_tables: BTreeMap<u32, LineTable>,
    /// By file and line number. A kernel's lines keep their indentation.
    pub texts: BTreeMap<String, BTreeMap<u32, String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceLocation {
    pub function: String,
    /// The file is empty and the line is 0 where the binary has a symbol but no debug information.
    pub file: String,
    pub line: u32,
}

/// Which source line each instruction of one GPU function came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LineTable {
    /// The names of the files and the inlined functions that `locations` refer to.
    pub names: Vec<String>,
    pub locations: Vec<TableLocation>,
    /// Each offset at which the location changes, in rising order, with an index into `locations`.
    pub rows: Vec<(u32, u32)>,
    /// The offsets of the barrier instructions, in rising order.
    pub barriers: Vec<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct TableLocation {
    /// An index into the table's names.
    pub file: u32,
    pub line: u32,
    /// For inlined code, the index of its function's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<u32>,
    /// For inlined code, the index of the location of the call, which comes earlier in the table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<u32>,
}

impl Sources {
    /// The name under which [`crate::Capture::attach_blob`] is to store the sources.
    pub const BLOB: &str = "sources";

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("they hold only strings and numbers")
    }
}

impl ProcessReader {
    /// The sources are empty for a process that has no stacks, or that was never sealed.
    pub fn sources(&self, damage: &mut Damage) -> Sources {
        let Some(blob) = self.blob(Sources::BLOB, damage) else { return Sources::default() };
        serde_json::from_slice(&blob).inspect_err(|_| damage.altered_files += 1).unwrap_or_default()
    }
}
