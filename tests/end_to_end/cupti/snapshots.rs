//! The flight recorder: `--keep`, `snapshot` and `--snapshot-on`.

use std::thread::sleep;
use std::time::Duration;

use gputrace_tests::cuda::double::Double;
use gputrace_tests::{Sandbox, Server, oracles, wait_until};

use super::servers::{TICKS, assert_has_launches, double, serve, two_ranks};

#[test]
fn a_snapshot_has_the_kept_stretch_and_recording_goes_on() {
    let double = double();
    let mut server = serve(&double, TICKS, "--keep 1h");
    server.ask(30);
    double
        .gputrace("snapshot out")
        .without_warnings()
        .said("30 kernels")
        .said("saved in out/snapshot_1");
    server.finish().succeeded().without_warnings().said("400 kernels");
    assert_eq!(double.table("out/kernel_trace.csv").rows.len(), 400);
    assert!(!double.path("out/live_capture.gputrace").exists());
}

#[test]
fn what_is_older_than_the_kept_time_is_left_out() {
    let double = double();
    let mut server = serve(&double, TICKS, "--standby --keep 3s");
    double.gputrace("start out");
    server.ask(30);
    sleep(Duration::from_secs(3));
    server.ask(40);
    double.gputrace("stop out");
    assert_has_launches(&double, "out/window_1", 30..40);
}

