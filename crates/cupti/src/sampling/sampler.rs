//! CUPTI's PC sampler on one context.

use std::ffi::c_char;

use crate::abi::instructions::*;
use crate::abi::{self, Handle, Padded, Plain, params};
use crate::api::Cupti;
use crate::error::Result;

/// CUPTI's threads decode the hardware's buffer this often. Samples can be had after twice as long.
pub const DECODING_PERIOD_MS: u64 = 20;
/// The instructions that one read can deliver.
const BATCH_INSTRUCTIONS: usize = 4096;
/// The size of the buffer that CUPTI decodes into. It needs about 200 bytes for each instruction that has samples.
const SCRATCH_BYTES: u64 = 16 << 20;
const STALL_NAME_BYTES: usize = 128;

/// What to set instead of CUPTI's defaults.
#[derive(Clone, Copy)]
pub struct Tuning {
    pub period_exponent: u32,
    pub buffer_bytes: u64,
}

pub struct Sampler {
    cupti: &'static Cupti,
    context: Handle,
    tuning: Option<Tuning>,
    /// The index and the name of each stall reason. Both differ between chips.
    pub stall_reasons: Vec<(u32, String)>,
    batch: Batch,
    /// CUPTI keeps a pointer to this, and fills it when sampling is switched off.
    last_batch: Batch,
}

// SAFETY: any thread may use a context's sampler, and the batches own all that their pointers lead to.
unsafe impl Send for Sampler {}

impl Sampler {
    /// # Safety
    /// `context` must stay live for as long as this is used.
    pub unsafe fn start(
        cupti: &'static Cupti,
        context: Handle,
        tuning: Option<Tuning>,
    ) -> Result<Self> {
        enable(cupti, context)?;
        let stall_reasons = stall_reasons(cupti, context)?;
        let batch = Batch::new(stall_reasons.len());
        let last_batch = Batch::new(stall_reasons.len());
        let mut sampler = Self { cupti, context, tuning, stall_reasons, batch, last_batch };
        match sampler.configure() {
            Ok(()) => Ok(sampler),
            Err(error) => {
                sampler.abandon();
                Err(error)
            }
        }
    }

    pub fn context(&self) -> Handle {
        self.context
    }

    fn configure(&mut self) -> Result<()> {
        let indices = Vec::from_iter(self.stall_reasons.iter().map(|(index, _)| *index));
        let attribute =
            |attribute_type, first: u64, second: u64| CUpti_PCSamplingConfigurationInfo {
                attributeType: attribute_type,
                attributeStatus: 0,
                attributeData: [first, second, 0],
            };
        let indices_address = indices.as_ptr().expose_provenance() as u64;
        let batch_address = self.last_batch.header_pointer().expose_provenance() as u64;
        let continuous = CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS.into();
        let mut attributes = vec![
            attribute(CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_COLLECTION_MODE, continuous, 0),
            attribute(
                CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_STALL_REASON,
                indices.len() as u64,
                indices_address,
            ),
            attribute(
                CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER,
                batch_address,
                0,
            ),
            attribute(
                CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SCRATCH_BUFFER_SIZE,
                SCRATCH_BYTES,
                0,
            ),
            attribute(
                CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_WORKER_THREAD_PERIODIC_SLEEP_SPAN,
                DECODING_PERIOD_MS,
                0,
            ),
        ];
        if let Some(Tuning { period_exponent, buffer_bytes }) = self.tuning {
            attributes.extend([
                attribute(
                    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD,
                    period_exponent.into(),
                    0,
                ),
                attribute(
                    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_HARDWARE_BUFFER_SIZE,
                    buffer_bytes,
                    0,
                ),
            ]);
        }
        let mut configuration = params!(
            size,
            CUpti_PCSamplingConfigurationInfoParams {
                ctx: self.context,
                numAttributes: attributes.len(),
                pPCSamplingConfigurationInfo: attributes.as_mut_ptr(),
            }
        );
        // SAFETY: the block is complete, and the batch is kept until sampling is switched off.
        unsafe { self.cupti.cuptiPCSamplingSetConfigurationAttribute(&mut configuration) }
    }

    /// Some of the samples that CUPTI has decoded. It never waits for the GPU.
    pub fn read(&mut self) -> Result<&Batch> {
        let data = self.batch.header_pointer();
        let mut request = params!(
            size,
            CUpti_PCSamplingGetDataParams { ctx: self.context, pcSamplingData: data }
        );
        // SAFETY: the block is complete, and the batch has the room that its header states.
        unsafe { self.cupti.cuptiPCSamplingGetData(&mut request) }?;
        Ok(&self.batch)
    }

