//! `report.html`: one page that holds its data, its script and its plotting library.
//!
//! Every part of the data has a limit in [`budget`], so the page stays under 5 MB for any run.

mod blocks;
mod budget;
mod busy;
mod comparison;
mod detail;
mod flame;
mod kernel_source;
mod lanes;
mod links;
mod memory;
mod overview;
mod page;
mod roofline;
mod sites;
mod tables;
mod timeline_data;

use blocks::BlockLog;
use busy::Busy;
pub use comparison::comparison_page;
use links::Links;
use memory::MemoryOverTime;
use serde_json::json;
use timeline::{Event, Paths};

use crate::{Destination, Exporter, FinishedFile, Result, RunContext, RunResults};

pub struct Html<'a> {
    run: &'a RunContext<'a>,
    destination: Destination,
    busy: Busy,
    memory: MemoryOverTime,
    blocks: BlockLog<'a>,
}

impl<'a> Html<'a> {
    pub fn new(run: &'a RunContext<'a>, destination: Destination) -> Self {
        Self {
            run,
            destination,
            busy: Busy::default(),
            memory: MemoryOverTime::default(),
            blocks: BlockLog::new(run),
        }
    }
}

impl Exporter for Html<'_> {
    fn add_event(&mut self, event: &Event, _: &Paths) -> Result<()> {
        self.busy.add(event);
        self.memory.add(self.run.catalog, event);
        self.blocks.add(event)
    }

    fn takes_hidden_events(&self) -> bool {
        true
    }

    fn finish(self: Box<Self>, results: &RunResults) -> Result<Vec<FinishedFile>> {
        let run = self.run;
        let statistics = results.statistics.expect("html asks for statistics");
        let logged = self.blocks.finish(results.tally);
        let links = &mut Links::new(run.catalog, statistics);
        let mut data = json!({
            "overview": overview::overview(run, results, statistics, links),
            "steps": overview::steps(run, statistics),
            "busy": self.busy.data(run.about.start),
            "memory": run.peak_memory(statistics).map(|_| self.memory.data(run.about.start)),
            "tables": tables::all(run, results.paths, statistics, links),
            "flame": flame::of_run(run.catalog, statistics, links),
            "kernelSource": kernel_source::kernels(run.catalog, statistics, links),
            "roofline": roofline::roofline(run.catalog, statistics, links),
            "timeline": timeline_data::timeline(run, results.paths, statistics, logged, links)?,
        });
        data["lines"] = links.lines();
        data["kernels"] = links.kernels();
        Ok(vec![self.destination.write("report.html", page::report(&data).as_bytes())?])
    }
}
