//! One run of the program, across all the captures that hold a part of it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use capture::{Damage, Index, ProcessReader, Run};
use model::{LossCause, Metadata, Position, Process, Request, Span};

use crate::bookmarks::{BOOKMARKS_BLOB, Bookmarks};
use crate::catalog::Catalog;
use crate::error::Result;
use crate::input::ProcessInput;
use crate::instructions::ProcessValues;
use crate::parallel::map_in_parallel;
use crate::sorter::Spill;
use crate::source::Source;
use crate::stacks::Stacks;
use crate::stream::{OnProgress, Timeline};
use crate::tally::Tally;
use crate::view::View;

/// Knows a run's processes, and makes timelines of any of them.
pub struct RecordedRun<'a> {
    pub source: &'a Source<'a>,
    /// The run's index in the manifest.
    pub index: usize,
    /// The run's processes, in the order in which they began to record.
    members: Vec<Member>,
    /// The catalog that each timeline starts from. It holds the GPUs of every process, so that an agent has the same
    /// number in every view.
    empty_catalog: Catalog,
    /// What each capture's run was asked to record, on the shared clock.
    requests: BTreeMap<usize, Arc<Request>>,
    /// The damage from processes whose whole folders are missing.
    damage: Damage,
}

/// A process of the run. The rest of its metadata are read when its turn comes, since there may be thousands.
struct Member {
    process: Process,
    /// An index into the source's captures.
    capture: usize,
    reader: ProcessReader,
}

impl<'a> RecordedRun<'a> {
    pub fn open(source: &'a Source<'a>, index: usize) -> Result<Self> {
        let mut members = Vec::new();
        let mut gpus = Vec::new();
        let mut damage = Damage::default();
        for (capture, _) in source.runs(index) {
            let clock = source.clocks[capture];
            let is_running = source.captures[capture].is_running(index);
            for mut reader in source.captures[capture].processes(index, &mut damage)? {
                reader.shift = clock.shift;
                let mut process = None;
                for entry in reader.metadata(&mut Damage::default())? {
                    match entry {
                        Metadata::Process(own) => process = process.or(Some(own)),
                        Metadata::Device(device) => gpus.push((clock.host, device)),
                        _ => {}
                    }
                }
                // A process that is only just starting has made its folder, and has yet to say who it is.
                if process.is_some() || !is_running {
                    members.push(Member { process: process.unwrap_or_default(), capture, reader });
                }
            }
        }
        members.sort_by_key(|member| member.process.time);
        let empty_catalog = Catalog::new(&source.manifest.host, gpus);
        Ok(Self { source, index, members, empty_catalog, requests: source.requests(index), damage })
    }

