//! Kineto's JSON, which torch.profiler writes. A file holds one process.

mod events;
mod python;

use std::path::Path;

use model::Device;
use serde::Deserialize;
use serde::de::MapAccess;

use crate::error::Result;
use crate::json::{self, ObjectReader};
use crate::trace::{ONLY_PROCESS, Trace};

pub fn read(path: &Path, trace: &mut Trace) -> Result<()> {
    let mut file = File { trace, gpus: Vec::new() };
    json::read_file(path, &mut file)?;
    let File { trace, gpus } = file;
    for (&number, device) in &mut trace.process(ONLY_PROCESS).devices {
        // On AMD, events number the GPUs after the CPUs, so a number does not pick an entry from the list. Such a GPU is
        // described only if all the listed GPUs have the same name.
        let alike = gpus.first().filter(|first| gpus.iter().all(|gpu| gpu.name == first.name));
        let numbered = || gpus.iter().find(|gpu| gpu.id == number && !gpu.is_amd());
        *device = alike.or_else(numbered).map(Gpu::describe).unwrap_or_default();
    }
    Ok(())
}

struct File<'a> {
    trace: &'a mut Trace,
    gpus: Vec<Gpu>,
}

impl ObjectReader for File<'_> {
    fn member<'de, A: MapAccess<'de>>(
        &mut self,
        key: &str,
        object: &mut A,
    ) -> std::result::Result<(), A::Error> {
        match key {
            "traceEvents" => json::each_item(object, |event| events::add(self.trace, event))?,
            "deviceProperties" => self.gpus = object.next_value()?,
            "baseTimeNanoseconds" => self.trace.host.unix_time_ns = object.next_value()?,
            // Only the files that gputrace writes have this.
            "incomplete" => json::each_item(object, |reason: String| {
                self.trace.mark_incomplete(&reason);
                Ok(())
            })?,
            "host_name" => self.trace.host.name = object.next_value()?,
            "distributedInfo" => {
                let Job { rank, world_size } = object.next_value()?;
                let tables = self.trace.process(ONLY_PROCESS);
                if let Some(rank) = rank {
                    tables.add_variable("RANK", &rank.to_string());
                    tables.add_variable("WORLD_SIZE", &world_size.unwrap_or(0).to_string());
                }
            }
            _ => json::skip(object)?,
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct Job {
    rank: Option<u64>,
    world_size: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Gpu {
    id: u32,
    name: String,
    total_global_mem: u64,
    compute_major: u32,
    compute_minor: u32,
    max_threads_per_block: u32,
    warp_size: u32,
    num_sms: u32,
    /// Only AMD's description has this.
    max_shared_memory_per_multi_processor: Option<u64>,
}

impl Gpu {
    fn is_amd(&self) -> bool {
        self.max_shared_memory_per_multi_processor.is_some() || self.name.contains("AMD")
    }

    fn describe(&self) -> Device {
        Device {
            vendor: if self.is_amd() { "AMD" } else { "NVIDIA" }.into(),
            product: self.name.clone(),
            capability: [self.compute_major, self.compute_minor],
            compute_units: self.num_sms,
            wave_size: self.warp_size,
            max_workgroup_size: self.max_threads_per_block,
            memory_bytes: self.total_global_mem,
            ..Device::default()
        }
    }
}
