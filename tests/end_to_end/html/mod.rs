//! `report.html` and the page of `diff`, in headless Chromium.

mod comparison;
mod contents;
mod large_runs;
mod selection;
mod timeline;

use gputrace_tests::Sandbox;
use serde_json::Value;

const DETAILS: &str = "page.inner_text('#details')";

/// A stored capture with its page and its CSV files.
fn page(capture: &str) -> Sandbox {
    let sandbox = Sandbox::with_capture(capture);
    sandbox.gputrace("report . -f html csv --stats");
    sandbox
}

#[track_caller]
fn assert_has(text: &Value, parts: &[&str]) {
    for part in parts {
        assert!(text.as_str().unwrap().contains(part), "{part} is not in {text}");
    }
}

/// One column of what `table()` gave.
fn column(rows: &Value, index: usize) -> Vec<&str> {
    rows.as_array().unwrap().iter().map(|row| row[index].as_str().unwrap()).collect()
}

/// The ends of the timeline in what `view()` gave. The page counts its times from the start of the run.
fn ends(view: &Value) -> [f64; 2] {
    ["from", "to"].map(|key| view[key].as_f64().unwrap())
}

fn length(view: &Value) -> f64 {
    ends(view)[1] - ends(view)[0]
}
