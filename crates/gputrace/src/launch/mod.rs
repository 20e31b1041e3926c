//! Starting the program with the injector in it.

mod gpus;
mod group_signals;
mod ignored_signals;
mod injector;
mod obstacles;
mod program;
mod stdin;
mod supervise;
mod timeout;
mod unfollowed;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use capture::{Mailbox, Outcome, Unfollowed, UnwrittenProcesses};
pub use gpus::{GpuSetup, no_gpu_found};
pub use injector::{FILE_NAME as INJECTOR_NAME, unpack as unpack_injector};
use job::{Job, Launch, LogLevel};
use model::RUN_VARIABLE;
pub use obstacles::file_obstacle;
pub use program::find as find_program;
use stdin::RepeatedStdin;
pub use supervise::Ending;
use timeout::Timeout;
use unfollowed::UnfollowedWatch;

use crate::display;
use crate::failure::{Failure, Result};

/// The processes of a run of which the capture itself knows nothing, or too little.
#[derive(Default)]
pub struct Unrecorded {
    pub unfollowed: Vec<Unfollowed>,
    pub unwritten: Option<UnwrittenProcesses>,
}

pub struct Launcher<'a> {
    path: PathBuf,
    command: &'a [OsString],
    injector: PathBuf,
    stdin: Option<RepeatedStdin>,
}

impl<'a> Launcher<'a> {
    pub fn new(command: &'a [OsString]) -> Result<Self> {
        let name = command.first().ok_or_else(|| {
            Failure::bad_input("no program to run. Put it after `--`: gputrace [OPTIONS] -- ./app")
        })?;
        Ok(Self { path: program::find(name)?, command, injector: injector::unpack()?, stdin: None })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes every run see the same standard input. What comes through a pipe is kept in `folder`.
    pub fn repeat_stdin(&mut self, folder: &Path) -> Result<()> {
        self.stdin = RepeatedStdin::new(folder).map_err(stdin_failed)?;
        Ok(())
    }

    /// Checks the libraries of `--preload`. The loader would skip one that it cannot open, and run the program all the
    /// same.
    pub fn check(launch: &Launch) -> Result<()> {
        for library in &launch.preload {
            if library.contains(' ') {
                return Err(Failure::bad_input(format!(
                    "--preload: LD_PRELOAD cannot hold `{library}`, which has a space"
                )));
            } else if library.contains('/')
                && !library.contains('$')
                && !Path::new(library).is_file()
            {
                return Err(Failure::bad_input(format!("--preload: there is no file {library}")));
            }
        }
        Ok(())
    }

    /// Asks the back ends what each job's run needs, and warns if there is no GPU.
    pub fn set_up(&self, jobs: &[Job]) -> Vec<GpuSetup> {
        GpuSetup::of_each(jobs, &self.injector, &self.path)
    }

    /// Runs the program to its end, recording into the capture's folder `run`.
    pub fn run(
        &self,
        run: &Path,
        Job { launch, request, .. }: &Job,
        gpus: &GpuSetup,
    ) -> Result<(Ending, Unrecorded)> {
        let mut preload = launch.preload.clone();
        for needs in &gpus.back_ends {
            needs.warnings.iter().for_each(|warning| display::warning(warning));
            preload.extend_from_slice(&needs.preloads);
        }
        let injector = || OsString::from(&self.injector);
        let run = &std::path::absolute(run).map_err(Failure::tool)?;
        let mut variables = vec![
            (RUN_VARIABLE, run.into()),
            // Preloading gives the hooks on the ways of ending. The variables start the injector when NVTX or a GPU
            // runtime starts, even where it is linked statically.
            ("LD_PRELOAD", extended(&preload, "LD_PRELOAD", injector())),
            ("NVTX_INJECTION64_PATH", injector()),
            // A program built with gcc's AddressSanitizer would refuse to start under any preload.
            ("ASAN_OPTIONS", extended(&[], "ASAN_OPTIONS", "verify_asan_link_order=0".into())),
        ];
        if launch.traces_kokkos {
            // Kokkos before 3.7 reads only the second variable. Later versions accept both if they agree.
            variables.push(("KOKKOS_TOOLS_LIBS", injector()));
            variables.push(("KOKKOS_PROFILE_LIBRARY", injector()));
        }
        let mailbox = Mailbox::create();
        variables.extend(
            mailbox.iter().map(Mailbox::variable).map(|(name, value)| (name, value.into())),
        );
        variables.extend(gpus.back_ends.iter().flat_map(|needs| needs.variables.clone()));
        if matches!(launch.log_level, Some(LogLevel::Env | LogLevel::Info)) {
            variables
                .iter()
                .for_each(|(name, value)| display::say(&format!("{name}={}", value.display())));
        }
        let mut command = self.command();
        command.envs(variables);
        if let Some(stdin) = &self.stdin {
            command.stdin(stdin.rewound().map_err(stdin_failed)?);
        }
        let timeout = launch.timeout.map(|limit| Timeout::new(limit, run));
        let mut watch = UnfollowedWatch::new(&self.path, request.scope.clone());
        let ending = supervise::run(command, timeout, Some(&mut watch));
        let ending = ending.map_err(|error| program::cannot_start(&self.path, &error))?;
        let unwritten = mailbox.and_then(|mailbox| mailbox.failures());
        Ok((ending, Unrecorded { unfollowed: watch.found, unwritten }))
    }

    /// Runs the program without the injector, as many times as the profiled ranks run it. The last time, the program
    /// replaces this process.
    pub fn run_unprofiled(&self, times: usize) -> Result<u8> {
        let cannot_start = |error| program::cannot_start(&self.path, &error);
        for _ in 1..times {
            match supervise::run(self.command(), None, None).map_err(cannot_start)?.outcome {
                Outcome::Exited(0) => {}
                failed => return Ok(failed.status()),
            }
        }
        Err(cannot_start(self.command().exec()))
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.arg0(&self.command[0]).args(&self.command[1..]);
        ignored_signals::pass_on(&mut command);
        command
    }
}

/// A colon-separated variable's value, with libraries before it and an entry after it.
fn extended(libraries: &[String], variable: &str, entry: OsString) -> OsString {
    // The program may start others in another working folder.
    let libraries = libraries.iter().map(|name| match std::path::absolute(name) {
        Ok(path) if name.contains('/') && !name.contains('$') => path.into(),
        _ => OsString::from(name),
    });
    let earlier = std::env::var_os(variable).filter(|value| !value.is_empty());
    libraries.chain(earlier).chain([entry]).collect::<Vec<_>>().join(":".as_ref())
}

fn stdin_failed(error: std::io::Error) -> Failure {
    Failure::tool(format!("cannot give each run the same standard input: {error}"))
}