    /// Switches sampling off, and returns the samples that were still on the GPU. It waits for the GPU, which breaks
    /// any stream capture that is under way.
    pub fn stop(&mut self) -> Result<&Batch> {
        self.last_batch.clear();
        let mut request = params!(size, CUpti_PCSamplingDisableParams { ctx: self.context });
        // SAFETY: the block is complete, and the batch that CUPTI fills is still there.
        unsafe { self.cupti.cuptiPCSamplingDisable(&mut request) }?;
        Ok(&self.last_batch)
    }

    /// Switches sampling on again. It must follow [`Self::stop`].
    pub fn start_again(&mut self) -> Result<()> {
        enable(self.cupti, self.context)?;
        self.configure()
    }

    /// Gives up the sampler without switching it off. CUPTI may still write to its batch, so that is never freed.
    pub fn abandon(self) {
        std::mem::forget(self.last_batch);
    }
}

fn enable(cupti: &Cupti, context: Handle) -> Result<()> {
    let mut request = params!(size, CUpti_PCSamplingEnableParams { ctx: context });
    // SAFETY: the block is complete, and the context is live.
    unsafe { cupti.cuptiPCSamplingEnable(&mut request) }
}

fn stall_reasons(cupti: &Cupti, context: Handle) -> Result<Vec<(u32, String)>> {
    let mut count = 0;
    let mut count_request = params!(
        size,
        CUpti_PCSamplingGetNumStallReasonsParams { ctx: context, numStallReasons: &raw mut count }
    );
    // SAFETY: the block is complete.
    unsafe { cupti.cuptiPCSamplingGetNumStallReasons(&mut count_request) }?;
    let mut indices = vec![0; count];
    let mut names = vec![[0 as c_char; STALL_NAME_BYTES + 1]; count];
    let mut name_pointers = Vec::from_iter(names.iter_mut().map(|name| name.as_mut_ptr()));
    let mut listing = params!(
        size,
        CUpti_PCSamplingGetStallReasonsParams {
            ctx: context,
            numStallReasons: count,
            stallReasonIndex: indices.as_mut_ptr(),
            stallReasons: name_pointers.as_mut_ptr(),
        }
    );
    // SAFETY: each list has `count` places, and each name's last byte stays zero.
    unsafe {
        cupti.cuptiPCSamplingGetStallReasons(&mut listing)?;
        Ok(indices.into_iter().zip(name_pointers.iter().map(|&name| abi::string(name))).collect())
    }
}

/// The place into which CUPTI writes samples: a header, a list of instructions, and the stall reasons of each.
pub struct Batch {
    header: Box<Padded<CUpti_PCSamplingData>>,
    instructions: Vec<CUpti_PCSamplingPCData>,
    stalls: Vec<CUpti_PCSamplingStallReason>,
    stall_reasons: usize,
}

impl Batch {
    fn new(stall_reasons: usize) -> Self {
        let stall_reasons = stall_reasons.max(1);
        let mut stalls =
            vec![CUpti_PCSamplingStallReason::zeroed(); BATCH_INSTRUCTIONS * stall_reasons];
        let instruction = |own_stalls: &mut [CUpti_PCSamplingStallReason]| CUpti_PCSamplingPCData {
            size: size_of::<CUpti_PCSamplingPCData>(),
            stallReason: own_stalls.as_mut_ptr(),
            ..Plain::zeroed()
        };
        let mut instructions = Vec::from_iter(stalls.chunks_mut(stall_reasons).map(instruction));
        let header = Box::new(Padded::new(CUpti_PCSamplingData {
            size: size_of::<CUpti_PCSamplingData>(),
            collectNumPcs: instructions.len(),
            pPcData: instructions.as_mut_ptr(),
            ..Plain::zeroed()
        }));
        Self { header, instructions, stalls, stall_reasons }
    }

    fn header_pointer(&mut self) -> *mut CUpti_PCSamplingData {
        &raw mut **self.header
    }

    fn clear(&mut self) {
        let CUpti_PCSamplingData { size, collectNumPcs, pPcData, .. } = **self.header;
        **self.header = CUpti_PCSamplingData { size, collectNumPcs, pPcData, ..Plain::zeroed() };
    }

    /// Each instruction that has samples, with its samples by stall reason.
    pub fn instructions(
        &self,
    ) -> impl Iterator<Item = (&CUpti_PCSamplingPCData, &[CUpti_PCSamplingStallReason])> {
        let all = self.instructions.iter().zip(self.stalls.chunks(self.stall_reasons));
        all.take(self.header.totalNumPcs).map(|(instruction, stalls)| {
            (instruction, &stalls[..instruction.stallReasonCount.min(stalls.len())])
        })
    }

    /// How many instructions with samples did not fit.
    pub fn instructions_left(&self) -> u64 {
        self.header.remainingNumPcs as u64
    }

    pub fn dropped_samples(&self) -> u64 {
        self.header.droppedSamples
    }
}
