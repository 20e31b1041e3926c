//! Tests that need an AMD GPU and ROCm. `cargo xtask amd-test` runs them, one at a time.

mod counters;
mod endings;
mod library;
mod tracing;

use gputrace_tests::{Sandbox, Table, amd};

/// Leaves out the kernels with which HIP copies and fills.
const OUR_KERNELS: &str = "-T --kernel-include-regex _kernel";
/// The work-items in a workgroup of most workloads.
const BLOCK: u64 = 64;

/// Each row's number of workgroups.
fn blocks(table: &Table, grid_column: &str) -> Vec<u64> {
    table.rows.iter().map(|row| row.integer(grid_column) / BLOCK).collect()
}

#[test]
fn the_three_main_commands() {
    amd::check_main_commands(&Sandbox::default(), "-- @vector_ops-hip");
}
