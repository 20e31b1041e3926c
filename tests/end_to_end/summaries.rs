//! Tables, and the flags that change how things are named in them.

use gputrace_tests::Sandbox;
use gputrace_tests::oracles::results;

#[test]
fn summaries_have_rocprofv3s_layout() {
    let sandbox = Sandbox::with_capture("mixed");
    sandbox
        .gputrace(
            "report . -T -f csv -S -D --summary-groups KERNEL_DISPATCH|MEMORY_COPY KERNEL -u usec \
         --summary-output-file tables --api-include Graph",
        )
        .said("`KERNEL` matches none of these whole");
    insta::assert_snapshot!(sandbox.read("tables.txt"));
}

#[test]
fn a_runs_summary_goes_to_stderr_unless_stdout_is_asked_for() {
    let sandbox = Sandbox::default();
    let title = "ROCPROFV3 SUMMARY:";
    assert_eq!(sandbox.gputrace("--marker-trace -S -- @markers many 2").said(title).stdout, "");
    let finished =
        sandbox.gputrace("--marker-trace -S --summary-output-file stdout -- @markers many 2");
    assert!(finished.stdout.contains(title) && !finished.stderr.contains(title));
}

#[test]
fn each_call_that_issued_work_has_a_row() {
    let sandbox = Sandbox::with_capture("mixed");
    let table = sandbox.gputrace("report . -T --calls").stdout;
    let gpu_time: f64 = table
        .lines()
        .skip(1)
        .filter_map(|row| row.split_whitespace().nth(3)?.parse::<f64>().ok())
        .sum();
    let work = ["kernel", "memory_copy", "memory_set"]
        .map(|name| sandbox.table(&format!("{name}_trace.csv")).total("Duration"));
    assert_eq!((gpu_time * 1e3).round() as u64, work.iter().sum::<u64>());
    insta::assert_snapshot!(table);
}

#[test]
fn a_renamed_kernel_takes_its_innermost_range_and_keeps_its_symbol() {
    let sandbox = Sandbox::with_capture("steps");
    sandbox.gputrace("report . --kernel-rename -T --stats -f csv json");
    let calls = sandbox.table("cuda_api_trace.csv");
    let ranges = sandbox.table("marker_api_trace.csv").with("Marker_Kind", "PUSH_POP").rows;
    let kernels = sandbox.table("kernel_trace.csv");
    let json = results(&sandbox, "results.json");
    let mut renamed = 0;
    for (kernel, record) in
        kernels.rows.iter().zip(json["buffer_records"]["kernel_dispatch"].as_array().unwrap())
    {
        let issued =
            calls.only("Correlation_Id", kernel.text("Correlation_Id")).integer("Start_Timestamp");
        let range = ranges.iter().rfind(|range| {
            (range.integer("Start_Timestamp")..range.integer("End_Timestamp")).contains(&issued)
        });
        let symbol =
            &json["kernel_symbols"][kernel.integer("Kernel_Id") as usize]["formatted_kernel_name"];
        assert!(symbol.as_str().unwrap().to_lowercase().contains("kernel"));
        let new_names = json["strings"]["correlation_id"]["external"].as_array().unwrap();
        let new_name =
            new_names.iter().find(|pair| pair["key"] == record["correlation_id"]["external"]);
        assert_eq!(
            new_name.and_then(|pair| pair["value"].as_str()),
            range.map(|range| range.text("Function"))
        );
        assert_eq!(new_name.map_or(symbol, |pair| &pair["value"]), kernel.text("Kernel_Name"));
        renamed += usize::from(range.is_some());
    }
    assert!(renamed >= 6);
    assert_eq!(sandbox.table("kernel_stats.csv").rows.len(), kernels.tally("Kernel_Name").len());
}

#[test]
fn agents_are_numbered_in_each_style() {
    let sandbox = Sandbox::with_capture("mixed");
    for (style, expected) in [
        ("relative", "Agent 0 Agent 1"),
        ("absolute", "Agent 0 Agent 1"),
        ("type-relative", "CPU 0 GPU 0"),
    ] {
        sandbox.gputrace(&format!("report . -A {style}"));
        assert_eq!(
            sandbox.table("memory_copy_trace.csv").rows[0]
                .cells("Source_Agent_Id Destination_Agent_Id"),
            expected
        );
    }
}

#[test]
fn short_help_fits_a_screen_and_the_manual_has_every_flag() {
    let sandbox = Sandbox::default();
    let short = sandbox.gputrace("-h").stdout;
    assert!(short.lines().count() <= 24 && short.lines().all(|line| line.len() <= 80), "{short}");
    let long = sandbox.gputrace("--help").stdout;
    let manual = include_str!("../../docs/rocprofv3.md");
    for flag in
        long.split([' ', '\n', ',', '[']).filter(|word| word.starts_with("--") && word.len() > 2)
    {
        let flag = flag.trim_end_matches(|c: char| !c.is_alphanumeric());
        assert!(manual.contains(&format!("`{flag}`")), "docs/rocprofv3.md lacks {flag}");
    }
}
