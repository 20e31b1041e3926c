//! Telling a signal that was sent to gputrace alone from one that the program got too.
//!
//! Nothing in a signal says whether it went to a whole process group, as torchrun's do, or to every process of a job,
//! as Slurm's do. So an idle `cat` stands beside the program with its signals blocked, and a signal that it has pending
//! was not for gputrace alone. It ends with gputrace, when its input closes.
#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};

/// How long to wait for a signal to reach `cat`, since a sender may signal one process after another.
const LAG: Duration = Duration::from_millis(10);

pub struct GroupSignalDetector {
    cat: Cat,
    /// A bit for each signal that an earlier `cat` got, and that has not been asked about.
    unclaimed: u64,
}

impl GroupSignalDetector {
    pub fn start() -> Self {
        Self { cat: Cat::start(), unclaimed: 0 }
    }

    /// Whether `cat` got this signal too. False if that cannot be told, since a signal that comes twice does less harm
    /// than one that is lost.
    pub fn was_sent_to_group(&mut self, signal: Signal) -> bool {
        let bit = 1 << (signal as i32 - 1);
        if (self.unclaimed | self.cat.pending()) & bit == 0 {
            std::thread::sleep(LAG);
        }
        if self.cat.pending() & bit != 0 {
            // A pending signal cannot be cleared, so a new `cat` is needed to see the next one.
            self.unclaimed |= std::mem::replace(&mut self.cat, Cat::start()).pending();
        }
        let got = self.unclaimed & bit != 0;
        self.unclaimed &= !bit;
        got
    }
}

struct Cat(Option<Child>);

impl Cat {
    fn start() -> Self {
        let mut cat = Command::new("cat");
        cat.stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .env_remove("LD_PRELOAD");
        // SAFETY: the closure makes only one async-signal-safe call.
        unsafe { cat.pre_exec(|| Ok(SigSet::all().thread_set_mask()?)) };
        Self(cat.spawn().ok())
    }

    fn pending(&self) -> u64 {
        let status =
            self.0.as_ref().and_then(|cat| crate::processes::open(cat.id())?.status().ok());
        status.map_or(0, |status| status.shdpnd)
    }
}

impl Drop for Cat {
    fn drop(&mut self) {
        if let Some(cat) = &mut self.0 {
            let _ = cat.kill().and_then(|()| cat.wait());
        }
    }
}
