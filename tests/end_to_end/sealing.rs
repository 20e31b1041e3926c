//! A sealed capture that has lost some of its files is noticed, and one that was never sealed is still sound.

use std::fs;
use std::path::{Path, PathBuf};

use capture::{Damage, Host, Log};
use gputrace_tests::made_up::{self, MadeUp};
use gputrace_tests::{Finished, Sandbox};
use model::Span;
use proptest::prelude::*;
use proptest::sample::Index;

const ALTERED: &str = "of the capture went missing or changed after the run";

/// Writes 600 launches in six chunks, two to a segment, and a budget that allows them.
fn launches(sandbox: &Sandbox) -> MadeUp {
    let made = MadeUp::new(&sandbox.path("."), Host::default(), None, ["_Z1kv".to_owned()]);
    let made = made.with_segment_bytes(4000);
    for chunk in 0..6 {
        let launch = |id: u64| {
            let span = |delay| Span { start: 1000 * id + delay, end: 1000 * id + delay + 100 };
            [made_up::call(id, span(0)), made_up::kernel(id, span(200), 0, 1)]
        };
        made.write(&Vec::from_iter((1..=100).flat_map(|id| launch(100 * chunk + id))));
    }
    sandbox.write("budget.yaml", "total: {launches: 600}");
    made
}

/// A sandbox with a sealed capture, and the folder of its process.
fn sealed() -> (Sandbox, PathBuf) {
    let sandbox = Sandbox::default();
    let processes = launches(&sandbox).seal().processes(0, &mut Damage::default()).unwrap();
    (sandbox, processes[0].folder().to_owned())
}

/// Removes a file's last chunk, which leaves nothing half written.
fn cut_at_a_chunk_boundary(path: &Path) {
    let bytes = fs::read(path).unwrap();
    let next = |&at: &usize| {
        let length = u32::from_le_bytes(bytes[at + 4..at + 8].try_into().unwrap());
        Some(at + 16 + length as usize).filter(|&next| next < bytes.len())
    };
    let last_chunk = std::iter::successors(Some(0), next).last().unwrap();
    fs::write(path, &bytes[..last_chunk]).unwrap();
}

fn swap_with_the_first_segment(path: &Path) {
    fs::copy(path.with_file_name("records.000000"), path).unwrap();
}

#[test]
fn a_file_that_was_cut_emptied_replaced_or_removed_fails_every_gate() {
    let changes: [fn(&Path); 5] = [
        cut_at_a_chunk_boundary,
        swap_with_the_first_segment,
        |path| fs::write(path, "").unwrap(),
        |path| fs::remove_file(path).unwrap(),
        |path| fs::remove_dir_all(path.parent().unwrap()).unwrap(),
    ];
    for change in changes {
        for file in ["records.000001", "records.000002", "metadata"] {
            let (sandbox, process) = sealed();
            sandbox.gputrace("check --budget budget.yaml");
            change(&process.join(file));
            sandbox.attempt("check --budget budget.yaml").exited(2).said(ALTERED);
            sandbox.attempt("report . --strict").exited(125).said(ALTERED);
        }
    }
}

/// Spoils each file of the capture in turn, and then puts it back.
fn assert_no_gate_passes_after(sandbox: &Sandbox, spoil: impl Fn(&Path, &[u8])) {
    const GATES: [&str; 3] =
        ["report . --strict -d out -f none", "diff base.json .", "check --budget budget.yaml"];
    sandbox.write("budget.yaml", "total: {launches: 1000000}");
    sandbox.gputrace("report . --save-baseline base.json");
    let files = sandbox.run("find capture.gputrace -type f").succeeded().stdout;
    assert!(files.lines().count() >= 6, "{files}");
    for file in files.lines() {
        let path = sandbox.path(file);
        let content = fs::read(&path).unwrap();
        spoil(&path, &content);
        // An empty file cannot be cut.
        if fs::read(&path).ok().as_ref() != Some(&content) {
            for gate in GATES {
                let finished = sandbox.attempt(gate);
                assert!([2, 125].contains(&finished.status), "{file}, {gate}: {finished:?}");
            }
        }
        fs::write(path, content).unwrap();
    }
    GATES.iter().for_each(|gate| drop(sandbox.gputrace(gate)));
}

fn real_and_made_up() -> [Sandbox; 2] {
    [Sandbox::with_capture("sealed-training"), sealed().0]
}

#[test]
fn no_gate_passes_once_any_file_is_emptied_or_removed() {
    for sandbox in real_and_made_up() {
        assert_no_gate_passes_after(&sandbox, |path, _| fs::write(path, "").unwrap());
        assert_no_gate_passes_after(&sandbox, |path, _| fs::remove_file(path).unwrap());
    }
}

