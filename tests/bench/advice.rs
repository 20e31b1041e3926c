//! Whether the top finding names a planted problem, and whether its cure saves what was predicted.
//!
//! The prediction comes from one traced run. The saving is measured untraced, with the program and its cured twin
//! taking turns.

use gputrace_tests::analysis::summary;
use gputrace_tests::{Sandbox, line_with};

use crate::turns::savings_of_twins;

/// A prediction may be off by this share of the measured saving.
const TOLERANCE: f64 = 0.25;

/// Each program's source, its name there, and the id of its worst problem.
const PROGRAMS: [(&str, &str, &str); 12] = [
    ("advice.py", "slow_loader", "host-busy"),
    ("advice.py", "preprocessing", "host-busy"),
    ("advice.py", "garbage", "host-busy"),
    ("advice.py", "python_loop", "tiny-launches"),
    ("advice.py", "item_in_loop", "sync-in-loop"),
    ("advice.py", "pageable_batch", "pageable-copies"),
    ("advice.cu", "tiny_launches", "tiny-launches"),
    ("advice.cu", "small_copies", "small-copies"),
    ("advice.cu", "allocation", "allocation-in-loop"),
    ("advice.cu", "small_grid", "small-grid"),
    ("advice.py", "several_with_loader", "host-busy"),
    ("advice.py", "several_with_python", "host-busy"),
];

pub fn trials(sandbox: &Sandbox, wanted: &dyn Fn(&str) -> bool) -> bool {
    let programs = Vec::from_iter(PROGRAMS.into_iter().filter(|(_, name, _)| wanted(name)));
    let command = |source: &str, name: &str| match source {
        "advice.py" => format!("python3 @advice.py {name}"),
        _ => format!("@advice {name}"),
    };
    let twins = programs
        .iter()
        .map(|(source, name, _)| ["", " cured"].map(|twin| command(source, name) + twin));
    let measured = savings_of_twins(twins.collect());

    println!(
        "| Program | Step, ms | Top finding | Its line | Predicted, ms | Measured, ms | Error |"
    );
    println!("| --- | --- | --- | --- | --- | --- | --- |");
    let mut met = true;
    for ((source, name, id), (step, saving)) in programs.into_iter().zip(measured) {
        let summary = summary(sandbox, name, &command(source, name)).0;
        let top = &summary["findings"][0];
        let place = format!("{source}:{}", line_with(source, |line| is_planted_for(line, name)));
        let has_line = top["source"].as_str().is_some_and(|found| found.ends_with(&place));
        let predicted = top["saving_ns"].as_f64().unwrap_or(0.0);
        let error = predicted / saving - 1.0;
        let is_right = top["id"] == id && has_line && error.abs() <= TOLERANCE;
        println!(
            "| `{name}` | {:.2} | `{}` | {} | {:.2} | {:.2} | {:+.0}%{} |",
            step / 1e6,
            top["id"].as_str().unwrap_or("none"),
            if has_line { "Right" } else { "Wrong" },
            predicted / 1e6,
            saving / 1e6,
            100.0 * error,
            if is_right { "" } else { ". **Missed**" }
        );
        met &= is_right;
    }
    if wanted("healthy") {
        let findings =
            summary(sandbox, "healthy", &command("advice.py", "healthy")).0["findings"].take();
        println!("\nFindings in a healthy loop: {findings}");
        met &= findings.as_array().is_some_and(Vec::is_empty);
    }
    met
}

fn is_planted_for(line: &str, name: &str) -> bool {
    line.split_once(" planted: ").is_some_and(|(_, names)| names.split(", ").any(|it| it == name))
}
