//! Runs that have more than a page can hold.

use capture::Host;
use gputrace_tests::Sandbox;
use gputrace_tests::made_up::{self, MadeUp};
use gputrace_tests::oracles::browser;
use model::{MarkerAction, Span};

use super::{DETAILS, assert_has};

/// How many events the blocks in the lanes of one kind stand for.
fn events_in(kind: &str) -> String {
    format!(
        "sum(block[5] for lane in page_data()['timeline']['lanes'] if lane['kind'] == '{kind}' for block in lane['blocks'])"
    )
}

#[test]
fn a_typical_step_and_the_slowest_keep_their_detail_and_nothing_is_lost() {
    const STEPS: u64 = 400;
    const KERNELS: u64 = 100;
    const SLOW_STEP: u64 = 333;
    let sandbox = Sandbox::default();
    let names = (0..KERNELS).map(|index| format!("kernel_{index}"));
    let capture = MadeUp::new(&sandbox.path(""), Host::default(), None, names);
    let mut time = 1000;
    for step in 1..=STEPS {
        time += if step == SLOW_STEP { 50_000_000 } else { 500_000 };
        for index in 0..KERNELS {
            let id = step * KERNELS + index;
            time += 20_000;
            let kernel = made_up::kernel(
                id,
                Span { start: time + 5000, end: time + 15_000 },
                index as u32,
                1,
            );
            capture.write(&[made_up::call(id, Span { start: time, end: time + 3000 }), kernel]);
        }
    }
    sandbox.gputrace("report . -f html");
    let [text, launches, _, typical, _, slowest, _, other] = browser(
        &sandbox,
        "report.html",
        [
            "page.inner_text('#timeline')",
            &events_in("work"),
            "page.get_by_role('button', name='Typical step').click()",
            DETAILS,
            "page.get_by_role('button', name='Slowest step').click()",
            DETAILS,
            "page.press('#plots', 'n')",
            DETAILS,
        ],
    );
    assert_has(&text, &["The timeline is aggregated", "step 333"]);
    assert_eq!(launches, STEPS * KERNELS);
    assert_has(&typical, &["2.5000 ms from", "kernel_0", "and 70 more"]);
    assert_has(
        &slowest,
        &["Step 333", "52.000 ms from", "50.0 ms\t1 ×\tthe host's own work", "and 70 more"],
    );
    assert_has(&other, &["Step 334", "no room for single kernels", "--from"]);
}

#[test]
fn every_part_can_be_full_at_once_and_the_page_stays_under_5_mb() {
    const PROCESSES: u64 = 30;
    const LAUNCHES: u64 = 1500;
    let sandbox = Sandbox::default();
    // Each `<` takes six bytes of the page, and long times take many digits.
    let long_name = |index: u64| format!("{index}{}", "<a".repeat(150));
    let mut capture =
        MadeUp::new(&sandbox.path(""), Host::default(), None, (0..LAUNCHES).map(long_name));
    capture.request_markers();
    for process in 0..PROCESSES {
        for index in 0..LAUNCHES {
            let time = (1 + index) * 1_000_000_000_000 + process;
            let kernel = Span { start: time + 300_000_000_000, end: time + 900_000_000_000 };
            capture.write_marker(time, MarkerAction::Push, &long_name(index));
            capture.write(&[
                made_up::call(index + 1, Span { start: time + 1, end: time + 100_000_000_000 }),
                made_up::kernel(index + 1, kernel, index as u32, 1),
            ]);
            capture.write_marker(time + 200_000_000_000, MarkerAction::Pop, "");
        }
        capture.next_process();
    }
    sandbox.gputrace("report . -f html");
    let bytes = sandbox.read("report.html").len();
    assert!((2_000_000..5_000_000).contains(&bytes), "{bytes}");
    let [text] = browser(&sandbox, "report.html", ["page.inner_text('main')"]);
    assert_has(
        &text,
        &[
            "The timeline is aggregated",
            "The timeline has no rows for",
            "are left out, and are in the CSV",
        ],
    );
}

#[test]
fn each_rank_has_lanes_of_its_own() {
    let sandbox = Sandbox::default();
    made_up::job(&sandbox.path("out"), 3, 1);
    sandbox.gputrace("report out -f html -d merged");
    let [answer, launches, _, details] = browser(
        &sandbox,
        "merged/report.html",
        [
            "page.inner_text('main')",
            &events_in("work"),
            "[page.locator('#kernels').get_by_text('compute').click(), page.press('#plots', 'n'), page.press('#plots', 'n')]",
            DETAILS,
        ],
    );
    assert_has(
        &answer,
        &[
            "This is rank 1, which sets the pace for 3 processes",
            "COLLECTIVE",
            "The straggler is rank 1",
        ],
    );
    assert_eq!(launches, 60);
    assert_has(&details, &["of 30 on the timeline", "rank 1: GPU"]);
}
