//! The time and the memory that one command takes.

use gputrace_tests::{Finished, Sandbox};

/// Runs a command, and prints its seconds and its peak memory in KiB. The peak is that of the largest process.
const MEASURE: &str = "
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)";

/// A command is repeated until it has run for this long in all, or this many times.
const ENOUGH_SECONDS: f64 = 8.0;
const MOST_REPEATS: usize = 7;

#[derive(Clone, Copy)]
pub struct Usage {
    pub seconds: f64,
    pub megabytes: f64,
}

impl Usage {
    /// The median time and the highest peak of a few runs. Each run finds the folder `out` empty, and the last one
    /// leaves its files there.
    pub fn of(sandbox: &Sandbox, line: &str) -> Self {
        let mut runs: Vec<Self> = Vec::new();
        while runs.len() < MOST_REPEATS
            && runs.iter().map(|run| run.seconds).sum::<f64>() < ENOUGH_SECONDS
        {
            runs.push(Self::of_one_run(sandbox, line));
        }
        Self {
            seconds: crate::measure::quartiles(runs.iter().map(|run| run.seconds))[1],
            megabytes: runs.iter().map(|run| run.megabytes).fold(0.0, f64::max),
        }
    }

    fn of_one_run(sandbox: &Sandbox, line: &str) -> Self {
        let _ = std::fs::remove_dir_all(sandbox.path("out"));
        std::fs::create_dir(sandbox.path("out")).unwrap();
        // Pages that an earlier run left to be written would slow this one.
        sandbox.run("sync -f .").succeeded();
        let measured = sandbox.command(line);
        let mut command = sandbox.command("python3 -c");
        command.arg(MEASURE).arg(measured.get_program()).args(measured.get_args());
        let printed = Finished::of(&mut command).succeeded().stdout;
        let (seconds, kibibytes) = printed.trim().split_once(' ').unwrap();
        Self {
            seconds: seconds.parse().unwrap(),
            megabytes: kibibytes.parse::<f64>().unwrap() * 1.024e-3,
        }
    }
}
