//! A report of a window skips most of a long capture, and gives what reading all of it gives.

use std::fs;

use capture::{Damage, Host};
use gputrace_tests::Sandbox;
use gputrace_tests::made_up::{self, MadeUp};
use model::{MarkerAction, Span};

const LAUNCHES: u64 = 24_000;
const LAUNCHES_IN_A_CHUNK: u64 = 1000;

/// Launch `n` is made `10n` µs into the run. One kernel in a thousand runs 30 ms late, and so does its record.
fn add_launches(made: &mut MadeUp) {
    let start_of = |launch: u64| 10_000 * launch;
    let kernel = |launch: u64, delay: u64| {
        let span = Span { start: start_of(launch) + delay, end: start_of(launch) + delay + 3000 };
        made_up::kernel(launch, span, 0, 1)
    };
    made.write_marker(5, MarkerAction::Push, "never popped");
    for first in (1..LAUNCHES).step_by(LAUNCHES_IN_A_CHUNK as usize) {
        let mut records = Vec::new();
        made.write_marker(start_of(first) - 300, MarkerAction::Push, "step");
        made.write_range_marker(start_of(first) - 200, MarkerAction::Start, first, "request");
        for launch in first..first + LAUNCHES_IN_A_CHUNK {
            let span = Span { start: start_of(launch), end: start_of(launch) + 1000 };
            made.write_marker(span.start - 100, MarkerAction::Push, "operator");
            made.write_marker(span.end + 100, MarkerAction::Pop, "");
            records.push(made_up::call(launch, span));
            records.extend((launch != first).then(|| kernel(launch, 2000)));
        }
        let end = start_of(first + LAUNCHES_IN_A_CHUNK) - 500;
        made.write_marker(end, MarkerAction::Pop, "");
        if let Some(earlier) = first.checked_sub(3 * LAUNCHES_IN_A_CHUNK) {
            made.write_range_marker(end + 1, MarkerAction::End, earlier, "");
            records.push(kernel(earlier, 30_000_000));
        }
        made.write(&records);
    }
}

fn long_capture(sandbox: &Sandbox, processes: u32) -> capture::Capture {
    let made = MadeUp::new(&sandbox.path("."), Host::default(), None, ["_Z1kv".to_owned()]);
    let mut made = made.with_segment_bytes(50_000);
    made.request_markers();
    add_launches(&mut made);
    for _ in 1..processes {
        made.next_process();
        add_launches(&mut made);
    }
    made.seal()
}

/// All that a report of the window prints and writes.
fn outputs(sandbox: &Sandbox, window: &str) -> Vec<String> {
    let _ = fs::remove_dir_all(sandbox.path("out"));
    let finished = sandbox.gputrace(&format!("report . -d out -f csv --stats --calls {window}"));
    let files = sandbox.list("out").into_iter().map(|name| sandbox.read(&format!("out/{name}")));
    files.chain([finished.stdout, finished.stderr]).collect()
}

#[test]
fn bookmarks_change_nothing_in_a_window() {
    let windows = [
        "--to 3ms",
        "--from 100.004ms --to 131ms",
        "--window 2ms",
        "--from 60ms --to 62ms --kernel-rename",
    ];
    for processes in [1, 2] {
        let sandbox = Sandbox::default();
        long_capture(&sandbox, processes);
        assert!(!sandbox.list("capture.gputrace/blobs").is_empty());
        let with_bookmarks = windows.map(|window| outputs(&sandbox, window));

        sandbox.edit("capture.gputrace/manifest.json", |manifest| {
            for seal in manifest["runs"][0]["seals"].as_object_mut().unwrap().values_mut() {
                seal.as_object_mut().unwrap().remove("blobs").unwrap();
            }
        });
        for (window, expected) in windows.into_iter().zip(with_bookmarks) {
            assert!(outputs(&sandbox, window) == expected, "{processes} processes, {window}");
        }
    }
}

#[test]
fn a_window_does_not_read_the_segments_outside_it() {
    let sandbox = Sandbox::default();
    let processes = long_capture(&sandbox, 1).processes(0, &mut Damage::default()).unwrap();
    // This segment holds the launches from about 80 to 100 ms.
    let segment = processes[0].folder().join("records.000004");
    let mut bytes = fs::read(&segment).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(segment, bytes).unwrap();

    let is_noticed = |window| {
        sandbox
            .gputrace(&format!("report . -f none {window}"))
            .stderr
            .contains("changed after the run")
    };
    assert_eq!(
        ["", "--from 80ms --to 100ms", "--from 200ms --to 203ms"].map(is_noticed),
        [true, true, false]
    );
}
