//! How far a long conversion has got. It is drawn only on a terminal.

use std::cell::Cell;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// The bar appears only after this long, so that a short conversion shows nothing.
const DELAY: Duration = Duration::from_millis(500);

/// Runs `work`, which may report its stage, how much is done and how much there is. The bar is gone when it returns.
pub fn with_progress<T>(work: impl FnOnce(timeline::OnProgress) -> T) -> T {
    let style = ProgressStyle::with_template("gputrace: {msg} {wide_bar} {percent:>3}%");
    let bar = ProgressBar::hidden().with_style(style.expect("the template is valid"));
    // This is `None` once the bar is shown, and if it never will be.
    let waiting_since = Cell::new(super::shows_notes().then(Instant::now));
    let result = work(&|stage, done, total| {
        if waiting_since.get().is_some_and(|since| since.elapsed() >= DELAY) {
            waiting_since.set(None);
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        if !bar.is_hidden() {
            bar.set_message(stage);
            bar.set_length(total);
            bar.set_position(done);
        }
    });
    bar.finish_and_clear();
    result
}
