//! The processes of a run, in every capture.

use record::capture::{self, Damage, ProcessReader};
use record::{Device, Fact, Process};

use crate::{Result, Source};

/// The rest of its facts are read when its turn comes, since there may be thousands of members.
pub(crate) struct Member {
    pub process: Process,
    pub devices: Vec<Device>,
    /// Indices into the source's captures and hosts.
    pub capture: usize,
    pub host: u32,
    pub reader: ProcessReader,
}

/// In the order in which they began to record.
pub(crate) fn members(source: &Source, index: usize) -> Result<Vec<Member>> {
    let mut members = Vec::new();
    for (number, run) in source.runs(index) {
        let (capture, (host, shift)) = (&source.captures[number], source.clocks[number]);
        let is_going = run.outcome.is_none() && capture.is_being_written();
        for mut reader in capture::processes_of_run(&capture.run_path(index))? {
            reader.shift = shift;
            if is_going {
                reader.freeze();
            }
            let (mut process, mut devices) = (None, Vec::new());
            for fact in reader.facts(&mut Damage::default())? {
                match fact {
                    Fact::Process(own) => process = process.or(Some(own)),
                    Fact::Device(device) => devices.push(device),
                    _ => {}
                }
            }
            if process.is_some() || !is_going {
                members.push(Member {
                    process: process.unwrap_or_default(),
                    devices,
                    capture: number,
                    host,
                    reader,
                });
            }
        }
    }
    members.sort_by_key(|member| member.process.time);
    Ok(members)
}

pub fn processes(source: &Source, index: usize) -> Result<Vec<Process>> {
    Ok(members(source, index)?.into_iter().map(|member| member.process).collect())
}

/// The latest time in a run's records.
pub fn last_time(source: &Source, index: usize) -> Result<u64> {
    let (mut last, damage) = (source.manifest.runs[index].start, &mut Damage::default());
    for Member { reader, .. } in members(source, index)? {
        reader.markers(damage, |marker| last = last.max(marker.span.end))?;
        reader.frames(damage, |frame| last = last.max(frame.span.end))?;
    }
    Ok(last)
}
