//! Moving about the timeline, and what it draws.

use gputrace_tests::oracles::browser;

use super::{DETAILS, assert_has, ends, length, page};

#[track_caller]
fn assert_near(actual: f64, expected: f64) {
    assert!((actual / expected - 1.0).abs() < 0.03, "{actual} is not near {expected}");
}

#[test]
fn the_mouse_pans_and_zooms_and_the_keyboard_keeps_its_block() {
    const PIXELS: &str =
        "page.locator('#plots canvas').last.evaluate('canvas => canvas.toDataURL()')";
    let [
        first,
        pixels_before,
        panned,
        pixels_after,
        _,
        banded,
        _,
        _,
        read_out,
        _,
        zoomed,
        _,
        read_out_under_mouse,
    ] = browser(
        &page("transformers"),
        "report.html",
        [
            "view()",
            PIXELS,
            "drag(0.75, 0.25)",
            PIXELS,
            "page.keyboard.down('Shift')",
            "drag(0.3, 0.4)",
            "page.keyboard.up('Shift')",
            "[page.press('#plots', key) for key in ['t', 'ArrowDown', 'ArrowDown', 'ArrowDown', '.', '.']]",
            "page.inner_text('#pointed')",
            "[page.press('#plots', '+') for _ in range(20)]",
            "view()",
            "page.mouse.move(*on_timeline(0.5, 'GPU 0'))",
            "page.inner_text('#pointed')",
        ],
    );
    assert_near(ends(&panned)[0] - ends(&first)[0], length(&first) / 2.0);
    assert_ne!(pixels_before, pixels_after);
    assert_near(length(&banded), length(&first) / 10.0);
    assert_eq!(length(&zoomed), 100.0);
    assert_has(&read_out, &[" µs from "]);
    assert_eq!(read_out_under_mouse, read_out);
}

#[test]
fn on_a_phone_fingers_pan_and_zoom_and_names_stay_beside_their_figures() {
    let [_, _, first, panned, pinched, page_width, _, name_and_figure] = browser(
        &page("transformers"),
        "report.html",
        [
            "page.set_viewport_size({'width': 390, 'height': 844})",
            "page.reload()",
            "view()",
            "swipe((0.8, 0.3))",
            "swipe((0.4, 0.1), (0.6, 0.9))",
            "page.evaluate('document.documentElement.scrollWidth')",
            "page.locator('#kernels td:nth-child(7)').first.scroll_into_view_if_needed()",
            "[page.locator(f'#kernels td:nth-child({column})').first.bounding_box() for column in (1, 7)]",
        ],
    );
    assert_near(ends(&panned)[0] - ends(&first)[0], length(&first) / 2.0);
    assert_near(length(&pinched), length(&first) / 4.0);
    assert_eq!(page_width, 390);
    for cell in name_and_figure.as_array().unwrap() {
        let [left, width] = ["x", "width"].map(|key| cell[key].as_f64().unwrap());
        assert!(left >= 0.0 && left + width <= 390.0, "{cell}");
    }
}

#[test]
fn it_opens_on_the_kernel_that_hung() {
    let sandbox = page("hang");
    let [details, view, _, read_out] = browser(
        &sandbox,
        "report.html",
        [
            DETAILS,
            "view()",
            "page.mouse.move(*on_timeline(0.5, 'GPU 0 stream 1'))",
            "page.inner_text('#pointed')",
        ],
    );
    assert_has(&details, &["slow_kernel", "It never finished", "Ranges: step > exchange"]);
    assert_has(&read_out, &["slow_kernel"]);
    // The launch of the same name that did finish took 30 ms.
    let kernels = sandbox.table("kernel_trace.csv");
    let finished =
        kernels.rows.iter().filter_map(|row| row.text("End_Timestamp").parse::<u64>().ok());
    let last_end = finished.max().unwrap() - sandbox.run_start();
    assert!(ends(&view)[1] > last_end as f64 + 1e9, "{view}");
}

#[test]
fn kernels_that_overlap_get_rows_of_their_own() {
    let sandbox = page("overlap");
    let [lanes] = browser(
        &sandbox,
        "report.html",
        ["[lane['blocks'] for lane in page_data()['timeline']['lanes'] if lane['kind'] == 'work']"],
    );
    // A block begins with the time since the block before it began, and its length.
    let lanes: Vec<Vec<Vec<u64>>> = serde_json::from_value(lanes).unwrap();
    assert_eq!(lanes.concat().len(), sandbox.table("kernel_trace.csv").rows.len());
    for blocks in lanes {
        assert!(blocks.windows(2).all(|pair| pair[1][0] >= pair[0][1]), "{blocks:?}");
    }
}
