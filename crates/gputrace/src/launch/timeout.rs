//! `--timeout`: asking every process for its records, and then ending the program.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use capture::Damage;
use model::{Metadata, RUN_VARIABLE};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::processes;

/// How long the flush may take, and then the program's own shutdown.
const GRACE: Duration = Duration::from_secs(3);
const POLL_PERIOD: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Running,
    Flushing,
    Terminating,
    Killed,
}

pub struct Timeout {
    run: PathBuf,
    stage: Stage,
    stage_ends: Instant,
    /// The program and what it has started, each pid with its start time, since pids are reused.
    family: BTreeMap<u32, u64>,
}

impl Timeout {
    pub fn new(limit: Duration, run: &Path) -> Self {
        Self {
            run: run.to_owned(),
            stage: Stage::Running,
            stage_ends: Instant::now() + limit,
            family: BTreeMap::new(),
        }
    }

    /// Does what is due, and returns how soon to call it again.
    pub fn advance(&mut self, program: u32) -> Duration {
        let left = self.stage_ends.saturating_duration_since(Instant::now());
        let next = match self.stage {
            Stage::Running if !left.is_zero() => return left.max(Duration::from_millis(1)),
            Stage::Running => {
                let _ = File::create(capture::finish_request_path(&self.run));
                self.find_family(program);
                Stage::Flushing
            }
            Stage::Flushing if left.is_zero() || !self.is_flushing() => {
                self.send(Signal::SIGTERM, program);
                Stage::Terminating
            }
            Stage::Terminating if left.is_zero() => {
                self.send(Signal::SIGKILL, program);
                Stage::Killed
            }
            _ => return POLL_PERIOD,
        };
        self.stage = next;
        self.stage_ends = Instant::now() + GRACE;
        POLL_PERIOD
    }

    /// Call this once the program has ended. Returns whether its time had run out, and if so first ends the processes
    /// that it left.
    pub fn conclude(mut self, program: u32) -> bool {
        while self.stage != Stage::Running
            && self.stage != Stage::Killed
            && self.living().next().is_some()
        {
            std::thread::sleep(self.advance(program));
        }
        self.stage != Stage::Running
    }

    fn living(&self) -> impl Iterator<Item = u32> {
        self.family
            .iter()
            .filter(|&(&pid, &started)| host::process_start_ticks(pid) == Some(started))
            .map(|(&pid, _)| pid)
    }

    fn send(&mut self, signal: Signal, program: u32) {
        self.find_family(program);
        self.living().for_each(|pid| _ = kill(Pid::from_raw(pid as i32), signal));
    }

    fn find_family(&mut self, program: u32) {
        // The program's pid is added only the first time, since later it may have been reused.
        if self.stage == Stage::Running {
            self.family
                .extend(host::process_start_ticks(program).map(|started| (program, started)));
        }
        let mut children = BTreeMap::<u32, Vec<(u32, u64)>>::new();
        for process in processes::all() {
            let Ok(stat) = process.stat() else { continue };
            let pid = stat.pid as u32;
            children.entry(stat.ppid as u32).or_default().push((pid, stat.starttime));
            // An orphan has another parent, but still the variable that it inherited.
            let variables = process.environ().unwrap_or_default();
            if variables
                .get(OsStr::new(RUN_VARIABLE))
                .is_some_and(|run| run == self.run.as_os_str())
            {
                self.family.insert(pid, stat.starttime);
            }
        }
        let mut parents: Vec<_> = self.living().collect();
        while let Some(parent) = parents.pop() {
            for (pid, started) in children.remove(&parent).unwrap_or_default() {
                self.family.insert(pid, started);
                parents.push(pid);
            }
        }
    }

    /// Whether a live process that traces a GPU has yet to write its last records.
    fn is_flushing(&self) -> bool {
        let is_of_live_process = |entry: &Metadata| {
            matches!(entry, Metadata::Process(process)
                if host::process_start_ticks(process.pid) == Some(process.start_ticks))
        };
        let is_unfinished = |metadata: Vec<Metadata>| {
            metadata.iter().any(is_of_live_process) && model::is_unfinished(&metadata)
        };
        let processes = capture::ProcessReader::of_running(&self.run).unwrap_or_default();
        processes
            .iter()
            .any(|process| process.metadata(&mut Damage::default()).is_ok_and(is_unfinished))
    }
}
