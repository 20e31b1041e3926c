//! The costs that need no GPU: starting, markers, and `report` on a long capture.

use std::time::Instant;

use gputrace_tests::made_up::{self, MadeUp};
use gputrace_tests::{Finished, Sandbox};
use record::Span;
use record::capture::Host;

use crate::measure::{at_most, spread};

const MAX_MEGABYTES: f64 = 300.0;

pub fn start(sandbox: &Sandbox) -> bool {
    let times = (0..21).map(|_| {
        let start = Instant::now();
        sandbox.gputrace("-- true");
        1e3 * start.elapsed().as_secs_f64()
    });
    let [low, median, high] = spread(times);
    at_most(&format!("ms for `gputrace -- true` (quartiles {low:.1} and {high:.1})"), median, 30.0)
}

/// Prints and returns the nanoseconds that each profiler adds to a push and a pop.
pub fn marker_cost<const N: usize>(
    sandbox: &Sandbox,
    repeats: usize,
    ranges: u32,
    profilers: [(&str, &str); N],
) -> [f64; N] {
    let each = |profiler: &str| {
        let mut command = sandbox.command(&format!("{profiler} @markers timed {ranges}"));
        let printed = Finished::of(&mut command).succeeded().stdout;
        printed.lines().find_map(|line| line.trim().parse::<f64>().ok()).unwrap()
    };
    let rounds: Vec<_> =
        (0..repeats).map(|_| profilers.map(|(_, profiler)| each(profiler) - each(""))).collect();
    println!("\n| A push and a pop | Added ns | Quartiles |\n| --- | --- | --- |");
    std::array::from_fn(|index| {
        let [low, median, high] = spread(rounds.iter().map(|round| round[index]));
        println!("| {} | {median:.0} | {low:.0} to {high:.0} |", profilers[index].0);
        median
    })
}

pub fn markers(sandbox: &Sandbox) {
    marker_cost(sandbox, 7, 2_000_000, [("gputrace", "@gputrace --marker-trace -f none --")]);
}

/// Returns whether every target was met.
pub fn report() -> bool {
    const PEAK: &str = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); \
                        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)";
    println!(
        "\n| Launches | Output | Time | Records/s | Target | Memory |\n| --- | --- | --- | --- | --- | --- |"
    );
    let mut met = true;
    for millions in [1, 10] {
        let sandbox = Sandbox::default();
        write_launches(&sandbox, millions * 1_000_000);
        for (flags, target) in
            [("csv --stats", 2.0), ("json", 1.0), ("pftrace", 1.0), ("parquet", 0.0), ("html", 0.0)]
        {
            let mut command = sandbox.command("python3 -c");
            command
                .args([
                    PEAK,
                    &gputrace_tests::program("gputrace"),
                    "report",
                    ".",
                    "-d",
                    "out",
                    "-f",
                ])
                .args(flags.split(' '));
            let start = Instant::now();
            let kib: f64 = Finished::of(&mut command)
                .succeeded()
                .without_warnings()
                .stdout
                .trim()
                .parse()
                .unwrap();
            let (time, megabytes) = (start.elapsed().as_secs_f64(), kib * 1.024e-3);
            let rate = 2.0 * millions as f64 / time;
            println!(
                "| {millions} M | `-f {flags}` | {time:.2} s | {rate:.2} M | {} | {megabytes:.0} MB |",
                if target > 0.0 { format!("{target} M") } else { String::new() }
            );
            met &= rate >= target && megabytes < MAX_MEGABYTES;
            met &= flags != "html" || page(&sandbox);
            std::fs::remove_dir_all(sandbox.path("out")).unwrap();
        }
    }
    met
}

/// The time is that of a whole run of the browser, less that for an empty page.
fn page(sandbox: &Sandbox) -> bool {
    let megabytes = sandbox.read("out/report.html").len() as f64 / 1e6;
    let root = if sandbox.command("id -u").output().unwrap().stdout == b"0\n" {
        "--no-sandbox"
    } else {
        ""
    };
    let open = |page: &str| {
        let line = format!(
            "chromium --headless {root} --disable-background-networking --user-data-dir=browser --screenshot {page}"
        );
        spread([(); 5].map(|()| crate::measure::seconds(sandbox, &line)))[1]
    };
    at_most("MB of report.html", megabytes, 5.0)
        & at_most("Seconds to open it", open("out/report.html") - open("about:blank"), 2.0)
}

/// A made-up capture in the shape of a real one: buffers of calls, and of their kernels, in turn.
fn write_launches(sandbox: &Sandbox, launches: u64) {
    const BUFFER: u64 = 2000;
    const NAMES: u32 = 50;
    let names = (0..NAMES).map(|number| format!("_Z15scale_kernel_{number:02}PKfPfi"));
    let host = Host { name: "node0".into(), ..Host::default() };
    let made = MadeUp::new(&sandbox.path("."), host, None, names);
    let span = |launch: u64, delay: u64| {
        let noise = launch.wrapping_mul(0x9e37_79b9_7f4a_7c15 + delay * 2);
        let start = 1_000_000_000_000 + launch * 5000 + delay + (noise >> 55);
        Span { start, end: start + 2000 + (noise >> 40) % 1000 }
    };
    for first in (1..=launches).step_by(BUFFER as usize) {
        let buffer = first..first + BUFFER;
        let calls = buffer.clone().map(|launch| made_up::call(launch, span(launch, 0)));
        let kernels = buffer.map(|launch| {
            made_up::kernel(launch, span(launch, 8000), launch as u32 % NAMES, 1 + launch % 7)
        });
        made.write(&calls.chain(kernels).collect::<Vec<_>>());
    }
    made.compress();
}
