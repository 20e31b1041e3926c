//! Noticing the processes that run without the injector, to say afterwards why they were not traced.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use record::RUN_VARIABLE;
use record::capture::Unfollowed;

const FIRST_PERIOD: Duration = Duration::from_millis(10);
const LONGEST_PERIOD: Duration = Duration::from_secs(1);
const MOST_KEPT: usize = 8;

const STATIC: &str = "it is linked statically, so no library can be loaded into it. Link it dynamically; a static CUDA runtime is no obstacle";
const SETUID: &str = "it is setuid or setgid, so the loader ignores the injector. Run gputrace as that user, as in `sudo gputrace -- ./app`";
const CLEARED: &str = "it was started with a cleared environment. Pass the variables on, or put gputrace after what clears them, as in `env -i gputrace -- ./app`";

pub struct Strays {
    period: Duration,
    next_look: Instant,
    pub found: Vec<Unfollowed>,
}

impl Strays {
    pub fn new(program: &Path) -> Self {
        let found = file_obstacle(program).map(|why| Unfollowed {
            name: name_of(program),
            why: why.into(),
            used_gpu: false,
        });
        Self {
            period: FIRST_PERIOD,
            next_look: Instant::now() + FIRST_PERIOD,
            found: Vec::from_iter(found),
        }
    }

    /// Looks over the program's family if that is due, and returns how soon to call it again.
    pub fn advance(&mut self, program: u32) -> Duration {
        if Instant::now() >= self.next_look {
            let mut waiting = vec![program];
            while let Some(pid) = waiting.pop() {
                self.examine(&PathBuf::from(format!("/proc/{pid}")));
                waiting.extend(children(pid));
            }
            self.period = (self.period * 5 / 4).min(LONGEST_PERIOD);
            self.next_look = Instant::now() + self.period;
        }
        self.next_look.saturating_duration_since(Instant::now()).max(Duration::from_millis(1))
    }

    fn examine(&mut self, process: &Path) -> Option<()> {
        let is_ours = |variable: &[u8]| {
            variable
                .strip_prefix(RUN_VARIABLE.as_bytes())
                .is_some_and(|rest| rest.starts_with(b"="))
        };
        let (why, maps) = match fs::read(process.join("environ")) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                (file_obstacle(&first_word(process)?)?, String::new())
            }
            Ok(variables) if variables.split(|&byte| byte == 0).any(is_ours) => {
                (file_obstacle(&process.join("exe"))?, String::new())
            }
            // A process that renames itself wipes its variables, and one that is starting or ending has none.
            _ => {
                let maps =
                    String::from_utf8_lossy(&fs::read(process.join("maps")).ok()?).into_owned();
                let is_loaded = maps.contains("/libc.so")
                    || maps.contains("/libc-")
                    || maps.contains("/ld-musl");
                (is_loaded && !maps.contains(super::injector::FILE_NAME))
                    .then_some((CLEARED, maps))?
            }
        };
        let used_gpu = sdk::probe::vendors().iter().any(|vendor| maps.contains(vendor.device_node));
        let name = name_of(&first_word(process)?);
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

fn children(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
    lists.split_whitespace().flat_map(str::parse).collect()
}

fn first_word(process: &Path) -> Option<PathBuf> {
    let command = fs::read(process.join("cmdline")).ok()?;
    let word = String::from_utf8_lossy(command.split(|&byte| byte == 0).next()?).into_owned();
    (!word.is_empty()).then(|| super::program::find(word.as_ref()).unwrap_or(word.into()))
}

fn name_of(program: &Path) -> String {
    program.file_name().unwrap_or(program.as_os_str()).to_string_lossy().into_owned()
}

/// Why the loader would not preload into this executable.
pub fn file_obstacle(executable: &Path) -> Option<&'static str> {
    let about = fs::metadata(executable).ok()?;
    let changes_user =
        about.mode() & libc::S_ISUID != 0 && about.uid() != nix::unistd::getuid().as_raw();
    let changes_group =
        about.mode() & libc::S_ISGID != 0 && about.gid() != nix::unistd::getgid().as_raw();
    if changes_user || changes_group {
        Some(SETUID)
    } else {
        (!has_loader(&File::open(executable).ok()?)?).then_some(STATIC)
    }
}

/// `None` unless it is a 64-bit, little-endian ELF file.
fn has_loader(file: &File) -> Option<bool> {
    let number = |at: u64, bytes: usize| {
        let mut value = [0; 8];
        file.read_exact_at(&mut value[..bytes], at).ok().map(|()| u64::from_le_bytes(value))
    };
    (number(0, 6)? == u64::from_le_bytes(*b"\x7fELF\x02\x01\0\0")).then_some(())?;
    let (headers, size, count) = (number(0x20, 8)?, number(0x36, 2)?, number(0x38, 2)?);
    Some((0..count).any(|index| {
        number(headers.saturating_add(index * size), 4) == Some(libc::PT_INTERP.into())
    }))
}
