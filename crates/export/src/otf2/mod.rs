//! `results.otf2`, for Vampir and Scalasca's tools. Each event is a region that is entered and left.

mod archive;

use std::io;
use std::path::Path;

pub use archive::check_library;
use archive::{Archive, Role};
use foldhash::HashMap;
use model::{Body, RangeKind};
use serde::{Deserialize, Serialize};
use timeline::{Event, Paths, Sortable, Sorter};

use crate::files::failed;
use crate::names::neutral_name;
use crate::{Destination, Exporter, FinishedFile, Result, RunContext, RunResults};

const ARCHIVE_NAME: &str = "results";

pub struct Otf2<'a> {
    run: &'a RunContext<'a>,
    destination: Destination,
    /// By name and category, the number of each region.
    regions: HashMap<(String, &'a str), (u32, Role)>,
    locations: Vec<Location>,
    /// The numbers of each track's locations. Events that overlap without nesting need one each.
    tracks: HashMap<Track, Vec<usize>>,
    /// The edges are sorted by location, so that locations can be written one after another. libotf2 keeps a large
    /// buffer for each location that is open.
    edges: Sorter<Edge>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Track {
    Thread { process: u32, thread: u32 },
    Stream { agent: u32, stream: u32 },
}

struct Location {
    track: Track,
    /// The regions that have been entered, each with the time at which it is left.
    open: Vec<(u32, u64)>,
}

/// Entering or leaving a region.
#[derive(Serialize, Deserialize)]
struct Edge {
    location: usize,
    time: u64,
    region: u32,
    enters: bool,
}

/// The sort is stable, so each location's edges stay in the order of time.
impl Sortable for Edge {
    type Key = usize;

    fn key(&self) -> usize {
        self.location
    }

    fn heap_bytes(&self) -> usize {
        0
    }
}

impl<'a> Otf2<'a> {
    pub fn new(run: &'a RunContext<'a>, destination: Destination) -> Self {
        let edges = Sorter::new(run.spill_folder);
        Self {
            run,
            destination,
            regions: HashMap::default(),
            locations: Vec::new(),
            tracks: HashMap::default(),
            edges,
        }
    }

    fn leave_regions(&mut self, location: usize, until: u64) {
        while let Some((region, time)) =
            self.locations[location].open.pop_if(|(_, end)| *end <= until)
        {
            self.edges.push(Edge { location, time, region, enters: false });
        }
    }

    /// A location of the track in which a span can begin. Only the host's spans may lie inside each other.
    fn free_location(&mut self, track: Track, span: model::Span) -> usize {
        for index in 0..self.tracks.entry(track).or_default().len() {
            let location = self.tracks[&track][index];
            self.leave_regions(location, span.start);
            let can_nest =
                |&(_, end): &(u32, u64)| matches!(track, Track::Thread { .. }) && span.end <= end;
            if self.locations[location].open.last().is_none_or(can_nest) {
                return location;
            }
        }
        self.tracks.entry(track).or_default().push(self.locations.len());
        self.locations.push(Location { track, open: Vec::new() });
        self.locations.len() - 1
    }

    fn write_archive(&mut self, folder: &Path, gaps: &[String]) -> io::Result<()> {
        let catalog = self.run.catalog;
        let mut archive = Archive::create(folder, ARCHIVE_NAME)?;
        if !gaps.is_empty() {
            archive.describe(&format!("Incomplete: {}", gaps.join("; ")))?;
        }
        let mut regions = Vec::from_iter(&self.regions);
        regions.sort_by_key(|(_, (number, _))| *number);
        for ((name, category), (_, role)) in regions {
            archive.define_region(name, category, *role);
        }
        for (number, Location { track, .. }) in self.locations.iter().enumerate() {
            let (group, name) = match *track {
                Track::Thread { process, thread } => (
                    format!("Process {}", catalog.processes[process as usize].process.pid),
                    format!("Thread {thread}"),
                ),
                Track::Stream { agent, stream } => {
                    (format!("GPU {}", agent - 1), format!("Stream {stream}"))
                }
            };
            archive.begin_location(&group, &name, matches!(track, Track::Stream { .. }))?;
            while let Some(edge) =
                self.edges.pop_if(|location| location == number).map_err(io::Error::other)?
            {
                archive.add_edge(edge.time, edge.region, edge.enters)?;
            }
        }
        archive.finish(&self.run.manifest.host.name)
    }

    /// Makes an output of each file that libotf2 wrote below `folder`. `path` is the path of `folder` within the
    /// archive.
    fn take_files(&self, folder: &Path, path: &str, files: &mut Vec<FinishedFile>) -> Result<()> {
        let mut entries =
            Vec::from_iter(std::fs::read_dir(folder).map_err(failed(folder))?.flatten());
        entries.sort_by_key(|entry| entry.file_name());
        for entry in entries {
            let name = format!("{path}{}", entry.file_name().to_string_lossy());
            if entry.path().is_dir() {
                self.take_files(&entry.path(), &format!("{name}/"), files)?;
                continue;
            }
            let file = self.destination.create(&name)?;
            std::fs::rename(entry.path(), file.temporary_path())
                .map_err(|cause| file.failure(cause))?;
            files.push(file.finish());
        }
        Ok(())
    }
}

impl Exporter for Otf2<'_> {
    fn add_event(&mut self, event: &Event, _: &Paths) -> Result<()> {
        let catalog = self.run.catalog;
        let Some(span) = event.times() else { return Ok(()) };
        let role = match &event.body {
            // As in rocprofv3, marks are left out.
            Body::Range(range) if range.kind == RangeKind::Mark => return Ok(()),
            Body::Context(_) => return Ok(()),
            Body::Range(_) => Role::Marker,
            Body::Copy(_) | Body::Memset(_) => Role::Transfer,
            Body::Allocation(_) | Body::Scratch(_) => Role::Allocation,
            _ => Role::Function,
        };
        let key = (
            catalog.name(event, self.run.style.names).into_owned(),
            neutral_name(catalog, catalog.category(event)),
        );
        let next_number = self.regions.len() as u32;
        let (region, _) = *self.regions.entry(key).or_insert((next_number, role));
        let track = match event.placement() {
            Some(placement) => Track::Stream { agent: placement.device, stream: placement.stream },
            None => Track::Thread { process: event.process, thread: event.thread },
        };
        let location = self.free_location(track, span);
        self.locations[location].open.push((region, span.end));
        self.edges.push(Edge { location, time: span.start, region, enters: true });
        Ok(())
    }

    fn finish(mut self: Box<Self>, results: &RunResults) -> Result<Vec<FinishedFile>> {
        (0..self.locations.len()).for_each(|location| self.leave_regions(location, u64::MAX));
        let anchor = self.destination.folder.join(format!("{ARCHIVE_NAME}.otf2"));
        let folder = tempfile::Builder::new()
            .prefix(".gputrace-otf2-")
            .tempdir_in(self.run.spill_folder)
            .map_err(failed(&anchor))?;
        self.write_archive(folder.path(), results.gaps).map_err(failed(&anchor))?;
        let mut files = Vec::new();
        self.take_files(folder.path(), "", &mut files)?;
        Ok(files)
    }
}
