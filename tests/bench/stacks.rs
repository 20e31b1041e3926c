//! What stacks add to a traced run, and what the peers' stacks add.

use gputrace_tests::{Sandbox, peers};

use crate::measure::{at_most, bytes_on_disk};
use crate::turns::{added, floor};

/// The commands that trace `program` with stacks and without them.
fn with_and_without(program: &str) -> [String; 2] {
    ["--stacks", "--stacks=no"].map(|flag| format!("@gputrace {flag} -f none -- {program}"))
}

/// The stack's cost is far smaller than the launch's, so it is measured against a run that is traced already.
pub fn per_launch() -> bool {
    let cases = [
        ("a Python launch, 28 frames deep", "python3 @turns.py launch", 1.0),
        ("a native launch, 30 frames deep", "@workloads deep_turns", 2.0),
    ];
    let met = cases.map(|(what, program, target)| {
        let [with, without] = with_and_without(program);
        let heading = format!("µs {what}, traced");
        let [cost] = added(&heading, 1e3, 20, &without, [("--stacks", with)]).added;
        at_most("µs for the stack", cost, target)
    });
    met == [true; 2]
}

pub fn per_step() -> bool {
    let alone = "python3 @turns.py llama";
    let [with, without] = with_and_without(alone);
    let nsys = peers::nsys_profile();
    // nsys takes backtraces only while it also samples the processor.
    let sampling_nsys = nsys.replace("-s none", "-s process-tree");
    let backtraces = "--cudabacktrace=kernel:0 --python-backtrace=cuda";
    let lines = [
        ("gputrace --stacks=no", without),
        ("gputrace", with),
        ("gputrace --pytorch", format!("@gputrace --pytorch -f none -- {alone}")),
        ("Proton, Python context", format!("{alone} proton")),
        ("nsys --pytorch", format!("{nsys} --pytorch=autograd-nvtx {alone}")),
        ("torch.profiler, with_stack", format!("{alone} torch-with-stack")),
        ("nsys, Python backtraces", format!("{sampling_nsys} {backtraces} {alone}")),
    ];
    let medians = added("ms a Llama step", 1e6, 12, alone, lines);
    let [without, with, _, peers @ ..] = medians.added;
    let cheapest_peer = peers.into_iter().fold(f64::INFINITY, f64::min);
    at_most("% of a step for the stacks", 100.0 * (with - without) / (medians.alone + without), 3.0)
        & at_most("gputrace over the cheapest peer", with / cheapest_peer, 0.4)
}

/// Default tracing against the peers' plainest tracing, on three unlike models. It has no target, and gives the range.
pub fn across_models() {
    for model in ["wide_encoder", "convolutions", "llama"] {
        let alone = format!("python3 @turns.py {model}");
        let [with, without] = with_and_without(&alone);
        let lines = [
            ("floor", floor("libcupti.so.13", "essential", &alone)),
            ("gputrace --stacks=no", without),
            ("gputrace", with),
            ("nsys", format!("{} {alone}", peers::nsys_profile())),
            ("torch.profiler", format!("{alone} torch")),
        ];
        let [_, _, ours, nsys, torch] =
            added(&format!("ms a step of {model}"), 1e6, 15, &alone, lines).added;
        println!(
            "gputrace adds {:.2} of what nsys adds, and {:.2} of what torch.profiler adds.",
            ours / nsys,
            ours / torch
        );
    }
}

pub fn size(sandbox: &Sandbox) -> bool {
    let [with, without] = ["--stacks", "--stacks=no"].map(|flag| {
        sandbox.gputrace(&format!("{flag} -- python3 @llama.py 100"));
        let launches = sandbox.table("kernel_trace.csv").rows.len();
        bytes_on_disk(sandbox, "capture.gputrace") / launches as f64
    });
    at_most(&format!("More bytes for a launch (without stacks: {without:.1})"), with - without, 4.0)
}
