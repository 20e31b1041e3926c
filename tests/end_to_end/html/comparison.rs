//! `gputrace diff --format html`.

use gputrace_tests::Sandbox;
use gputrace_tests::oracles::browser;

use super::assert_has;

#[test]
fn two_runs_stand_side_by_side_over_a_differential_flame_graph() {
    let sandbox = Sandbox::default();
    sandbox.add_capture("advice/item-in-loop", "base");
    sandbox.add_capture("advice/slow-loader", "new");
    let finished =
        sandbox.attempt("diff base new --format html --metric step_time --fail-above 5%");
    sandbox.write("diff.html", finished.exited(1).stdout);
    let [verdict, sides, boxes, changes] = browser(
        &sandbox,
        "diff.html",
        [
            "page.inner_text('#verdict')",
            "page.locator('#sides > div').all_inner_texts()",
            "page.inner_text('.flame')",
            "table('changes')",
        ],
    );
    assert_has(&verdict, &["FAIL: 1 regression of more than 5% in step_time"]);
    assert_has(&sides[0], &["A step takes 14.5 ms", "Synchronisation in a loop at advice.py:118"]);
    assert_has(&sides[1], &["A step takes 30.1 ms", "The host is busy at advice.py:69"]);
    assert_has(&boxes, &["slow_loader (+21.6 ms)", "advice.py:116"]);
    assert_eq!(
        boxes.as_str().unwrap().matches("advice.py:185").count(),
        1,
        "both runs pass through that line"
    );
    assert_eq!(
        changes[0].as_array().unwrap()[..5],
        ["step time", "REGRESSION", "+107.5%", "14.5 ms", "30.1 ms"]
    );
}

#[test]
fn work_outside_the_loop_is_not_shared_out_among_the_steps() {
    let sandbox = Sandbox::default();
    sandbox.add_capture("kernels/transpose", "base");
    sandbox.add_capture("kernels/cured", "new");
    sandbox.write("diff.html", sandbox.gputrace("diff base new --format html").stdout);
    let [flame] = browser(&sandbox, "diff.html", ["page.inner_text('#flame')"]);
    // The totals are 4.00 and 9.56 ms, though the new run's loop has the shorter step.
    assert_has(&flame, &["everything (+5.56 ms)", "the GPU time of the whole run"]);
}

#[test]
fn a_baseline_gets_its_tables_and_a_refusal_gets_its_reason() {
    let sandbox = Sandbox::with_capture("gated/base");
    sandbox.gputrace("report . --save-baseline baseline.json");
    sandbox.write("diff.html", sandbox.gputrace("diff baseline.json . --format html").stdout);
    let [text] = browser(&sandbox, "diff.html", ["page.inner_text('main')"]);
    assert_has(&text, &["A baseline or a table holds only the figures below", "total"]);

    sandbox.write("diff.html", sandbox.attempt("diff missing . --format html").exited(2).stdout);
    let [verdict] = browser(&sandbox, "diff.html", ["page.inner_text('#verdict')"]);
    assert_has(&verdict, &["COULD NOT JUDGE", "missing"]);
}
