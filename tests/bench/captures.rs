//! Made-up captures in the shapes of real ones, for timing `report`. Each function returns the number of records,
//! in which a range counts as one.

use gputrace_tests::Sandbox;
use gputrace_tests::made_up::{self, MadeUp};
use record::capture::Host;
use record::{MarkerAction, Span};

const KERNEL_NAMES: u32 = 50;
/// Calls and their kernels come in turn, this many at a time, as they do from CUPTI.
const BUFFER: u64 = 2000;

pub fn write_launches(sandbox: &Sandbox, launches: u64) -> u64 {
    let capture = begin(sandbox);
    add_launches(&capture, launches);
    capture.compress();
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
    capture.compress();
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
    capture.compress();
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
