//! What the end-to-end tests, the GPU tests and the benchmarks share.

pub mod amd;
pub mod analysis;
pub mod clusters;
pub mod cuda;
pub mod made_up;
pub mod oracles;
pub mod peers;
mod sandbox;
mod server;
mod table;

pub use sandbox::{Finished, Sandbox, line_with, program, stored_capture_folders};
pub use server::{Server, wait_until};
pub use table::{Row, Table};

#[track_caller]
pub fn assert_within(percent: f64, measured: f64, expected: f64, what: &str) {
    let off = 100.0 * (measured / expected - 1.0);
    println!("{what}: {measured} against {expected} ({off:+.3}%)");
    assert!(off.abs() <= percent, "{what} is not within {percent}%");
}
