//! Starting CUPTI only when recording first begins. Even an idle CUPTI slows each node of a graph launch.

use std::sync::Mutex;

use sdk::tool;

use crate::hooks;

#[derive(Default)]
pub struct LateStart(Mutex<State>);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    NotAsked,
    Waiting,
    /// CUPTI has been started, or has failed to start, or the process is ending.
    Over,
}

impl LateStart {
    /// Must be called from inside `cuInit`. It starts CUPTI at once unless recording is paused.
    pub fn start_now_or_later(&self) -> sdk::Result<()> {
        let mut state = host::lock(&self.0);
        if !tool::is_paused() {
            return tool::attach_cuda();
        }
        tool::load_cupti()?;
        *state = State::Waiting;
        Ok(())
    }

    /// For a process that has been attached to.
    pub fn start_later(&self) {
        let mut state = host::lock(&self.0);
        if *state == State::NotAsked {
            *state = State::Waiting;
        }
    }

    /// Starts CUPTI if that is still to do. Returns false if it has to wait for CUDA to start first.
    pub fn try_to_start(&self) -> sdk::Result<bool> {
        let mut state = host::lock(&self.0);
        if *state != State::Waiting {
            return Ok(true);
        }
        let started = tool::attach_cuda_late();
        if !matches!(started, Ok(false)) {
            *state = State::Over;
            // CUPTI has just added an exit handler, and ours must run before it.
            hooks::watch_exit();
        }
        started
    }

    /// CUPTI must not start while the driver shuts down. This waits for a start that is under way.
    pub fn cancel(&self) {
        *host::lock(&self.0) = State::Over;
    }
}
