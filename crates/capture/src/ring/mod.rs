//! Following the recent past of a run that goes on: forgetting or deleting what is old, and cutting out a stretch.
//!
//! Old records cannot simply be dropped. A graph's nodes may have been captured hours ago, and a range may have been
//! open since the program began. So those are carried forward, in memory and in the tombstones of deleted segments.

mod cut;
mod markers;
mod nodes;
mod process;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use model::Span;
pub use process::ProcessTail;

use crate::chunk::ChunkReader;
use crate::error::{Result, failed_to};
use crate::reader::ProcessReader;

/// Reads each record of a running program once, and remembers where the recent ones are.
pub struct RunTail {
    run: PathBuf,
    processes: BTreeMap<PathBuf, ProcessTail>,
    chunks: ChunkReader,
}

impl RunTail {
    pub fn new(run: &Path) -> Self {
        Self { run: run.to_owned(), processes: BTreeMap::new(), chunks: ChunkReader::default() }
    }

    /// Reads what the processes have written since the last call.
    pub fn poll(&mut self) -> Result<()> {
        for ProcessReader { folder, .. } in ProcessReader::of_running(&self.run)? {
            if !self.processes.contains_key(&folder) {
                let process = ProcessTail::open(&folder, &mut self.chunks)?;
                self.processes.insert(folder, process);
            }
        }
        for (folder, process) in &mut self.processes {
            process.poll(&mut self.chunks).map_err(failed_to("follow", folder))?;
        }
        Ok(())
    }

    pub fn processes(&self) -> impl Iterator<Item = &ProcessTail> {
        self.processes.values()
    }

    /// After this, no stretch that begins before `cutoff` can be cut.
    pub fn forget_before(&mut self, cutoff: u64) -> Result<()> {
        for (folder, process) in &mut self.processes {
            process.forget_before(cutoff, &mut self.chunks).map_err(failed_to("follow", folder))?;
        }
        Ok(())
    }

    /// As [`Self::forget_before`], and frees the disk too. Only the run's launcher may do this.
    pub fn delete_before(&mut self, cutoff: u64) -> Result<()> {
        self.forget_before(cutoff)?;
        for (folder, _) in self.processes.extract_if(.., |_, it| it.ended_before(cutoff)) {
            fs::remove_dir_all(&folder).map_err(failed_to("delete", &folder))?;
        }
        self.processes.values_mut().try_for_each(ProcessTail::delete_forgotten)
    }

    /// The size of the records and markers that have not been forgotten.
    pub fn bytes(&self) -> u64 {
        self.processes().flat_map(ProcessTail::pieces).map(|piece| piece.bytes).sum()
    }

    /// The cutoff that would leave about `max_bytes`, or 0 if there are no more than that.
    pub fn cutoff_for_size(&self, max_bytes: u64) -> u64 {
        let mut pieces = Vec::from_iter(self.processes().flat_map(ProcessTail::pieces));
        pieces.sort_by_key(|piece| std::cmp::Reverse(piece.latest));
        let mut bytes = 0;
        let first_too_many = pieces.into_iter().find(|piece| {
            bytes += piece.bytes;
            bytes > max_bytes
        });
        first_too_many.map_or(0, |piece| piece.latest + 1)
    }

    /// Copies a stretch into the folder of another run, whose collection must be that [`model::Collection::Window`].
    /// A process that has not answered the switch with number `flushed` counts as cut short there.
    pub fn cut(&mut self, span: Span, flushed: u64, into_run: &Path) -> Result<()> {
        let mut present = self.processes.values().filter(|it| !it.ended_before(span.start));
        present.try_for_each(|it| cut::copy_process(it, span, flushed, into_run, &mut self.chunks))
    }
}

#[cfg(test)]
mod tests {
    use model::{Body, Call, Layer, Marker, MarkerAction, Metadata, NewNode, Process, Record};

    use super::*;
    use crate::{Damage, ProcessWriter};

    const SECOND: u64 = 1_000_000_000;

    fn marker(time: u64, action: MarkerAction, text: &str) -> Record {
        let marker = Marker { action, domain: "", text, category: 0, payload: None };
        Record::new(Span::instant(time), 1, 0, Body::Marker(marker.with_owned_text()))
    }

