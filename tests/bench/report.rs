//! The time and memory of `report`, beside those of the last release. Each public function returns whether every
//! target was met.

use std::path::Path;

use gputrace_tests::{Finished, Sandbox};

use crate::captures;
use crate::measure::{at_least, at_most, quartiles};
use crate::usage::Usage;

const MAX_MEGABYTES: f64 = 300.0;
/// With four times the work, linear growth takes four times as long, and quadratic growth sixteen times.
const MOST_GROWTH: f64 = 5.0;

/// The two builds' runs on one job.
struct Comparison {
    old: Usage,
    new: Usage,
}

impl Comparison {
    /// Prints a row of the table. `line` makes the command from a build's name and the folder of its capture.
    fn of(
        sandbox: &Sandbox,
        work: &str,
        records: u64,
        line: impl Fn(&str, &str) -> String,
    ) -> Self {
        let old = Usage::of(sandbox, &line("@gputrace-released", "old"));
        let new = Usage::of(sandbox, &line("@gputrace", "capture.gputrace"));
        println!(
            "| {work} | {:.2} s | {:.2} s | {:.1}x | {:.1} M | {:.0} MB | {:.0} MB |",
            old.seconds,
            new.seconds,
            old.seconds / new.seconds,
            records as f64 / 1e6 / new.seconds,
            old.megabytes,
            new.megabytes
        );
        Self { old, new }
    }

    fn of_report(sandbox: &Sandbox, size: &str, records: u64, flags: &str) -> Self {
        let line =
            |gputrace: &str, capture: &str| format!("{gputrace} report {capture} -d out {flags}");
        Self::of(sandbox, &format!("{size}, `{flags}`"), records, line)
    }

    /// Records one of the test programs, and then reports it.
    fn of_run(work: &str, records: u64, program: &str) -> Self {
        let line = |gputrace: &str, _: &str| {
            format!("{gputrace} --marker-trace --stats -d out -- @markers {program}")
        };
        Self::of(&Sandbox::default(), work, records, line)
    }

    fn speedup(&self) -> f64 {
        self.old.seconds / self.new.seconds
    }
}

fn print_heading() {
    println!(
        "\n| Work | Last release | Now | Speed-up | Records/s now | Memory before | Memory now |"
    );
    println!("| --- | --- | --- | --- | --- | --- | --- |");
}

fn all_fit_in_memory<'a>(comparisons: impl IntoIterator<Item = &'a Comparison>) -> bool {
    let peak = comparisons.into_iter().map(|it| it.new.megabytes).fold(0.0, f64::max);
    at_most("MB at the most", peak, MAX_MEGABYTES)
}

pub fn launches() -> bool {
    let sandbox = Sandbox::default();
    let records = captures::write_launches(&sandbox, 10_000_000);
    captures::copy_as_format_1(&sandbox);
    print_heading();
    let report = |flags| Comparison::of_report(&sandbox, "10 M launches", records, flags);
    let targets = [
        ("-f none --stats", 3.0),
        ("-f parquet", 3.0),
        ("-f csv", 1.5),
        ("-f json", 1.5),
        ("-f pftrace", 1.5),
        ("-f html", 1.0),
    ];
    let wholes = targets.map(|(flags, _)| (report(flags), output_bytes(&sandbox)));
    let page_is_light = page(&sandbox);
    // The launches cover 50 s, so this is 1% of them.
    let window = report("-f none --stats --from 1025s --to 1025.5s");
    sandbox.gputrace("report . -f none --stats --from 1025s --to 1025.5s").said("recorded 100,0");

    println!();
    let mut met = page_is_light();
    for ((whole, bytes), (flags, target)) in wholes.iter().zip(targets) {
        let is_bound_by_disk = || {
            let ratio = whole.new.seconds / seconds_to_write(&sandbox, *bytes);
            at_most(
                &format!("Or its time over that of writing its {} MB", bytes / 1_000_000),
                ratio,
                1.3,
            )
        };
        met &= at_least(&format!("Speed-up of `{flags}`"), whole.speedup(), target)
            || is_bound_by_disk();
    }
    met & at_least(
        "The whole report's time over a 1% window's",
        wholes[0].0.new.seconds / window.new.seconds,
        20.0,
    ) & all_fit_in_memory(wholes.iter().map(|(whole, _)| whole).chain([&window]))
}

