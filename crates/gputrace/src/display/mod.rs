//! Everything that gputrace prints. Messages go to stderr, since stdout is the program's.

mod absences;
mod calls;
mod closing;
mod counters;
mod document;
pub mod gate;
mod kernel_source;
mod progress;
mod ranks;
mod sources;
mod steps;
mod summary;
mod table;

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use analysis::words::grouped;
pub use analysis::words::{cause, count, path, printable};
pub use closing::Closing;
use job::{LogLevel, Remarks};
pub use kernel_source::annotated_source;
pub use progress::with_progress;
pub use ranks::merging;
use report::{Diagnostic, Severity};
use sdk::probe::{Check, Health};
pub use table::columns;

static LEVEL: OnceLock<LogLevel> = OnceLock::new();
static STDOUT_FAILURE: OnceLock<String> = OnceLock::new();

pub fn set_level(level: Option<LogLevel>) {
    if let Some(level) = level {
        let _ = LEVEL.set(level);
    }
}

fn shows_notes() -> bool {
    !matches!(LEVEL.get(), Some(LogLevel::Error | LogLevel::Warning))
}

#[derive(Clone, Copy)]
pub enum Console {
    Stdout,
    Stderr,
}

impl Console {
    fn print(self, text: &str) {
        match self {
            Self::Stdout => to_stdout(text),
            Self::Stderr => to_stderr(text),
        }
    }

    fn is_terminal(self) -> bool {
        match self {
            Self::Stdout => io::stdout().is_terminal(),
            Self::Stderr => io::stderr().is_terminal(),
        }
    }

    fn width(self) -> usize {
        match self {
            Self::Stdout => table::terminal_width(&io::stdout()),
            Self::Stderr => table::terminal_width(&io::stderr()),
        }
    }
}

pub fn say(message: &str) {
    if shows_notes() {
        to_stderr(&format!("gputrace: {}\n", printable(message)));
    }
}

pub fn note(message: &str) {
    if shows_notes() {
        labelled("note", 36, message);
    }
}

pub fn warning(message: &str) {
    if LEVEL.get() != Some(&LogLevel::Error) {
        labelled("warning", 33, message);
    }
}

pub fn error(message: &str) {
    labelled("error", 31, message);
}

pub fn diagnostic(diagnostic: &Diagnostic) {
    match diagnostic.severity() {
        Severity::Note => note(&diagnostic.to_string()),
        Severity::Warning | Severity::Loss | Severity::Gap => warning(&diagnostic.to_string()),
        // The exit status says this.
        Severity::ProgramFailure => {}
    }
}

pub fn check(Check { topic, health, text }: &Check) {
    const INDENT: usize = 26;
    let health = match health {
        Health::Good => "ok",
        Health::Limited => "limited",
        Health::Broken => "PROBLEM",
    };
    to_stdout(&document::wrapped(
        &format!("{health:<9}{topic:<17}{text}"),
        Console::Stdout.width(),
        INDENT,
    ));
}

pub fn remarks(remarks: Remarks) {
    remarks.warnings.iter().for_each(|message| warning(message));
    remarks.notes.iter().for_each(|message| note(message));
}

pub fn wrote(files: &[PathBuf]) {
    // Parquet's many files are shown as the one folder that holds them.
    let entry = |file: &PathBuf| match file
        .extension()
        .is_some_and(|ending| ending == export::PARQUET_FOLDER)
    {
        true => file.ancestors().nth(4).unwrap_or(file).to_owned(),
        false => file.clone(),
    };
    let mut files: Vec<_> = files.iter().map(entry).collect();
    files.dedup();
    for together in files.chunk_by(|a, b| a.parent() == b.parent()) {
        let names: Vec<_> = together
            .iter()
            .filter_map(|file| file.file_name())
            .map(|name| name.to_string_lossy())
            .collect();
        let folder = together[0].parent().filter(|folder| *folder != Path::new("."));
        let place = folder.map_or_else(String::new, |folder| format!(" in {}", path(folder)));
        say(&format!("wrote{place}: {}", names.join(", ")));
    }
}

fn labelled(label: &str, colour: u8, message: &str) {
    let coloured = io::stderr().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let label = if coloured { format!("\x1b[1;{colour}m{label}\x1b[0m") } else { label.to_owned() };
    to_stderr(&format!("gputrace: {label}: {}\n", printable(message)));
}

/// A closed pipe is no reason to stop writing files, so errors are ignored.
pub fn to_stderr(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

pub fn to_stdout(text: &str) {
    try_stdout(text);
}

/// Returns false if the text could not be written, so that a command which would go on for ever can end.
pub fn try_stdout(text: &str) -> bool {
    let mut stdout = io::stdout();
    let written = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
    // A broken pipe is no failure, since a reader such as `head` has had all that it wanted.
    if let Some(error) =
        written.as_ref().err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe)
    {
        STDOUT_FAILURE.get_or_init(|| format!("cannot write to standard output: {}", cause(error)));
    }
    written.is_ok()
}

/// Why some of what went to [`to_stdout`] was lost, if any was.
pub fn stdout_failure() -> Option<&'static str> {
    STDOUT_FAILURE.get().map(String::as_str)
}
