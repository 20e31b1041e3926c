//! What each further dispatch costs: the slope of a whole command's time between two lengths of run.

use gputrace_tests::Sandbox;
use gputrace_tests::peers::NCU;

struct Case {
    part: &'static str,
    counters: &'static str,
    /// There are enough launches for gputrace to take seconds, so that start-up noise does not matter.
    launches: u32,
    tries: usize,
    times_less_than_ncu: f64,
}

const CASES: [Case; 5] = [
    Case {
        part: "sm",
        counters: "sm__warps_launched.sum,smsp__inst_executed.sum,gr__cycles_active.avg,dram__bytes_read.sum,\
                   dram__bytes_write.sum,gpu__time_duration.sum",
        launches: 6_000,
        tries: 2,
        times_less_than_ncu: 20.0,
    },
    Case {
        part: "waves",
        counters: "smsp__warps_launched.sum",
        launches: 6_000,
        tries: 2,
        times_less_than_ncu: 20.0,
    },
    Case {
        part: "dram",
        counters: "dram__bytes_read.sum,lts__t_sectors.sum,gpc__cycles_elapsed.max",
        launches: 50_000,
        tries: 2,
        times_less_than_ncu: 100.0,
    },
    Case {
        part: "fetch",
        counters: "dram__bytes_read.sum",
        launches: 50_000,
        tries: 1,
        times_less_than_ncu: 100.0,
    },
    Case {
        part: "replay",
        counters: "sm__throughput.avg.pct_of_peak_sustained_elapsed",
        launches: 300,
        tries: 1,
        times_less_than_ncu: 2.0,
    },
];

fn seconds(sandbox: &Sandbox, profiler: &str, launches: u32) -> f64 {
    crate::measure::seconds(sandbox, &format!("{profiler} @workloads launches {launches}"))
}

/// The milliseconds that each further launch costs. It uses the quickest of a few tries at each length, since
/// start-up varies.
fn milliseconds_each(sandbox: &Sandbox, profiler: &str, launches: u32, tries: usize) -> f64 {
    const BASE: u32 = 100;
    let quickest = |launches| {
        (0..tries).map(|_| seconds(sandbox, profiler, launches)).fold(f64::INFINITY, f64::min)
    };
    1e3 * (quickest(launches) - quickest(BASE)) / f64::from(launches - BASE)
}

/// Returns whether every target was met.
pub fn per_dispatch(sandbox: &Sandbox, wanted: &dyn Fn(&str) -> bool) -> bool {
    println!("| Counters | gputrace | ncu | Ratio | Target |\n| --- | --- | --- | --- | --- |");
    let mut met = true;
    for Case { counters, launches, tries, times_less_than_ncu, .. } in
        CASES.into_iter().filter(|case| wanted(case.part))
    {
        let ours =
            milliseconds_each(sandbox, &format!("@gputrace --pmc {counters} --"), launches, tries);
        let theirs = milliseconds_each(sandbox, &format!("{NCU} --metrics {counters}"), 400, tries);
        println!(
            "| `{counters}` | {ours:.3} ms | {theirs:.1} ms | {:.1}x | {times_less_than_ncu}x |",
            theirs / ours
        );
        met &= theirs / ours >= times_less_than_ncu;
    }
    met
}

pub fn filter(sandbox: &Sandbox) -> bool {
    let time = |filter| seconds(sandbox, &format!("@gputrace --pmc SQ_WAVES {filter} --"), 20_000);
    let all = time("");
    let few = time("--kernel-names rare_kernel");
    println!(
        "\n20,000 launches with SQ_WAVES: {all:.2} s, and {few:.2} s for 1 in 100 ({:.2} of the time; target 0.5)",
        few / all
    );
    few <= all / 2.0
}
