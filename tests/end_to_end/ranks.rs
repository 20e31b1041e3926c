//! Many ranks and hosts: keeping them apart, and merging them.

use gputrace_tests::oracles::{perfetto, results, sqlite};
use gputrace_tests::{Finished, Sandbox, made_up};
use serde_json::json;

const MPIRUN: &str = "mpirun --allow-run-as-root --oversubscribe -n 3";

fn job(ranks: u64, straggler: u64) -> Sandbox {
    let sandbox = Sandbox::default();
    made_up::job(&sandbox.path("out"), ranks, straggler);
    sandbox
}

#[test]
fn under_a_real_mpirun_ranks_are_labelled_whichever_comes_first() {
    let sandbox = Sandbox::default();
    sandbox.run(&format!("{MPIRUN} @gputrace -d apart -- @markers many 1")).succeeded();
    assert_eq!(sandbox.list("apart"), ["rank_0", "rank_1", "rank_2"]);
    sandbox
        .gputrace("report apart")
        .said("merging 3 captures from 1 host, so they share one clock")
        .without_warnings();
    sandbox.gputrace(&format!("-d together -- {MPIRUN} @markers many 1"));
    for folder in ["apart", "together"] {
        assert_eq!(
            sandbox.table(&format!("{folder}/process_info.csv")).tally("Rank"),
            ["1 x 0", "1 x 1", "1 x 2"]
        );
        assert_eq!(sandbox.table(&format!("{folder}/marker_api_trace.csv")).rows.len(), 12);
    }
}

#[test]
fn slurms_steps_and_array_tasks_never_overwrite_each_other() {
    let sandbox = Sandbox::default();
    let task = |variables: &str, flags: &str| {
        sandbox.run(&format!("env SLURM_JOB_ID=9 SLURM_PROCID=1 SLURM_NTASKS=2 {variables} @gputrace {flags} -- @markers many 1")).succeeded();
    };
    for variables in ["SLURM_STEP_ID=0", "SLURM_STEP_ID=1", "SLURM_STEP_ID=0 SLURM_ARRAY_TASK_ID=7"]
    {
        task(variables, "-d out -f parquet");
    }
    for folder in ["step_0/rank_1", "step_1/rank_1", "task_7/step_0/rank_1"] {
        assert!(sandbox.path(format!("out/{folder}/capture.gputrace")).exists(), "{folder}");
    }
    assert_eq!(sandbox.list("out/step_1/rank_1/parquet/markers"), ["run=job_9.step_1"]);
    sandbox
        .gputrace("report out -f csv")
        .said("there is no capture for 1 rank of task 7 step 0, of which the first is rank 0");
    assert_eq!(
        sandbox.table("out/process_info.csv").cells("Array_Task Step Rank"),
        [" 0 1", " 1 1", "7 0 1"]
    );

    // The batch script itself is no rank, and names that already differ need no folders.
    task("", "-d script -f none");
    task(
        "SLURM_STEP_ID=0 SLURM_ARRAY_TASK_ID=7",
        "-d own/%job%-%env{SLURM_STEP_ID}%-%rank% -f none",
    );
    assert_eq!([sandbox.list("script"), sandbox.list("own/9-0-1")], [["capture.gputrace"]; 2]);
}

