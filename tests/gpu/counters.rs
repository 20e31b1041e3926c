//! Counter values against closed forms and against ncu.

use gputrace_tests::{Table, assert_within, peers};

use crate::{OnGpu, waves};

const GIB: f64 = (1 << 30) as f64;

#[test]
fn waves_instructions_and_bytes() {
    let gpu = OnGpu::alone();
    gpu.gputrace(
        "--pmc SQ_WAVES smsp__inst_executed.sum FETCH_SIZE WRITE_SIZE -T -- @workloads known",
    )
    .without_warnings();
    let ours = gpu.table("counter_collection.csv");
    assert_eq!(waves(&ours).len(), 5);
    let value = |kernel: &str, counter| {
        ours.with("Kernel_Name", kernel).only("Counter_Name", counter).number("Counter_Value")
    };
    assert_within(2.0, value("read_kernel", "FETCH_SIZE"), GIB / 1024.0, "FETCH_SIZE");
    // What is still in the L2 cache when the kernel ends has not been written yet.
    assert_within(6.0, value("write_kernel", "WRITE_SIZE"), GIB / 1024.0, "WRITE_SIZE");

    let theirs = peers::ncu(&gpu, &["smsp__inst_executed.sum"], "@workloads known").rows;
    assert_eq!(theirs.len(), 5);
    for row in theirs {
        let kernel = row.text("Kernel Name");
        assert_within(
            0.0,
            value(kernel, "smsp__inst_executed.sum"),
            row.number("Metric Value"),
            &format!("instructions of {kernel}"),
        );
    }
}

#[test]
fn tracing_changes_no_value() {
    let gpu = OnGpu::counting();
    let instructions = |flags| {
        gpu.gputrace(&format!("--pmc inst_executed {flags} -- @vector-ops")).without_warnings();
        gpu.table("counter_collection.csv").cells("Counter_Value")
    };
    assert_eq!(instructions("--sys-trace"), instructions(""));
}

#[test]
fn every_replay_mode_gives_the_same_table() {
    let gpu = OnGpu::counting();
    let table = |mode, note: &str| {
        let finished = gpu
            .gputrace(&format!(
                "--pmc SQ_WAVES flop_count_sp inst_executed {mode} -T -- @vector-ops"
            ))
            .without_warnings()
            .said(note);
        (
            finished.stdout.matches("right results").count(),
            gpu.table("counters_by_dispatch.csv")
                .cells("Kernel_Name Occurrence SQ_WAVES flop_count_sp inst_executed"),
        )
    };
    let (runs, replayed) = table("", "runs the program 2 times");
    assert_eq!((runs, replayed.len()), (1, 16));
    assert!(
        replayed[0].starts_with("addition_kernel 1 32768.000000 1048576.000000 "),
        "{replayed:?}"
    );
    assert_eq!(table("--replay-mode application", "run 2 of 2"), (2, replayed.clone()));
    assert_eq!(
        table("--pmc FETCH_SIZE --replay-mode kernel", "counters for 16 dispatches"),
        (1, replayed)
    );
}

#[test]
fn runs_that_diverge_leave_cells_empty() {
    let gpu = OnGpu::counting();
    let mut command = gpu.command("@gputrace --pmc GRBM_COUNT --pmc gpu_time -- sh -c");
    command.arg(format!(
        "[ -e ran ] && n=2 || n=3; touch ran; {} launches $n",
        gputrace_tests::program("workloads")
    ));
    gputrace_tests::Finished::of(&mut command)
        .succeeded()
        .said("diverge at dispatch 3 of pass_1, which pass_2 lacks");
    let empty: Vec<_> = gpu
        .table("counters_by_dispatch.csv")
        .cells("gpu_time")
        .iter()
        .map(String::is_empty)
        .collect();
    assert_eq!(empty, [false, false, true]);
}

#[test]
fn explain_shows_the_working_and_users_add_counters() {
    let gpu = OnGpu::counting();
    gpu.write("mine.yaml", "counters:\n- {name: per_sm, expression: avg(active_cycles) * CU_NUM / active_cycles}\n- {name: undefined, expression: 0 / (SQ_WAVES - SQ_WAVES)}");
    let finished = gpu.gputrace("--pmc ipc per_sm undefined -E mine.yaml --explain --stats --kernel-names divide_kernel -- @vector-ops");
    println!("{}", finished.stderr);
    let multiprocessors = gpu.table("agent_info.csv").only("Node_Id", "1").integer("Cu_Count");
    let instances = |raw| {
        finished
            .stderr
            .lines()
            .find(|line| line.trim().starts_with(raw))
            .unwrap()
            .split_whitespace()
            .nth(2)
            .unwrap()
            .parse()
    };
    assert_eq!(
        [instances("sm__cycles_active"), instances("smsp__inst_executed")],
        [Ok(multiprocessors), Ok(4 * multiprocessors)]
    );
    let row = &gpu.table("counters_by_dispatch.csv").rows[0];
    assert_within(0.01, row.number("per_sm"), 1.0, "the average times the instances over the sum");
    assert_eq!(row.text("undefined"), "");
}