    /// A process that captures a graph in its first second, and then makes a call in a range of its own each second.
    fn record_a_minute(run: &Path) {
        let pid = std::process::id();
        let start_ticks = host::process_start_ticks(pid).unwrap();
        let process = Process { pid, start_ticks, host: host::hostname(), ..Process::default() };
        let writer = ProcessWriter::create(run, process).unwrap().with_segment_bytes(512);
        let node = Body::NewNode(NewNode { node: 7, copy_of: None });
        writer.records(&[Record::new(Span::instant(30), 1, 0, node)]).unwrap();
        let start_up = [
            marker(10, MarkerAction::Push, "serve"),
            marker(20, MarkerAction::Push, "capture"),
            marker(40, MarkerAction::Pop, ""),
        ];
        writer.markers(&start_up).unwrap();
        for second in 1..=60 {
            let time = second * SECOND;
            let step =
                [marker(time, MarkerAction::Push, "step"), marker(time + 9, MarkerAction::Pop, "")];
            writer.markers(&step).unwrap();
            let call = Body::Call(Call { layer: Layer::Runtime, function: 1, status: 0 });
            writer.records(&[Record::new(Span::instant(time + 5), 1, second, call)]).unwrap();
        }
        writer.metadata(&Metadata::Switched { serial: 1, is_recording: true, time: 1 }).unwrap();
    }

    /// Each record of the stretch from second 59 on, as its kind and its text or correlation id.
    fn last_two_seconds(tail: &mut RunTail) -> Vec<String> {
        let saved = tempfile::tempdir().unwrap();
        tail.cut(Span { start: 59 * SECOND, end: 61 * SECOND }, 1, saved.path()).unwrap();
        let damage = &mut Damage::default();
        let index = ProcessReader::of_running(saved.path()).unwrap()[0].index(damage).unwrap();
        let mut reader = index.reader();
        let mut described = Vec::new();
        for chunk in index.markers.iter().chain(&index.records) {
            for record in reader.read(chunk, damage).unwrap().filter_map(|frame| frame.record()) {
                described.push(match record.body {
                    Body::Marker(marker) => format!("{} {}", marker.action.name(), marker.text),
                    Body::Range(range) => format!("range {}", &*range.text),
                    Body::NewNode(node) => format!("node {}", node.node),
                    _ => format!("call {}", record.correlation),
                });
            }
        }
        described
    }

    #[test]
    fn a_cut_has_the_open_ranges_and_the_graphs_origins_however_much_was_deleted() {
        let expected = [
            "range capture",
            "PUSH serve",
            "PUSH step",
            "POP ",
            "PUSH step",
            "POP ",
            "node 7",
            "call 59",
            "call 60",
        ];
        let run = tempfile::tempdir().unwrap();
        record_a_minute(run.path());
        let mut tail = RunTail::new(run.path());
        tail.poll().unwrap();
        assert_eq!(last_two_seconds(&mut tail), expected);

        let all_bytes = tail.bytes();
        for cutoff in [20, 58] {
            tail.delete_before(cutoff * SECOND).unwrap();
            assert_eq!(last_two_seconds(&mut tail), expected);
        }
        assert!(tail.bytes() < all_bytes / 10);
        let files = fs::read_dir(&tail.processes().next().unwrap().folder).unwrap().count();
        assert!(files <= 9, "{files} files are left");

        // Another reader has only the tombstones to go by.
        let mut late_tail = RunTail::new(run.path());
        late_tail.poll().unwrap();
        assert_eq!(last_two_seconds(&mut late_tail), expected);
    }

    #[test]
    fn the_cutoff_for_a_size_keeps_the_newest_records() {
        let run = tempfile::tempdir().unwrap();
        record_a_minute(run.path());
        let mut tail = RunTail::new(run.path());
        tail.poll().unwrap();
        assert_eq!(tail.cutoff_for_size(tail.bytes()), 0);
        let halfway = tail.cutoff_for_size(tail.bytes() / 2) / SECOND;
        assert!((28..=32).contains(&halfway), "{halfway}");
    }
}
