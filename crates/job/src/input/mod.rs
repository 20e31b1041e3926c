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
use tree::Tree;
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

/// A top-level value of another program's YAML or JSON file. If the file is bad, that program will say so.
pub(crate) fn read_setting(path: &Path, key: &str) -> Option<String> {
    // Reading a pipe would take its content from that program.
    let source = Source::read(Some(path).filter(|path| path.is_file())?).ok()?;
    let Tree::Map(fields) = yaml::parse(&source).ok()?.value else { return None };
    match fields.into_iter().find(|field| field.key == key)?.value.value {
        Tree::Scalar(value) => Some(value),
        _ => None,
    }
}

enum Syntax {
    Text,
    Json,
    Yaml,
}
