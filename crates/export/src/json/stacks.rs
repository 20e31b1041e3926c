//! The tables of stacks and frames in `results.json`. They hold only what the records refer to.

use foldhash::HashMap;
use serde_json::{Value, json};
use timeline::{CallSite, FrameId, Stacks};

/// Numbers stacks and frames from 1, in the order of their first use.
#[derive(Default)]
pub struct StackTable {
    sites: Vec<CallSite>,
    ids: HashMap<CallSite, usize>,
}

impl StackTable {
    /// `None` for an event that has no stack.
    #[inline]
    pub fn id_of(&mut self, site: CallSite) -> Option<usize> {
        let add = || {
            self.sites.push(site);
            self.sites.len()
        };
        (!site.is_empty()).then(|| *self.ids.entry(site).or_insert_with(add))
    }

    /// The members `stack_frames` and `stacks`, each followed by a comma.
    pub fn members(&self, stacks: &Stacks) -> String {
        let mut frame_ids = HashMap::<FrameId, usize>::default();
        let mut frame_rows = Vec::new();
        let mut id_of_frame = |frame| {
            *frame_ids.entry(frame).or_insert_with(|| {
                frame_rows.push(frame_row(stacks, frame, frame_rows.len() + 1).to_string());
                frame_rows.len()
            })
        };
        let stack_rows = Vec::from_iter((1..).zip(&self.sites).map(|(id, &site): (usize, _)| {
            let frames = Vec::from_iter(stacks.frames_of(site).into_iter().map(&mut id_of_frame));
            let origin = stacks.origin(site);
            let source_frame = origin.line.map(&mut id_of_frame);
            json!({ "id": id, "frames": frames, "source_frame": source_frame, "backward": origin.is_backward })
                .to_string()
        }));
        format!(
            "\"stack_frames\":[\n{}],\n\"stacks\":[\n{}],",
            frame_rows.join(",\n"),
            stack_rows.join(",\n")
        )
    }
}

fn frame_row(stacks: &Stacks, frame_id: FrameId, id: usize) -> Value {
    let frame = stacks.frame(frame_id);
    let file = Some(&frame.file).filter(|file| !file.is_empty());
    json!({
        "id": id, "kind": frame.kind.name(), "name": frame.name,
        "file": file, "line": frame.line, "text": stacks.text(frame_id),
    })
}
