//! Input files: text, JSON or YAML.

mod budget;
mod document;
mod json;
mod source;
mod text;
mod tree;
mod user_counters;
mod yaml;

use std::path::Path;

pub use budget::{Budget, read_budget};
use source::Source;
pub use user_counters::{UserCounter, read_user_counters};

use crate::{Options, Remarks, Result};

#[derive(Debug)]
pub struct InputFile {
    pub(crate) form: Form,
    pub(crate) entries: Vec<Entry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// A text file, or a `metrics:` list.
    Rows,
    Jobs,
}

#[derive(Debug)]
pub(crate) struct Entry {
    pub options: Options,
    /// The file, line and column of its counters.
    pub origin: String,
}

impl InputFile {
    pub fn read(path: &Path, remarks: &mut Remarks) -> Result<Self> {
        Self::from_source(&Source::read(path)?, remarks)
    }

    /// `path` is used for its extension, and in messages.
    pub fn parse(path: &Path, bytes: &[u8], remarks: &mut Remarks) -> Result<Self> {
        Self::from_source(&Source::decode(path, bytes)?, remarks)
    }

    fn from_source(source: &Source, remarks: &mut Remarks) -> Result<Self> {
        match source.syntax() {
            Syntax::Text => text::read(source),
            Syntax::Json => document::read(source, &json::parse(source, remarks)?, remarks),
            Syntax::Yaml => document::read(source, &yaml::parse(source)?, remarks),
        }
    }
}

enum Syntax {
    Text,
    Json,
    Yaml,
}