#[test]
fn a_launcher_that_would_leave_this_host_gets_the_right_form() {
    let sandbox = Sandbox::default();
    sandbox.write("hosts", "# two\nlocalhost slots=2\nelsewhere slots=2\n");
    let host = sandbox.run("uname -n").stdout;
    for (variables, launcher, status) in [
        ("", "srun -n 2 ./app", 2),
        ("SLURM_JOB_NODELIST=node[1-2]", "srun ./app", 2),
        ("SLURM_JOB_NODELIST=node[1-2]", "mpirun ./app", 2),
        ("", "mpirun -H localhost:1,elsewhere:1 ./app", 2),
        ("", "mpiexec --hostfile hosts ./app", 2),
        (&format!("SLURM_JOB_NODELIST={}", host.trim()), "srun ./app", 0),
        ("", "mpiexec -f hosts ./app", 2),
        ("", "mpirun --oversubscribe ./app --host 0.0.0.0", 0),
        ("", "mpirun --host localhost:2 ./app", 0),
        ("", "mpirun -n 2 ./app --host elsewhere", 0),
        ("", "mpirun -n 2 python3 serve.py --host 0.0.0.0", 0),
        ("", "mpirun --map-by=core ./app --host 0.0.0.0", 0),
        ("", "mpirun -H localhost -H elsewhere ./app", 2),
        ("", "mpirun -n 1 ./app : -H elsewhere ./other", 2),
        ("", "mpiexec -genv A B -hosts elsewhere ./app", 2),
        ("", "mpiexec -genv A=B ./app -hosts elsewhere", 0),
        ("", "mpirun --mca btl self --unheard-of --host=elsewhere ./app", 2),
        ("PBS_NODEFILE=hosts", "mpirun ./app", 2),
        ("PBS_NODEFILE=hosts", "mpirun -H localhost ./app", 0),
        ("SLURM_JOB_NODELIST=node[1-2]", &format!("srun -N1 -w {} ./app", host.trim()), 0),
        ("SLURM_JOB_NODELIST=node[1-2]", &format!("srun -N2 -w {} ./app", host.trim()), 2),
        ("", &format!("srun -q debug -N1 -w{} ./app", host.trim()), 0),
        ("", "mpirun -wdir /tmp --default-hostfile hosts ./app", 2),
        ("", "env srun ./app", 0),
    ] {
        let finished = sandbox
            .run(&format!("env {variables} @gputrace --dry-run -- {launcher}"))
            .exited(status);
        assert_eq!(
            finished.stderr.contains("[ITS OPTIONS] gputrace -- ./app"),
            status == 2,
            "{launcher}"
        );
    }
    sandbox
        .gputrace("--dry-run -- torchrun --no-python --nnodes=2 train.py")
        .printed(&format!("folder host_{}", host.trim()));
}

#[test]
fn a_host_file_that_is_a_pipe_is_left_for_the_launcher() {
    let sandbox = Sandbox::default();
    sandbox.write("mpirun", "#!/bin/sh\ncat \"$2\"\n");
    let script = "chmod +x mpirun; $0 --marker-trace -- ./mpirun --hostfile <(echo localhost)";
    let mut shell = sandbox.command("bash -c");
    shell.args([script, &gputrace_tests::program("gputrace")]);
    assert_eq!(Finished::of(&mut shell).succeeded().stdout, "localhost\n");
}

#[test]
fn hosts_are_merged_onto_one_clock_and_the_straggler_is_named() {
    let sandbox = job(6, 4);
    let finished = sandbox.gputrace("report out -f csv json pftrace rocpd").without_warnings();
    let finished =
        finished.said("merging 6 captures from 3 hosts").said("any two are within 5.00 µs");
    insta::assert_snapshot!(finished.stdout);
    let ranks = sandbox.table("out/rank_stats.csv");
    assert_eq!(
        ranks.only("Straggler", "1").cells("Label Host Kernels ComputeNs CommunicationNs"),
        "rank 4 node2 20 8000000 1000000"
    );
    // Every rank began and ended at the same time of day, whatever its host's uptime.
    assert_eq!(ranks.tally("Start_Timestamp End_Timestamp").len(), 1);

    // All had the same pid, and the two on each host shared its GPU.
    let kernels = sandbox.table("out/kernel_trace.csv");
    assert_eq!(
        [kernels.tally("Process_Id Thread_Id").len(), kernels.tally("Agent_Id").len()],
        [6, 3]
    );
    assert_eq!(sandbox.table("out/process_info.csv").tally("Host_Process_Id"), ["6 x 4000"]);
    let document = results(&sandbox, "out/results.json");
    let mut processes = document["metadata"]["processes"].as_array().unwrap().iter();
    assert_eq!(processes.find(|process| process["rank"] == 5).unwrap()["host"], "node2");
    assert_eq!(
        sqlite(&sandbox, "out/results.db", ["select count(*), count(distinct pid) from kernels"]),
        [json!([[120, 6]])]
    );
    let named = "select count(*) from process where name like 'rank _ app'";
    assert_eq!(perfetto(&sandbox, "out/results.pftrace", [named]), [json!([[6]])]);
}

