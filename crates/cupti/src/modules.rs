//! The service that hands over the code of modules as they are loaded, so that instructions can be given their lines.
//!
//! Code that is compiled at run time has no file, so this is the only moment at which it can be had.

use std::sync::atomic::{AtomicBool, Ordering};

use backend::Selection;
use elf::ElfBytes;
use elf::endian::LittleEndian;
use model::Kind;

use crate::abi::instructions::CUpti_GetCubinCrcParams;
use crate::abi::params;
use crate::client::Client;
use crate::subscriber::{ResourceChange, Service};

pub struct Modules {
    client: &'static Client,
    is_active: AtomicBool,
}

impl Modules {
    pub fn new(client: &'static Client) -> Self {
        Self { client, is_active: AtomicBool::new(false) }
    }

    pub fn select(&self, wanted: &Selection) {
        self.is_active.store(wanted.traces(Kind::InstructionValues), Ordering::Relaxed);
    }
}

impl Service for Modules {
    fn resource_changes(&self, change: &ResourceChange) {
        let ResourceChange::ModuleLoaded { cubin } = *change else { return };
        if !self.is_active.load(Ordering::Relaxed) || !has_line_table(cubin) {
            return;
        }
        let mut checksum = params!(
            size,
            CUpti_GetCubinCrcParams { cubinSize: cubin.len(), cubin: cubin.as_ptr() }
        );
        // SAFETY: the block is complete, and the code outlives the call.
        match unsafe { self.client.cupti.cuptiGetCubinCrc(&mut checksum) } {
            Ok(()) => self.client.sink.module(module_checksum(checksum.cubinCrc), cubin),
            Err(error) => self.client.warn(format!("some kernels get no source lines: {error}")),
        }
    }
}

/// Exact counts carry only the low half of CUPTI's checksum, so that half is what a module is known by.
pub fn module_checksum(cubin_crc: u64) -> u64 {
    cubin_crc & u64::from(u32::MAX)
}

fn has_line_table(cubin: &[u8]) -> bool {
    let Ok(file) = ElfBytes::<LittleEndian>::minimal_parse(cubin) else { return false };
    matches!(file.section_header_by_name(".debug_line"), Ok(Some(_)))
}
