//! `--attach`, through the real ptrace, on a program that gputrace did not start.
#![cfg(target_arch = "x86_64")]

use gputrace_tests::cuda::double::Double;
use gputrace_tests::{Server, wait_until};

use super::servers::{TICKS, assert_has_launches, double};

fn unprofiled_server(double: &Double) -> Server {
    Server::start(double.command_playing(TICKS, "./server"))
}

/// Returns gputrace once it is recording.
fn attach(double: &Double, pid: u32, flags: &str) -> Server {
    let attached = Server::spawn(double.command(&format!("@gputrace --attach {pid} {flags}")));
    attached.wait_until_it_says("attached to");
    attached
}

#[test]
fn attaching_again_and_again_records_each_stretch_and_harms_nothing() {
    let double = double();
    let mut server = unprofiled_server(&double);
    for (round, flags) in (0..).zip(["", "--kernel-trace", "--sys-trace", "", "--stacks=no"]) {
        let first = 60 * round + 20;
        server.ask(first);
        let mut attached = attach(&double, server.pid(), &format!("-d out{round} {flags}"));
        server.ask(first + 30);
        attached.send("");
        attached
            .finish()
            .succeeded()
            .without_warnings()
            .said("30 kernels")
            .said("gives no markers");
        assert_has_launches(&double, &format!("out{round}"), first..first + 30);
        assert!(!double.path(format!("out{round}/live_capture.gputrace")).exists());
        wait_until(|| server.ask("state") == "off");
    }
    double.gputrace("report out3 --strict").printed("server.c:");
    let finished = server.finish().succeeded();
    assert_eq!(finished.stderr, "");
}

#[test]
fn an_attachment_ends_after_its_duration_by_stop_or_with_the_process() {
    let double = double();
    let mut server = unprofiled_server(&double);
    let pid = server.pid();
    double
        .gputrace(&format!("-p {pid} --attach-duration-msec 100 -d timed"))
        .said("nothing was recorded in this window");

    let attached = attach(&double, pid, "-d stopped");
    double
        .attempt(&format!("--pid {pid} -d second"))
        .exited(2)
        .said("another gputrace is recording it");
    server.ask(20);
    double.gputrace(&format!("stop {pid}")).said("20 kernels");
    attached.finish().succeeded();

    let attached = attach(&double, pid, "-d ended");
    server.finish().succeeded();
    attached.finish().succeeded().without_warnings().said("the process has ended");
    assert_has_launches(&double, "ended", 20..400);
}

#[test]
fn if_gputrace_dies_the_process_runs_on_and_stops_recording() {
    let double = double();
    let mut server = unprofiled_server(&double);
    let mut attached = attach(&double, server.pid(), "-d killed");
    assert_eq!(server.ask("state"), "on");
    attached.kill();
    wait_until(|| server.ask("state") == "off");
    server.ask(20);

    let attached = attach(&double, server.pid(), "-d next");
    server.finish().succeeded();
    attached.finish().succeeded();
    assert_has_launches(&double, "next", 20..400);
}

#[test]
fn children_are_attached_to_unless_that_is_switched_off() {
    let double = double();
    let mut shell = double.command_playing(TICKS, "sh -c");
    shell.arg("./server; true");
    let server = Server::start(shell);
    double
        .attempt(&format!("--attach {} --attach-children=no", server.pid()))
        .exited(2)
        .said("has loaded neither CUDA nor ROCm");
    let attached = attach(&double, server.pid(), "");
    server.finish().succeeded();
    attached.finish().succeeded().said("400 kernels");
}

#[test]
fn a_process_with_no_safe_thread_is_refused_and_left_alone() {
    let double = Double::usual();
    double.attempt("--attach 4194304").exited(2).said("there is no process 4194304");
    // Its only thread waits inside a library's constructor, and so holds the loader's lock.
    let library = r#"#include <stdio.h>
        __attribute__((constructor)) static void wait(void) { puts("loading"), fflush(stdout), getchar(); }"#;
    double.write("slow.c", library);
    double.compile("-shared -fPIC slow.c -o libslow.so");
    let program = r#"#include <dlfcn.h>
        const char *cupti_state(void);
        int main(void) { return !cupti_state() || !dlopen("./libslow.so", RTLD_NOW); }"#;
    double.write("loader.c", program);
    double.compile("loader.c -o loader -ldl -pthread");
    let server = Server::start(double.command_playing(TICKS, "./loader"));
    double
        .attempt(&format!("--attach {} -d out", server.pid()))
        .exited(2)
        .said("none of its threads is waiting");
    assert!(double.list("out").is_empty());
    double.write("job.yaml", "jobs: [{kernel_trace: true}]");
    double
        .attempt(&format!("--attach {} -i job.yaml --live-file job.yaml", server.pid()))
        .exited(2)
        .said("would be overwritten");
    server.finish().succeeded();
}

#[test]
fn an_amd_process_that_has_not_allowed_it_is_told_how_to() {
    let double = Double::usual();
    double.write("empty.c", "void hsa_init(void) {}");
    double.run("cc -shared -fPIC empty.c -o libhsa-runtime64.so.1").succeeded();
    let mut shell = double.command("sh -c");
    shell.arg("echo ready; read line").env("LD_PRELOAD", double.path("libhsa-runtime64.so.1"));
    let server = Server::start(shell);
    double.attempt(&format!("--attach {}", server.pid())).exited(2).said("ROCP_TOOL_ATTACH=1");
}
