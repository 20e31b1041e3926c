//! Which files a run and a report make, replace and keep.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use gputrace_tests::{Finished, Sandbox};

#[test]
fn report_makes_what_the_run_would_have() {
    let sandbox = Sandbox::default();
    sandbox.gputrace("--marker-trace --stats -d out -o sub/name -- @markers every-form");
    let files = [
        "name_agent_info.csv",
        "name_domain_stats.csv",
        "name_marker_api_stats.csv",
        "name_marker_api_trace.csv",
    ];
    assert_eq!(sandbox.list("out/sub"), files);
    assert!(sandbox.gputrace("report -d again -f csv out").stdout.contains("MARKER_API"));
    for file in files {
        assert_eq!(
            sandbox.read(&format!("again/sub/{file}")),
            sandbox.read(&format!("out/sub/{file}"))
        );
    }
}

#[test]
fn format_none_writes_only_the_capture() {
    let sandbox = Sandbox::default();
    sandbox.gputrace("--marker-trace -f none -- @markers many 2");
    assert_eq!(sandbox.list("."), ["capture.gputrace"]);
    sandbox.gputrace("report --stats capture.gputrace");
    assert_eq!(sandbox.table("marker_api_stats.csv").total("Calls"), 8);
}

#[test]
fn no_file_of_an_earlier_run_passes_for_a_new_ones() {
    let sandbox = Sandbox::default();
    sandbox.write("two.yaml", "jobs: [{marker_trace: true}, {marker_trace: true}]");
    sandbox.write("marker_api_trace.csv", "not ours");
    sandbox.gputrace("-i two.yaml -- @markers many 1");
    sandbox.gputrace("report . --stats");
    sandbox.write("pass_2/notes", "mine");

    sandbox
        .gputrace("--marker-trace -- @markers many 2")
        .said("was kept as marker_api_trace.csv.1.bak");
    assert!(!sandbox.path("pass_1").exists());
    assert_eq!(sandbox.list("pass_2"), ["notes"]);
    assert_eq!(sandbox.read("marker_api_trace.csv.1.bak"), "not ours");
    sandbox.gputrace("report .gputrace-previous -d earlier");
    assert_eq!(sandbox.table("earlier/pass_2/marker_api_trace.csv").rows.len(), 4);
}

#[test]
fn runs_with_different_names_share_a_folder() {
    let sandbox = Sandbox::default();
    sandbox.gputrace("--marker-trace -o a -- @markers many 1");
    sandbox.gputrace("--marker-trace -o b -- @markers many 2");
    assert_eq!(
        ["a", "b"].map(|name| sandbox.table(&format!("{name}_marker_api_trace.csv")).rows.len()),
        [4, 8]
    );
    sandbox.attempt("report .").exited(2).said("a_capture.gputrace, b_capture.gputrace");
}

#[test]
fn a_run_that_finds_another_takes_a_suffixed_folder() {
    let sandbox = Sandbox::default();
    let mut first = sandbox.command("@gputrace --marker-trace -d out -- sh -c");
    let mut first = first
        .arg("echo ready; cat")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    BufReader::new(first.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    sandbox.gputrace("--marker-trace -d out -- @markers many 1").said("this one writes to out-2");
    assert!(first.wait().unwrap().success());
    assert_eq!(sandbox.list("out"), ["capture.gputrace"]);
}

#[test]
fn a_failed_run_stops_the_rest_and_keeps_its_outputs() {
    let sandbox = Sandbox::default();
    sandbox.write("two.yaml", "jobs: [{marker_trace: true}, {marker_trace: true}]");
    sandbox
        .attempt("-i two.yaml -- @markers killed 1")
        .exited(137)
        .said("the remaining 1 run did not start");
    assert_eq!(sandbox.list("."), ["capture.gputrace", "pass_1", "two.yaml"]);
}

#[test]
fn files_follow_the_umask() {
    let sandbox = Sandbox::default();
    let [gputrace, markers] = ["gputrace", "markers"].map(gputrace_tests::program);
    Finished::of(
        sandbox
            .command("sh -c")
            .arg(format!("umask 027; {gputrace} --marker-trace -- {markers} many 1")),
    )
    .succeeded();
    assert_eq!(
        sandbox.path("marker_api_trace.csv").metadata().unwrap().permissions().mode() & 0o777,
        0o640
    );
}

#[test]
fn an_edited_output_and_the_last_good_capture_are_kept() {
    let sandbox = Sandbox::default();
    sandbox.gputrace("--marker-trace -- @markers many 1");
    sandbox.write("marker_api_trace.csv", sandbox.read("marker_api_trace.csv") + "my note\n");
    Finished::of(sandbox.command("sh -c").arg("echo '#!/nowhere' > script; chmod +x script"))
        .succeeded();
    for _ in 0..2 {
        sandbox.attempt("--marker-trace -- ./script").exited(127);
    }
    assert!(sandbox.read("marker_api_trace.csv").ends_with("my note\n"));
    sandbox.gputrace("report .gputrace-previous").said("recorded 4 markers");
}

#[test]
fn a_process_left_by_one_run_cannot_write_into_the_next() {
    let sandbox = Sandbox::default();
    let earlier = sandbox.gputrace("--marker-trace -- printenv GPUTRACE_RUN").stdout;
    sandbox
        .gputrace(&format!("--marker-trace -- env GPUTRACE_RUN={} @markers many 1", earlier.trim()))
        .said("recorded nothing");
}

#[test]
fn what_a_killed_export_left_is_removed_by_the_next() {
    let sandbox = Sandbox::default();
    sandbox.gputrace("--marker-trace -f none -- @markers many 20000");
    let has_part = || sandbox.list(".").iter().any(|name| name.starts_with(".gputrace-part-"));
    let mut report = sandbox.command("@gputrace report . -f rocpd").spawn().unwrap();
    while !has_part() {
        assert_eq!(report.try_wait().unwrap(), None);
    }
    report.kill().and_then(|()| report.wait()).unwrap();
    assert!(has_part());
    sandbox.gputrace("report . -f csv");
    assert!(!has_part());
}

#[test]
fn a_report_with_no_files_still_has_its_folder_to_sort_in() {
    let sandbox = Sandbox::with_capture("mixed");
    sandbox.gputrace("report . -d new -f none --stats").printed("divide_kernel");
    assert!(sandbox.list("new").is_empty() && sandbox.path("new").is_dir());
}
