//! One process to attach to: whether that can be done, and loading the injector into it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use model::RUN_VARIABLE;
use procfs::process::{MMapPath, Process};

use super::access::explain_refusal;
use super::borrowed_thread::{self, Call, LIBC, Refusal};
use super::loaded_library::AddressSpace;
use crate::launch::INJECTOR_NAME;
use crate::{display, processes, server};

/// How long to look for a thread that can be borrowed, and to wait for the loader.
const PATIENCE: Duration = Duration::from_secs(3);
const RETRY_PERIOD: Duration = Duration::from_millis(10);

pub struct Target {
    pub pid: u32,
    pub runtime: Runtime,
    /// When the process began, on the capture's clock.
    pub start_time: u64,
    process: Process,
}

pub enum Runtime {
    Cuda,
    /// The path of librocprofiler-register tells which installation of ROCm the process uses.
    Rocm {
        register_library: PathBuf,
    },
}

impl Target {
    /// `None` for a process that has ended, or has loaded no GPU runtime. An error says why it cannot be attached to.
    pub fn examine(pid: u32) -> Result<Option<Self>, String> {
        let Some(process) = processes::open(pid) else { return Ok(None) };
        let Some(start_ticks) = host::process_start_ticks(pid) else { return Ok(None) };
        let space = address_space(&process)?;
        let runtime = if space.code_of(&["libcuda.so"]).is_some() {
            Runtime::Cuda
        } else if space.code_of(&["libhsa-runtime64.so"]).is_some() {
            let register =
                space.mappings_of(&["librocprofiler-register.so"]).next().map(|it| &it.pathname);
            match register.filter(|_| super::rocm::allows_attaching(&process)) {
                Some(MMapPath::Path(path)) => Runtime::Rocm { register_library: path.clone() },
                _ => return Err(super::rocm::NOT_ALLOWED.into()),
            }
        } else {
            return Ok(None);
        };
        check_for_another_gputrace(&process, &space)?;
        let start_time = (u128::from(start_ticks) * 1_000_000_000
            / u128::from(procfs::ticks_per_second())) as u64;
        Ok(Some(Self { pid, runtime, start_time, process }))
    }

    /// Has the process load the injector, unless it has it already, and begin to record into a run.
    pub fn load_injector(&self, injector: &Path, run_folder: &Path) -> Result<(), String> {
        [injector, run_folder].into_iter().try_for_each(|path| self.check_that_it_sees(path))?;
        let has_injector =
            || Ok::<_, String>(address_space(&self.process)?.code_of(&[INJECTOR_NAME]).is_some());
        if !has_injector()? {
            let flags = libc::RTLD_NOW | libc::RTLD_LOCAL | libc::RTLD_NODELETE;
            self.call(&Call { find_function: find_dlopen, path: injector, number: flags as u64 })?;
            let began = Instant::now();
            while !has_injector()? {
                if began.elapsed() > PATIENCE {
                    return Err(format!(
                        "it did not load {}. A sandbox or a security module may forbid that",
                        injector.display()
                    ));
                }
                std::thread::sleep(RETRY_PERIOD);
            }
        }
        let find_function =
            |space: &AddressSpace| Some(space.symbol(&[INJECTOR_NAME], "gputrace_attach")?.start);
        self.call(&Call { find_function, path: run_folder, number: 0 })
    }

    fn call(&self, call: &Call) -> Result<(), String> {
        let began = Instant::now();
        loop {
            match borrowed_thread::start_call(
                &self.process,
                &|| address_space(&self.process).ok(),
                call,
            ) {
                Ok(()) => return Ok(()),
                Err(Refusal::NoSafeThread) if began.elapsed() < PATIENCE => {
                    std::thread::sleep(RETRY_PERIOD)
                }
                Err(Refusal::NoSafeThread) => {
                    return Err("none of its threads is waiting in a system call where it can safely load a library. \
                                Try again, or launch the program with `gputrace --standby`"
                        .into());
                }
                Err(Refusal::NotPermitted) => return Err(explain_refusal(&self.process)),
                Err(Refusal::Unsupported(why)) => {
                    return Err(format!("{why}. Launch the program with `gputrace --standby`"));
                }
            }
        }
    }

    fn check_that_it_sees(&self, path: &Path) -> Result<(), String> {
        let identity =
            |path: &Path| fs::metadata(path).map(|about| (about.dev(), about.ino())).ok();
        let from_inside = Path::new(&format!("/proc/{}/root", self.pid))
            .join(path.strip_prefix("/").unwrap_or(path));
        match identity(&from_inside) == identity(path) {
            true => Ok(()),
            false => Err(format!(
                "it cannot see {}. If it is in a container, run gputrace inside that too",
                path.display()
            )),
        }
    }
}

fn address_space(process: &Process) -> Result<AddressSpace, String> {
    let memory = File::options().read(true).write(true).open(format!("/proc/{}/mem", process.pid));
    let memory = memory.map_err(|error| match error.kind() {
        io::ErrorKind::PermissionDenied => explain_refusal(process),
        _ => "it has ended".into(),
    })?;
    Ok(AddressSpace { memory, mappings: process.maps().map_err(|_| "it has ended")?.0 })
}

/// Before glibc 2.34, `dlopen` was in a library that not every program loads, and libc had its own.
fn find_dlopen(space: &AddressSpace) -> Option<u64> {
    let places: [(&[&str], &str); 3] =
        [(LIBC, "dlopen"), (&["libdl.so", "libdl-"], "dlopen"), (LIBC, "__libc_dlopen_mode")];
    places.into_iter().find_map(|(library, name)| Some(space.symbol(library, name)?.start))
}

fn check_for_another_gputrace(process: &Process, space: &AddressSpace) -> Result<(), String> {
    if let Some(capture) = server::capture_being_written_by(process.pid as u32) {
        let capture = display::path(&capture);
        return Err(format!(
            "another gputrace is recording it into {capture}. Use `gputrace status {}`",
            process.pid
        ));
    }
    if process
        .environ()
        .is_ok_and(|variables| variables.contains_key(std::ffi::OsStr::new(RUN_VARIABLE)))
    {
        return Err(
            "it was launched by a gputrace that has since ended, and cannot be recorded again"
                .into(),
        );
    }
    if space.code_of(&["libgputrace-"]).is_some() && space.code_of(&[INJECTOR_NAME]).is_none() {
        return Err(
            "another release of gputrace has attached to it before. Use that release".into()
        );
    }
    Ok(())
}
