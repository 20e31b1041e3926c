//! What Perfetto's own engine makes of our tracks, flows and arguments.

use gputrace_tests::Sandbox;
use gputrace_tests::oracles::perfetto;
use serde_json::{Value, json};

fn query<const N: usize>(capture: &str, queries: [&str; N]) -> (Sandbox, [Value; N]) {
    let sandbox = Sandbox::with_capture(capture);
    sandbox.gputrace("report . -f csv pftrace");
    let answers = perfetto(&sandbox, "results.pftrace", queries);
    (sandbox, answers)
}

#[test]
fn kernels_that_overlap_on_one_stream_neither_nest_nor_leave_its_track() {
    let (sandbox, [tracks]) = query(
        "overlap",
        [
            "select distinct track.name, depth from slice join track on track_id = track.id where category = 'kernel_dispatch'",
        ],
    );
    let kernels = sandbox.table("kernel_trace.csv");
    let overlaps = kernels
        .rows
        .windows(2)
        .filter(|pair| pair[1].integer("Start_Timestamp") < pair[0].integer("End_Timestamp"));
    assert!(overlaps.count() >= 3);
    assert_eq!(kernels.tally("Stream_Id"), ["12 x 1"]);
    assert_eq!(tracks, json!([["Stream 1", 0]]));
}

#[test]
fn a_flow_leads_from_each_call_to_each_piece_of_its_work() {
    let (_, [flows]) = query(
        "mixed",
        [
            "select call.name, work.category, count(*) as n from flow join slice call on call.id = slice_out join slice work on work.id = slice_in \
         where extract_arg(call.arg_set_id, 'debug.corr_id') = extract_arg(work.arg_set_id, 'debug.corr_id') group by 1, 2",
        ],
    );
    assert_eq!(
        flows,
        json!([
            ["cudaGraphLaunch", "kernel_dispatch", 12],
            ["cudaGraphLaunch", "memory_copy", 4],
            ["cudaGraphLaunch", "memory_set", 4],
            ["cudaLaunchKernel", "kernel_dispatch", 11],
            ["cudaMemcpy", "memory_copy", 6],
            ["cudaMemset", "memory_set", 1],
        ])
    );
}

#[test]
fn arguments_and_counter_tracks_match_the_csv() {
    let (sandbox, [kernels, bytes, levels]) = query(
        "mixed",
        [
            "select extract_arg(arg_set_id, 'debug.grid_x') as g, extract_arg(arg_set_id, 'debug.workgroup_x') as w, \
         extract_arg(arg_set_id, 'debug.VGPR_Count') as r from slice where category = 'kernel_dispatch' order by ts",
            "select sum(extract_arg(arg_set_id, 'debug.copy_bytes')) as b from slice",
            "select name, max(value) as most from counter join counter_track t on track_id = t.id where name like 'COPY%' group by 1",
        ],
    );
    let rows = sandbox.table("kernel_trace.csv").rows;
    let shapes = rows.iter().map(|row| {
        json!(["Grid_Size_X", "Workgroup_Size_X", "VGPR_Count"].map(|column| row.integer(column)))
    });
    assert_eq!(kernels, shapes.collect::<Value>());
    assert_eq!(bytes, json!([[2_118_144]]));
    assert_eq!(
        levels,
        json!([
            ["COPY BYTES to Agent [0] (CPU)", 4096.0],
            ["COPY BYTES to Agent [1] (GPU)", 1_048_576.0]
        ])
    );

    let (sandbox, [scratch]) = query(
        "scratch",
        [
            "select max(value) as most from counter join counter_track t on track_id = t.id where name like 'SCRATCH%'",
        ],
    );
    assert_eq!(
        scratch,
        json!([[sandbox.table("scratch_memory_trace.csv").total("Allocation_Size") as f64]])
    );
}

#[test]
fn a_range_is_projected_over_the_work_that_was_issued_inside_it() {
    let (sandbox, [projected]) = query(
        "steps",
        [
            "select name, ts, ts + dur as te from slice where category = 'gpu_range' order by extract_arg(arg_set_id, 'debug.corr_id')",
        ],
    );
    let calls = sandbox.table("cuda_api_trace.csv");
    let kernels = sandbox.table("kernel_trace.csv").rows;
    let expected = sandbox.table("marker_api_trace.csv").rows.into_iter().map(|range| {
        let inside = kernels.iter().filter(|kernel| {
            let issued = calls
                .only("Correlation_Id", kernel.text("Correlation_Id"))
                .integer("Start_Timestamp");
            (range.integer("Start_Timestamp")..range.integer("End_Timestamp")).contains(&issued)
        });
        let times = |column| inside.clone().map(move |kernel| kernel.integer(column));
        json!([
            range.text("Function"),
            times("Start_Timestamp").min(),
            times("End_Timestamp").max()
        ])
    });
    assert_eq!(projected, expected.collect::<Value>());
}

#[test]
fn processes_and_threads_have_their_names() {
    let sandbox = Sandbox::default();
    sandbox.gputrace("--marker-trace -f pftrace -- @markers every-form");
    let query = "select distinct process.name as p, thread.name as t from slice join thread_track on track_id = thread_track.id \
                 join thread using (utid) join process using (upid) order by 2";
    assert_eq!(
        perfetto(&sandbox, "results.pftrace", [query]),
        [json!([["markers", "main"], ["markers", "wörker"]])]
    );
}

#[test]
fn a_loss_is_drawn() {
    let (_, [losses]) = query(
        "graph-counters",
        [
            "select extract_arg(arg_set_id, 'debug.count') as n from slice where category = 'lost_data' and ts > 0",
        ],
    );
    assert_eq!(losses, json!([[1]]));
}

#[test]
fn a_launch_with_its_kernel_takes_at_most_150_bytes() {
    let (sandbox, [flows]) = query("launches", ["select count(*) as n from flow"]);
    assert_eq!(flows, json!([[5000]]));
    assert!(sandbox.path("results.pftrace").metadata().unwrap().len() <= 150 * 5000);
}
