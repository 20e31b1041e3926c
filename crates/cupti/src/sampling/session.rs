//! The sampling of one GPU: reading its samples into a log, and recovering from an overflow.

use std::ffi::CStr;

use foldhash::HashMap;
use model::instruction_metrics::{IDLE_SAMPLES, STALL_PREFIX};
use model::{Device, LossCause, Sampling};

use super::rate::Rate;
use super::reservation::Reservation;
use super::sampler::{Batch, Sampler, Tuning};
use crate::abi::{Handle, status};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::instruction_log::InstructionLog;

const CUPTI_STALL_PREFIX: &str = "smsp__pcsamp_warps_issue_stalled_";
/// Each stall reason has a twin with this ending. It counts those of its samples at which nothing was issued.
const IDLE_SUFFIX: &str = "_not_issued";
/// On these chips, setting the period or the buffer's size is known to stop the sampler.
const UNTUNABLE_GENERATION: u32 = 12;

pub struct Session {
    pub device: u32,
    sampler: Sampler,
    _reservation: Reservation,
    totals: Totals,
    samples_per_second: f64,
    /// The time of the last read that succeeded.
    read_until: u64,
    /// How many reads in a row have said that the hardware's buffer is full.
    overflows_in_a_row: u32,
    /// CUPTI repeats its last complaint once after a restart, and that one is no overflow.
    has_just_restarted: bool,
}

/// Where the samples of each batch go.
struct Totals {
    client: &'static Client,
    log: InstructionLog,
    /// The metric of each stall reason, by CUPTI's index.
    metrics: HashMap<u32, u32>,
    idle_metric: u32,
}

impl Session {
    /// # Safety
    /// `context` must stay live for as long as this is used.
    pub unsafe fn start(
        client: &'static Client,
        context: Handle,
        gpu: &Device,
        settings: &Sampling,
    ) -> Result<Self> {
        if !client.version.samples_program_counters() {
            return Err(Error::TooOld { version: client.version, needed: "12.4" });
        }
        // SAFETY: the caller's promise.
        let reservation = unsafe { Reservation::take(client.cupti, context, gpu) }?;
        let rate = Rate::choose(settings, gpu);
        let is_tunable = gpu.capability[0] != UNTUNABLE_GENERATION;
        let tuning = Tuning { period_exponent: rate.exponent, buffer_bytes: rate.buffer_bytes };
        // SAFETY: the caller's promise.
        let sampler =
            unsafe { Sampler::start(client.cupti, context, is_tunable.then_some(tuning)) }?;
        if is_tunable && rate.is_slower_than_asked {
            client.warn(format!(
                "--pc-sampling-interval is so short that the buffer would overflow, so GPU {} is sampled every {} cycles",
                gpu.ordinal,
                rate.period_cycles()
            ));
        }
        let log = InstructionLog::new(
            client,
            gpu.ordinal,
            if is_tunable { rate.period_cycles() } else { 0 },
        );
        let idle_metric = log.add_metric(IDLE_SAMPLES.into());
        let metric_of =
            |(index, name): &(u32, String)| match name.strip_prefix(CUPTI_STALL_PREFIX)? {
                reason if reason.ends_with(IDLE_SUFFIX) => Some((*index, idle_metric)),
                reason => Some((*index, log.add_metric(format!("{STALL_PREFIX}{reason}")))),
            };
        let metrics = sampler.stall_reasons.iter().filter_map(metric_of).collect();
        Ok(Self {
            device: gpu.ordinal,
            sampler,
            _reservation: reservation,
            totals: Totals { client, log, metrics, idle_metric },
            samples_per_second: rate.samples_per_second,
            read_until: host::now(),
            overflows_in_a_row: 0,
            has_just_restarted: false,
        })
    }

    pub fn context(&self) -> Handle {
        self.sampler.context()
    }

    /// Reads all that CUPTI has decoded. Samples that are not `wanted` are read too, or CUPTI would keep them.
    pub fn read(&mut self, wanted: bool) -> Result<()> {
        let has_just_restarted = std::mem::take(&mut self.has_just_restarted);
        loop {
            let batch = match self.sampler.read() {
                Err(Error::Cupti { code: status::CUPTI_ERROR_OUT_OF_MEMORY, .. }) => {
                    self.overflows_in_a_row += u32::from(!has_just_restarted);
                    return Ok(());
                }
                batch => batch?,
            };
            if wanted {
                self.totals.add(batch);
            }
            if batch.instructions_left() == 0 {
                break;
            }
        }
        self.count_overflow();
        self.read_until = host::now();
        self.totals.log.send_if_due();
        Ok(())
    }

    /// Once the hardware's buffer has overflowed, CUPTI delivers nothing more until it is restarted.
    pub fn needs_restart(&self) -> bool {
        self.overflows_in_a_row > 1
    }

    /// Switches the sampler off and on again after an overflow. No stream may be captured meanwhile.
    pub fn restart(&mut self) -> Result<()> {
        self.sampler.stop()?;
        self.count_overflow();
        self.has_just_restarted = true;
        self.sampler.start_again()
    }

    pub fn send(&mut self) {
        self.count_overflow();
        self.totals.log.send();
    }

    /// Ends the session, and gets the last few samples, which stay on the GPU until sampling is switched off. No
    /// stream may be captured meanwhile.
    pub fn stop(mut self, wanted: bool) {
        if let Ok(batch) = self.sampler.stop()
            && wanted
        {
            self.totals.add(batch);
            // Each instruction that did not fit had one sample at least.
            self.totals.lose(batch.instructions_left());
        }
        self.abandon();
    }

    /// Ends the session without touching the GPU.
    pub fn abandon(mut self) {
        self.send();
        self.sampler.abandon();
    }

    /// CUPTI does not say how many samples an overflow took, so the loss is the most that there could have been.
    fn count_overflow(&mut self) {
        if std::mem::take(&mut self.overflows_in_a_row) > 0 {
            let now = host::now();
            let seconds = now.saturating_sub(self.read_until) as f64 / 1e9;
            self.read_until = now;
            self.totals.lose((seconds * self.samples_per_second).ceil() as u64);
        }
    }
}

impl Totals {
    fn add(&mut self, batch: &Batch) {
        let mut nameless_samples = 0;
        for (instruction, stalls) in batch.instructions() {
            if instruction.functionName.is_null() {
                // CUPTI lists each sample under several totals, of which the largest has them all.
                nameless_samples +=
                    stalls.iter().map(|stall| u64::from(stall.samples)).max().unwrap_or(0);
                continue;
            }
            // SAFETY: the name is CUPTI's, and is never freed.
            let name = unsafe { CStr::from_ptr(instruction.functionName) };
            let totals = self.log.totals_of(instruction.cubinCrc, name);
            for stall in stalls {
                let Some(&metric) = self.metrics.get(&stall.pcSamplingStallReasonIndex) else {
                    continue;
                };
                let offset =
                    if metric == self.idle_metric { 0 } else { instruction.pcOffset as u32 };
                totals.add(offset, metric, stall.samples.into());
            }
        }
        self.lose(batch.dropped_samples() + nameless_samples);
    }

    fn lose(&self, count: u64) {
        self.client.sink.loss(LossCause::SamplesDropped, count);
    }
}
