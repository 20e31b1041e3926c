//! Stopping a thread through ptrace, and giving it a signal frame and a call.
#![allow(unsafe_code)]

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use libc::user_regs_struct as Registers;
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use procfs::process::Process;

use super::safe_points::{has_room_on_own_stack, is_loader_idle, is_safe_wait};
use super::{Call, LIBC, Refusal};
use crate::attach::loaded_library::AddressSpace;

/// `mov rax, 15` and `syscall`, which is libc's return from a signal handler.
const SIGRETURN_CODE: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];
const SYSCALL_INSTRUCTION_BYTES: u64 = 2;
/// A function may keep data this far below its stack pointer.
const RED_ZONE_BYTES: u64 = 128;
const DIRECTION_FLAG: u64 = 1 << 10;
/// The results with which the kernel marks a system call that was interrupted and is to begin again.
const RESTART_CODES: [i64; 4] = [-512, -513, RESTART_UNLESS_HANDLED, -516];
const RESTART_UNLESS_HANDLED: i64 = -514;

/// Returns once some thread has been set to make the call. It does not wait for the result.
pub fn start_call(
    process: &Process,
    read_address_space: &dyn Fn() -> Option<AddressSpace>,
    call: &Call,
) -> Result<(), Refusal> {
    let status = fs::read_to_string(format!("/proc/{}/status", process.pid)).unwrap_or_default();
    if status.lines().any(|line| line.starts_with("x86_Thread_features:") && line.contains("shstk"))
    {
        return Err(Refusal::Unsupported(
            "it has a shadow stack, which forbids borrowing a thread",
        ));
    }
    let threads = process.tasks().into_iter().flatten().flatten();
    let mut waiting = Vec::from_iter(
        threads.filter(|it| it.stat().is_ok_and(|stat| stat.state == 'S')).map(|it| it.tid),
    );
    // Stopping a thread can disturb its wait, so one that is known to be of no use is left alone.
    waiting.retain(|&thread| waits_safely(process.pid, thread) != Some(false));
    // The first thread is the least likely to be a mere helper, so it comes last.
    waiting.sort_by_key(|&thread| thread == process.pid);
    for thread in waiting {
        let Some(thread) = StoppedThread::stop(Pid::from_raw(thread))? else { continue };
        match read_address_space()
            .ok_or(Refusal::NoSafeThread)
            .and_then(|space| thread.redirect(&space, call))
        {
            Err(Refusal::NoSafeThread) => {}
            result => return result,
        }
    }
    Err(Refusal::NoSafeThread)
}

/// Whether a thread is in a safe wait, as `/proc` shows it. `None` if the system does not say which call it is in.
fn waits_safely(pid: i32, thread: i32) -> Option<bool> {
    let text = fs::read_to_string(format!("/proc/{pid}/task/{thread}/syscall")).ok()?;
    let mut words = text.split_whitespace();
    let number = words.next()?.parse().unwrap_or(-1);
    let arguments =
        words.filter_map(|word| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok());
    Some(is_safe_wait(number, &Vec::from_iter(arguments)))
}

/// A thread that is stopped through ptrace. It goes on when this is dropped.
struct StoppedThread {
    id: Pid,
    /// A signal that the thread was about to get when it stopped.
    signal: Option<Signal>,
}

impl StoppedThread {
    /// `None` if the thread has ended, or has stopped for a reason of its own.
    fn stop(id: Pid) -> Result<Option<Self>, Refusal> {
        match ptrace::seize(id, ptrace::Options::empty()) {
            Err(Errno::ESRCH) => return Ok(None),
            seized => seized.map_err(|_| Refusal::NotPermitted)?,
        }
        let mut thread = Self { id, signal: None };
        match ptrace::interrupt(id).and_then(|()| waitpid(id, Some(WaitPidFlag::__WALL))) {
            Ok(WaitStatus::PtraceEvent(_, Signal::SIGTRAP, libc::PTRACE_EVENT_STOP)) => {
                return Ok(Some(thread));
            }
            Ok(WaitStatus::Stopped(_, signal)) => thread.signal = Some(signal),
            _ => {}
        }
        Ok(None)
    }

    fn redirect(&self, space: &AddressSpace, call: &Call) -> Result<(), Refusal> {
        const NOT_GLIBC: Refusal =
            Refusal::Unsupported("it does not use glibc as a shared library");
        let libc_code = space.code_of(LIBC).ok_or(NOT_GLIBC)?;
        let registers = self.registers_in_safe_wait().ok_or(Refusal::NoSafeThread)?;
        let is_safe = libc_code.contains(&registers.rip)
            && has_room_on_own_stack(space, registers.rsp, registers.fs_base)
            && is_loader_idle(space).ok_or(NOT_GLIBC)?;
        if !is_safe {
            return Err(Refusal::NoSafeThread);
        }
        let function = (call.find_function)(space)
            .ok_or(Refusal::Unsupported("it could not load the injector"))?;
        let code = space.read(libc_code.clone()).ok_or(NOT_GLIBC)?;
        let offset = code
            .windows(SIGRETURN_CODE.len())
            .position(|it| it == SIGRETURN_CODE)
            .ok_or(NOT_GLIBC)?;
        self.set_up_call(space, registers, call, function, libc_code.start + offset as u64)
            .ok_or(Refusal::NoSafeThread)
    }