/// The values of some counters for each kernel of the workload `known`, and the number of multiprocessors.
fn known_values(flags: &str) -> (Table, f64) {
    let gpu = OnGpu::alone();
    gpu.gputrace(&format!("{flags} -T -- @workloads known")).without_warnings();
    let agents = gpu.list(".").into_iter().map(|folder| format!("{folder}/agent_info.csv"));
    let agents =
        agents.chain(["agent_info.csv".into()]).find(|file| gpu.path(file).exists()).unwrap();
    let multiprocessors = gpu.table(&agents).only("Node_Id", "1").number("Cu_Count");
    (gpu.table("counters_by_dispatch.csv"), multiprocessors)
}

#[test]
fn every_set_gives_the_known_values() {
    let (table, multiprocessors) = known_values("--set basic memory stalls roofline");
    println!("{table:?}");
    let value = |kernel, counter: &str| table.only("Kernel_Name", kernel).number(counter);
    assert_within(2.0, value("read_kernel", "dram_read_bytes"), GIB, "bytes read");
    assert_within(
        0.0,
        value("read_kernel", "gld_transactions_per_request"),
        16.0,
        "sectors for each load",
    );
    assert_within(2.0, value("fma_kernel", "ipc"), 4.0, "ipc");
    assert_within(
        0.1,
        value("fma_kernel", "flop_count_sp"),
        multiprocessors * 1024.0 * 65536.0 * 2.0,
        "FLOPs",
    );
    assert_within(
        2.0,
        value("conflict_kernel", "shared_ld_bank_conflict"),
        multiprocessors * 31_000.0,
        "conflicts",
    );
    assert!(value("read_kernel", "stall_memory_dependency") > 50.0);
    // A warp that does not issue is stalled for one reason or another, and this kernel's seldom issue.
    let stalls = table.columns.iter().filter(|counter| counter.starts_with("stall_"));
    assert_within(
        5.0,
        stalls.map(|counter| value("read_kernel", counter)).sum(),
        100.0,
        "all stalls",
    );
}

#[test]
fn amds_names_give_the_known_values() {
    let counters = "SQ_INSTS_VALU_FMA_F32 SQ_ITEMS SPI_CSN_NUM_THREADGROUPS MfmaFlopsF16 SQ_INSTS_MFMA \
                    SQ_INSTS_LDS_LOAD SQ_INSTS_LDS_STORE LDSInsts LdsBankConflict l2_global_load_bytes TCC_EA0_RDREQ_DRAM_32B";
    let (table, units) = known_values(&format!("--pmc {counters}"));
    println!("{table:?}");
    for (kernel, counter, expected, percent) in [
        ("fma_kernel", "SQ_INSTS_VALU_FMA_F32", units * 32.0 * 65536.0, 0.0),
        ("fma_kernel", "SQ_ITEMS", units * 1024.0, 0.0),
        ("fma_kernel", "SPI_CSN_NUM_THREADGROUPS", units, 0.0),
        ("tensor_kernel", "MfmaFlopsF16", units * 4000.0 * 8192.0, 0.0),
        ("tensor_kernel", "SQ_INSTS_MFMA", units * 4000.0 * 2.0, 0.0),
        ("conflict_kernel", "SQ_INSTS_LDS_LOAD", units * 1000.0, 0.0),
        ("conflict_kernel", "SQ_INSTS_LDS_STORE", units * 1000.0, 0.0),
        ("conflict_kernel", "LDSInsts", 2000.0, 0.0),
        ("conflict_kernel", "LdsBankConflict", 31.0, 5.0),
        ("read_kernel", "l2_global_load_bytes", GIB, 1.0),
        ("read_kernel", "TCC_EA0_RDREQ_DRAM_32B", GIB / 32.0, 2.0),
    ] {
        assert_within(
            percent,
            table.only("Kernel_Name", kernel).number(counter),
            expected,
            counter,
        );
    }
    for kernel in ["read_kernel", "write_kernel", "fma_kernel"] {
        assert_eq!(table.only("Kernel_Name", kernel).number("SQ_INSTS_MFMA"), 0.0, "{kernel}");
    }
}
