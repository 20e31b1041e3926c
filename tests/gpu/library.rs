//! The SDK crate's examples, which trace `vector-ops` from inside.

use gputrace_tests::{Sandbox, assert_within};

use crate::OnGpu;

/// Runs an example, and returns the words of each line that it printed, leaving out the lines of `vector-ops`.
fn run(sandbox: &Sandbox, example: &str) -> Vec<Vec<String>> {
    let printed = sandbox.run(example).succeeded().stdout;
    println!("{printed}");
    assert!(printed.contains("16 launches gave the right results"));
    let own = printed.lines().filter(|line| !line.starts_with("vector-ops"));
    own.map(|line| line.split_whitespace().map(String::from).collect()).collect()
}

#[test]
fn the_printer_sees_only_the_run_between_start_and_stop() {
    let lines = run(&OnGpu::shared(), "@activity");
    let count =
        |part: &str| lines.iter().filter(|line| line[3].contains(part) && line[1] != "0").count();
    assert_eq!(
        ["_kernel(", "HOST_TO_DEVICE", "DEVICE_TO_HOST", "cuMemAlloc", "cuMemFree"].map(count),
        [16, 2, 4, 3, 3]
    );
    assert_eq!(lines.len(), 28);
}

#[test]
fn each_call_gets_the_time_of_its_own_work() {
    let lines = run(&OnGpu::shared(), "@time_per_call");
    let rows = lines[1..].iter().map(|line| format!("{} {} {}", line[0], line[1], line[2] != "0"));
    assert_eq!(
        Vec::from_iter(rows),
        [
            "cuLaunchKernel 16 true",
            "cuMemAlloc_v2 3 false",
            "cuMemFree_v2 3 false",
            "cuMemcpyDtoH_v2 4 true",
            "cuMemcpyHtoD_v2 2 true"
        ]
    );
}

#[test]
fn counters_equal_the_command_lines() {
    let gpu = OnGpu::counting();
    gpu.gputrace("--pmc inst_executed -- @vector-ops");
    let expected = gpu
        .table("counter_collection.csv")
        .rows
        .iter()
        .map(|row| row.number("Counter_Value"))
        .collect::<Vec<_>>();
    let number = |word: &String| word.parse::<f64>().unwrap();
    assert_eq!(
        Vec::from_iter(run(&gpu, "@instructions").iter().map(|line| number(&line[2]))),
        expected
    );
    let lines = run(&gpu, "@ipc");
    assert_eq!(Vec::from_iter(lines.iter().map(|line| number(&line[2]))), expected[12..]);
    lines.iter().for_each(|line| {
        assert_within(0.001, number(&line[8]), number(&line[2]) / number(&line[5]), "ipc")
    });
}