#[test]
fn alignment_is_called_unknown_without_a_time_service_and_even_ranks_have_no_straggler() {
    let sandbox = job(4, 99);
    sandbox.edit("out/rank_2/capture.gputrace/manifest.json", |it| {
        it["host"]["clock_error_ns"] = json!(null)
    });
    let finished = sandbox.gputrace("report out/rank_0 out/rank_2 out/rank_0").without_warnings();
    finished
        .said("merging 2 captures")
        .said("How well is unknown, as 1 host had no time service")
        .printed("No rank stands out");
    assert_eq!(sandbox.table("gputrace-merged/kernel_trace.csv").rows.len(), 40);
}

#[test]
fn real_captures_with_other_flags_merge_and_those_with_other_counters_do_not() {
    let sandbox = Sandbox::default();
    ["mixed", "training", "gated/counted"]
        .into_iter()
        .for_each(|name| sandbox.add_capture(name, name));
    let merged = sandbox.gputrace("report mixed training -d both").said("recorded 2,935 kernels");
    assert!(!merged.stdout.contains("straggler"), "{}", merged.stdout);
    assert_eq!(
        sandbox.table("both/rank_stats.csv").cells("Label Kernels"),
        ["capture 1 23", "capture 2 2912"]
    );
    sandbox.attempt("report mixed gated/counted").exited(2).said("differ in their counters");
}

#[test]
fn a_job_is_gated_whole_and_never_with_a_rank_missing_or_left_over() {
    let sandbox = job(4, 1);
    sandbox.write("budget.yaml", "total: {launches: {min: 80, max: 80}}");
    sandbox.gputrace("check --budget budget.yaml out");
    made_up::job(&sandbox.path("larger"), 6, 1);
    sandbox.run("mv larger/rank_5 out").succeeded();
    sandbox.attempt("check --budget budget.yaml out").exited(2).said("from different jobs");
    sandbox.run("rm -r out/rank_5 out/rank_2").succeeded();
    sandbox.attempt("check --budget budget.yaml out").exited(2).said("the first is rank 2");
}

#[test]
fn a_thousand_captures_merge_with_few_open_files_and_little_memory() {
    let sandbox = job(1000, 617);
    let limited =
        "ulimit -n 64; ulimit -d 300000; exec \"$0\" report out -f csv parquet html pftrace";
    let finished = Finished::of(
        sandbox.command("bash -c").args([limited, &gputrace_tests::program("gputrace")]),
    )
    .succeeded();
    finished.said("recorded 20,000 kernels").printed("The straggler is rank 617");
    assert_eq!(sandbox.list("out/parquet/kernels/run=local").len(), 1000);
}

#[test]
fn merging_does_not_repeat_the_ranks_parquet_tables() {
    let sandbox = Sandbox::default();
    sandbox.run(&format!("{MPIRUN} @gputrace -d out -f parquet -- @markers many 1")).succeeded();
    sandbox.gputrace("report out");
    assert!(!sandbox.path("out/parquet").exists());
    assert_eq!(sandbox.table("out/marker_api_trace.csv").rows.len(), 12);
}

#[test]
fn parts_left_by_an_earlier_job_are_noticed() {
    let sandbox = Sandbox::default();
    for (job, step) in [(7, 0), (9, 1)] {
        let variables = format!("SLURM_JOB_ID={job} SLURM_STEP_ID={step}");
        sandbox.run(&format!("env {variables} @gputrace -d steps -- @markers many 1")).succeeded();
    }
    for flags in ["", "--profile-mpi-ranks 0"] {
        sandbox.run(&format!("{MPIRUN} @gputrace {flags} -d ranks -- @markers many 1")).succeeded();
    }
    for folder in ["steps", "ranks"] {
        sandbox.gputrace(&format!("report {folder}")).said("from different jobs");
    }
}

