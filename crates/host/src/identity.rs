//! Who this thread, process and machine are. The injector needs these few facts, and is spared the `procfs` crate.

use std::cell::Cell;
use std::ffi::CStr;
use std::fs;

/// The kernel's id of the calling thread.
#[inline]
pub fn thread_id() -> u32 {
    thread_local! {
        static CACHED: Cell<Option<(u32, u32)>> = const { Cell::new(None) };
    }
    let generation = crate::fork_generation();
    match CACHED.get() {
        Some((cached_in, id)) if cached_in == generation => id,
        _ => {
            // SAFETY: gettid takes no arguments and cannot fail.
            let id = unsafe { libc::syscall(libc::SYS_gettid) } as u32;
            CACHED.set(Some((generation, id)));
            id
        }
    }
}

pub fn hostname() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the length leaves the last byte as a terminator.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

/// What tells this boot of this machine from every other. Empty if it cannot be read.
pub fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().into()
}

/// When a process started, in clock ticks since boot, or `None` once it has ended. With the pid it
/// names a process for good.
pub fn process_start_ticks(pid: u32) -> Option<u64> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The name before the last `)` may itself hold spaces and brackets.
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    // A process whose first thread has ended passes for a zombie, so the number of threads is needed too.
    let has_ended = *fields.first()? == "Z" && *fields.get(17)? == "1";
    if has_ended { None } else { fields.get(19)?.parse().ok() }
}

/// The arguments of a process, which is a pid or `self`.
pub fn command_line(process: impl std::fmt::Display) -> Vec<String> {
    let bytes = fs::read(format!("/proc/{process}/cmdline")).unwrap_or_default();
    let words = bytes.strip_suffix(&[0]).unwrap_or(&bytes).split(|&byte| byte == 0);
    words.map(|word| String::from_utf8_lossy(word).into_owned()).collect()
}
