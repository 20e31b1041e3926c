//! From a process's native addresses and GPU instructions to source lines, and from lines to their text.
//!
//! This runs in the launcher when a process has ended, while its files are most likely still as they were. A file
//! that has changed since is left alone, because a wrong line is worse than none.

mod binary;
mod cubin;
mod text;
mod triton;

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use binary::Binary;
use capture::SourceLocation;
pub use cubin::Cubin;
use model::{Frame, Metadata};
pub use text::read_lines;

/// Resolves the frames of one run. It keeps each binary open, since a job's ranks all have the same ones.
pub struct Symbolizer {
    run_began: SystemTime,
    /// The binaries by path and build id. `None` is for a file that is gone or is no longer the one that ran.
    binaries: HashMap<(String, String), Option<Binary>>,
}

impl Symbolizer {
    pub fn new(run_began: SystemTime) -> Self {
        Self { run_began, binaries: HashMap::new() }
    }

    /// The locations of a process's native frames, as [`capture::Sources::native_frames`] holds them.
    pub fn resolve(&mut self, metadata: &[Metadata]) -> BTreeMap<u32, Vec<SourceLocation>> {
        let mut wanted = BTreeMap::<_, Vec<(u64, u32)>>::new();
        for entry in metadata {
            let Metadata::Stacks(stacks) = entry else { continue };
            for (number, frame) in (stacks.first_frame..u32::MAX).zip(&stacks.frames) {
                if let Frame::Native { binary, build_id, address } = frame {
                    wanted.entry((binary, build_id)).or_default().push((*address, number));
                }
            }
        }
        let mut resolved = BTreeMap::new();
        for ((path, build_id), mut frames) in wanted {
            let entry = self.binaries.entry((path.clone(), build_id.clone()));
            let binary =
                entry.or_insert_with(|| Binary::open(path.as_ref(), build_id, self.run_began));
            let Some(binary) = binary else { continue };
            frames.sort_unstable();
            let (addresses, numbers): (Vec<_>, Vec<_>) = frames.into_iter().unzip();
            let locations = numbers.into_iter().zip(binary.locate(&addresses));
            resolved.extend(locations.filter(|(_, locations)| !locations.is_empty()));
        }
        resolved
    }
}

/// Whether a file is as it was at `time`. This goes by the time at which its status changed, which also moves when an
/// older file is renamed into its place.
fn is_unchanged_since(file: &File, time: SystemTime) -> bool {
    file.metadata().is_ok_and(|about| {
        let since_epoch = Duration::new(about.ctime().max(0) as u64, about.ctime_nsec() as u32);
        SystemTime::UNIX_EPOCH + since_epoch <= time
    })
}
