//! Telling whether a file could be one of our outputs, by its name and its first bytes.
//!
//! A manifest lists a run's outputs, but it may come from someone else and can list anything. A file that fails this
//! test is never deleted or overwritten, whatever a manifest says of it.

use std::io::Read;
use std::path::Path;

/// How each output's name ends, and something that its first bytes hold.
const OUTPUTS: [(&str, &str); 24] = [
    ("_trace.csv", "\",\""),
    ("_stats.csv", "\",\""),
    ("_info.csv", "\",\""),
    ("counter_collection.csv", "\",\""),
    ("counters_by_dispatch.csv", "\",\""),
    ("pc_sampling_host_trap.csv", "\"Sample_Timestamp\""),
    ("pc_sampling_stochastic.csv", "\"Sample_Timestamp\""),
    ("incomplete.csv", "\"Reason\""),
    ("steps.csv", "\"Process_Id\",\"Step\",\"Phase\""),
    ("summary.json", "\"gputrace_summary\""),
    ("results.json", "\"rocprofiler-sdk-tool\""),
    ("config.json", "\"rocprofiler-sdk-tool\""),
    // Each packet of a trace begins with this byte.
    ("results.pftrace", "\n"),
    ("results.db", "SQLite format 3"),
    ("kineto.json", "\"schemaVersion\""),
    // Each of OTF2's files begins with the header of a chunk, and the order of its bytes.
    ("results.otf2", "OTF2"),
    (".def", "\x03B"),
    (".evt", "\x03B"),
    ("part.parquet", "PAR1"),
    ("report.html", "gputrace"),
    ("results.pprof", "gputrace"),
    ("results.folded", "GPU time in ns"),
    (".txt", " SUMMARY"),
    (".txt", "Incomplete: "),
];
const FIRST_BYTES: u64 = 1024;

/// Whether the file has a name that an output could have, and so could be replaced by one. Its content is not read.
pub fn is_named_like_an_output(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    OUTPUTS.iter().any(|(ending, _)| name.ends_with(ending))
}

/// Whether both the name and the first bytes fit one of our outputs. A link is never an output, wherever it leads.
pub fn could_be_an_output(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut named_alike = OUTPUTS.iter().filter(|(ending, _)| name.ends_with(ending)).peekable();
    if named_alike.peek().is_none() || path.is_symlink() {
        return false;
    }
    let mut opening = Vec::new();
    let read = capture::open_regular(path)
        .and_then(|file| file.take(FIRST_BYTES).read_to_end(&mut opening));
    read.is_ok() && named_alike.any(|(_, sign)| String::from_utf8_lossy(&opening).contains(sign))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_the_name_and_the_content_must_fit() {
        let folder = tempfile::tempdir().unwrap();
        let ours = "{\n  \"rocprofiler-sdk-tool\": []}";
        for (name, content, expected) in [
            ("run1_config.json", ours, true),
            ("config.json", r#"{"hidden_size": 4096}"#, false),
            ("train.py", ours, false),
            ("requirements.txt", "torch", false),
        ] {
            std::fs::write(folder.path().join(name), content).unwrap();
            assert_eq!(could_be_an_output(&folder.path().join(name)), expected, "{name}");
        }
    }
}
