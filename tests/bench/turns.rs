//! What tracing adds to launches and to a training step.
//!
//! The machine's speed drifts by more than the differences that matter. So every profiler's copy of the
//! program runs at once, and they take short turns, of which neighbours are compared.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Child, Stdio};
use std::time::Duration;

use gputrace_tests::{Sandbox, peers, program};

use crate::measure::{at_most, quartiles};

/// How many times a measurement is repeated with new processes. A process's speed depends on where it lands, so one
/// set of them is not enough.
fn sets() -> usize {
    std::env::var("BENCH_SETS").map_or(3, |sets| sets.parse().unwrap())
}

/// One running copy of the program, which takes a turn whenever it is asked to over its socket.
struct ProgramCopy {
    sandbox: Sandbox,
    child: Child,
    listener: UnixListener,
}

impl ProgramCopy {
    fn start(line: &str) -> Self {
        let sandbox = Sandbox::default();
        let listener = UnixListener::bind(sandbox.path("turns")).unwrap();
        listener.set_nonblocking(true).unwrap();
        let mut command = sandbox.command(line);
        let log = std::fs::File::create(sandbox.path("log")).unwrap();
        command.env("BENCH_TURNS", sandbox.path("turns")).stdout(Stdio::null()).stderr(log);
        Self { child: command.spawn().unwrap(), sandbox, listener }
    }

    fn connect(&mut self) -> UnixStream {
        loop {
            if let Ok((stream, _)) = self.listener.accept() {
                return stream;
            }
            assert!(self.child.try_wait().unwrap().is_none(), "{}", self.sandbox.read("log"));
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn finish(mut self) {
        let status = self.child.wait().unwrap();
        let log = self.sandbox.read("log");
        assert!(status.success() && !log.contains("gputrace: warning"), "{log}");
    }
}

fn take_turn(mut stream: &UnixStream) -> f64 {
    let mut answer = String::new();
    stream.write_all(b"!").unwrap();
    BufReader::new(stream).read_line(&mut answer).unwrap();
    answer.trim().parse().unwrap()
}

/// What [`added`] measured.
pub struct Medians<const N: usize> {
    pub alone: f64,
    pub added: [f64; N],
}

/// Prints a table, and returns the time of `alone` and what each command adds to it, in units of `unit` ns.
pub fn added<const N: usize>(
    heading: &str,
    unit: f64,
    turns: usize,
    alone: &str,
    lines: [(&str, String); N],
) -> Medians<N> {
    added_after(heading, unit, turns, alone, lines, |_, _, _| {})
}

/// As [`added`]. Before the turns, `prepare` gets each line's name, its sandbox, and a function that takes a turn.
pub fn added_after<const N: usize>(
    heading: &str,
    unit: f64,
    turns: usize,
    alone: &str,
    lines: [(&str, String); N],
    prepare: impl Fn(&str, &Sandbox, &dyn Fn()),
) -> Medians<N> {
    let mut rounds = Vec::new();
    for _ in 0..sets() {
        let all = lines.iter().map(|line| line.1.as_str()).chain([alone]);
        let mut copies: Vec<_> = all.map(ProgramCopy::start).collect();
        let streams: Vec<_> = copies.iter_mut().map(ProgramCopy::connect).collect();
        for (((name, _), copy), stream) in lines.iter().zip(&copies).zip(&streams) {
            prepare(name, &copy.sandbox, &|| _ = take_turn(stream));
        }
        // The first turn warms up.
        let round = |_| streams.iter().map(|stream| take_turn(stream) / unit).collect::<Vec<_>>();
        rounds.extend((0..=turns).map(round).collect::<Vec<_>>().split_off(1));
        drop(streams);
        copies.into_iter().for_each(ProgramCopy::finish);
    }
    let [_, base, _] = quartiles(rounds.iter().map(|round| round[N]));
    println!("\n| {heading}, {base:.2} alone | Added | Quartiles |\n| --- | --- | --- |");
    let added = std::array::from_fn(|index| {
        let [low, median, high] = quartiles(rounds.iter().map(|round| round[index] - round[N]));
        println!("| {} | {median:.2} | {low:.2} to {high:.2} |", lines[index].0);
        median
    });
    Medians { alone: base, added }
}

/// For each pair of a program and its cured twin, the median time of the first and what the second saves, in nanoseconds.
pub fn savings_of_twins(pairs: Vec<[String; 2]>) -> Vec<(f64, f64)> {
    const TURNS: usize = 5;
    // Starting takes longest, so all start together.
    let mut pairs = Vec::from_iter(
        pairs.iter().map(|pair| pair.each_ref().map(|line| ProgramCopy::start(line))),
    );
    let streams =
        Vec::from_iter(pairs.iter_mut().map(|pair| pair.each_mut().map(ProgramCopy::connect)));
    let measure = |twins: [UnixStream; 2]| {
        // The first turn warms up.
        let rounds =
            Vec::from_iter((0..=TURNS).map(|_| twins.each_ref().map(take_turn))).split_off(1);
        let [_, time, _] = quartiles(rounds.iter().map(|[ill, _]| *ill));
        let [_, saving, _] = quartiles(rounds.iter().map(|[ill, cured]| ill - cured));
        (time, saving)
    };
    let finish = |(twins, copies): (_, [ProgramCopy; 2])| {
        let measured = measure(twins);
        copies.into_iter().for_each(ProgramCopy::finish);
        measured
    };
    streams.into_iter().zip(pairs).map(finish).collect()
}

/// A command that runs `line` under the bare CUPTI client in floor.c, which says what `calls` may be.
pub fn floor(cupti: &str, calls: &str, line: &str) -> String {
    format!(
        "env CUDA_INJECTION64_PATH={} FLOOR_CUPTI={cupti} FLOOR={calls} {line}",
        program("libfloor.so")
    )
}

pub fn launches(sandbox: &Sandbox) -> bool {
    let cupti = peers::cupti(sandbox);
    let met = [1, 4].map(|threads| {
        let alone = format!("@workloads turns {threads}");
        let lines = [
            ("floor", floor(&cupti, "runtime", &alone)),
            ("floor with a launch callback", floor(&cupti, "runtime+callback", &alone)),
            ("gputrace --runtime-trace", format!("@gputrace --runtime-trace -f none -- {alone}")),
            ("nsys", format!("{} {alone}", peers::nsys_profile())),
        ];
        let [floor, _, ours, _] =
            added(&format!("µs a launch, threads: {threads}"), 1e3, 10, &alone, lines).added;
        at_most("gputrace over the floor", ours / floor, 1.15)
    });
    met == [true; 2]
}

pub fn pytorch() -> bool {
    // PyTorch has loaded its own CUPTI, so the name is enough.
    let cupti = "libcupti.so.13";
    let alone = "python3 @turns.py encoder";
    let lines = [
        ("floor, essential calls", floor(cupti, "essential", alone)),
        ("gputrace --stacks=no", format!("@gputrace --stacks=no -f none -- {alone}")),
        ("floor, all calls", floor(cupti, "all", alone)),
        ("gputrace --sys-trace", format!("@gputrace --sys-trace -f none -- {alone}")),
        ("nsys", format!("{} {alone}", peers::nsys_profile())),
        ("torch.profiler", format!("{alone} torch")),
    ];
    let [least, default, least_of_all, everything, nsys, torch] =
        added("ms a PyTorch step", 1e6, 10, alone, lines).added;
    at_most("gputrace over the cheaper peer", default / nsys.min(torch), 0.5)
        & at_most("gputrace over the floor", default / least, 1.15)
        & at_most("--sys-trace over the floor", everything / least_of_all, 1.15)
}
