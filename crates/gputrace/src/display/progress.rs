//! How far a long conversion has got. It is drawn only on a terminal.

use std::cell::Cell;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// A short conversion shows nothing.
const DELAY: Duration = Duration::from_millis(500);

pub struct Progress {
    bar: ProgressBar,
    /// `None` once the bar is shown.
    began: Cell<Option<Instant>>,
}

impl Default for Progress {
    fn default() -> Self {
        Self { bar: ProgressBar::hidden(), began: Cell::new(super::is_chatty().then(Instant::now)) }
    }
}

impl Progress {
    pub fn show(&self, stage: &'static str, done: u64, total: Option<u64>) {
        let template = match total {
            Some(_) => "gputrace: {msg} {wide_bar} {percent:>3}%",
            None => "gputrace: {msg} {human_pos} records",
        };
        if self.bar.message() != stage {
            self.bar.set_style(ProgressStyle::with_template(template).expect("both are valid"));
            self.bar.set_message(stage);
        }
        self.bar.update(|state| {
            state.set_len(total.unwrap_or(u64::MAX));
            state.set_pos(done);
        });
        if self.began.get().is_some_and(|began| began.elapsed() >= DELAY) {
            self.began.set(None);
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
