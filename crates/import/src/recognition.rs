//! Telling which traces a file or a folder holds.

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::rocprofv3::csv::{KERNEL_FILE, is_trace_file};
use crate::sqlite::{self, Database};
use crate::text;

/// How much of a file is read to recognise it. Each tool names its format in its first few members.
const OPENING_BYTES: u64 = 16 << 10;
/// rocprofv3 puts its files in a folder for each host.
const DEEPEST_FOLDER: usize = 1;

/// rocprofv3 can write one run in several formats. The first of them here, which says the most, is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    Kineto,
    Nsys,
    Rocpd,
    Rocprofv3Json,
    Rocprofv3Csv,
}

impl Format {
    pub fn tool(self) -> &'static str {
        match self {
            Self::Kineto => "torch.profiler",
            Self::Nsys => "nsys",
            Self::Rocpd | Self::Rocprofv3Json | Self::Rocprofv3Csv => "rocprofv3",
        }
    }
}

/// One trace. For CSV, the path is that of its file of kernels, and the other files lie beside that.
#[derive(Clone, Debug)]
pub struct Input {
    pub format: Format,
    pub path: PathBuf,
}

/// The traces at a path, which are all of one format. There are none if it holds nothing that is known.
pub fn find(path: &Path) -> Result<Vec<Input>> {
    let is_folder = path.is_dir();
    let mut files = if is_folder { files_in(path, DEEPEST_FOLDER) } else { vec![path.to_owned()] };
    files.sort();
    let mut inputs = Vec::new();
    let mut unknown = Vec::new();
    for file in &files {
        match format_of(file)? {
            Some(format) => inputs.push(Input { format, path: file.clone() }),
            None if !is_folder && is_trace_file(file) => {
                return Err(Error::unfit(
                    path,
                    format!("is only a part of a trace. Give its folder, or its {KERNEL_FILE}"),
                ));
            }
            None => unknown.push(file),
        }
    }
    // A path that holds no trace may be anything, such as a baseline, so it is not judged here.
    if !inputs.is_empty() {
        unknown.into_iter().try_for_each(|file| refuse_if_truncated(file))?;
    }
    let Some(best) = inputs.iter().min_by_key(|input| input.format).cloned() else {
        return files
            .iter()
            .find(|file| is_nsys_report(file))
            .map_or(Ok(inputs), |file| Err(needs_export(file)));
    };
    if let Some(other) = inputs.iter().find(|input| input.format.tool() != best.format.tool()) {
        let why = format!(
            "holds traces of several tools. Give {} or {}",
            best.path.display(),
            other.path.display()
        );
        return Err(Error::unfit(path, why));
    }
    inputs.retain(|input| input.format == best.format);
    Ok(inputs)
}

fn files_in(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        // An earlier report's CSV files would pass for a trace of rocprofv3's.
        let holds_our_outputs = path.join(capture::OUTPUT_LIST_FILE).exists();
        if is_hidden || holds_our_outputs {
            continue;
        } else if path.is_file() {
            files.push(path);
        } else if depth > 0 {
            files.extend(files_in(&path, depth - 1));
        }
    }
    files
}

/// The first bytes of a file's text. A pipe is left unread, since the caller may still want its content.
fn opening_of(file: &Path) -> Option<Vec<u8>> {
    let text = file.is_file().then(|| text::open(file).ok())??;
    let mut opening = Vec::new();
    // A damaged file is judged by what could be read. Its importer then says where the fault is.
    let _ = text.take(OPENING_BYTES).read_to_end(&mut opening);
    Some(opening)
}

/// Refuses a file that is named like a trace, but was cut too early to show its format. It may be a job's missing rank.
fn refuse_if_truncated(file: &Path) -> Result<()> {
    let name = file.to_string_lossy();
    let is_named_like_a_trace =
        [".json", ".json.gz", ".sqlite", ".db"].iter().any(|ending| name.ends_with(ending));
    let Some(opening) = opening_of(file).filter(|_| is_named_like_a_trace) else { return Ok(()) };
    let is_json_that_ends_early =
        || serde_json::from_slice::<serde_json::Value>(&opening).is_err_and(|error| error.is_eof());
    if (opening.len() as u64) < OPENING_BYTES && is_json_that_ends_early() {
        return Err(Error::damaged(file, format!("its text ends at byte {}", opening.len())));
    }
    Ok(())
}

fn format_of(file: &Path) -> Result<Option<Format>> {
    let Some(opening) = opening_of(file) else { return Ok(None) };
    if opening.starts_with(sqlite::MAGIC) && file.extension().is_some_and(|ending| ending == "gz") {
        return Err(Error::unfit(file, "is a gzipped database. Unpack it with gunzip first"));
    }
    if opening.starts_with(sqlite::MAGIC) {
        let database = Database::open(file)?;
        let is_nsys = database.has("StringIds")?;
        let is_rocpd = database.has("rocpd_metadata")?;
        return Ok(is_nsys.then_some(Format::Nsys).or(is_rocpd.then_some(Format::Rocpd)));
    }
    let opening = String::from_utf8_lossy(&opening);
    let name = file.to_string_lossy();
    let has_key = |key: &str| {
        opening.trim_start().starts_with('{') && opening.contains(&format!("\"{key}\""))
    };
    // `--output-config` writes a `config.json` that opens like a trace, but has no records.
    Ok(if name.ends_with(KERNEL_FILE) {
        Some(Format::Rocprofv3Csv)
    } else if has_key("rocprofiler-sdk-tool") && !name.ends_with("config.json") {
        Some(Format::Rocprofv3Json)
    } else {
        (has_key("traceEvents") || has_key("schemaVersion") && has_key("deviceProperties"))
            .then_some(Format::Kineto)
    })
}

fn is_nsys_report(file: &Path) -> bool {
    file.is_file()
        && file.extension().is_some_and(|ending| ending == "nsys-rep" || ending == "qdrep")
}

fn needs_export(report: &Path) -> Error {
    let why = format!(
        "is in nsys's private format. Export it with `nsys export --type sqlite {}`, and give the .sqlite file",
        report.display()
    );
    Error::unfit(report, why)
}
