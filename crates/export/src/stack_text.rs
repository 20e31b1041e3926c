//! A whole stack as one text, for the formats that have no stacks of their own.

use timeline::{CallSite, Stacks};

/// Each frame is on a line of its own, from the outermost in.
pub fn stack_text(stacks: &Stacks, site: CallSite) -> String {
    let frames = stacks.frames_of(site).into_iter();
    Vec::from_iter(frames.map(|frame| stacks.frame(frame).to_string())).join("\n")
}
