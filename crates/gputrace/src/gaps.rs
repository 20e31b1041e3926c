//! Why a run's capture stops short or has holes. Every output carries these lines.

use timeline::{Catalog, Source, Tally};

use crate::display::{self, count, sentences};

pub fn of_run(source: &Source, index: usize, tally: &Tally, catalog: &Catalog) -> Vec<String> {
    let (run, mut lines) = (&source.manifest.runs[index], Vec::new());
    let is_going = run.outcome.is_none() && source.is_being_written();
    if is_going {
        lines.push("this run is still going, so this is what it has recorded so far".into());
    } else if run.outcome.is_none() {
        lines.push("gputrace was killed during this run, so the capture may stop short".into());
    } else if run.timed_out {
        lines.push("the program was ended by --timeout".into());
    }
    let mut lacking = source.captures.iter().filter(|capture| capture.manifest.runs.len() <= index);
    if let Some(first) = lacking.next() {
        lines.push(format!(
            "this run is missing from {}, of which the first is {}",
            count(1 + lacking.count(), "capture"),
            display::path(first.path())
        ));
    }
    if !tally.cut_short.is_empty() && !is_going {
        let pid = |&index: &u32| catalog.processes[index as usize].process.pid.to_string();
        lines.push(format!(
            "the latest GPU records may be missing from {} that did not finish recording (pid {})",
            count(tally.cut_short.len(), "process"),
            tally.cut_short.iter().take(8).map(pid).collect::<Vec<_>>().join(", ")
        ));
    }
    let unseen = run.unfollowed.iter().filter(|stray| stray.used_gpu);
    lines.extend(
        unseen.map(|stray| format!("{} used a GPU and was not traced: {}", stray.name, stray.why)),
    );
    let is_remote = |info: &&timeline::ProcessInfo| {
        info.position.rank.is_some()
            && !source.captures[info.capture].manifest.host.ran(&info.process)
    };
    lines.extend(catalog.processes.iter().find(is_remote).map(|info| {
        format!(
            "some ranks ran on {}, whose clock this capture does not know. Put the launcher first, as in `srun gputrace -- ./app`",
            info.process.host
        )
    }));
    lines.extend(display::in_flight(tally, catalog));
    lines.extend(sentences([
        (
            tally.unrecorded_launches,
            "launch",
            "succeeded and got no record from the vendor's library",
        ),
        (
            tally.damage.stopped_processes,
            "process",
            "stopped recording when a write failed, so later records are missing",
        ),
        (
            tally.damage.limited_processes,
            "process",
            "stopped recording at --max-size, so later records are missing",
        ),
        (tally.damage.chunks, "chunk", "of the capture could not be read, so records are missing"),
    ]));
    lines
}
