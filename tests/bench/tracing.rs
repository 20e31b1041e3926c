//! Whole traced runs: the time to an answer, the capture's size, markers, and a very long run.

use gputrace_tests::{Sandbox, peers};

use crate::host::marker_cost;
use crate::measure::{at_most, bytes_on_disk, quartiles, seconds};

pub fn answer(sandbox: &Sandbox) -> bool {
    const LAUNCHES: f64 = 300_000.0;
    let alone = format!("@workloads launches {LAUNCHES}");
    let nsys = peers::nsys();
    let profile = peers::nsys_profile();
    let round = || {
        let stats = format!(
            "{} stats --force-export=true -r cuda_gpu_kern_sum,cuda_api_sum nsys.nsys-rep",
            nsys.display()
        );
        [
            seconds(sandbox, &alone),
            seconds(sandbox, &format!("@gputrace --runtime-trace --stats -- {alone}")),
            seconds(sandbox, &format!("{profile} -o nsys {alone}")) + seconds(sandbox, &stats),
        ]
    };
    let rounds = [round(), round(), round()];
    println!("\n| Start to statistics | Seconds | Range |\n| --- | --- | --- |");
    let [_, ours, theirs] = [(0, "alone"), (1, "gputrace"), (2, "nsys")].map(|(index, name)| {
        let [least, median, most] = quartiles(rounds.map(|round| round[index]));
        println!("| {name} | {median:.2} | {least:.2} to {most:.2} |");
        median
    });
    let [capture, report] =
        ["capture.gputrace", "nsys.nsys-rep"].map(|name| bytes_on_disk(sandbox, name) / LAUNCHES);
    at_most("gputrace's time over nsys's", ours / theirs, 0.2)
        & at_most(&format!("Bytes stored for a launch (nsys: {report:.1})"), capture, 20.0)
}

pub fn markers(sandbox: &Sandbox) -> bool {
    let [ours, theirs] = marker_cost(
        sandbox,
        3,
        300_000,
        [("gputrace", "@gputrace --marker-trace -f none --"), ("nsys", &peers::nsys_profile())],
    );
    at_most("gputrace over nsys", ours / theirs, 0.2)
}

pub fn soak(sandbox: &Sandbox) -> bool {
    println!(
        "\n| Graph kernels | Count | MB resident, a tenth in and at the end | MB on the GPU | ns a node |\n| --- | --- | --- | --- | --- |"
    );
    let run = |name: &str, profiler: &str, thousands: u32| {
        let line = format!("{profiler} @workloads soak {thousands}");
        let finished = sandbox.run(&line).succeeded().without_warnings();
        let figures: Vec<f64> =
            finished.stdout.split_whitespace().map(|figure| figure.parse().unwrap()).collect();
        let [early, early_gpu, late, late_gpu] = std::array::from_fn(|index| figures[index] / 1e6);
        println!(
            "| {name} | {} M | {early:.0}, {late:.0} | {early_gpu:.0}, {late_gpu:.0} | {:.0} |",
            thousands / 1000,
            figures[4]
        );
        (late, (late - early).max(late_gpu - early_gpu), finished.stderr)
    };
    let (alone, ..) = run("alone", "", 1000);
    run("floor", &crate::turns::floor(&peers::cupti(sandbox), "essential", ""), 1000);
    run("--cuda-graph-trace graph", "@gputrace --cuda-graph-trace graph -f none --", 1000);
    // An untimed kernel would bring a warning.
    let (ours, growth, said) = run("gputrace", "@gputrace --strict -f none --", 30_000);
    assert!(said.contains("recorded 30,000,000 kernels, 30,000 copies, 30,001 memsets"), "{said}");
    at_most("MB of growth", growth, 8.0) & at_most("MB added to the program", ours - alone, 64.0)
}
