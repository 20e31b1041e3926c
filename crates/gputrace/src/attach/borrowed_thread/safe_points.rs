//! Where a thread can load a library without a deadlock: in a wait that neither the allocator nor the loader makes.

use std::ops::Range;

use procfs::process::MMapPath;

use crate::attach::loaded_library::AddressSpace;

/// The stack that `dlopen` may need, with a wide margin.
const STACK_BYTES: u64 = 128 << 10;
/// A wait begins again after the call, so one with a relative timeout can end late by this much.
const MAX_DELAY_MS: i32 = 1000;

/// Whether a system call with these arguments is a wait that neither the allocator nor the loader makes, and that can
/// be begun again without harm.
pub fn is_safe_wait(number: i64, arguments: &[u64]) -> bool {
    let argument = |index: usize| arguments.get(index).copied().unwrap_or(0);
    let is_short = |milliseconds: u64| milliseconds as i32 <= MAX_DELAY_MS;
    match number {
        libc::SYS_poll => is_short(argument(2)),
        libc::SYS_epoll_wait => is_short(argument(3)),
        // These three calls replace the signal mask for the length of the wait, unless they are given none.
        libc::SYS_epoll_pwait => is_short(argument(3)) && argument(4) == 0,
        libc::SYS_ppoll => argument(3) == 0,
        libc::SYS_pselect6 => argument(5) == 0,
        // Condition variables and semaphores wait this way, with an absolute timeout. Locks use a plain wait.
        libc::SYS_futex => argument(1) as i32 & libc::FUTEX_CMD_MASK == libc::FUTEX_WAIT_BITSET,
        // The kernel writes back the time that is left, which helps only if that is where the request is read from.
        libc::SYS_nanosleep => argument(0) == argument(1),
        libc::SYS_clock_nanosleep => {
            argument(1) as i32 & libc::TIMER_ABSTIME != 0 || argument(2) == argument(3)
        }
        libc::SYS_select | libc::SYS_pause | libc::SYS_wait4 | libc::SYS_waitid => true,
        libc::SYS_read
        | libc::SYS_recvfrom
        | libc::SYS_recvmsg
        | libc::SYS_accept
        | libc::SYS_accept4 => true,
        _ => false,
    }
}

/// Whether no thread is inside the loader, where a library's constructor may wait in any system call. `None` if the
/// loader is not glibc's.
pub fn is_loader_idle(space: &AddressSpace) -> Option<bool> {
    let state: Range<u64> = space.symbol(&["ld-linux", "ld-2."], "_rtld_global")?;
    let bytes = space.read(state)?;
    let words =
        Vec::from_iter(bytes.as_chunks::<4>().0.iter().map(|word| u32::from_ne_bytes(*word)));
    // The places of the loader's locks differ between releases, but a recursive mutex that is held always looks alike.
    let is_held_mutex = |fields: &[u32]| {
        let &[lock, depth, owner, users, kind, 0, 0, 0, 0, 0] = fields else { return false };
        (1..=2).contains(&lock)
            && (1..256).contains(&depth)
            && owner != 0
            && users == 1
            && kind == libc::PTHREAD_MUTEX_RECURSIVE as u32
    };
    Some(!words.windows(10).step_by(2).any(is_held_mutex))
}

/// Whether a thread is on its own stack, and has room there. A coroutine's or a signal handler's stack may be tiny.
/// glibc keeps a thread's control block at the top of the mapping that holds its stack.
pub fn has_room_on_own_stack(space: &AddressSpace, stack_pointer: u64, control_block: u64) -> bool {
    let mapping =
        space.mappings.iter().find(|it| (it.address.0..it.address.1).contains(&stack_pointer));
    mapping.is_some_and(|mapping| {
        let (start, end) = mapping.address;
        // The first thread's stack grows as needed.
        mapping.pathname == MMapPath::Stack
            || (stack_pointer..end).contains(&control_block) && stack_pointer - start >= STACK_BYTES
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_for_a_lock_or_with_a_long_relative_timeout_is_not_safe() {
        let private = |operation: i32| (operation | libc::FUTEX_PRIVATE_FLAG) as u64;
        assert!(is_safe_wait(libc::SYS_futex, &[1, private(libc::FUTEX_WAIT_BITSET)]));
        assert!(!is_safe_wait(libc::SYS_futex, &[1, private(libc::FUTEX_WAIT)]));
        assert!(is_safe_wait(libc::SYS_poll, &[1, 1, -1i64 as u64]));
        assert!(is_safe_wait(libc::SYS_poll, &[1, 1, 100]));
        assert!(!is_safe_wait(libc::SYS_poll, &[1, 1, 60_000]));
        assert!(!is_safe_wait(libc::SYS_mmap, &[]));
    }
}
