//! The three main commands on `vector-ops`, whose results are known in closed form.

use std::collections::HashMap;

use super::host::{CudaHost, waves};
use crate::{Sandbox, peers};

const ELEMENTS: u64 = 1 << 20;
/// The kernels of `vector-ops` and of its HIP version, in the order of their names.
pub(crate) const KERNELS: [&str; 4] =
    ["addition_kernel", "divide_kernel", "multiply_kernel", "subtract_kernel"];

/// Every kernel and copy has the id and thread of a recorded call, and starts after that call does.
pub fn assert_work_follows_its_call(sandbox: &Sandbox) {
    let files = sandbox.list(".");
    let rows = |endings: &[&str]| -> Vec<_> {
        let files = files.iter().filter(|name| endings.iter().any(|ending| name.ends_with(ending)));
        files.flat_map(|name| sandbox.table(name).rows).collect()
    };
    let mut calls = HashMap::new();
    for call in rows(&["_api_trace.csv"]) {
        assert_eq!(calls.insert(call.integer("Correlation_Id"), call), None, "ids are unique");
    }
    let work = rows(&["kernel_trace.csv", "memory_copy_trace.csv", "memory_set_trace.csv"]);
    let delays = work.iter().map(|work| {
        let call = &calls[&work.integer("Correlation_Id")];
        assert_eq!(work.cells("Process_Id Thread_Id"), call.cells("Process_Id Thread_Id"));
        assert!(
            ["Launch", "Memcpy", "Memset"].iter().any(|verb| call.text("Function").contains(verb)),
            "{call:?} {work:?}"
        );
        work.integer("Start_Timestamp") as i64 - call.integer("Start_Timestamp") as i64
    });
    let least = delays.min().unwrap();
    println!("least time from a call's start to its work's: {least} ns");
    assert!(least > 0);
}

/// Checks a run with `--sys-trace`, one with `--kernel-trace --stats`, and one with no flags.
pub fn check_tracing(host: &impl CudaHost) {
    host.profile_whole("--sys-trace -T", "vector-ops");
    assert_eq!(peers::our_counts(host), [16, 6, 0, 6 * 4 * ELEMENTS]);
    assert_eq!(
        host.table("kernel_trace.csv").tally("Kernel_Name Grid_Size_X Workgroup_Size_X"),
        KERNELS.map(|name| format!("4 x {name} {ELEMENTS} 256"))
    );
    assert_eq!(
        host.table("memory_allocation_trace.csv").tally("Operation Bytes"),
        ["3 x MEMORY_ALLOCATION_ALLOCATE 4194304", "3 x MEMORY_ALLOCATION_FREE 4194304"]
    );
    assert_work_follows_its_call(host);
    // Any other call would be one that gputrace made itself.
    assert_only_the_programs_driver_calls(host);

    host.profile_whole("--kernel-trace --stats -T", "vector-ops").said("divide_kernel");
    let kernels = host.table("kernel_trace.csv");
    for name in KERNELS {
        let total = kernels.with("Kernel_Name", name).total("Duration");
        assert_eq!(
            host.table("kernel_stats.csv").only("Name", name).cells("Calls TotalDurationNs"),
            format!("4 {total}")
        );
        assert!(total > 4_000, "no GPU moves 12 MiB in a microsecond");
    }

    host.profile_whole("", "vector-ops");
    let calls = host.table("cuda_driver_api_trace.csv");
    let counts = ["cuLaunchKernel", "cuModuleGetFunction"]
        .map(|name| calls.with("Function", name).rows.len());
    assert_eq!(counts, [16, 0]);
}

/// Checks a run with `-i input.yaml --kernel-names divide_kernel`.
pub fn check_counters(host: &impl CudaHost) {
    host.write("input.yaml", include_str!("../../inputs/counters.yaml"));
    let finished =
        host.profile_whole("-i input.yaml --kernel-names divide_kernel -T", "vector-ops");
    assert_eq!(finished.stdout.matches("16 launches gave the right results").count(), 2);
    assert_eq!(waves(&host.table("pmc_1/counter_collection.csv")), [ELEMENTS / 32; 4]);
    assert_input_file_counters(host, "divide_kernel", 4);
}

/// Checks the counters of a run with `counters.yaml`, in which `kernel` was launched `launches` times.
pub fn assert_input_file_counters(sandbox: &Sandbox, kernel: &str, launches: usize) {
    let first = sandbox.table("pmc_1/counter_collection.csv");
    let second = sandbox.table("pmc_2/counter_collection.csv");
    let each = |names: &[&str]| {
        Vec::from_iter(names.iter().map(|name| format!("{launches} x {kernel} {name}")))
    };
    assert_eq!(
        first.tally("Kernel_Name Counter_Name"),
        each(&["GRBM_COUNT", "GUI_ACTIVE", "SQ_WAVES"])
    );
    assert_eq!(second.tally("Kernel_Name Counter_Name"), each(&["FETCH_SIZE", "WRITE_SIZE"]));
    assert!(launches > 0);
    assert!(
        first
            .rows
            .iter()
            .all(|row| row.number("Counter_Value") > 0.0 && row.integer("Duration") > 0)
    );
    // These kernels' data fits the L2 cache, so only some traffic can be required of them.
    let fetched: f64 = second
        .with("Counter_Name", "FETCH_SIZE")
        .rows
        .iter()
        .map(|row| row.number("Counter_Value"))
        .sum();
    assert!(fetched > 0.0, "{second:?}");
}

/// The last run must have been of `vector-ops`, with driver calls traced.
pub fn assert_only_the_programs_driver_calls(host: &impl CudaHost) {
    assert_eq!(
        host.table("cuda_driver_api_trace.csv").tally("Function"),
        [
            "1 x cuCtxSetCurrent",
            "1 x cuDevicePrimaryCtxRetain",
            "16 x cuLaunchKernel",
            "3 x cuMemAlloc_v2",
            "3 x cuMemFree_v2",
            "4 x cuMemcpyDtoH_v2",
            "2 x cuMemcpyHtoD_v2",
            "16 x cuModuleGetFunction",
            "1 x cuModuleLoadData"
        ]
    );
}