#[test]
fn variables_that_ranks_share_do_not_stand_for_a_folder() {
    let sandbox = Sandbox::default();
    let task = |variables: &str, folder: &str| {
        sandbox
            .run(&format!("env {variables} @gputrace -d {folder} -- @markers many 1"))
            .succeeded();
    };
    task("RANK=2 WORLD_SIZE=4 LOCAL_RANK=0 LOCAL_WORLD_SIZE=2", "local/%env{LOCAL_RANK}%");
    task("SLURM_JOB_ID=7 SLURM_STEP_ID=1 SLURM_PROCID=0 SLURM_NTASKS=2 SLURM_PTY_PORT=1", "shell");
    assert_eq!([sandbox.list("local/0"), sandbox.list("shell")], [["rank_2"], ["step_1"]]);
}

#[test]
fn ranks_are_found_in_folders_that_placeholders_named() {
    let sandbox = Sandbox::default();
    for folder in ["out/%hostname%/%rank%", "other/%rank%"] {
        sandbox.run(&format!("{MPIRUN} @gputrace -d {folder} -- @markers many 1")).succeeded();
    }
    sandbox.attempt("report .").exited(2).said("holds several captures, from different jobs");
    sandbox
        .gputrace("report other/0 other/1 out")
        .said("note: these captures are from different jobs");
    sandbox.gputrace("report out").said("merging 3 captures").without_warnings();
    sandbox.run("rm -r other/1").succeeded();
    sandbox.attempt("report other --strict").exited(125).said("the first is rank 1");
}

#[test]
fn ranks_named_by_a_pattern_merge_and_a_missing_one_is_mentioned() {
    let sandbox = job(3, 0);
    sandbox.gputrace("report out");
    sandbox
        .gputrace("report out/rank_0 out/rank_2 out/rank_stats.csv --strict")
        .said("out/rank_stats.csv is a file")
        .said("no capture for 1 rank, of which the first is rank 1")
        .said("recorded 40 kernels");
}

#[test]
fn a_rank_that_ran_at_another_time_is_from_another_job() {
    for (seconds, status) in [(30, 0), (90, 125)] {
        let sandbox = job(4, 0);
        sandbox.edit("out/rank_3/capture.gputrace/manifest.json", |it| {
            it["host"]["unix_time_ns"] = json!(made_up::JOB_START - seconds * 1_000_000_000)
        });
        let finished = sandbox.attempt("report out --strict").exited(status);
        assert_eq!(finished.stderr.contains("from different jobs"), status != 0);
    }
}

#[test]
fn a_rank_that_failed_before_its_last_run_is_merged_as_far_as_it_got() {
    let sandbox = Sandbox::default();
    sandbox.write("two.yaml", "jobs: [{marker_trace: true}, {marker_trace: true}]");
    sandbox.write("app.sh", "\"$@\" && [ $RANK = 1 ]");
    for rank in [0, 1] {
        let line = "@gputrace -i two.yaml -d out -- sh app.sh @markers many 1";
        sandbox.run(&format!("env RANK={rank} WORLD_SIZE=2 {line}")).exited(1 - rank);
    }
    sandbox
        .gputrace("report out")
        .said("failed in 1 capture, such as with status 1 in out/rank_0")
        .said("this run is missing from 1 capture, of which the first is out/rank_0");
    let markers = |run| sandbox.table(&format!("out/{run}/marker_api_trace.csv")).rows.len();
    assert_eq!([markers("pass_1"), markers("pass_2")], [8, 4]);
}

#[test]
fn jobs_of_different_sizes_are_not_compared() {
    let sandbox = job(4, 99);
    made_up::job(&sandbox.path("half"), 2, 99);
    sandbox.gputrace("report out --save-baseline four.json");
    sandbox.gputrace("diff four.json out --fail-above 5%");
    sandbox
        .attempt("diff four.json half --fail-above 5%")
        .exited(2)
        .said("four.json has the kernels of 4 ranks, and half of 2 ranks");
}