proptest! {
    #![proptest_config(crate::damage::seeded(4))]

    #[test]
    fn no_gate_passes_once_any_file_is_cut(at: Index) {
        for sandbox in real_and_made_up() {
            assert_no_gate_passes_after(&sandbox, |path, content| {
                fs::write(path, &content[..at.index(content.len().max(1))]).unwrap();
            });
        }
    }
}

#[test]
fn a_named_pipe_in_place_of_a_file_does_not_block_a_report() {
    let (sandbox, process) = sealed();
    for path in [
        process.join("records.000001"),
        process.join("metadata"),
        sandbox.path("capture.gputrace/manifest.json"),
    ] {
        fs::remove_file(&path).unwrap();
        Finished::of(sandbox.command("mkfifo").arg(path)).succeeded();
        let finished = sandbox.run("timeout 60 @gputrace report . --strict");
        assert!([2, 125].contains(&finished.status), "{finished:?}");
    }
}

#[test]
fn a_run_seals_its_processes() {
    let sandbox = Sandbox::default();
    sandbox.gputrace("--marker-trace -f none -- @markers many 1000");
    sandbox.gputrace("report . --strict").said("recorded 4,000 markers");
    let pattern = sandbox.path("capture.gputrace/run_*/*/markers.000000");
    let markers = glob::glob(pattern.to_str().unwrap()).unwrap().next().unwrap().unwrap();
    cut_at_a_chunk_boundary(&markers);
    sandbox.gputrace("report .").said(ALTERED);
    assert!(sandbox.read("incomplete.csv").contains(ALTERED));
}

#[test]
fn a_process_that_was_never_sealed_is_not_damaged() {
    let sandbox = Sandbox::default();
    drop(launches(&sandbox));
    sandbox.gputrace("report . --strict").without_warnings().said("recorded 600 kernels");
    sandbox.gputrace("check --budget budget.yaml");
}

#[test]
fn a_segment_that_was_deleted_on_purpose_is_no_loss() {
    let (sandbox, process) = sealed();
    capture::delete_segments_before(&process, Log::Records, 1, &[]).unwrap();
    let finished = sandbox.gputrace("report . --strict").without_warnings();
    finished.said("recorded 400 kernels").said("1 old segment had been deleted on purpose");
    // The budget is for the whole run, and the rest of it would always be within it.
    sandbox.attempt("check --budget budget.yaml").exited(2).said("only the later part of the run");
}

#[test]
fn a_segment_that_the_seal_does_not_list_is_not_read() {
    let (sandbox, process) = sealed();
    swap_with_the_first_segment(&process.join("records.000003"));
    sandbox.attempt("report . --strict").exited(125).said(ALTERED).said("recorded 600 kernels");
}

#[test]
fn a_process_that_has_lost_its_name_is_not_filtered_out_silently() {
    let (sandbox, process) = sealed();
    fs::remove_file(process.join("metadata")).unwrap();
    sandbox.attempt("report . --strict --processes python").exited(125).said(ALTERED);
}

#[test]
fn a_copy_that_has_lost_its_empty_folders_still_says_that_recording_stopped() {
    let sandbox = Sandbox::default();
    sandbox.gputrace("--marker-trace --max-size 8K -f none -- @markers many 10000");
    sandbox.run("find . -type d -empty -delete").succeeded();
    sandbox.gputrace("report .").said("stopped recording at --max-size");
}

#[test]
fn values_from_a_later_release_do_not_make_a_manifest_damaged() {
    let with = |field: &'static str, value: serde_json::Value| {
        let (sandbox, _) = sealed();
        sandbox.edit("capture.gputrace/manifest.json", |manifest| {
            *manifest["runs"][0].pointer_mut(field).unwrap() = value;
        });
        sandbox
    };
    let sandbox = with("/request/domains", ["kernel", "runtime_api", "dreams"].into());
    let finished = sandbox.gputrace("report . --strict").without_warnings();
    finished.said("recorded 600 kernels").said("also traced \"dreams\"");

    let sandbox = with("/output", serde_json::json!({ "formats": ["json", "hologram"] }));
    sandbox.gputrace("report . --strict").said("\"hologram\"").said("results.json");

    // Without knowing how the program ended, gputrace can report the run but cannot vouch for it.
    let sandbox = with("/outcome", "vanished".into());
    let finished = sandbox.gputrace("report .").said("recorded 600 kernels").said("\"vanished\"");
    assert!(!finished.stderr.contains("was killed"), "{}", finished.stderr);
    sandbox.attempt("check --budget budget.yaml").exited(2).said("only a newer gputrace");
}
