//! What the launcher learns from a process's files once it has ended: the source lines of its native frames, and the
//! text of its lines. This is stored as a blob of JSON, so that the capture needs none of those files later.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::index::Damage;
use crate::reader::ProcessReader;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sources {
    /// By the number of a native frame, the function that it lies in and then each that is inlined there.
    pub native_frames: BTreeMap<u32, Vec<SourceLocation>>,
    /// By file and line number.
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

impl Sources {
    /// The name under which [`crate::Capture::attach_blob`] is to store them.
    pub const BLOB: &str = "sources";

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("they hold only strings and numbers")
    }
}

impl ProcessReader {
    /// They are empty for a process that has no stacks, or that was never sealed.
    pub fn sources(&self, damage: &mut Damage) -> Sources {
        let Some(blob) = self.blob(Sources::BLOB, damage) else { return Sources::default() };
        serde_json::from_slice(&blob).inspect_err(|_| damage.altered_files += 1).unwrap_or_default()
    }
}
