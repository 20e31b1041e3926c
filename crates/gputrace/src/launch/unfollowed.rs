//! Noticing the processes that run without the injector, to say afterwards why they were not traced.

use std::cell::LazyCell;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use capture::Unfollowed;
use model::{Process, RUN_VARIABLE, Scope};
use procfs::ProcError;
use procfs::process::MMapPath;

use super::obstacles::{CLEARED, file_obstacle};
use crate::processes;

const FIRST_PERIOD: Duration = Duration::from_millis(10);
const LONGEST_PERIOD: Duration = Duration::from_secs(1);
const MOST_KEPT: usize = 8;

pub struct UnfollowedWatch {
    scope: Scope,
    period: Duration,
    next_look: Instant,
    pub found: Vec<Unfollowed>,
}

impl UnfollowedWatch {
    pub fn new(program: &Path, scope: Scope) -> Self {
        let found = file_obstacle(program).map(|why| Unfollowed {
            name: name_of(program),
            why: why.into(),
            used_gpu: false,
        });
        Self {
            scope,
            period: FIRST_PERIOD,
            next_look: Instant::now() + FIRST_PERIOD,
            found: Vec::from_iter(found),
        }
    }

    /// Looks over the program's family if that is due, and returns how soon to call it again.
    pub fn advance(&mut self, program: u32) -> Duration {
        if Instant::now() >= self.next_look {
            for pid in processes::family(program) {
                self.examine(pid);
            }
            self.period = (self.period * 5 / 4).min(LONGEST_PERIOD);
            self.next_look = Instant::now() + self.period;
        }
        self.next_look.saturating_duration_since(Instant::now()).max(Duration::from_millis(1))
    }

    fn examine(&mut self, pid: u32) -> Option<()> {
        let process = processes::open(pid)?;
        let command = host::command_line(pid);
        let word = command.first().filter(|word| !word.is_empty())?;
        let program = || super::program::find(word.as_ref()).unwrap_or(word.into());
        let mapped_files = LazyCell::new(|| mapped_files(&process));
        let has_mapped =
            |part: &str| mapped_files.iter().any(|file| file.to_string_lossy().contains(part));
        let why = match process.environ() {
            Err(ProcError::PermissionDenied(_)) => file_obstacle(&program())?,
            Ok(variables) if variables.contains_key(OsStr::new(RUN_VARIABLE)) => {
                // The `exe` link still leads to a file that has been deleted, or that lies in another container.
                file_obstacle(Path::new(&format!("/proc/{pid}/exe")))?
            }
            // A process that renames itself wipes its variables, and one that is starting or ending has none.
            _ => {
                let is_loaded = ["/libc.so", "/libc-", "/ld-musl"].into_iter().any(has_mapped);
                (is_loaded && !has_mapped(super::injector::FILE_NAME)).then_some(CLEARED)?
            }
        };
        let name = name_of(&program());
        let used_gpu = sdk::probe::vendors().iter().any(|vendor| has_mapped(vendor.device_node));
        filter::takes_process(&self.scope, &Process { command, ..Process::default() })
            .then_some(())?;
        match self.found.iter().position(|known| known.name == name) {
            Some(known) => self.found[known].used_gpu |= used_gpu,
            None if self.found.iter().filter(|known| known.used_gpu == used_gpu).count()
                < MOST_KEPT =>
            {
                self.found.push(Unfollowed { name, why: why.into(), used_gpu })
            }
            None => {}
        }
        Some(())
    }
}

fn mapped_files(process: &procfs::process::Process) -> Vec<PathBuf> {
    let mappings = process.maps().into_iter().flatten();
    mappings
        .filter_map(
            |mapping| if let MMapPath::Path(file) = mapping.pathname { Some(file) } else { None },
        )
        .collect()
}

fn name_of(program: &Path) -> String {
    program.file_name().unwrap_or(program.as_os_str()).to_string_lossy().into_owned()
}
