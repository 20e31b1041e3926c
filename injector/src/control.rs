//! Following the launcher's switch in a controlled run, such as one with `--standby`, `--keep` or `--attach`.

use std::time::{Duration, Instant};

use capture::{Switch, SwitchState};
use model::Metadata;

use crate::lifecycle::Injector;
use crate::session::Session;

/// The time between two looks at the switch, which is most of the time that `gputrace start` takes.
const POLL_PERIOD: Duration = Duration::from_millis(20);
const LAUNCHER_CHECK_PERIOD: Duration = Duration::from_millis(500);
/// How long the work of a window may take to finish. After that it is written without times, as a hung kernel is.
const GPU_PATIENCE: Duration = Duration::from_secs(3);

pub struct SwitchFollower {
    injector: &'static Injector,
    session: &'static Session,
    /// The last switch that was followed, or 0.
    serial: u64,
    is_recording: bool,
}

impl SwitchFollower {
    /// This must come before tracing starts. A process that is to record from its start never stands by, since
    /// tracing that was on when CUDA started cannot safely be switched off.
    pub fn new(injector: &'static Injector, session: &'static Session) -> sdk::Result<Self> {
        let is_recording = !injector.request.is_attached
            && session.read_switch().is_some_and(|it| it.state == SwitchState::Recording);
        if !is_recording {
            crate::pausing::begin_paused(injector)?;
        }
        Ok(Self { injector, session, serial: 0, is_recording })
    }

    /// Returns when the run has ended or its launcher has gone. Recording is then paused.
    pub fn follow(mut self) {
        let mut launcher_checked_at = Instant::now();
        while !self.session.has_stopped() {
            match self.session.read_switch().filter(|switch| switch.serial != self.serial) {
                Some(Switch { state: SwitchState::Ended, .. }) => self.session.stop(),
                Some(switch) => self.obey(&switch),
                // CUDA may have been starting at the last try.
                None if self.is_recording => _ = self.injector.start_cupti_late(),
                None => {}
            }
            if launcher_checked_at.elapsed() >= LAUNCHER_CHECK_PERIOD {
                self.session.stop_if_abandoned();
                launcher_checked_at = Instant::now();
            }
            std::thread::sleep(POLL_PERIOD);
        }
        self.injector.set_recording(false);
    }

    fn obey(&mut self, switch: &Switch) {
        let is_recording = switch.state == SwitchState::Recording;
        let was_recording = std::mem::replace(&mut self.is_recording, is_recording);
        self.injector.set_recording(is_recording);
        let time = host::now();
        if was_recording && !(self.serial == 0 && is_recording) {
            let _ = sdk::tool::flush_issued_work(GPU_PATIENCE);
            self.injector.started_stacks().inspect(|stacks| stacks.store_finished_samples());
        }
        self.serial = switch.serial;
        self.session.write_metadata(&Metadata::Switched {
            serial: self.serial,
            is_recording,
            time,
        });
    }
}
