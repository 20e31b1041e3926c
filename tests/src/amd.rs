//! The three main commands on the HIP version of `vector-ops`. The same checks serve a real AMD GPU and
//! the double of its SDK.

use crate::Sandbox;
use crate::cuda::main_commands::KERNELS;

/// Runs the three main commands and checks their files. `launch` is what follows gputrace's own flags.
pub fn check_main_commands(sandbox: &Sandbox, launch: &str) {
    // HIP may copy with kernels of its own.
    let ours = |file| {
        let mut kernels = sandbox.table(file);
        kernels.rows.retain(|kernel| KERNELS.contains(&kernel.text("Kernel_Name")));
        kernels
    };
    sandbox.gputrace(&format!("--sys-trace -T {launch}")).without_warnings();
    let kernels = ours("kernel_trace.csv");
    let calls = sandbox.table("hip_api_trace.csv");
    assert_eq!(
        kernels.tally("Kernel_Name Grid_Size_X Workgroup_Size_X"),
        KERNELS.map(|name| format!("4 x {name} 1048576 256"))
    );
    for kernel in &kernels.rows {
        let call = calls.only("Correlation_Id", kernel.text("Correlation_Id"));
        assert_eq!(
            call.cells("Function Thread_Id"),
            format!("hipLaunchKernel {}", kernel.text("Thread_Id"))
        );
        assert!(call.integer("Start_Timestamp") <= kernel.integer("Start_Timestamp"));
    }
    assert_eq!(calls.with("Function", "hipMemcpy").rows.len(), 6);
    assert_eq!(
        sandbox.table("marker_api_trace.csv").tally("Function"),
        ["4 x launch", "1 x vector-ops"]
    );
    let wave = sandbox
        .table("agent_info.csv")
        .only("Node_Id", &kernels.rows[0].text("Agent_Id")["Agent ".len()..])
        .integer("Wave_Front_Size");

    sandbox.write("input.yaml", include_str!("../inputs/counters.yaml"));
    sandbox
        .gputrace(&format!("-i input.yaml --kernel-names divide_kernel -T {launch}"))
        .without_warnings();
    let first = ours("pmc_1/counter_collection.csv");
    assert_eq!(first.tally("Counter_Name"), ["4 x GRBM_COUNT", "4 x GUI_ACTIVE", "4 x SQ_WAVES"]);
    assert!(
        first
            .with("Counter_Name", "SQ_WAVES")
            .rows
            .iter()
            .all(|row| row.number("Counter_Value") == ((1 << 20) / wave) as f64)
    );
    assert_eq!(
        ours("pmc_2/counter_collection.csv").tally("Counter_Name"),
        ["4 x FETCH_SIZE", "4 x WRITE_SIZE"]
    );

    sandbox
        .gputrace(&format!("--kernel-trace --stats -T {launch}"))
        .without_warnings()
        .said("divide_kernel");
    let stats = sandbox.table("kernel_stats.csv");
    let divisions = ours("kernel_trace.csv").with("Kernel_Name", "divide_kernel");
    assert_eq!(
        stats.only("Name", "divide_kernel").cells("Calls TotalDurationNs"),
        format!("4 {}", divisions.total("Duration"))
    );
}
