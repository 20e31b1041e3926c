//! `report.html`, in headless Chromium.

use gputrace_tests::Sandbox;
use gputrace_tests::oracles::browser;
use serde_json::{Value, json};

const SPAN: &str = "page.inner_text('#span')";
const TIMELINE_PIXELS: &str =
    "page.locator('#plots canvas').last.evaluate('canvas => canvas.toDataURL()')";

fn page(capture: &str) -> Sandbox {
    let sandbox = Sandbox::with_capture(capture);
    sandbox.gputrace("report . -f html csv --stats");
    sandbox
}

fn numbers(cells: &Value) -> Vec<u64> {
    cells
        .as_array()
        .unwrap()
        .iter()
        .map(|cell| cell.as_str().unwrap().replace(',', "").parse().unwrap())
        .collect()
}

/// The nanoseconds in view.
fn length(span: &Value) -> f64 {
    let words: Vec<_> = span.as_str().unwrap().split(' ').collect();
    let scale = ["ns", "µs", "ms", "s"].iter().position(|unit| *unit == words[2]).unwrap();
    words[1].parse::<f64>().unwrap() * 1000f64.powi(scale as i32)
}

#[test]
fn tables_hold_the_statistics_and_sort_and_search_by_keyboard() {
    const CALLS: &str = "page.locator('#kernels td:nth-child(2)').all_inner_texts()";
    const SORT: &str = "page.locator('#kernels th button', has_text='Calls').press('Enter')";
    let sandbox = page("training");
    let [finding, by_time, _, falling, _, rising, _, found, ranges, histograms] = browser(
        &sandbox,
        "report.html",
        [
            "page.inner_text('#findings strong')",
            CALLS,
            SORT,
            CALLS,
            SORT,
            CALLS,
            "page.get_by_label('Search Kernels').press_sequentially('GELU')",
            CALLS,
            "page.locator('#ranges summary').all_inner_texts()",
            "(page.get_by_label('Search Kernels').clear(), page.locator('#kernels svg').count())[1]",
        ],
    );
    let mut calls: Vec<_> =
        sandbox.table("kernel_stats.csv").rows.iter().map(|row| row.integer("Calls")).collect();
    assert_eq!(
        (finding.as_str().unwrap().split(" (").next(), numbers(&by_time), histograms),
        (Some("Many tiny launches"), calls.clone(), json!(calls.len()))
    );
    calls.sort();
    assert_eq!(numbers(&rising), calls);
    calls.reverse();
    assert_eq!((numbers(&falling), numbers(&found)), (calls, vec![100, 100]));
    assert_eq!(ranges, json!(["step", "step > optimizer", "step > backward", "step > forward"]));
}

#[test]
fn the_timeline_zooms_by_key_button_and_drag() {
    let [first, before, _, halved, after, _, chosen, _, again, _, dragged] = browser(
        &page("gated/base"),
        "report.html",
        [
            SPAN,
            TIMELINE_PIXELS,
            "page.press('#plots', '+')",
            SPAN,
            TIMELINE_PIXELS,
            "[page.press('#plots', key) for key in ['0', 'ArrowDown', '.']]",
            "page.inner_text('#pointed')",
            "page.click('text=GPU work')",
            SPAN,
            "(over := page.locator('#plots .u-over').last).drag_to(over, source_position={'x': 100, 'y': 5}, target_position={'x': 205, 'y': 5})",
            SPAN,
        ],
    );
    assert!((length(&halved) / length(&first) - 0.5).abs() < 0.01, "{first} {halved}");
    assert!(before != after && again == first);
    assert!(
        chosen.as_str().unwrap().ends_with("void chain_kernel<false>(float*, int)"),
        "{chosen}"
    );
    assert!((length(&dragged) / length(&first) - 0.1).abs() < 0.01, "{first} {dragged}");
}

#[test]
fn it_follows_the_systems_theme_and_has_a_switch() {
    const COLOUR: &str = "page.evaluate('getComputedStyle(document.body).backgroundColor')";
    let steps = [
        COLOUR,
        "page.emulate_media(color_scheme='dark')",
        // The page hears of the change as it next draws.
        "page.evaluate('new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))')",
        COLOUR,
        "page.press('#theme', 'Space')",
        COLOUR,
    ];
    let [light, _, _, dark, _, switched] = browser(&page("mixed"), "report.html", steps);
    assert!(light == "rgb(255, 255, 255)" && dark != light && switched == light, "{dark}");
}

#[test]
fn a_roofline_follows_its_set_of_counters() {
    let steps = [
        "page.locator('#roofline canvas').count()",
        "page.locator('#roofline .scroll tr', has_text='fma_kernel').all_inner_texts()",
    ];
    let [plots, row] = browser(&page("roofline"), "report.html", steps);
    assert!(plots == 1 && row[0].as_str().unwrap().contains("65.7 TFLOP/s"), "{row}");
    assert_eq!(browser(&page("mixed"), "report.html", steps)[0], 0);
}

#[test]
fn hostile_names_stay_text() {
    let sandbox = Sandbox::default();
    sandbox.gputrace("-f html -- @markers hostile 0 </title><img/src=x>");
    let [names, command, made, _] = browser(
        &sandbox,
        "report.html",
        [
            "sorted(page.locator('#ranges summary').all_inner_texts())",
            "page.inner_text('#command')",
            "[page.locator(tag).count() for tag in ['img', 'script']]",
            "[page.press('#plots', key) for key in ['ArrowDown', '.']]",
        ],
    );
    assert_eq!(
        names,
        json!([
            "<!--<script>",
            "</script><script>alert(1)</script>",
            "<img src=x onerror=alert(1)>",
            "a | b ` [link](x) @someone"
        ])
    );
    assert!(command.as_str().unwrap().ends_with("</title><img/src=x>"));
    assert_eq!(made, json!([0, 3]));
}

#[test]
fn a_large_run_is_aggregated_with_nothing_lost_and_says_so() {
    let sandbox = Sandbox::default();
    sandbox.gputrace("-f html -- @markers distinct 70000");
    assert!(sandbox.read("report.html").len() < 5_000_000);
    let events = "page.evaluate('unpacked(data.timeline.lanes[0].blocks).reduce((sum, block) => sum + block.events, 0)')";
    let [text, events] = browser(&sandbox, "report.html", ["page.inner_text('main')", events]);
    let text = text.as_str().unwrap();
    assert!(
        text.contains("The timeline is aggregated")
            && text.contains("are left out, and are in the CSV")
    );
    assert_eq!(events, 70_000);
}

#[test]
fn a_run_that_ended_badly_says_so_first() {
    let [warnings] = browser(&page("fault"), "report.html", ["page.inner_text('#warnings')"]);
    assert!(warnings.as_str().unwrap().contains("the GPU faulted"), "{warnings}");
}

#[test]
fn a_part_of_a_run_says_that_it_is_one() {
    let sandbox = Sandbox::with_capture("training");
    sandbox.gputrace("report . -f html --marker-include forward");
    let [warnings] = browser(&sandbox, "report.html", ["page.inner_text('#warnings')"]);
    assert!(
        warnings.as_str().unwrap().contains("flags chose: --marker-include forward"),
        "{warnings}"
    );
}
