//! Tests that need an NVIDIA GPU, counter permission, ncu, nsys and PyTorch.

mod analysis;
mod attribution;
mod collection;
mod counters;
mod endings;
mod frameworks;
mod library;
mod main_job;
mod neighbours;
mod switching;
mod tracing;

use std::ops::Deref;
use std::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use gputrace_tests::{Sandbox, Table};

/// A sandbox, with a turn on the GPU.
struct OnGpu {
    sandbox: Sandbox,
    _turn: (Option<RwLockReadGuard<'static, ()>>, Option<RwLockWriteGuard<'static, ()>>),
}

static GPU: RwLock<()> = RwLock::new(());

impl OnGpu {
    /// For tests that only count events.
    fn shared() -> Self {
        Self {
            sandbox: Sandbox::default(),
            _turn: (Some(GPU.read().unwrap_or_else(|error| error.into_inner())), None),
        }
    }

    /// For counters, times and free memory.
    fn alone() -> Self {
        Self {
            sandbox: Sandbox::default(),
            _turn: (None, Some(GPU.write().unwrap_or_else(|error| error.into_inner()))),
        }
    }
}

impl Deref for OnGpu {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

/// Requires each SQ_WAVES value to be that of its own kernel, and returns the kernels' wave counts.
#[track_caller]
fn waves(counters: &Table) -> Vec<u64> {
    let rows = counters.with("Counter_Name", "SQ_WAVES").rows;
    let measured = rows.iter().filter(|row| !row.text("Counter_Value").is_empty()).map(|row| {
        let (threads, block) = (row.integer("Grid_Size"), row.integer("Workgroup_Size"));
        let expected = threads / block * block.div_ceil(32);
        assert_eq!(row.number("Counter_Value"), expected as f64, "{row:?}");
        expected
    });
    measured.collect()
}
