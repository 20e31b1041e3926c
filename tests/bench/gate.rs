//! How often `gputrace diff` raises an alarm, on runs that did and did not change.

use gputrace_tests::Sandbox;
use serde_json::Value;

const PAIRS: usize = 20;
const BY_TIME: &str = "--fail-above 5%";
const BY_INSTRUCTIONS: &str = "--metric inst_executed --fail-above 0.5%";

/// Prints a row, and returns whether the number of alarms is within `target`.
fn trial(
    sandbox: &Sandbox,
    what: &str,
    flags: &str,
    pairs: Vec<[String; 2]>,
    target: [usize; 2],
) -> bool {
    let mut alarms = 0;
    let mut largest = Vec::new();
    for [base, new] in &pairs {
        let finished = sandbox.attempt(&format!("diff {base} {new} {flags} --format json"));
        assert!(finished.status < 2, "{}", finished.stderr);
        alarms += finished.status as usize;
        if (finished.status == 1) == (target[1] == 0) {
            eprintln!("{}", sandbox.attempt(&format!("diff {base} {new} {flags}")).stdout);
        }
        let result: Value = serde_json::from_str(&finished.stdout).unwrap();
        let changes = result["changes"].as_array().unwrap().iter();
        let of_kernels =
            changes.filter(|it| it["metric"] == result["metrics"][0] && it["kind"] == "kernel");
        largest.push(of_kernels.filter_map(|it| it["percent"].as_f64()).fold(f64::MIN, f64::max));
    }
    largest.sort_by(f64::total_cmp);
    let (least, most) = (largest[0], largest[pairs.len() - 1]);
    println!("| {what} | `{flags}` | {alarms} of {} | {least:+.2}% to {most:+.2}% |", pairs.len());
    (target[0]..=target[1]).contains(&alarms)
}

pub fn trials(sandbox: &Sandbox, wanted: &dyn Fn(&str) -> bool) -> bool {
    let run = |folder: String, rest: &str| {
        sandbox.gputrace(&format!("-f none -d {folder} {rest}")).without_warnings();
        folder
    };
    println!("| Change | Flags | Alarms | Largest change in a kernel |\n| --- | --- | --- | --- |");
    let mut met = true;
    if wanted("time") {
        let round = |round| {
            [("base", 0), ("same", 0), ("short", 1), ("long", 2)].map(|(name, change)| {
                run(format!("{name}-{round}"), &format!("-- @workloads gated {change}"))
            })
        };
        let rounds: Vec<_> = (0..PAIRS).map(round).collect();
        let with = |other: usize| {
            rounds.iter().map(|round| [round[0].clone(), round[other].clone()]).collect()
        };
        met &= trial(sandbox, "None", BY_TIME, with(1), [0, 0])
            & trial(
                sandbox,
                "The 10 µs kernel is 10% slower",
                BY_TIME,
                with(2),
                [PAIRS - 1, PAIRS],
            )
            & trial(sandbox, "The 1 ms kernel is 10% slower", BY_TIME, with(3), [PAIRS - 1, PAIRS]);
    }
    if wanted("instructions") {
        let counted = |name: &str, change: u32, runs: usize| -> Vec<_> {
            let rest = format!("--pmc inst_executed -- @workloads gated {change}");
            (0..runs).map(|number| run(format!("{name}-{number}"), &rest)).collect()
        };
        let bases = counted("counted", 0, 5);
        let more = counted("more", 3, PAIRS);
        let same = bases.array_windows().cloned().collect();
        let changed =
            bases.iter().cycle().zip(more).map(|(base, new)| [base.clone(), new]).collect();
        met &= trial(sandbox, "None", BY_INSTRUCTIONS, same, [0, 0])
            & trial(
                sandbox,
                "The 10 µs kernel has 1% more instructions",
                BY_INSTRUCTIONS,
                changed,
                [PAIRS, PAIRS],
            );
    }
    if wanted("pytorch") {
        let pair = |pair| {
            ["before", "after"]
                .map(|name| run(format!("{name}-{pair}"), "-- python3 @train.py 100"))
        };
        met &=
            trial(sandbox, "None, in a PyTorch loop", BY_TIME, (0..5).map(pair).collect(), [0, 0]);
    }
    met & (!wanted("steps") || step_trials(sandbox))
}

/// Each side of a pair is three runs, and the sides take turns.
fn step_trials(sandbox: &Sandbox) -> bool {
    const PAIRS: usize = 10;
    const FLAGS: &str = "--metric step_time --fail-above 10%";
    let sides = [("base", "solver"), ("same", "solver"), ("slower", "slower_solver")];
    let mut results =
        [("None", 0, Vec::new()), ("The host makes a step 20% slower", 1, Vec::new())];
    for pair in 0..PAIRS {
        let folders = |side: &str| [0, 1, 2].map(|repeat| format!("{side}-{pair}-{repeat}"));
        for repeat in 0..3 {
            for (side, program) in sides {
                sandbox.gputrace(&format!(
                    "-f none -d {} -- @advice {program}",
                    folders(side)[repeat]
                ));
            }
        }
        for ((_, _, outcomes), side) in results.iter_mut().zip(["same", "slower"]) {
            let [base, new] = ["base", side].map(|side| folders(side).join(" "));
            let finished =
                sandbox.attempt(&format!("diff --base {base} --new {new} {FLAGS} --format json"));
            let result: Value = serde_json::from_str(&finished.stdout).unwrap();
            outcomes.push((finished.status, result["changes"][0]["percent"].as_f64().unwrap()));
        }
    }
    println!(
        "\n| Change | Flags | Alarms | Unclear | Change in step time |\n| --- | --- | --- | --- | --- |"
    );
    let mut met = true;
    for (what, right_status, mut outcomes) in results {
        let [alarms, unclear] =
            [1, 2].map(|status| outcomes.iter().filter(|it| it.0 == status).count());
        outcomes.sort_by(|one, other| one.1.total_cmp(&other.1));
        let [least, most] = [0, PAIRS - 1].map(|index| outcomes[index].1);
        println!(
            "| {what} | `{FLAGS}` | {alarms} of {PAIRS} | {unclear} | {least:+.1}% to {most:+.1}% |"
        );
        met &= outcomes.iter().all(|(status, _)| *status == right_status);
    }
    met
}
