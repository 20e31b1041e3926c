//! Made-up captures in the shapes of real ones, for timing `report`. Each `write_` function returns the number of records,
//! in which a range counts as one.

use std::fs::{self, File};
use std::io::Write;

use capture::{Capture, Damage, Host};
use gputrace_tests::Sandbox;
use gputrace_tests::made_up::{self, MadeUp};
use model::{MarkerAction, Span};

const KERNEL_NAMES: u32 = 50;
/// Calls and their kernels come in turn, this many at a time, as they do from CUPTI.
const BUFFER: u64 = 2000;

pub fn write_launches(sandbox: &Sandbox, launches: u64) -> u64 {
    let capture = begin(sandbox);
    add_launches(&capture, launches);
    capture.seal();
    2 * launches
}

/// Each launch lies in ten nested ranges, as it does when a framework marks its modules and operators.
pub fn write_launches_in_ranges(sandbox: &Sandbox, launches: u64) -> u64 {
    const DEPTH: u64 = 10;
    let mut capture = begin(sandbox);
    capture.request_markers();
    add_launches(&capture, launches);
    for launch in 1..=launches {
        let call = span_of(launch, 0);
        for depth in 0..DEPTH {
            let name = format!("level {depth} of operator {}", launch % u64::from(KERNEL_NAMES));
            capture.write_marker(call.start - 20 * (DEPTH - depth), MarkerAction::Push, &name);
        }
        for depth in 1..=DEPTH {
            capture.write_marker(call.end + 20 * depth, MarkerAction::Pop, "");
        }
    }
    capture.seal();
    (2 + DEPTH) * launches
}

/// Short processes, as a test suite or a pool of workers leaves.
pub fn write_processes(sandbox: &Sandbox, processes: u64) -> u64 {
    const LAUNCHES: u64 = 100;
    let mut capture = begin(sandbox);
    add_launches(&capture, LAUNCHES);
    for _ in 1..processes {
        capture.next_process();
        add_launches(&capture, LAUNCHES);
    }
    capture.seal();
    2 * LAUNCHES * processes
}

fn begin(sandbox: &Sandbox) -> MadeUp {
    let names = (0..KERNEL_NAMES).map(|number| format!("_Z15scale_kernel_{number:02}PKfPfi"));
    let host = Host { name: "node0".into(), ..Host::default() };
    MadeUp::new(&sandbox.path("."), host, None, names)
}

fn add_launches(capture: &MadeUp, launches: u64) {
    for first in (1..=launches).step_by(BUFFER as usize) {
        let buffer = first..=launches.min(first + BUFFER - 1);
        let calls = buffer.clone().map(|launch| made_up::call(launch, span_of(launch, 0)));
        let kernels = buffer.map(|launch| {
            let symbol = launch as u32 % KERNEL_NAMES;
            made_up::kernel(launch, span_of(launch, 8000), symbol, 1 + launch % 7)
        });
        capture.write(&Vec::from_iter(calls.chain(kernels)));
    }
}

/// Launches are 5 µs apart. The noise keeps the times from compressing better than real ones.
fn span_of(launch: u64, delay: u64) -> Span {
    let noise = launch.wrapping_mul(0x9e37_79b9_7f4a_7c15 + delay * 2);
    let start = 1_000_000_000_000 + launch * 5000 + delay + (noise >> 55);
    Span { start, end: start + 2000 + (noise >> 40) % 1000 }
}

/// Start/end ranges that are all open at once, each with a launch in it.
pub fn write_open_ranges(sandbox: &Sandbox, ranges: u64) -> u64 {
    let mut capture = begin(sandbox);
    capture.request_markers();
    add_launches(&capture, ranges);
    for range in 1..=ranges {
        capture.write_range_marker(
            span_of(range, 0).start - 10,
            MarkerAction::Start,
            range,
            "request",
        );
    }
    for range in 1..=ranges {
        capture.write_range_marker(
            span_of(ranges + 2, 0).end + range,
            MarkerAction::End,
            range,
            "",
        );
    }
    capture.seal();
    3 * ranges
}

/// The records in the first run of the sandbox's capture.
pub fn count_records(sandbox: &Sandbox) -> u64 {
    let mut damage = Damage::default();
    let capture = Capture::open(&sandbox.path("capture.gputrace")).unwrap();
    let count = |chunks: &[capture::ChunkEntry]| -> u64 {
        chunks.iter().map(|it| u64::from(it.summary.records)).sum()
    };
    let processes = capture.processes(0, &mut damage).unwrap();
    let indices = processes.iter().map(|process| process.index(&mut damage).unwrap());
    indices.map(|index| count(&index.records) + count(&index.markers) / 2).sum()
}

/// Copies the sandbox's capture to the folder `old`, in the format that the last release reads. That format has the
/// same chunks, in one file for each stream, with no indices and no seals.
pub fn copy_as_format_1(sandbox: &Sandbox) {
    const INDEX_CHUNK: &[u8] = b"GTCx";
    const HEADER_BYTES: usize = 16;
    fs::create_dir(sandbox.path("old")).unwrap();
    sandbox.run("cp -R capture.gputrace old/").succeeded();
    let capture = Capture::open(&sandbox.path("old/capture.gputrace")).unwrap();
    for process in capture.processes(0, &mut Damage::default()).unwrap() {
        let folder = process.folder();
        fs::rename(folder.join("metadata"), folder.join("facts")).unwrap();
        for name in sandbox.list(folder.to_str().unwrap()) {
            let Some((stream, _segment_number)) = name.split_once('.') else { continue };
            let segment = fs::read(folder.join(&name)).unwrap();
            assert!(segment.starts_with(INDEX_CHUNK));
            let index_bytes = u32::from_le_bytes(segment[4..8].try_into().unwrap()) as usize;
            let mut file =
                File::options().create(true).append(true).open(folder.join(stream)).unwrap();
            file.write_all(&segment[HEADER_BYTES + index_bytes..]).unwrap();
            fs::remove_file(folder.join(&name)).unwrap();
        }
    }
    sandbox.edit("old/capture.gputrace/manifest.json", |manifest| {
        manifest["format_version"] = 1.into();
        manifest["runs"][0].as_object_mut().unwrap().remove("seals");
    });
}