    fn registers_in_safe_wait(&self) -> Option<Registers> {
        let mut registers = ptrace::getregs(self.id).ok()?;
        let Registers { rdi, rsi, rdx, r10, r8, r9, .. } = registers;
        is_safe_wait(registers.orig_rax as i64, &[rdi, rsi, rdx, r10, r8, r9]).then_some(())?;
        // A few waits, such as `epoll_wait`, fail when their thread is merely stopped. The program must not see that.
        if registers.rax as i64 == -i64::from(libc::EINTR) {
            registers.rax = RESTART_UNLESS_HANDLED as u64;
            ptrace::setregs(self.id, registers).ok()?;
        }
        RESTART_CODES.contains(&(registers.rax as i64)).then_some(registers)
    }

    /// Pushes the signal frame, and points the thread at `function`. The registers are set last, so a failure leaves
    /// the thread as it was.
    fn set_up_call(
        &self,
        space: &AddressSpace,
        saved: Registers,
        call: &Call,
        function: u64,
        sigreturn: u64,
    ) -> Option<()> {
        let mut top = saved.rsp - RED_ZONE_BYTES;
        let mut push = |bytes: &[u8], alignment: u64| {
            top = (top - bytes.len() as u64) / alignment * alignment;
            space.memory.write_all_at(bytes, top).ok().map(|()| top)
        };
        let path = push(&[call.path.as_os_str().as_bytes(), &[0]].concat(), 1)?;
        let float_state = push(&self.float_state()?, 64)?;
        let context = signal_context(&saved, float_state, self.signal_mask()?);
        push(&Vec::from_iter(context.into_iter().flat_map(u64::to_ne_bytes)), 16)?;
        let return_address = push(&sigreturn.to_ne_bytes(), 8)?;
        let calling = Registers {
            rip: function,
            rsp: return_address,
            rdi: path,
            rsi: call.number,
            rax: 0,
            // This tells the kernel that there is no system call to begin again just now.
            orig_rax: u64::MAX,
            eflags: saved.eflags & !DIRECTION_FLAG,
            ..saved
        };
        ptrace::setregs(self.id, calling).ok()
    }

    /// The x87 and SSE registers. No wider register is live across a call into libc.
    fn float_state(&self) -> Option<Vec<u8>> {
        /// From here on, the kernel looks for a description of wider registers. Zeros say that there are none.
        const DESCRIPTION: usize = 464;
        const XSAVE_HEADER: usize = 512;
        const HAS_X87_AND_SSE: u8 = 0b11;
        let mut state = vec![0u8; 4096];
        // SAFETY: the kernel writes 512 bytes.
        (unsafe { libc::ptrace(libc::PTRACE_GETFPREGS, self.id.as_raw(), 0, state.as_mut_ptr()) }
            == 0)
            .then_some(())?;
        state[DESCRIPTION..].fill(0);
        // Sandboxes that emulate the kernel read the header all the same.
        state[XSAVE_HEADER] = HAS_X87_AND_SSE;
        Some(state)
    }

    fn signal_mask(&self) -> Option<u64> {
        const PTRACE_GETSIGMASK: libc::c_uint = 0x420a;
        let mut mask = 0u64;
        // SAFETY: the kernel writes as many bytes as it is told that the mask has.
        let result = unsafe {
            libc::ptrace(PTRACE_GETSIGMASK, self.id.as_raw(), size_of::<u64>(), &raw mut mask)
        };
        (result == 0).then_some(mask)
    }
}

impl Drop for StoppedThread {
    fn drop(&mut self) {
        let _ = ptrace::detach(self.id, self.signal);
    }
}

/// The kernel's `ucontext`, with which `sigreturn` takes the thread back to the start of its system call.
fn signal_context(saved: &Registers, float_state: u64, signal_mask: u64) -> Vec<u64> {
    // `sigreturn` ignores a description of the signal stack that is invalid, and so leaves that stack as it is.
    let invalid_stack_flags = (libc::SS_ONSTACK | libc::SS_DISABLE) as u64;
    let header = [0, 0, 0, invalid_stack_flags, 0];
    let call_number = saved.orig_rax;
    let syscall_instruction = saved.rip - SYSCALL_INSTRUCTION_BYTES;
    let segments = saved.cs | saved.ss << 48;
    let general = [
        saved.r8,
        saved.r9,
        saved.r10,
        saved.r11,
        saved.r12,
        saved.r13,
        saved.r14,
        saved.r15,
        saved.rdi,
        saved.rsi,
        saved.rbp,
        saved.rbx,
        saved.rdx,
        call_number,
        saved.rcx,
        saved.rsp,
        syscall_instruction,
        saved.eflags,
        segments,
    ];
    let fault_details = [0; 4];
    let reserved = [0; 8];
    [&header[..], &general, &fault_details, &[float_state], &reserved, &[signal_mask]].concat()
}
