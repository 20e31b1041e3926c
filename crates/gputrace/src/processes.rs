//! What the launcher reads in `/proc` about other processes. A process may end at any moment, so nothing here fails.

use procfs::process::Process;

pub fn open(pid: u32) -> Option<Process> {
    Process::new(pid as i32).ok()
}

pub fn all() -> impl Iterator<Item = Process> {
    procfs::process::all_processes().into_iter().flatten().flatten()
}

/// The pids of the processes that any thread of this one has started.
pub fn children(pid: u32) -> Vec<u32> {
    let threads =
        open(pid).and_then(|process| process.tasks().ok()).into_iter().flatten().flatten();
    threads.flat_map(|thread| thread.children().unwrap_or_default()).collect()
}

/// A process and all its descendants, each after its parent.
pub fn family(pid: u32) -> Vec<u32> {
    let mut members = vec![pid];
    let mut next = 0;
    while let Some(&member) = members.get(next) {
        members.extend(children(member));
        next += 1;
    }
    members
}
