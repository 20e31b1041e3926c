//! What is selected in one part of the page shows in the others.

use gputrace_tests::oracles::browser;
use serde_json::{Value, json};

use super::{DETAILS, assert_has, ends, page};

const SHOW_EVIDENCE: &str = "page.get_by_text('Show the evidence').first.click()";
const LIT_SECTIONS: &str = "page.evaluate(\"[...new Set([...document.querySelectorAll('section .selected')].map(link => link.closest('section').id))]\")";

fn number_after(text: &Value, words: &str) -> f64 {
    let (_, rest) = text.as_str().unwrap().split_once(words).unwrap();
    let number = rest.split_whitespace().next().unwrap().trim_end_matches('.');
    number.parse().unwrap_or_else(|_| panic!("no number follows {words:?} in {text}"))
}

#[test]
fn a_finding_leads_to_its_gap_and_the_view_survives_a_reload() {
    let [_, gap, lit, before, _, gap_after_reload, after, _, next] = browser(
        &page("advice/slow-loader"),
        "report.html",
        [
            SHOW_EVIDENCE,
            DETAILS,
            LIT_SECTIONS,
            "view()",
            "page.reload()",
            DETAILS,
            "view()",
            "page.get_by_role('button', name='Next', exact=True).click()",
            DETAILS,
        ],
    );
    // The loader's worker sleeps for 30 ms, of which the GPU works for 8.
    assert_has(&gap, &["The GPU is idle", "the host's own work", "advice.py:69", "Queue.get"]);
    assert!((22.0..30.0).contains(&number_after(&gap, "timeline\n\n")), "{gap}");
    assert_eq!(lit, json!(["answer", "flame", "lines"]));
    assert_eq!(gap_after_reload, gap);
    assert_eq!(after, before);
    assert_eq!(number_after(&next, "in step "), number_after(&gap, "in step ") + 1.0);
}

#[test]
fn each_kind_of_finding_selects_an_example_of_itself() {
    for (capture, example) in [
        ("advice/item-in-loop", "cudaStreamSynchronize"),
        ("findings/tiny_launches", "_kernel"),
        ("findings/small_copies", "MEMORY_COPY"),
        ("findings/pageable_copies", "MEMORY_COPY"),
        ("findings/allocation_loop", "cudaMalloc"),
        ("findings/small_grid", "_kernel"),
    ] {
        let [_, title] = browser(
            &page(capture),
            "report.html",
            [SHOW_EVIDENCE, "page.inner_text('#details h2')"],
        );
        assert_has(&title, &[example]);
    }
}

#[test]
fn a_finding_inside_a_kernel_leads_to_its_line_of_source() {
    let [_, row, details] = browser(
        &page("kernels/transpose"),
        "report.html",
        [SHOW_EVIDENCE, "page.inner_text('#source tr:has(.selected)')", DETAILS],
    );
    assert_has(&row, &["sectors", "fault: strided_load"]);
    assert_has(&details, &["It lies in strided_load", "12 on the timeline"]);
}

#[test]
fn a_launch_shows_its_call_ranges_and_stack() {
    let sandbox = page("sealed-training");
    let kernels = sandbox.table("kernel_trace.csv");
    let kernel = &kernels.rows[kernels.rows.len() / 2];
    let [start, end] =
        ["Start_Timestamp", "End_Timestamp"].map(|time| kernel.integer(time) - sandbox.run_start());
    let window = format!("--from {}ns --to {}ns", start - 5_000_000, end + 5_000_000);
    sandbox.gputrace(&format!("report . -f html -d part {window}"));
    let [_, _, details] = browser(
        &sandbox,
        "part/report.html",
        [&format!("show({start}, {end})"), "page.mouse.click(*on_timeline(0.5, 'GPU 0'))", DETAILS],
    );
    let length = format!("{:.3} µs from", (end - start) as f64 / 1e3);
    assert_has(
        &details,
        &[kernel.text("Kernel_Name"), &length, "Call: cu", "LaunchKernel", "Ranges: step > "],
    );

    let [_, _, details, lit] = browser(
        &page("llama"),
        "report.html",
        [
            "page.locator('#kernels td button').first.click()",
            "page.press('#plots', 'n')",
            DETAILS,
            LIT_SECTIONS,
        ],
    );
    assert_has(
        &details,
        &["of 172 on the timeline", "Line: llama.py:27", "aten::mm", "Linear.forward"],
    );
    assert_eq!(lit, json!(["flame", "kernels"]));
}

#[test]
fn a_range_and_a_step_zoom_to_themselves_and_list_their_kernels() {
    const LAUNCHES: &str = "sum(int(row.split('\\t')[1].split()[0]) for row in page.locator('#details tr').all_inner_texts() if 'MEMORY_' not in row)";
    let sandbox = page("training");
    let [_, range, launches_in_range, range_view, _, step, step_view, _, next_step] = browser(
        &sandbox,
        "report.html",
        [
            "page.locator('#ranges').get_by_text('step > forward').click()",
            DETAILS,
            LAUNCHES,
            "view()",
            "page.locator('#steps .u-over').click()",
            DETAILS,
            "view()",
            "page.press('#plots', 'n')",
            "view()",
        ],
    );
    assert_has(&range, &["of 100 on the timeline", "Ranges: step > forward", "sgemm"]);
    // Each of the 100 steps has 8 kernels in that range.
    assert_eq!(launches_in_range, 8);
    let origin = sandbox.run_start() as f64;
    let forwards = sandbox.table("marker_api_trace.csv").with("Function", "forward");
    let [from, to] = ends(&range_view).map(|time| time + origin);
    let is_in_view = |row: &&gputrace_tests::Row| {
        row.number("Start_Timestamp") > from && row.number("End_Timestamp") < to
    };
    assert_eq!(forwards.rows.iter().filter(is_in_view).count(), 1);

    let number = step_view["pick"].as_str().unwrap().strip_prefix("step:").unwrap();
    let row = sandbox.table("steps.csv").only("Step", number);
    let middle = row.number("Start_Timestamp") + row.number("Duration") / 2.0 - origin;
    assert!((ends(&step_view).iter().sum::<f64>() / 2.0 - middle).abs() < 10.0, "{step_view}");
    assert_has(
        &step,
        &[
            &format!("Step {number} (steady)"),
            &format!("with {} kernels", row.text("Kernels")),
            "GPU work",
        ],
    );
    assert_eq!(next_step["pick"], format!("step:{}", row.integer("Step") + 1));
}