#[test]
fn chosen_ranks_are_those_of_the_inner_launcher() {
    let node = "env SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_NTASKS=2";
    for launcher in ["torchrun", "accelerate-launch", "deepspeed"] {
        let sandbox = Sandbox::default();
        sandbox.write(launcher, "#!/bin/sh\nfor r in 2 3; do RANK=$r WORLD_SIZE=4 \"$@\"; done");
        sandbox.run(&format!("chmod +x {launcher}")).succeeded();
        let line =
            format!("{node} @gputrace --profile-mpi-ranks 3 -- ./{launcher} @markers many 1");
        sandbox.run(&line).succeeded();
        assert_eq!(sandbox.table("step_0/rank_1/process_info.csv").cells("Rank"), ["3"]);
    }
}

#[test]
fn a_rank_is_called_remote_by_its_boot_and_not_by_its_hosts_name() {
    let sandbox = Sandbox::default();
    sandbox.gputrace("-- env RANK=0 WORLD_SIZE=2 @markers many 1");
    let manifest = "capture.gputrace/manifest.json";
    sandbox.edit(manifest, |it| it["host"]["name"] = json!("outside-the-container"));
    sandbox.gputrace("report .").without_warnings();
    sandbox.edit(manifest, |it| it["host"]["boot_id"] = json!("another"));
    sandbox.gputrace("report .").said("whose clock this capture does not know");
}

#[test]
fn a_job_may_be_spread_over_several_folders() {
    let sandbox = job(4, 0);
    for line in ["mkdir more", "mv out/rank_2 out/rank_3 more"] {
        sandbox.run(line).succeeded();
    }
    sandbox.gputrace("report out more --strict").without_warnings();
    sandbox.run("rm -r more/rank_2").succeeded();
    sandbox.attempt("report out more --strict").exited(125).said("the first is rank 2");
}

#[test]
fn the_step_that_starts_open_mpis_daemons_is_not_the_jobs() {
    let sandbox = Sandbox::default();
    let mpi =
        "SLURM_JOB_ID=7 OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_SIZE=1 OMPI_COMM_WORLD_RANK";
    for rank in ["0", "1 SLURM_STEP_ID=0"] {
        sandbox.run(&format!("env {mpi}={rank} @gputrace -d out -- @markers many 1")).succeeded();
    }
    assert_eq!(sandbox.list("out"), ["rank_0", "rank_1"]);
    sandbox.gputrace("report out").without_warnings();
    assert_eq!(sandbox.table("out/process_info.csv").cells("Step Rank"), [" 0", " 1"]);
}

#[test]
fn a_missing_host_of_torchruns_is_noticed() {
    let sandbox = Sandbox::default();
    sandbox.write("torchrun", "shift 2; RANK=0 WORLD_SIZE=2 \"$@\"");
    sandbox.gputrace("-d out/%hostname% -- sh -e -u torchrun --nnodes 2 @markers many 1");
    let host = sandbox.run("uname -n").stdout;
    assert!(sandbox.path(format!("out/{}/capture.gputrace", host.trim())).exists());
    // Older captures have only the command to say how many hosts there are.
    sandbox.edit(&format!("out/{}/capture.gputrace/manifest.json", host.trim()), |it| {
        it.as_object_mut().unwrap().remove("fewest_hosts").unwrap();
    });
    sandbox.attempt("report out --strict").exited(125).said("no capture for 1 host");
    sandbox.run(&format!("cp -r out/{} out/other", host.trim())).succeeded();
    sandbox
        .edit("out/other/capture.gputrace/manifest.json", |it| it["host"]["name"] = json!("other"));
    sandbox.gputrace("report out").said("merging 2 captures").without_warnings();
}

