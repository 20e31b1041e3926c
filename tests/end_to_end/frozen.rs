//! Every output of every stored capture stays as it is, unless a change means to alter it.
//!
//! The snapshot has a digest of each file. To see what changed in one, run both builds with [`REPORT`] and compare.

use std::fmt::Write;
use std::path::Path;

use gputrace_tests::{Finished, Sandbox, oracles, stored_capture_folders};
use sha2::{Digest, Sha256};

const REPORT: &str = "report . -d out --stats -f csv json pftrace rocpd html parquet";

#[test]
fn the_outputs_of_the_stored_captures_are_unchanged() {
    let mut digests = String::new();
    for capture in stored_capture_folders().flat_map(|folder| find(&folder, "**/*.gputrace")) {
        let name = capture.strip_suffix(".gputrace").unwrap();
        let sandbox = Sandbox::with_capture(name);
        let finished = sandbox.gputrace(REPORT);
        writeln!(digests, "{name}").unwrap();
        writeln!(digests, "  {} standard output", digest(finished.stdout.as_bytes())).unwrap();
        writeln!(digests, "  {} standard error", digest(finished.stderr.as_bytes())).unwrap();
        for (file, content) in contents(&sandbox) {
            writeln!(digests, "  {} {file}", digest(&content)).unwrap();
        }
    }
    insta::assert_snapshot!(digests);
}

/// Each output file with what it holds. How a database or a Parquet file is laid out may change, and so may the
/// code of the HTML report, so only their data are taken.
fn contents(sandbox: &Sandbox) -> Vec<(String, Vec<u8>)> {
    let files = find(&sandbox.path("out"), "**/*.*");
    let is_output =
        |file: &String| !file.starts_with('.') && sandbox.path("out").join(file).is_file();
    let files = files.into_iter().filter(is_output);
    let (parquet_files, other_files): (Vec<_>, Vec<_>) =
        files.partition(|file| file.ends_with(".parquet"));
    let mut contents = parquet_contents(sandbox, parquet_files);
    for file in other_files {
        let path = format!("out/{file}");
        let content = if file.ends_with(".db") {
            database_content(sandbox, &path)
        } else if file.ends_with(".html") {
            let page = sandbox.read(&path);
            let (_, from_data) = page.split_once(r#"id="data">"#).unwrap();
            from_data.split_once("</script>").unwrap().0.into()
        } else {
            std::fs::read(sandbox.path(path)).unwrap()
        };
        contents.push((file, content));
    }
    contents
}

/// The schema, and the rows of each table.
fn database_content(sandbox: &Sandbox, path: &str) -> Vec<u8> {
    let mut sqlite = sandbox.command("sqlite3");
    sqlite.args([path, "SELECT sql FROM sqlite_schema ORDER BY name", ".sha3sum"]);
    Finished::of(&mut sqlite).succeeded().stdout.into()
}

/// The columns and rows of each file, as DuckDB reads them.
fn parquet_contents(sandbox: &Sandbox, files: Vec<String>) -> Vec<(String, Vec<u8>)> {
    let rows_of = |file| format!("(SELECT list(t)::VARCHAR FROM 'out/{file}' t)");
    let query = format!("SELECT {}", Vec::from_iter(files.iter().map(rows_of)).join(", "));
    let [answer] = oracles::sql(sandbox, "duckdb", [&query]);
    let texts = answer[0].as_array().unwrap().iter().map(|rows| rows.to_string().into_bytes());
    files.into_iter().zip(texts).collect()
}

/// The paths in `folder` that match a pattern, in order, and relative to it.
fn find(folder: &Path, pattern: &str) -> Vec<String> {
    let escaped_folder = glob::Pattern::escape(folder.to_str().unwrap());
    let paths = glob::glob(&format!("{escaped_folder}/{pattern}")).unwrap().map(Result::unwrap);
    paths.map(|path| path.strip_prefix(folder).unwrap().to_str().unwrap().to_owned()).collect()
}

fn digest(content: &[u8]) -> String {
    Sha256::digest(content)[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}
