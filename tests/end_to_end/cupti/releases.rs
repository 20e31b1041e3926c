//! Each release of CUPTI, and choosing among several.

use gputrace_tests::cuda::double::Double;
use gputrace_tests::cuda::{CudaHost, main_commands, tracing, waves};
use gputrace_tests::{Finished, Sandbox, oracles};

#[test]
fn every_release_traces() {
    for release in ["12.1", "12.4", "12.6", "12.8", "13.0", "13.2", "13.5"] {
        println!("CUPTI {release}");
        main_commands::check_tracing(&Double::of_release(release));
    }
}

#[test]
fn the_oldest_and_the_newest_records_are_read_alike() {
    tracing::check_mixed(&Double::of_release("12.1"));
    tracing::check_mixed(&Double::of_release("13.5"));
}

#[test]
fn every_release_of_13_counts() {
    for release in ["13.0", "13.2", "13.5"] {
        println!("CUPTI {release}");
        main_commands::check_counters(&Double::of_release(release));
    }
}

#[test]
fn a_release_that_gives_no_counters_is_refused_and_one_that_does_is_named() {
    for release in ["12.4", "12.8"] {
        let double = Double::of_release(release);
        let finished = double.profile("--pmc SQ_WAVES", "vector-ops").exited(2);
        let finished = finished
            .said(&format!("CUPTI {release} at"))
            .said("no counters with a driver for CUDA 13.0");
        assert_eq!(finished.said("pip install 'nvidia-cuda-cupti==13.0.*'").stdout, "");

        let named = double.install(release, "named");
        let working = double.install("13.0", "cupti/lib");
        let finished = double.profile(&format!("--pmc SQ_WAVES --cupti {named}"), "vector-ops");
        finished.exited(2).said(&format!("This one gives them: --cupti {working}"));
    }
}

#[test]
fn the_programs_own_copy_traces_and_one_that_fits_the_driver_counts() {
    let double = Double::usual();
    let own = double.install("12.8", "own");
    double.compile(&format!(
        "player.c -Wl,--no-as-needed,-rpath,{} {own} -o player",
        double.path("own").display()
    ));
    let version_used = |flags: &str| {
        double.profile_whole(&format!("{flags} -f csv json"), "vector-ops");
        oracles::results(&double, "results.json")["metadata"]["libraries"][0]["version"].clone()
    };
    assert_eq!(version_used("--kernel-trace"), "12.8");
    assert_eq!(version_used("--pmc SQ_WAVES"), "13.0");
    assert_eq!(waves(&double.table("counter_collection.csv")).len(), 16);
}

/// This test uses the real CUPTI libraries, and not the double.
#[test]
fn with_no_driver_a_release_that_would_crash_is_passed_over() {
    let sandbox = Sandbox::default();
    let run = |sites: &[&str], arguments: &str| {
        let mut command = sandbox.command(&format!("@gputrace {arguments}"));
        Finished::of(command.env(
            "PYTHONPATH",
            std::env::join_paths(sites.iter().map(|site| oracles::wheels(site))).unwrap(),
        ))
    };
    const LIST: &str = "-L ^ipc$ --chip GH100";
    run(&["13.2", "newest", "current"], LIST).succeeded().printed("ipc");
    run(&["13.2", "newest", "current"], "doctor").printed("ok CUPTI 13.0 at");
    for alone in ["13.2", "newest"] {
        let folder = oracles::wheels(alone).join("nvidia/cu13/lib");
        let finished = run(&[], &format!("{LIST} --cupti {}", folder.display()));
        finished.exited(2).said("cannot run without the NVIDIA driver. CUPTI 13.0 can");
    }
}
