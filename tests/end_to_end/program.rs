//! The program behaves as it does alone.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use gputrace_tests::{Finished, Sandbox};

#[test]
fn it_keeps_its_input_output_arguments_and_status() {
    let sandbox = Sandbox::default();
    sandbox.write("input", "typed\n");
    let mut command = sandbox.command("@gputrace --marker-trace -- sh -c");
    command.args([
        r#"cat; printf '[%s]' "$@"; exit 7"#,
        "sh",
        "two words",
        "--stats",
        "no",
        "--",
        "",
    ]);
    let finished =
        Finished::of(command.stdin(std::fs::File::open(sandbox.path("input")).unwrap())).exited(7);
    assert_eq!(
        finished.said("made no NVTX or ROCTx marker").stdout,
        "typed\n[two words][--stats][no][--][]"
    );
}

#[test]
fn its_own_preload_is_kept_and_no_thread_or_file_is_added() {
    let sandbox = Sandbox::default();
    let mut command = sandbox.command("@gputrace --sys-trace -- sh -c");
    command.arg("echo $LD_PRELOAD; grep -c libgputrace /proc/$$/maps; ls /proc/$$/task | wc -l");
    let stdout = Finished::of(command.env("LD_PRELOAD", "libm.so.6")).succeeded().stdout;
    let [preload, mappings, threads] = stdout.lines().collect::<Vec<_>>()[..] else {
        panic!("{stdout}")
    };
    assert!(preload.starts_with("libm.so.6:/") && mappings != "0" && threads == "1", "{stdout}");
    assert_eq!(
        sandbox.list(&format!("capture.gputrace/{}", sandbox.list("capture.gputrace")[1])),
        ["request.json"]
    );
}

