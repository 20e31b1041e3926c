//! `report.html`: one page that holds its data, its script and its plotting library.
//!
//! Every part of the data has a limit, so the page stays under 5 MB for any run.

mod busy;
mod lanes;
mod tables;

use busy::Busy;
use lanes::Lanes;
use serde_json::{Value, json};
use timeline::{Event, Paths};

use crate::{Destination, Exporter, FinishedFile, Result, RunContext, RunResults};

pub struct Html<'a> {
    run: &'a RunContext<'a>,
    destination: Destination,
    busy: Busy,
    lanes: Lanes<'a>,
}

impl<'a> Html<'a> {
    pub fn new(run: &'a RunContext<'a>, destination: Destination) -> Self {
        Self { run, destination, busy: Busy::default(), lanes: Lanes::new(run) }
    }
}

impl Exporter for Html<'_> {
    fn add_event(&mut self, event: &Event, _: &Paths) -> Result<()> {
        self.busy.add(event);
        self.lanes.add(event);
        Ok(())
    }

    fn finish(self: Box<Self>, results: &RunResults) -> Result<Vec<FinishedFile>> {
        let run = self.run;
        let statistics = results.statistics.expect("html asks for statistics");
        let data = json!({
            "overview": tables::overview(run, results, statistics),
            "busy": self.busy.data(run.about.start),
            "timeline": self.lanes.data(),
            "kernels": tables::kernels(run.catalog, statistics),
            "ranges": tables::ranges(results.paths, statistics),
            "roofline": tables::roofline(run.catalog, statistics),
        });
        let page = format!(
            include_str!("page.html"),
            style = [include_str!("vendor/uPlot.min.css"), include_str!("page.css")].concat(),
            data = embedded(&data),
            licence = include_str!("vendor/LICENSE-uPlot"),
            library = include_str!("vendor/uPlot.iife.min.js"),
            script = [
                include_str!("common.js"),
                include_str!("tables.js"),
                include_str!("timeline.js"),
                include_str!("roofline.js"),
                include_str!("main.js"),
            ]
            .concat(),
        );
        Ok(vec![self.destination.write("report.html", page.as_bytes())?])
    }
}

/// JSON with every `<` escaped, so that no name can end the script element that holds it.
fn embedded(data: &Value) -> String {
    data.to_string().replace('<', "\\u003c")
}

/// As many of the first items as fit in `bytes` of the page.
fn fitting(mut bytes: usize, items: impl Iterator<Item = Value>) -> Vec<Value> {
    let fits = |item: &Value| {
        bytes.checked_sub(embedded(item).len() + 1).map(|left| bytes = left).is_some()
    };
    items.take_while(fits).collect()
}

fn cut(text: &str, bytes: usize) -> String {
    let kept = &text[..text.floor_char_boundary(bytes)];
    if kept.len() < text.len() { format!("{kept}…") } else { text.to_owned() }
}
