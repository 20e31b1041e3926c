//! What PC sampling costs a program, and how soon it gives annotated source.

use std::time::Instant;

use gputrace_tests::{Sandbox, peers};

use crate::measure::{at_least, at_most, quartiles, seconds};
use crate::turns::{Medians, added};

fn with_and_without_samples(heading: &str, unit: f64, alone: &str) -> Medians<2> {
    let lines = [
        ("default tracing", format!("@gputrace -f none -- {alone}")),
        ("--pc-sampling", format!("@gputrace --pc-sampling -f none -- {alone}")),
    ];
    added(heading, unit, 15, alone, lines)
}

/// The second kernel has a quarter of a million tiny blocks. CUPTI's tracing adds instructions to each warp, so that
/// kernel is slowed with or without samples, and is held to the time under tracing.
pub fn gpu_bound_loop() -> bool {
    let Medians { alone, added: [_, sampled] } =
        with_and_without_samples("µs a launch", 1e3, "@kernel_faults 200 divergence");
    let is_cheap = at_most("Percent added to the loop", 100.0 * sampled / alone, 2.0);
    let Medians { alone, added: [traced, sampled] } = with_and_without_samples(
        "µs a launch of tiny blocks",
        1e3,
        "@kernel_faults 200 strided_load",
    );
    is_cheap
        & at_most(
            "Percent added to its time under tracing",
            100.0 * (sampled - traced) / (alone + traced),
            2.0,
        )
}

pub fn pytorch() -> bool {
    let Medians { alone, added: [traced, sampled] } =
        with_and_without_samples("ms a PyTorch step", 1e6, "python3 @turns.py encoder");
    at_most(
        "Percent added to its time under tracing",
        100.0 * (sampled - traced) / (alone + traced),
        5.0,
    )
}

/// ncu takes minutes, so it is interrupted once it is well past the target.
pub fn answer(sandbox: &Sandbox) -> bool {
    const PROGRAM: &str = "@kernel_faults 1000 strided_load";
    const TARGET: f64 = 50.0;
    let to_annotation = |flags: &str| {
        seconds(sandbox, &format!("@gputrace {flags} -- {PROGRAM}"))
            + seconds(sandbox, "@gputrace annotate .")
    };
    let [_, ours, _] = quartiles([(); 3].map(|()| to_annotation("--pc-sampling")));
    let with_counts = to_annotation("--set source --launch-count 10");

    let limit = (1.1 * TARGET * ours).ceil();
    let ncu = format!(
        "timeout -s INT {limit} {} --section SourceCounters --import-source yes -f -o source {PROGRAM}",
        peers::NCU
    );
    let start = Instant::now();
    let said = sandbox.run(&ncu).stdout;
    let theirs = start.elapsed().as_secs_f64().min(limit);
    let launches_done = said.lines().filter(|line| line.contains("100%")).count();
    assert!(launches_done > 0, "{said}");
    println!("\n| Start to annotated source, 1,000 launches | Seconds |\n| --- | --- |");
    println!(
        "| --pc-sampling | {ours:.2} |\n| --set source --launch-count 10 | {with_counts:.2} |"
    );
    println!("| ncu, for its first {launches_done} launches | {theirs:.0} |");
    at_least("Times sooner than ncu, at the least", theirs / ours, TARGET)
}

/// A minute of five kernels in turn. With `--strict`, a dropped sample would fail the run.
pub fn soak(sandbox: &Sandbox) -> bool {
    let kernels = "strided_load bank_conflicts divergence barrier tail_wave ".repeat(4);
    let start = Instant::now();
    let printed = sandbox
        .gputrace(&format!("--pc-sampling --strict -- @kernel_faults 9500 {kernels}"))
        .without_warnings()
        .stdout;
    let megabytes = Vec::from_iter(
        printed.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() / 1e6),
    );
    let samples = sandbox.table("kernel_source_stats.csv").total("Samples");
    let after_first_round = megabytes[4];
    let at_end = megabytes[megabytes.len() - 1];
    println!(
        "\n{samples} samples in {:.0} s, none dropped. MB resident: {after_first_round:.0}, and then {at_end:.0}",
        start.elapsed().as_secs_f64()
    );
    at_most("MB of growth", at_end - after_first_round, 8.0)
}
