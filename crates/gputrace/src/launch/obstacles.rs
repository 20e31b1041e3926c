//! Why the loader would not preload the injector into a program.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use elf::ElfStream;
use elf::endian::AnyEndian;
use nix::unistd::{getgid, getuid};

const STATIC: &str = "it is linked statically, so no library can be loaded into it. Link it dynamically; a static CUDA runtime is no obstacle";
const SETUID: &str = "it is setuid or setgid, so the loader ignores the injector. Run gputrace as that user, as in `sudo gputrace -- ./app`";
pub const CLEARED: &str = "it was started with a cleared environment. Pass the variables on, or put gputrace after what clears them, as in `env -i gputrace -- ./app`";

/// Why the injector cannot be preloaded into this executable, with the cure. `None` if no obstacle is known.
pub fn file_obstacle(executable: &Path) -> Option<&'static str> {
    let about = executable.metadata().ok()?;
    // A script has its interpreter's obstacles and none of its own. A setuid program may be unreadable.
    let elf = File::open(executable).ok().map(ElfStream::<AnyEndian, _>::open_stream);
    let elf = elf.transpose().ok()?;
    if about.mode() & libc::S_ISUID != 0 && about.uid() != getuid().as_raw()
        || about.mode() & libc::S_ISGID != 0 && about.gid() != getgid().as_raw()
    {
        return Some(SETUID);
    }
    let has_loader = elf?.segments().iter().any(|segment| segment.p_type == elf::abi::PT_INTERP);
    (!has_loader && !is_loader(executable)).then_some(STATIC)
}

/// The dynamic loader names no interpreter, yet it can be run as a program, and then preloads as it always does.
fn is_loader(executable: &Path) -> bool {
    let real = executable.canonicalize().unwrap_or_default();
    let name = real.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("ld-") && name.contains(".so")
}
