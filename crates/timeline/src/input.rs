//! All that the stages of one process read. They run on several threads, and share it unchanged.

use std::sync::Arc;

use capture::{ChunkEntry, Damage, Index};
use model::{Domain, Marker, Request};

use crate::bookmarks::Bookmarks;
use crate::catalog::{Catalog, LocalIds, ProcessInfo};
use crate::sorter::Spill;
use crate::view::View;

pub(crate) struct ProcessInput {
    pub catalog: Arc<Catalog>,
    pub view: Arc<View>,
    pub spill: Spill,
    /// The process's index in the catalog.
    pub process: u32,
    /// What the process was asked to record, on the run's clock.
    pub request: Arc<Request>,
    pub local_ids: LocalIds,
    pub index: Index,
    /// The damage that was found in making the index and reading the metadata.
    pub damage: Damage,
    /// Whether the vendor's library dropped any of the process's records.
    pub has_dropped_records: bool,
    /// The process's bookmarks, if they let the view's window be read without the rest.
    pub bookmarks: Option<Bookmarks>,
}

impl ProcessInput {
    #[inline]
    pub fn info(&self) -> &ProcessInfo {
        &self.catalog.processes[self.process as usize]
    }

    #[inline]
    pub fn is_collective(&self, marker_domain: &model::Text) -> bool {
        &**marker_domain == Marker::COLLECTIVE_DOMAIN && self.request.traces(Domain::Collective)
    }

    /// About how many events the process has before any filter. Most markers are one of the two ends of a range.
    pub fn estimated_events(&self) -> u64 {
        let count = |chunks: &[ChunkEntry]| {
            chunks.iter().map(|it| u64::from(it.summary.records)).sum::<u64>()
        };
        count(&self.index.records) + count(&self.index.markers) / 2
    }
}
