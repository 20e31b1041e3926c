//! Putting a page together from its markup, its style, its script and its data.

use serde_json::Value;

use super::budget::embedded;

/// The sources of the named modules in `script/`. Each must come after those that it imports.
macro_rules! modules {
    ($($name:literal),*) => {
        [$(include_str!(concat!("script/", $name, ".js"))),*]
    };
}

pub fn report(data: &Value) -> String {
    let plotting_library = format!(
        "/* uPlot. {}*/\n{}",
        include_str!("vendor/LICENSE-uPlot"),
        include_str!("vendor/uPlot.iife.min.js")
    );
    let modules = modules!(
        "dom",
        "format",
        "theme",
        "plot",
        "state",
        "blocks",
        "viewport",
        "selection",
        "table",
        "step-bar",
        "flame",
        "overview",
        "steps",
        "lanes",
        "gestures",
        "timeline",
        "details",
        "tables",
        "kernel-source",
        "memory",
        "roofline",
        "report"
    );
    assemble(include_str!("report.html"), &plotting_library, &modules, data)
}

pub fn comparison(data: &Value) -> String {
    let modules = modules!("dom", "format", "theme", "step-bar", "flame", "comparison");
    assemble(include_str!("comparison.html"), "", &modules, data)
}

fn assemble(body: &str, library: &str, modules: &[&str], data: &Value) -> String {
    format!(
        include_str!("frame.html"),
        style = [include_str!("vendor/uPlot.min.css"), include_str!("page.css")].concat(),
        body = body,
        data = embedded(data),
        library = library,
        script = joined(modules),
    )
}

/// A page that is one file cannot import modules, so they are joined into one. For that, an import must take one line, and
/// no two modules may have a name in common.
fn joined(modules: &[&str]) -> String {
    let lines = modules.iter().flat_map(|module| module.lines());
    let kept = lines.filter(|line| !line.starts_with("import "));
    Vec::from_iter(kept.map(|line| line.strip_prefix("export ").unwrap_or(line))).join("\n")
}
