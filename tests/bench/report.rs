//! The time and memory of `report`. Each public function returns whether every target was met.

use std::time::Instant;

use gputrace_tests::{Finished, Sandbox, program};

use crate::captures;
use crate::measure::{at_most, spread};

const MAX_MEGABYTES: f64 = 300.0;

pub fn launches() -> bool {
    print_heading("Launches");
    let mut met = true;
    for millions in [1, 10] {
        let sandbox = Sandbox::default();
        let records = captures::write_launches(&sandbox, millions * 1_000_000);
        for (flags, target) in [
            ("-f csv --stats", Some(2.0)),
            ("-f json", Some(1.0)),
            ("-f pftrace", Some(1.0)),
            ("-f parquet", None),
            ("-f html", None),
        ] {
            met &= measure(&sandbox, &format!("{millions} M"), records, flags, target);
        }
        met &= page(&sandbox);
    }
    met
}

pub fn ranges() -> bool {
    print_heading("Launches, in 10 ranges each");
    let sandbox = Sandbox::default();
    let records = captures::write_launches_in_ranges(&sandbox, 500_000);
    // The time would mean nothing if the ranges were passed over.
    sandbox.gputrace("report . -f none --stats").printed("level 0 of operator");
    measure(&sandbox, "0.5 M", records, "-f none --stats", None)
}

/// The two sizes show whether the time grows in proportion.
pub fn processes() -> bool {
    print_heading("Processes");
    let met = [250, 1000].map(|processes| {
        let sandbox = Sandbox::default();
        let records = captures::write_processes(&sandbox, processes);
        measure(&sandbox, &processes.to_string(), records, "-o %pid%", None)
    });
    met == [true; 2]
}

fn print_heading(size: &str) {
    println!("\n| {size} | Output | Time | Records/s | Target | Memory |");
    println!("| --- | --- | --- | --- | --- | --- |");
}

/// Prints a row for one run, whose files it leaves in `out`. `target` is in millions of records a second.
fn measure(sandbox: &Sandbox, size: &str, records: u64, flags: &str, target: Option<f64>) -> bool {
    const PEAK: &str = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); \
                        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)";
    if sandbox.path("out").exists() {
        std::fs::remove_dir_all(sandbox.path("out")).unwrap();
    }
    let mut command = sandbox.command("python3 -c");
    command.args([PEAK, &program("gputrace"), "report", ".", "-d", "out"]).args(flags.split(' '));
    let start = Instant::now();
    let finished = Finished::of(&mut command).succeeded().without_warnings();
    let seconds = start.elapsed().as_secs_f64();
    let kibibytes: f64 = finished.stdout.trim().parse().unwrap();
    let megabytes = kibibytes * 1.024e-3;
    let rate = records as f64 / 1e6 / seconds;
    let shown_target = target.map(|target| format!("{target} M")).unwrap_or_default();
    println!(
        "| {size} | `{flags}` | {seconds:.2} s | {rate:.3} M | {shown_target} | {megabytes:.0} MB |"
    );
    target.is_none_or(|target| rate >= target) && megabytes < MAX_MEGABYTES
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
