//! What is refused, with which status, before the program starts.

use gputrace_tests::{Finished, Sandbox};

#[test]
fn bad_flags_files_and_counters_give_status_2() {
    let sandbox = Sandbox::default();
    sandbox.write("broken.json", "{\n  \"metrics\": [ oops ]\n}");
    sandbox.write("typo.txt", "pmc: GRBM_COUNT\npmc: SQ_WAVE\npmc: FETCH_SISE\n");
    for (flags, message) in [
        ("--kernal-trace", "--kernel-trace"),
        ("--kernel-trace ./app", "put `--` before it"),
        ("-f xml", "`xml` is not a format"),
        ("-i missing.yaml", "cannot read the input file missing.yaml"),
        ("-i .", "cannot read the input file ."),
        ("-i broken.json", "broken.json:2:16: malformed JSON"),
        ("-i typo.txt", "typo.txt:2:1: unknown counter `SQ_WAVE`. Nearest: SQ_WAVES"),
        ("-i typo.txt", "typo.txt:3:1: unknown counter `FETCH_SISE`. Nearest: FETCH_SIZE"),
        ("-d typo.txt", "cannot write to the output folder typo.txt: it is not a folder"),
        ("-o typo.txt/name", "typo.txt: it is not a folder"),
        ("-d /proc/nowhere", "cannot write to the output folder /proc/nowhere"),
    ] {
        sandbox.attempt(&format!("{flags} -- touch started")).exited(2).said(message);
        assert_eq!(sandbox.list("."), ["broken.json", "typo.txt"], "{flags}");
    }
    sandbox.attempt("--stats").exited(2).said("no program to run");
}

#[test]
fn a_program_that_cannot_run_gives_126_or_127() {
    let sandbox = Sandbox::default();
    sandbox.write("mine.sh", "true");
    sandbox.attempt("-- ./missing").exited(127).said("cannot run ./missing: no such program");
    sandbox.attempt("-- mine.sh").exited(127).said("write ./mine.sh");
    sandbox.attempt("-- ./mine.sh").exited(126).said("chmod +x ./mine.sh");
    sandbox.attempt("-- /tmp").exited(126).said("it is a folder");
    assert_eq!(sandbox.list("."), ["mine.sh"]);
}

#[test]
fn counters_need_a_gpu() {
    let sandbox = Sandbox::default();
    sandbox.write("input.json", include_str!("../inputs/counters.json"));
    let mut command = sandbox.command("@gputrace -i input.json -- touch started");
    Finished::of(command.env("CUDA_VISIBLE_DEVICES", ""))
        .exited(2)
        .said("input.json:4:42: a stray `;`")
        .said("counters cannot be collected");
    assert_eq!(sandbox.list("."), ["input.json"]);
}

#[test]
fn tracing_needs_no_gpu_for_the_program_to_run() {
    let sandbox = Sandbox::default();
    let finished = Finished::of(
        sandbox.command("@gputrace --sys-trace -- @vector-ops").env("CUDA_VISIBLE_DEVICES", ""),
    )
    .succeeded();
    assert!(finished.stdout.contains("only the CPU's half ran"));
    assert_eq!(sandbox.table("marker_api_trace.csv").rows.len(), 4);
    if !std::path::Path::new("/dev/nvidiactl").exists() {
        finished.said("no GPU was found").said("Install the driver");
    }
}

#[test]
fn report_says_what_is_wrong_with_its_path() {
    let sandbox = Sandbox::default();
    sandbox.attempt("report missing").exited(2).said("cannot read missing");
    sandbox.attempt("report .").exited(2).said("holds no capture.gputrace");
    sandbox.gputrace("--marker-trace -- true");
    let manifest = sandbox.read("capture.gputrace/manifest.json");
    sandbox.write(
        "capture.gputrace/manifest.json",
        manifest.replace("\"format_version\": 2", "\"format_version\": 99"),
    );
    sandbox.attempt("report .").exited(2).said("has capture format 99");
    sandbox.write(
        "capture.gputrace/manifest.json",
        manifest.replace("\"folder\": \"\"", "\"folder\": \"../up\""),
    );
    sandbox.attempt("report .").exited(2).said("leads out of the output folder");
}

#[test]
fn an_answer_that_cannot_be_printed_is_no_success() {
    let sandbox = Sandbox::with_capture("mixed");
    for (arguments, status) in
        [("diff . . --format json", 2), ("report . --stats", 125), ("man", 125)]
    {
        let mut command = sandbox.command(&format!("@gputrace {arguments}"));
        Finished::of(command.stdout(std::fs::File::create("/dev/full").unwrap()))
            .exited(status)
            .said("cannot write to standard output");
    }
}

#[test]
fn a_list_flag_that_swallows_the_program_gets_a_hint() {
    for arguments in ["-f csv ./app", "-P 0:1:1 ./app", "-f csv python train.py --epochs 2"] {
        Sandbox::default().attempt(arguments).exited(2).said("put `--` before it");
    }
}
