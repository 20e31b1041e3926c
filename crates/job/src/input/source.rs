//! An input file's text, however it was saved, and messages that point into it.

use std::fmt::Display;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::Syntax;
use crate::{Error, Result};

const MAX_BYTES: usize = 1 << 20;

/// A place in the text. Lines and columns count from 1, and columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

pub struct Source {
    path: PathBuf,
    /// The decoded text, with `\n` for every line ending.
    pub text: String,
    line_starts: Vec<usize>,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        (std::fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)))
        .map_err(|error| {
            Error(format!("cannot read the input file {}: {error}", path.display()))
        })?;
        Self::decode(path, &bytes)
    }

    pub fn decode(path: &Path, bytes: &[u8]) -> Result<Self> {
        if bytes.len() > MAX_BYTES {
            return Err(Error(format!(
                "{} is larger than 1 MiB, the limit for an input file",
                path.display()
            )));
        }
        // A byte-order mark overrides this. Without one, UTF-16 shows in the zero byte beside an ASCII first character.
        let encoding = match bytes {
            [_, 0, ..] => encoding_rs::UTF_16LE,
            [0, ..] => encoding_rs::UTF_16BE,
            _ => encoding_rs::UTF_8,
        };
        // A byte that is not valid is harmless in a comment, and anywhere else makes an unknown name.
        let (text, ..) = encoding.decode(bytes);
        // Files joined with `cat` have byte-order marks inside, and pasted text has no-break spaces.
        let text = text
            .replace('\u{feff}', "")
            .replace('\u{a0}', " ")
            .replace("\r\n", "\n")
            .replace('\r', "\n");
        let line_starts =
            [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Ok(Self { path: path.to_owned(), text, line_starts })
    }

    /// Tells the syntax from the file's extension, or else from how the text begins.
    pub(super) fn syntax(&self) -> Syntax {
        let extension =
            self.path.extension().map(|extension| extension.to_string_lossy().to_lowercase());
        let mut lines = self
            .text
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'));
        let first = lines.next().unwrap_or_default();
        match extension.as_deref() {
            Some("json") => Syntax::Json,
            Some("yaml" | "yml") => Syntax::Yaml,
            _ if first.starts_with(['{', '[', '/']) => Syntax::Json,
            _ if ["---", "%YAML", "jobs", "metrics"]
                .iter()
                .any(|start| first.starts_with(start)) =>
            {
                Syntax::Yaml
            }
            _ => Syntax::Text,
        }
    }

    pub fn position(&self, offset: usize) -> Position {
        /// Counting characters along one huge line for every value in it would be quadratic.
        const COUNTED_BYTES: usize = 4096;
        let offset = self.text.floor_char_boundary(offset);
        let line = self.line_starts.partition_point(|&start| start <= offset);
        let before = &self.text[self.line_starts[line - 1]..offset];
        Position {
            line,
            column: 1 + if before.len() > COUNTED_BYTES {
                before.len()
            } else {
                before.chars().count()
            },
        }
    }

    pub fn line(&self, number: usize) -> &str {
        let start =
            self.line_starts.get(number.wrapping_sub(1)).copied().unwrap_or(self.text.len());
        self.text[start..].split('\n').next().unwrap_or_default()
    }

    pub fn place(&self, at: Position) -> String {
        format!("{}:{}:{}", self.path.display(), at.line, at.column)
    }

    pub fn error(&self, at: Position, message: impl Display) -> Error {
        Error(format!("{}: {message}", self.place(at)))
    }
}
