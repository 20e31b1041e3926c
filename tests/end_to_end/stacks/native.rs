//! Native stacks, against glibc's unwinder and GNU `addr2line`.

use gputrace_tests::{Finished, Sandbox};

use super::{run, stacks_of_kernels, with_hip};

const PROFILE: &str = "--rocm-root rocm -f csv json -- ./app";

fn with_program(flags: &str) -> Sandbox {
    let sandbox = with_hip();
    sandbox.write("app.cpp", include_str!("../../programs/native_stacks.cpp"));
    run(
        &sandbox,
        &format!("c++ -O2 -fomit-frame-pointer {flags} app.cpp ./libamdhip64.so -pthread -o app"),
    );
    sandbox
}

/// Each `file:line` behind some addresses, from the outermost in, with those of inlined functions.
fn addr2line(sandbox: &Sandbox, addresses: &str) -> Vec<String> {
    let printed = run(sandbox, &format!("addr2line --inlines --exe=app {addresses}")).stdout;
    let places = printed.lines().rev().map(|line| line.split(" (discriminator").next().unwrap());
    places.filter(|place| !place.starts_with("??")).map(String::from).collect()
}

#[test]
fn lines_equal_addr2lines_in_optimised_code() {
    let sandbox = with_program("-gdwarf-4");
    let printed = sandbox.gputrace(PROFILE).without_warnings().stdout;
    let recorded = stacks_of_kernels(&sandbox);
    assert!(recorded.len() >= 9 && recorded.len() == printed.lines().count());
    for (launch, addresses) in printed.lines().map(|line| line.split_once(' ').unwrap()) {
        let frames = recorded[&launch.parse().unwrap()].iter();
        let with_lines = frames.filter(|frame| frame["line"].is_u64());
        let mut places = Vec::from_iter(
            with_lines
                .map(|frame| format!("{}:{}", frame["file"].as_str().unwrap(), frame["line"])),
        );
        // The C library has lines too, on a machine that has its debug information.
        places.retain(|place| place.starts_with('/'));
        assert!(places.pop().unwrap().ends_with("app.cpp:27"));
        assert_eq!(places, addr2line(&sandbox, addresses), "launch {launch}");
    }
}

#[test]
fn a_capture_keeps_its_lines_after_the_program_is_gone() {
    let sandbox = with_program("-g");
    sandbox.gputrace(PROFILE);
    run(&sandbox, "rm app app.cpp");
    sandbox.gputrace("report . -d later --stats");
    let row = sandbox.table("later/source_stats.csv").only("Line", "27");
    assert_eq!(row.cells("Function LibraryFunction"), "launch hipLaunchKernel");
    assert_eq!(row.text("Text"), "hipLaunchKernel(launches + 1);");
}

#[test]
fn without_debug_information_only_what_is_known_is_shown() {
    let sandbox = with_program("-g");
    run(&sandbox, "objcopy --only-keep-debug app app.debug");
    let lines_after = |change: &str| {
        run(&sandbox, change);
        let finished = sandbox.gputrace(PROFILE);
        (sandbox.table("source_stats.csv").cells("Line Function"), finished)
    };
    let (lines, finished) = lines_after("strip --strip-debug app");
    assert_eq!(lines, [" launch"]);
    finished.said("build it with -g");
    assert_eq!(lines_after("strip app").0, [" "]);
    assert_eq!(lines_after("objcopy --add-gnu-debuglink=app.debug app").0, ["27 launch"]);
}

#[test]
fn a_program_that_was_rebuilt_meanwhile_gets_no_lines_rather_than_wrong_ones() {
    let sandbox = with_program("-g");
    run(&sandbox, "c++ -O0 -g app.cpp ./libamdhip64.so -pthread -o rebuilt");
    let mut gputrace = sandbox.command("@gputrace --rocm-root rocm -- sh -c");
    Finished::of(gputrace.arg("./app; mv rebuilt app")).succeeded();
    assert_eq!(sandbox.table("source_stats.csv").cells("File Line"), ["(library code) "]);
}
