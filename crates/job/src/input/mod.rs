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
use tree::{Field, Tree};
pub use user_counters::{UserCounter, read_user_counters};

use crate::options::Spec;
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

/// For each job of a file that may have errors, only the options that say where its capture goes. `None` if not even
/// those can be read.
pub(crate) fn read_places(path: &Path) -> Option<Vec<Options>> {
    let lists = top_level_fields(path)?;
    let jobs = lists.iter().find(|list| list.name() == "jobs")?.value.items();
    let place_of = |job: &tree::Node| {
        let mut options = Options::default();
        let Tree::Map(fields) = &job.value else { return options };
        for field in
            fields.iter().filter(|it| ["output_directory", "output_file"].contains(&&*it.name()))
        {
            if let (Some(spec), Tree::Scalar(value)) =
                (Spec::find(&field.name()), &field.value.value)
            {
                let _ = (spec.set)(&mut options, &[vec![value.clone()]]);
            }
        }
        options
    };
    Some(jobs.iter().map(place_of).collect())
}

/// A top-level value of another program's YAML or JSON file. If the file is bad, that program will say so.
pub(crate) fn read_setting(path: &Path, key: &str) -> Option<String> {
    match top_level_fields(path)?.into_iter().find(|field| field.key == key)?.value.value {
        Tree::Scalar(value) => Some(value),
        _ => None,
    }
}

/// The fields of a YAML file's top-level map. This reads JSON too, since JSON is also YAML.
///
/// A pipe gives `None`: either gputrace has read it already, or reading it would take its content from another program.
fn top_level_fields(path: &Path) -> Option<Vec<Field>> {
    let source = Source::read(Some(path).filter(|path| path.is_file())?).ok()?;
    if let Tree::Map(fields) = yaml::parse(&source).ok()?.value { Some(fields) } else { None }
}

enum Syntax {
    Text,
    Json,
    Yaml,
}