fn bytes_in(sandbox: &Sandbox, folder: &str) -> u64 {
    let used = sandbox.run(&format!("du -sb {folder}")).stdout;
    used.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn markers_take_bounded_space_and_an_open_range_outlives_their_deletion() {
    let double = double();
    let source = r#"
        #include <nvtx3/nvToolsExt.h>
        #include <stdio.h>
        int main(void) {
          setlinebuf(stdout);
          nvtxRangePushA("oldest");
          for (puts("ready"); getchar() == '\n'; puts("done"))
            for (int i = 0; i < 500000; i++) nvtxRangePushA("a request"), nvtxRangePop();
        }"#;
    double.write("busy.c", source);
    double.compile("busy.c -o busy -ldl");
    let mut server =
        Server::start(double.command("@gputrace --standby --marker-trace -d out -- ./busy"));
    // Each round writes about 15 MB.
    server.ask("");
    wait_until(|| bytes_in(&double, "out") < 4 << 20);
    let live = double.run("grep -rl oldest out").succeeded().stdout;
    assert!(live.trim().ends_with(".deleted"), "{live}");

    double.gputrace("start out");
    server.ask("");
    double.gputrace("stop out").without_warnings().said("500,000 markers");
    wait_until(|| bytes_in(&double, "out/live_capture.gputrace") < 4 << 20);

    // Once the launcher is killed, nothing would delete further markers.
    server.kill();
    (0..2).for_each(|_| drop(server.ask("")));
    assert!(bytes_in(&double, "out/live_capture.gputrace") < 6 << 20);
}

/// Runs 60 steps of 6 ms, one of over a second, and 60 more.
fn hiccup(server: &mut Server, first: u64) {
    server.ask(first + 60);
    sleep(Duration::from_millis(1100));
    server.ask(first + 120);
}

#[test]
fn a_slow_step_triggers_one_snapshot_that_says_why() {
    let double = double();
    let mut server = serve(&double, TICKS, "--snapshot-on step:1s --snapshot-interval 0 --keep 1h");
    hiccup(&mut server, 0);
    server.wait_until_it_says("capture: out/snapshot_1/capture.gputrace");
    // The same step is seen again by the next checks, and must not count again.
    sleep(Duration::from_millis(2500));
    assert!(!double.path("out/snapshot_2").exists());
    let finished = double.gputrace("report out/snapshot_1 --format json");
    let trigger = oracles::summary(&double, "out/snapshot_1/summary.json")["trigger"].to_string();
    assert!(
        trigger.contains("a step of process") && trigger.contains("which is over 1.00 s"),
        "{trigger}"
    );
    finished.without_warnings();
    double.gputrace("report out/snapshot_1").printed("This snapshot was taken because a step");
}

#[test]
fn triggered_snapshots_are_limited_in_number_and_rate() {
    for limit in ["--max-snapshots 1 --snapshot-interval 0", "--snapshot-interval 1h"] {
        let double = double();
        let mut server = serve(&double, TICKS, &format!("--snapshot-on stall:700ms {limit}"));
        hiccup(&mut server, 0);
        server.wait_until_it_says("the GPU had finished no work of process");
        hiccup(&mut server, 120);
        server.finish().succeeded();
        assert!(double.path("out/snapshot_1/kernel_trace.csv").exists());
        assert!(!double.path("out/snapshot_2").exists(), "{limit}");
    }
}

#[test]
fn a_slow_range_is_judged_against_its_median() {
    let double = double();
    let source = r#"
        #include <nvtx3/nvToolsExt.h>
        #include <stdio.h>
        #include <unistd.h>
        int main(void) {
          for (int i = 0; i < 40; i++) {
            nvtxRangePushA("other"), usleep(i == 20 ? 1500000 : 0), nvtxRangePop();
            nvtxRangePushA("request"), usleep(i == 0 || i == 30 ? 1000000 : 10000), nvtxRangePop();
          }
        }"#;
    double.write("ranges.c", source);
    double.compile("ranges.c -o ranges -ldl");
    let finished = double.gputrace(
        "--marker-trace --snapshot-on range:request:50x --snapshot-interval 0 -- ./ranges",
    );
    assert_eq!(finished.stderr.matches("saving snapshot_").count(), 1, "{}", finished.stderr);
    finished.said("because the range `request` in process").said("times the median of");
    assert!(
        double.table("snapshot_1/marker_api_trace.csv").with("Function", "request").rows.len()
            >= 31
    );
}

#[test]
fn a_fault_triggers_a_snapshot() {
    let double = double();
    let finished = double.play("fault-0.trace", "--snapshot-on fault");
    finished.said("saving snapshot_1, because GPU code crashed").said("an illegal address");
    assert!(double.path("snapshot_1/kernel_trace.csv").exists());
}

#[test]
fn a_trigger_on_one_rank_saves_them_all_under_one_number() {
    let double = double();
    let mut ranks = two_ranks(&double, "--snapshot-on stall:2s --keep 1h");
    for rank in &mut ranks {
        rank.ask(20);
    }
    for rank in &ranks {
        rank.wait_until_it_says("capture: out/snapshot_1/rank_");
    }
    double
        .gputrace("report out/snapshot_1 --strict")
        .said("40 kernels")
        .printed("finished no work of rank");
    for finished in ranks.map(Server::finish) {
        finished.succeeded();
    }
    assert!(!double.path("out/snapshot_2").exists());
}

/// Starts a server that makes a range named `request` for each line of its input. The range lasts until the next line.
fn marker_server(double: &Double, flags: &str) -> Server {
    let source = r#"
        #include <nvtx3/nvToolsExt.h>
        #include <stdio.h>
        int main(void) {
          setlinebuf(stdout);
          for (nvtxRangePushA("request"), puts("ready"); getchar() == '\n'; puts("done")) nvtxRangePop(), nvtxRangePushA("request");
          nvtxRangePop();
        }"#;
    double.write("requests.c", source);
    double.compile("requests.c -o requests -ldl");
    Server::start(double.command(&format!("@gputrace --marker-trace {flags} -d out -- ./requests")))
}

#[test]
fn a_range_that_is_longer_than_the_kept_time_is_in_its_own_snapshot() {
    let double = double();
    let mut server =
        marker_server(&double, "--keep 200ms --snapshot-on range:request:1s range:reqest:1s");
    sleep(Duration::from_millis(1200));
    server.ask("");
    server.wait_until_it_says("capture: out/snapshot_1");
    assert!(
        double.table("out/snapshot_1/marker_api_trace.csv").rows[0].integer("Duration")
            > 1_000_000_000
    );
    server.finish().succeeded().said("saw no range named `reqest`");
}

#[test]
fn a_step_that_does_not_end_triggers_before_the_steps_before_it_are_deleted() {
    let double = double();
    let mut server = serve(&double, TICKS, "--keep 1s --snapshot-on step:4s");
    server.ask(60);
    server.wait_until_it_says("had ended for");
    server.finish().succeeded();
    assert!(!double.table("out/snapshot_1/kernel_trace.csv").rows.is_empty());
}

#[test]
fn the_markers_of_a_run_whose_gputrace_was_killed_are_kept_and_pointed_to() {
    let double = double();
    let mut server = marker_server(&double, "--keep 1h");
    server.ask("");
    server.kill();
    server.finish();
    double.attempt("stop out").exited(2).said("gputrace report out/live_capture.gputrace");
    double
        .gputrace("--standby -d out -- true")
        .said("is now in out/.gputrace-previous/live_capture.gputrace");
    double.gputrace("report out/.gputrace-previous -d again").said("2 markers");
}
