//! How a process that cannot write to the capture tells the launcher so.
//!
//! Whatever stopped the write may stop any other use of files: lost privileges, a new root, no free descriptor. System
//! V shared memory needs neither a path nor a descriptor. It holds only three numbers, so a user who can reach it gains
//! no way to write to the capture.
#![allow(unsafe_code)]

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64, Ordering};

use crate::error::Error;
use crate::manifest::UnwrittenProcesses;

const VARIABLE: &str = "GPUTRACE_MAILBOX";

#[repr(C)]
struct Content {
    token: AtomicU64,
    failures: AtomicU32,
    first_pid: AtomicU32,
    /// The `errno` of the first failure, or 0 if it had none.
    first_code: AtomicI32,
}

/// The launcher's end, for one run.
pub struct Mailbox {
    id: i32,
    content: *const Content,
}

#[derive(Clone, Copy)]
pub struct MailboxAddress {
    id: i32,
    /// On another host or in a container, the same id may be some other program's memory. The token tells the two apart.
    token: u64,
}

impl Mailbox {
    /// `None` if the system has no shared memory to give.
    pub fn create() -> Option<Self> {
        // SAFETY: the calls have no preconditions.
        let mailbox = unsafe {
            // Only a program that root starts can become another user, so only then do others need access.
            let mode = if libc::geteuid() == 0 { 0o666 } else { 0o600 };
            let id = libc::shmget(libc::IPC_PRIVATE, size_of::<Content>(), libc::IPC_CREAT | mode);
            let mailbox = Self::attach(id);
            // Linux keeps the memory until its last user has gone, so even a launcher that is killed leaves none behind.
            libc::shmctl(id, libc::IPC_RMID, null_mut());
            mailbox?
        };
        mailbox.content().token.store(RandomState::new().hash_one(mailbox.id), Ordering::Relaxed);
        Some(mailbox)
    }

    fn attach(id: i32) -> Option<Self> {
        // SAFETY: the kernel checks the id, and chooses the address.
        let address = unsafe { libc::shmat(id, null_mut(), 0) };
        (address as isize != -1).then(|| Self { id, content: address.cast() })
    }

    fn content(&self) -> &Content {
        // SAFETY: any segment is at least a page long, any bytes are valid atomics, and it stays attached until the drop.
        unsafe { &*self.content }
    }

    /// The environment variable, and its value, that give the program this mailbox's address.
    pub fn variable(&self) -> (&'static str, String) {
        (VARIABLE, format!("{}:{}", self.id, self.content().token.load(Ordering::Relaxed)))
    }

    pub fn failures(&self) -> Option<UnwrittenProcesses> {
        let content = self.content();
        let count = content.failures.load(Ordering::Acquire).into();
        let code = content.first_code.load(Ordering::Relaxed);
        (count > 0).then(|| UnwrittenProcesses {
            count,
            first_pid: content.first_pid.load(Ordering::Relaxed),
            first_cause: (code != 0).then(|| io::Error::from_raw_os_error(code).to_string()),
        })
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        // SAFETY: the address came from `shmat`, and is not used again.
        unsafe { libc::shmdt(self.content.cast()) };
    }
}

impl MailboxAddress {
    /// The address that the launcher put in this process's environment.
    pub fn inherited() -> Option<Self> {
        Self::parse(&std::env::var(VARIABLE).ok()?)
    }

    fn parse(value: &str) -> Option<Self> {
        let (id, token) = value.split_once(':')?;
        Some(Self { id: id.parse().ok()?, token: token.parse().ok()? })
    }

    /// Says that this process records nothing from now on.
    pub fn report_failure(self, cause: &Error) {
        let Some(mailbox) = Mailbox::attach(self.id) else { return };
        let content = mailbox.content();
        if content.token.load(Ordering::Relaxed) == self.token
            && content.failures.fetch_add(1, Ordering::AcqRel) == 0
        {
            content.first_pid.store(std::process::id(), Ordering::Relaxed);
            content.first_code.store(cause.os_code().unwrap_or(0), Ordering::Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::failed_to;

    #[test]
    fn only_a_sender_with_the_token_is_heard_and_the_first_cause_is_kept() {
        let mailbox = Mailbox::create().unwrap();
        let address = MailboxAddress::parse(&mailbox.variable().1).unwrap();
        let error =
            |code| failed_to("write", "records".as_ref())(io::Error::from_raw_os_error(code));
        MailboxAddress { token: !address.token, ..address }.report_failure(&error(libc::EIO));
        assert_eq!(mailbox.failures(), None);

        address.report_failure(&error(libc::EACCES));
        address.report_failure(&error(libc::EMFILE));
        let failures = mailbox.failures().unwrap();
        assert_eq!((failures.count, failures.first_pid), (2, std::process::id()));
        assert!(failures.first_cause.unwrap().starts_with("Permission denied"));
    }
}
