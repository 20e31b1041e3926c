//! gputrace beside its peers and its targets, in one run. Prints Markdown.

mod advice;
mod captures;
mod gate;
mod host;
mod live;
mod measure;
mod report;
mod sampling;
mod speed;
mod stacks;
mod tracing;
mod turns;
mod usage;
mod values;

use std::process::ExitCode;

use gputrace_tests::{Finished, Sandbox};

const USAGE: &str = "usage: bench counters [values] [sm] [waves] [dram] [fetch] [replay] [filter]
       bench tracing [launches] [pytorch] [models] [stack] [stacks-step] [stacks-size] [answer] [markers] [soak]
       bench sampling [loop] [pytorch] [answer] [soak]
       bench live [graph] [eager] [node] [delays] [nsys] [soak]
       bench gate [time] [instructions] [pytorch] [steps]
       bench advice [PROGRAM]...
       bench host [start] [markers] [report] [ranges] [growth] [memory] [real]

`real` times the capture that GPUTRACE_BENCH_CAPTURE names, if it is set.";

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let sandbox = Sandbox::default();
    let parts = arguments.get(1..).unwrap_or_default();
    let is_known = |part: &String| USAGE.contains(&format!("[{part}]"));
    let takes_programs = arguments.first().is_some_and(|group| group == "advice");
    if !takes_programs && !parts.iter().all(is_known) {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    }
    let wanted = |part: &str| parts.is_empty() || parts.iter().any(|asked| asked == part);
    let met = match arguments.first().map(String::as_str) {
        Some("counters") => counters(&sandbox, &wanted),
        Some("tracing") => tracing(&sandbox, &wanted),
        Some("sampling") => sampling(&sandbox, &wanted),
        Some("live") => live(&sandbox, &wanted),
        Some("gate") => gate(&sandbox, &wanted),
        Some("advice") => advice(&sandbox, &wanted),
        Some("host") => on_host(&sandbox, &wanted),
        None => {
            on_host(&sandbox, &wanted)
                & tracing(&sandbox, &wanted)
                & counters(&sandbox, &wanted)
                & sampling(&sandbox, &wanted)
                & live(&sandbox, &wanted)
                & gate(&sandbox, &wanted)
                & advice(&sandbox, &wanted)
        }
        Some(_) => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    if met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn on_host(sandbox: &Sandbox, wanted: &dyn Fn(&str) -> bool) -> bool {
    if wanted("markers") {
        host::markers(sandbox);
    }
    let real_capture =
        std::env::var_os("GPUTRACE_BENCH_CAPTURE").map(|path| std::path::absolute(path).unwrap());
    let met = [
        !wanted("start") || host::start(sandbox),
        !wanted("report") || report::launches(),
        !wanted("ranges") || report::ranges(),
        !wanted("growth") || report::growth(),
        !wanted("memory") || report::memory(),
        !wanted("real") || real_capture.is_none_or(|path| report::real_capture(path.as_ref())),
    ];
    met == [true; 6]
}

fn name_gpu(sandbox: &Sandbox) {
    let mut gpu =
        sandbox.command("nvidia-smi --query-gpu=name,driver_version --format=csv,noheader");
    println!("GPU and driver: {}", Finished::of(&mut gpu).succeeded().stdout);
}

fn gate(sandbox: &Sandbox, wanted: &dyn Fn(&str) -> bool) -> bool {
    name_gpu(sandbox);
    gate::trials(sandbox, wanted)
}

fn advice(sandbox: &Sandbox, wanted: &dyn Fn(&str) -> bool) -> bool {
    name_gpu(sandbox);
    advice::trials(sandbox, wanted)
}

fn tracing(sandbox: &Sandbox, wanted: &dyn Fn(&str) -> bool) -> bool {
    name_gpu(sandbox);
    if wanted("models") {
        stacks::across_models();
    }
    let met = [
        !wanted("launches") || turns::launches(sandbox),
        !wanted("pytorch") || turns::pytorch(),
        !wanted("stack") || stacks::per_launch(),
        !wanted("stacks-step") || stacks::per_step(),
        !wanted("stacks-size") || stacks::size(sandbox),
        !wanted("answer") || tracing::answer(sandbox),
        !wanted("markers") || tracing::markers(sandbox),
        !wanted("soak") || tracing::soak(sandbox),
    ];
    met == [true; 8]
}

fn sampling(sandbox: &Sandbox, wanted: &dyn Fn(&str) -> bool) -> bool {
    name_gpu(sandbox);
    let met = [
        !wanted("loop") || sampling::gpu_bound_loop(),
        !wanted("pytorch") || sampling::pytorch(),
        !wanted("answer") || sampling::answer(sandbox),
        !wanted("soak") || sampling::soak(sandbox),
    ];
    met == [true; 4]
}

fn live(sandbox: &Sandbox, wanted: &dyn Fn(&str) -> bool) -> bool {
    name_gpu(sandbox);
    let met = [
        !wanted("graph") || live::resting("graph"),
        !wanted("eager") || live::resting("eager"),
        !wanted("node") || live::per_node(sandbox),
        !wanted("delays") || live::delays("graph") & live::delays("eager"),
        !wanted("soak") || live::soak(),
    ];
    if wanted("nsys") {
        live::delays_of_nsys();
    }
    met == [true; 5]
}

fn counters(sandbox: &Sandbox, wanted: &dyn Fn(&str) -> bool) -> bool {
    name_gpu(sandbox);
    let met = [
        !wanted("values") || values::against_ncu(sandbox) & values::against_closed_forms(sandbox),
        speed::per_dispatch(sandbox, wanted),
        !wanted("filter") || speed::filter(sandbox),
    ];
    met == [true; 3]
}