#[test]
fn ranks_with_no_size_are_kept_apart_and_a_gap_among_them_is_noticed() {
    for (variable, flags) in
        [("PALS_RANKID", ""), ("PMIX_RANK", ""), ("MINE", "--mpi-world-rank-variable MINE")]
    {
        let sandbox = Sandbox::default();
        let rank = |number: u32| {
            let line =
                format!("env {variable}={number} @gputrace {flags} -d out -- @markers many 1");
            sandbox.run(&line).succeeded();
        };
        rank(0);
        rank(2);
        assert_eq!(sandbox.list("out"), ["rank_0", "rank_2"]);
        sandbox
            .attempt("report out --strict")
            .exited(125)
            .said("1 rank, of which the first is rank 1");
        rank(1);
        sandbox.gputrace("report out").without_warnings();
        assert_eq!(sandbox.table("out/process_info.csv").cells("Rank"), ["0", "2", "1"]);
    }
}

#[test]
fn ranks_with_no_size_can_be_chosen() {
    let sandbox = Sandbox::default();
    for rank in 0..2 {
        let flags = "--profile-mpi-ranks 1,9 -d out";
        sandbox
            .run(&format!("env PALS_RANKID={rank} @gputrace {flags} -- @markers many 1"))
            .succeeded();
    }
    assert_eq!(sandbox.list("out"), ["rank_1"]);
}

#[test]
fn a_count_of_hosts_from_the_environment_is_remembered_by_the_capture() {
    let sandbox = Sandbox::default();
    sandbox.write("torchrun", "RANK=0 WORLD_SIZE=3 \"$@\"");
    sandbox.run("env PET_NNODES=3 @gputrace -d out -- sh torchrun @markers many 1").succeeded();
    let host = sandbox.run("uname -n").stdout;
    assert_eq!(sandbox.list("out"), [format!("host_{}", host.trim())]);
    sandbox.attempt("report out --strict").exited(125).said("no capture for 2 hosts");
}

#[test]
fn a_launcher_that_runs_on_each_of_several_hosts_gets_a_folder_for_its_host() {
    let sandbox = Sandbox::default();
    sandbox.write("hosts", "a slots=8\nb slots=8\n");
    sandbox.write("two.json", r#"{"num_machines": 2}"#);
    sandbox.run("mkdir -p hub/accelerate").succeeded();
    sandbox.write("hub/accelerate/default_config.yaml", "debug: false\nnum_machines: 4\n");
    for (variables, launcher, has_twins) in [
        ("PET_NNODES=1:4", "torchrun train.py", true),
        ("PET_NNODES=2", "torchrun --nnodes 1 train.py", false),
        ("PET_NNODES=2", "./app", false),
        ("", "python3 -m torch.distributed.launch --nnodes=2 --use-env train.py", true),
        ("", "python3 -m torch.distributed.launch --use-env train.py --nnodes 2", false),
        ("", "accelerate launch --multi_gpu --num_machines 2 train.py", true),
        ("", "accelerate launch --multi_gpu train.py --num_machines 2", false),
        ("", "accelerate launch --config_file two.json train.py", true),
        ("HF_HOME=hub", "uv run accelerate launch train.py", true),
        ("HF_HOME=hub", "accelerate launch --num_machines=1 train.py", false),
        ("HF_HOME=hub", "python3 train.py accelerate launch", false),
        ("", "deepspeed --hostfile hosts --no_ssh --node_rank 1 train.py", true),
        ("", "deepspeed --hostfile hosts --num_nodes 1 train.py", false),
        ("", "deepspeed -H hosts --include a:0,1 train.py", false),
        ("", "deepspeed -H hosts --exclude b train.py", false),
    ] {
        let line = format!("env HF_HOME=none {variables} @gputrace --dry-run -- {launcher}");
        let plan = sandbox.run(&line).succeeded().stdout;
        assert_eq!(plan.contains("folder host_"), has_twins, "{variables} {launcher}");
    }
    sandbox
        .attempt("--dry-run -- deepspeed -H hosts --exclude b:0 train.py")
        .exited(2)
        .said("deepspeed [ITS OPTIONS] --no_python --no_local_rank gputrace");
}
