//! The page says what the terminal and the CSV files say.

use gputrace_tests::oracles::browser;
use gputrace_tests::{Finished, Sandbox};
use serde_json::json;

use super::{assert_has, column, page};

#[test]
fn it_opens_on_the_terminals_answer() {
    let sandbox = page("llama");
    let mut report = sandbox.command("@gputrace report . -f html --format table");
    let summary = Finished::of(report.env("COLUMNS", "1000")).succeeded().stdout;
    let [answer, lines, operators, root_box, peak] = browser(
        &sandbox,
        "report.html",
        [
            "page.inner_text('#answer')",
            "table('lines')",
            "table('operators')",
            "page.get_attribute('#flame [data-box=\"0\"]', 'title')",
            "max(count for _, count in page_data()['memory']) / 2**30",
        ],
    );
    let sentences = summary.lines().filter(|line| line.ends_with('.')).take(5);
    let sentences =
        Vec::from_iter(sentences.map(|line| line.trim_start_matches(['1', '2', '.', ' '])));
    assert_has(&answer, &sentences);
    assert_has(
        &answer,
        &["A step takes 42.6 ms", "36.0 ms, 84% compute", "Peak GPU memory: 3.04 GiB."],
    );
    assert_eq!(lines[0][1], "135 ms");
    assert_eq!(operators[0], json!(["aten::mm", "111 ms", "72.7 ms", "664"]));
    let gpu_time = sandbox.table("source_stats.csv").total("GpuDurationNs") as f64;
    assert_has(&root_box, &[&format!("GPU time: {:.0} ms", gpu_time / 1e6)]);
    assert_eq!(format!("{:.2}", peak.as_f64().unwrap()), "3.04");
}

#[test]
fn calls_shares_and_warnings_are_those_of_the_files_and_the_terminal() {
    for capture in ["hang", "fault", "graph-counters", "graphs"] {
        let sandbox = Sandbox::with_capture(capture);
        let said = sandbox.gputrace("report . -f html csv --stats").stderr;
        let [kernels, text] =
            browser(&sandbox, "report.html", ["table('kernels')", "page.inner_text('main')"]);
        let statistics = sandbox.table("kernel_stats.csv");
        let shares = statistics.rows.iter().map(|row| format!("{:.1}%", row.number("Percentage")));
        assert_eq!(column(&kernels, 0), statistics.cells("Name"), "{capture}");
        assert_eq!(column(&kernels, 1), statistics.cells("Calls"), "{capture}");
        assert_eq!(column(&kernels, 3), Vec::from_iter(shares), "{capture}");
        let warnings = said.lines().filter_map(|line| line.strip_prefix("gputrace: warning: "));
        assert_has(&text, &Vec::from_iter(warnings));
        let is_incomplete = text.as_str().unwrap().starts_with("This capture is incomplete");
        assert_eq!(is_incomplete, capture != "graphs", "{capture}");
    }
}

#[test]
fn a_table_sorts_and_finds_every_name_as_it_is_shown() {
    const SORT: &str = "(page.locator('#kernels th button', has_text='Calls').press('Enter'), table('kernels'))[1]";
    let sandbox = page("transformers");
    let [falling, rising, not_found, softmax_rows] = browser(
        &sandbox,
        "report.html",
        [
            SORT,
            SORT,
            "[name for name, *_ in table('kernels') \
              if name not in (page.get_by_label('Search Kernels').fill(name + ' '), [row[0] for row in table('kernels')])[1]]",
            "(page.get_by_label('Search Kernels').fill('SOFTMAX'), len(table('kernels')))[1]",
        ],
    );
    let statistics = sandbox.table("kernel_stats.csv");
    let mut calls = Vec::from_iter(statistics.rows.iter().map(|row| row.integer("Calls")));
    let shown = |rows| {
        Vec::from_iter(
            column(rows, 1).iter().map(|cell| cell.replace(',', "").parse::<u64>().unwrap()),
        )
    };
    calls.sort();
    assert_eq!(shown(&rising), calls);
    calls.reverse();
    assert_eq!(shown(&falling), calls);
    assert_eq!(not_found, json!([]));
    let names = statistics.cells("Name");
    assert_eq!(
        softmax_rows,
        names.iter().filter(|name| name.to_lowercase().contains("softmax")).count()
    );
}

#[test]
fn a_roofline_says_what_limits_each_kernel_and_which_it_cannot_draw() {
    let questions = ["page.text_content('#roofline')", "table('roofline')"];
    let [text, rows] = browser(&page("roofline"), "report.html", questions);
    assert_has(&text, &["device memory, 4.81 TB/s", "only in the table: conflict_kernel"]);
    let limits = column(&rows, 1).into_iter().filter_map(|limit| limit.split(':').next());
    assert_eq!(
        Vec::from_iter(limits),
        ["compute-bound", "memory-bound", "memory-bound", "near no peak", "near no peak"]
    );
    assert_eq!(rows[0][3], "65.7 TFLOP/s");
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
fn hostile_names_and_addresses_stay_text() {
    let sandbox = Sandbox::default();
    sandbox.gputrace("-f html -- @markers hostile 0 </title><img/src=x>");
    let [names, command, _, _, _, made] = browser(
        &sandbox,
        "report.html",
        [
            "sorted(row[0] for row in table('ranges'))",
            "page.inner_text('#command')",
            "[page.press('#plots', key) for key in ['ArrowDown', '.', 'Enter']]",
            "page.evaluate(\"location.hash = 'pick=constructor:<img>&block=9.x.y&from=z&flame=-1'\")",
            "[link.click() for link in page.locator('#ranges td > *').filter(has_text='<').all()]",
            "[page.locator(tag).count() for tag in ['img', 'script']]",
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
fn a_part_of_a_run_says_that_it_is_one() {
    let sandbox = Sandbox::with_capture("training");
    sandbox.gputrace("report . -f html --marker-include forward");
    let [warnings] = browser(&sandbox, "report.html", ["page.inner_text('#warnings')"]);
    assert_has(&warnings, &["flags chose: --marker-include forward"]);
}
