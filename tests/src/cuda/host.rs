//! Where a CUDA program runs, and what the checks on a GPU and on the double share.

use std::ops::Deref;

use crate::{Finished, Sandbox, Table};

/// A real GPU or the double, with a folder for the outputs.
pub trait CudaHost: Deref<Target = Sandbox> {
    /// Runs gputrace with `flags`. The program is `vector-ops`, or a workload's name and perhaps its number.
    fn profile(&self, flags: &str, program: &str) -> Finished;

    /// As [`Self::profile`], for a run that must succeed, lose nothing and warn of nothing.
    #[track_caller]
    fn profile_whole(&self, flags: &str, program: &str) -> Finished {
        self.profile(&format!("--strict {flags}"), program).succeeded().without_warnings()
    }
}

/// Removes `key` from the run's request, and reports the capture into the folder `all`. That report shows everything
/// that was recorded, including what the timeline would have left out because of `key`.
pub fn report_without(sandbox: &Sandbox, key: &str) {
    sandbox.edit("capture.gputrace/manifest.json", |manifest| {
        manifest["runs"][0]["request"].as_object_mut().unwrap().remove(key).unwrap();
    });
    sandbox.gputrace("report . -d all");
}

/// Requires each SQ_WAVES value to be that of its own kernel, and returns the kernels' wave counts.
#[track_caller]
pub fn waves(counters: &Table) -> Vec<u64> {
    let rows = counters.with("Counter_Name", "SQ_WAVES").rows;
    let measured = rows.iter().filter(|row| !row.text("Counter_Value").is_empty()).map(|row| {
        let block = row.integer("Workgroup_Size");
        let expected = row.integer("Grid_Size") / block * block.div_ceil(32);
        assert_eq!(row.number("Counter_Value"), expected as f64, "{row:?}");
        expected
    });
    measured.collect()
}