/// The size of what the latest report wrote, leaving out its subfolders.
fn output_bytes(sandbox: &Sandbox) -> u64 {
    let files = sandbox.path("out").read_dir().unwrap();
    files.map(|file| file.unwrap().metadata().unwrap().len()).sum()
}

fn seconds_to_write(sandbox: &Sandbox, bytes: u64) -> f64 {
    let line = format!("dd if=/dev/zero of=out/zeros bs=1M count={bytes} iflag=count_bytes");
    Usage::of(sandbox, &line).seconds
}

pub fn ranges() -> bool {
    let sandbox = Sandbox::default();
    let records = captures::write_launches_in_ranges(&sandbox, 500_000);
    captures::copy_as_format_1(&sandbox);
    // The time would mean nothing if the ranges were passed over.
    sandbox.gputrace("report . -f none --stats").printed("level 0 of operator");
    print_heading();
    let statistics = Comparison::of_report(
        &sandbox,
        "0.5 M launches in 10 ranges each",
        records,
        "-f none --stats",
    );
    println!();
    at_least("Speed-up", statistics.speedup(), 4.0) & all_fit_in_memory([&statistics])
}

/// Times the report of a real program's capture, which must be in a format that the last release reads.
pub fn real_capture(path: &Path) -> bool {
    let sandbox = Sandbox::default();
    std::fs::create_dir(sandbox.path("old")).unwrap();
    for copy in ["capture.gputrace", "old/capture.gputrace"] {
        Finished::of(sandbox.command("cp -R").arg(path).arg(copy)).succeeded();
    }
    print_heading();
    let name = path.file_name().unwrap().to_string_lossy();
    let statistics = Comparison::of_report(
        &sandbox,
        &name,
        captures::count_records(&sandbox),
        "-f none --stats",
    );
    println!();
    at_least("Speed-up", statistics.speedup(), 3.0) & all_fit_in_memory([&statistics])
}

/// Each job is done at two sizes, which show whether its time grows in proportion.
pub fn growth() -> bool {
    let of_capture = |write: fn(&Sandbox, u64) -> u64, count: u64, noun: &str, flags: &str| {
        let sandbox = Sandbox::default();
        let records = write(&sandbox, count);
        captures::copy_as_format_1(&sandbox);
        Comparison::of_report(&sandbox, &format!("{count} {noun}"), records, flags)
    };
    print_heading();
    let processes = [250, 1000]
        .map(|count| of_capture(captures::write_processes, count, "processes", "-o %pid%"));
    let ranges = [25_000, 100_000].map(|count| {
        of_capture(captures::write_open_ranges, count, "ranges open at once", "-f pftrace")
    });
    let domains = [25_000, 100_000].map(|count| {
        Comparison::of_run(
            &format!("Recording {count} NVTX domains"),
            count,
            &format!("domains {count}"),
        )
    });
    println!();
    let mut met = all_fit_in_memory([&processes, &ranges, &domains].into_iter().flatten());
    for (what, [small, large]) in
        [("processes", processes), ("open ranges", ranges), ("domains", domains)]
    {
        let growth = large.new.seconds / small.new.seconds;
        met &= at_most(&format!("Times as long for four times the {what}"), growth, MOST_GROWTH);
    }
    met
}

/// Measures the peak memory for programs that use markers badly.
pub fn memory() -> bool {
    print_heading();
    let cases = [
        Comparison::of_run("3 M pushes that are never popped", 3_000_000, "unpopped 3000000"),
        Comparison::of_run("500 names of 1 MiB", 500, "huge-names 500"),
    ];
    println!();
    all_fit_in_memory(&cases)
}

/// Measures the page in `out` now, and returns a function that prints the verdicts. The time is that of a whole run
/// of the browser, less that for an empty page.
fn page(sandbox: &Sandbox) -> impl FnOnce() -> bool + use<> {
    let megabytes = sandbox.read("out/report.html").len() as f64 / 1e6;
    let is_root = sandbox.command("id -u").output().unwrap().stdout == b"0\n";
    let sandbox_flag = if is_root { "--no-sandbox" } else { "" };
    let open = |page: &str| {
        let line = format!(
            "chromium --headless {sandbox_flag} --disable-background-networking --user-data-dir=browser --screenshot {page}"
        );
        quartiles([(); 5].map(|()| crate::measure::seconds(sandbox, &line)))[1]
    };
    let seconds = open("out/report.html") - open("about:blank");
    move || {
        at_most("MB of report.html", megabytes, 5.0) & at_most("Seconds to open it", seconds, 2.0)
    }
}