    /// The run as the manifest describes it.
    pub fn about(&self) -> &'a Run {
        &self.source.manifest.runs[self.index]
    }

    /// The processes that a view takes, each with the number by which [`Self::timeline`] knows it.
    pub fn processes(&self, view: &View) -> impl Iterator<Item = (usize, &Process)> {
        let all = self.members.iter().map(|member| &member.process).enumerate();
        // A process whose metadata are lost may be one of the chosen, so its damage must be reported.
        all.filter(|(_, process)| process.pid == 0 || filter::takes_process(&view.scope, process))
    }

    /// The latest time in the run's records.
    pub fn last_time(&self) -> Result<u64> {
        let last_of =
            |member: &Member| Ok(member.reader.index(&mut Damage::default())?.last_time());
        let last_times = self.members.iter().map(last_of).collect::<Result<Vec<_>>>()?;
        Ok(last_times.into_iter().fold(self.about().start, u64::max))
    }

    /// Starts reading the processes with these numbers. Temporary files go in `spill_folder`.
    pub fn timeline(
        &self,
        processes: &[usize],
        view: &View,
        spill_folder: &Path,
        progress: OnProgress,
    ) -> Result<Timeline> {
        let members = Vec::from_iter(processes.iter().map(|&number| &self.members[number]));
        // The indices come before the metadata, which then hold all that a running process's records refer to.
        let indices = map_in_parallel(members.clone(), read_index)?;
        let mut catalog = self.empty_catalog.clone();
        catalog.stacks = Stacks::new(self.about().request.user_code.iter().chain(&view.user_code));
        let mut tally = Tally { damage: self.damage, ..Tally::default() };
        let shared_view = Arc::new(view.clone());
        let spill = Spill::new(spill_folder);
        let mut inputs = Vec::new();
        for ((member, (index, mut damage)), process) in members.into_iter().zip(indices).zip(0..) {
            let capture = &self.source.captures[member.capture];
            let request = &self.requests[&member.capture];
            let metadata = member.reader.metadata(&mut damage)?;
            let host = self.source.clocks[member.capture].host;
            let sources = member.reader.sources(&mut damage);
            let (info, local_ids) =
                catalog.add_process(&metadata, &sources, &request.collection, host);
            info.position = Position { rank: self.rank_of(member), ..member.process.position() };
            info.capture = member.capture;
            info.last_time = info.last_time.max(index.last_time());
            info.has_markers = !index.markers.is_empty();
            info.pool_sizes
                .retain(|size| view.window.is_none_or(|window| window.contains(size.time)));

            let blob = member.reader.blob(BOOKMARKS_BLOB, &mut damage);
            let own_request = &capture.manifest.runs[self.index].request;
            let is_undamaged = damage == Damage::default();
            let bookmarks = blob
                .filter(|_| is_undamaged)
                .and_then(|it| Bookmarks::decode(&it, &index, own_request, view));
            tally.add_metadata(&metadata, process);
            tally.damage += damage;
            tally.deleted_segments += index.deleted_segments;
            let input = ProcessInput {
                // The catalog is not complete until the last process has been added.
                catalog: Arc::default(),
                view: Arc::clone(&shared_view),
                spill: spill.clone(),
                process,
                request: Arc::clone(request),
                local_ids,
                index,
                damage,
                has_dropped_records: metadata.iter().any(is_drop),
                bookmarks,
            };
            inputs.push((input, member.reader.clone()));
        }
        self.add_instruction_values(&mut catalog, processes, view)?;
        let catalog = Arc::new(catalog);
        inputs.iter_mut().for_each(|(input, _)| input.catalog = Arc::clone(&catalog));
        Timeline::start(catalog, inputs, tally, progress)
    }

    /// A run with samples also takes the exact counts of the latest run before it that has any, since the two cannot
    /// be measured together.
    fn add_instruction_values(
        &self,
        catalog: &mut Catalog,
        processes: &[usize],
        view: &View,
    ) -> Result<()> {
        let request = &self.about().request;
        if request.measures_instructions() {
            self.read_instruction_values(catalog, processes.iter().copied(), view.window)?;
        }
        let earlier_runs = &self.source.manifest.runs[..self.index];
        let has_counts =
            |run: &Run| run.request.counts_instructions() && run.request.filter == request.filter;
        if let Some(index) =
            earlier_runs.iter().rposition(has_counts).filter(|_| request.sampling.is_some())
        {
            let counted = RecordedRun::open(self.source, index)?;
            // A process has another pid in each run, so only its rank says which counts are its own.
            let ranks =
                Vec::from_iter(processes.iter().map(|&number| self.rank_of(&self.members[number])));
            let has_same_rank =
                |&number: &usize| ranks.contains(&counted.rank_of(&counted.members[number]));
            counted.read_instruction_values(
                catalog,
                (0..counted.members.len()).filter(has_same_rank),
                None,
            )?;
        }
        Ok(())
    }

    fn read_instruction_values(
        &self,
        catalog: &mut Catalog,
        processes: impl Iterator<Item = usize>,
        window: Option<Span>,
    ) -> Result<()> {
        for member in processes.map(|number| &self.members[number]) {
            let (index, mut damage) = read_index(member)?;
            let metadata = member.reader.metadata(&mut damage)?;
            let process = ProcessValues {
                index: &index,
                metadata: &metadata,
                sources: &member.reader.sources(&mut damage),
                agents: &catalog.agents_of(&metadata, self.source.clocks[member.capture].host),
                rank: self.rank_of(member).map_or(0, |rank| rank.number),
                window,
            };
            catalog.instructions.add_process(&process, &mut catalog.stacks)?;
        }
        Ok(())
    }

    /// A process's own rank, or else its capture's. gputrace may have been given the rank's variables when the process
    /// was not.
    fn rank_of(&self, member: &Member) -> Option<model::Rank> {
        member.process.rank().or(self.source.captures[member.capture].manifest.position.rank)
    }
}

fn read_index(member: &Member) -> Result<(Index, Damage)> {
    let mut damage = Damage::default();
    let index = member.reader.index(&mut damage)?;
    Ok((index, damage))
}

fn is_drop(entry: &Metadata) -> bool {
    matches!(entry, Metadata::Loss { cause: LossCause::DroppedByVendor, .. })
}