#[test]
fn a_signal_sent_to_gputrace_reaches_it_and_outputs_are_written() {
    let sandbox = Sandbox::default();
    let mut command = sandbox.command("@gputrace --marker-trace -- sh -c");
    command
        .arg(format!("{} many 1; echo ready; exec sleep 60", gputrace_tests::program("markers")));
    let mut gputrace = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    BufReader::new(gputrace.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    Finished::of(sandbox.command("sh -c").arg(format!("kill -TERM {}", gputrace.id()))).succeeded();
    assert_eq!(gputrace.wait().unwrap().code(), Some(128 + 15));
    assert_eq!(sandbox.table("marker_api_trace.csv").rows.len(), 4);
}

#[test]
fn a_cache_folder_that_the_loader_cannot_use_is_passed_over() {
    let sandbox = Sandbox::default();
    let mut command = sandbox.command("@gputrace --marker-trace -- @markers many 1");
    Finished::of(
        command.env("XDG_CACHE_HOME", sandbox.path("with space")).env("TMPDIR", sandbox.path("")),
    )
    .succeeded()
    .said("recorded 4 markers");
}

#[test]
fn a_cache_folder_that_others_can_change_is_passed_over() {
    let sandbox = Sandbox::default();
    let script =
        "mkdir -p open/gputrace linked own; chmod 777 open/gputrace; ln -s ../own linked/gputrace";
    Finished::of(sandbox.command("sh -c").arg(script)).succeeded();
    for (cache, is_used) in [("open", false), ("linked", false), ("own", true)] {
        let mut command = sandbox.command("@gputrace --marker-trace -- printenv LD_PRELOAD");
        command.env("XDG_CACHE_HOME", sandbox.path(cache)).env("TMPDIR", sandbox.path(""));
        let injector = Finished::of(&mut command).succeeded().stdout;
        assert_eq!(injector.contains(&format!("/{cache}/")), is_used, "{injector}");
    }
}

#[test]
fn it_inherits_the_signals_that_are_ignored() {
    let sandbox = Sandbox::default();
    for setting in ["--ignore-signal=PIPE,CHLD,HUP", "--default-signal"] {
        let [alone, traced] = ["", "@gputrace --marker-trace --"].map(|profiler| {
            sandbox
                .run(&format!("env {setting} {profiler} grep SigIgn /proc/self/status"))
                .succeeded()
                .stdout
        });
        assert_eq!(alone, traced);
    }
}

#[test]
fn secrets_stay_out_of_the_capture_and_the_outputs() {
    let markers = gputrace_tests::program("markers");
    let words = [
        "--api-key hunter2",
        "PGPASSWORD=hunter2",
        "--accessToken=hunter2",
        "--env=HF_TOKEN=hunter2",
        "postgres://me:hunter2@host/db",
        "-H 'Authorization: Bearer hunter2'",
        r#"'{"password": "hunter2"}'"#,
    ];
    let sandbox = Sandbox::default();
    let mut command =
        sandbox.command("@gputrace --marker-trace -f csv json --output-config -- sh -c");
    command.arg(format!("{markers} many 1 --visible {}", words.join(" ")));
    Finished::of(command.env("SECRET", "hunter2")).succeeded();
    // The JSON has the process's own command, which is compressed in the capture.
    for file in ["capture.gputrace/manifest.json", "results.json", "config.json"] {
        let text = sandbox.read(file);
        assert!(text.contains("--visible") && !text.contains("hunter2"), "{text}");
    }
}

#[test]
fn hidden_arguments_are_stored_nowhere() {
    let sandbox = Sandbox::default();
    sandbox.gputrace("--marker-trace --hide-arguments -f json -- @markers many 1 patient-4711");
    for file in ["capture.gputrace/manifest.json", "results.json"] {
        let text = sandbox.read(file);
        assert!(text.contains("\"markers\"") && !text.contains("patient-4711"), "{text}");
    }
}

#[test]
fn a_limit_on_file_size_stops_the_recording_and_not_the_program() {
    let sandbox = Sandbox::default();
    let mut command = sandbox.command("@gputrace --marker-trace -- sh -c");
    command.arg(format!(
        "ulimit -f 100; {} many 20000 && echo unharmed",
        gputrace_tests::program("markers")
    ));
    assert_eq!(Finished::of(&mut command).exited(125).said("ulimit -f").stdout, "unharmed\n");
    sandbox.gputrace("report .").said("1 process stopped recording");
}

#[test]
fn every_run_gets_the_same_input() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "runs.yaml",
        "jobs: [{marker_trace: true}, {marker_trace: true}, {marker_trace: true}]",
    );
    sandbox.write("lines", (1..=50_000).map(|number| format!("{number}\n")).collect::<String>());
    // The first run reads only the beginning.
    sandbox.write(
        "reader.sh",
        "if [ -e ran ]; then head -n 50000 | cksum; else touch ran; head -n 1; fi",
    );
    let gputrace = format!("{} -i runs.yaml -- sh reader.sh", gputrace_tests::program("gputrace"));
    let shell = |line: String| Finished::of(sandbox.command("sh -c").arg(line)).succeeded().stdout;
    let sum = shell("cksum < lines".into());
    for line in [
        format!("{gputrace} < lines"),
        format!("cat lines | {gputrace}"),
        format!("(cat lines; yes) | {gputrace}"),
    ] {
        assert_eq!(shell(format!("rm -f ran; {line}")), format!("1\n{sum}{sum}"), "{line}");
    }
}

#[test]
fn an_interrupted_run_stops_the_rest_even_if_it_ends_well() {
    let sandbox = Sandbox::default();
    sandbox.write("runs.yaml", "jobs: [{marker_trace: true}, {marker_trace: true}]");
    let mut command = sandbox.command("@gputrace -i runs.yaml -- sh -c");
    command.arg("trap 'echo caught; exit 0' TERM; (kill -TERM $PPID; true); for i in $(seq 600); do sleep 0.1; done");
    assert_eq!(
        Finished::of(&mut command).exited(128 + 15).said("run 1 was interrupted").stdout,
        "caught\n"
    );
}
