//! PC sampling: choosing among the ways that each GPU offers, and reading the samples.

use backend::SamplingChoice;
use model::{
    Body, IssueState, LossCause, Metadata, Record, Sampling, SamplingMethod, SamplingUnit, Span,
    WaveSample,
};

use crate::Tracer;
use crate::abi::{Abi, Fields, Pointer, SamplingConfiguration};
use crate::api::{callback_data, items};

/// The SDK's number for each method and unit, with its name in rocprofv3's flags. The preferred method comes first.
const METHODS: [(u32, SamplingMethod, &str); 2] =
    [(1, SamplingMethod::Stochastic, "stochastic"), (2, SamplingMethod::HostTrap, "host_trap")];
const UNITS: [(u32, SamplingUnit, &str); 3] = [
    (1, SamplingUnit::Instructions, "instructions"),
    (2, SamplingUnit::Cycles, "cycles"),
    (3, SamplingUnit::Time, "time"),
];
/// Every sample is stored, so the default intervals are long. Each is about a millisecond.
const USUAL_CYCLES: u64 = 1 << 21;
const USUAL_MICROSECONDS: u64 = 1000;

/// The kinds of record. The SDK sends an invalid one for a sample that the hardware took at a bad moment.
pub const INVALID_SAMPLE: u32 = 1;
const HOST_TRAP_SAMPLE: u32 = 2;
const STOCHASTIC_SAMPLE: u32 = 3;

/// Sets up sampling on each chosen GPU. One that cannot be sampled gets a warning, and tracing goes on.
pub fn configure(tracer: &Tracer, choice: &SamplingChoice, context: u64, buffer: u64) {
    let mut gpus =
        Vec::from_iter(tracer.gpus.iter().filter(|(_, gpu)| choice.takes_device(gpu.ordinal)));
    gpus.sort_by_key(|(_, gpu)| gpu.ordinal);
    for (&agent, gpu) in gpus {
        if let Err(why) = configure_gpu(tracer, &choice.settings, agent, context, buffer) {
            let message = format!(
                "GPU {} is not sampled: {why}. The program and its trace go on",
                gpu.ordinal
            );
            tracer.sink.metadata(Metadata::Warning { message });
            tracer.sink.loss(LossCause::NotSampled, 1);
        }
    }
}

fn configure_gpu(
    tracer: &Tracer,
    settings: &Sampling,
    agent: u64,
    context: u64,
    buffer: u64,
) -> Result<(), String> {
    unsafe extern "C" fn collect(
        offered: *const SamplingConfiguration,
        count: usize,
        list: Pointer,
    ) -> u32 {
        // SAFETY: the SDK passes that many configurations, and `list` is the vector below.
        unsafe {
            (*list.cast::<Vec<SamplingConfiguration>>()).extend_from_slice(items(offered, count))
        };
        0
    }
    if tracer.abi != Abi::V1 {
        return Err("PC sampling needs ROCm 7 (rocprofiler-sdk 1)".into());
    }
    let mut offered = Vec::<SamplingConfiguration>::new();
    // SAFETY: the callback has the header's signature, and the list outlives the call.
    unsafe {
        tracer.api.query_pc_sampling_agent_configurations(
            agent,
            collect,
            callback_data(&mut offered),
        )
    }?;
    offered.sort_by_key(|configuration| configuration.method);
    let with_interval =
        |configuration| Some((configuration, interval_for(settings, configuration)?));
    let (chosen, interval) =
        offered.iter().find_map(with_interval).ok_or_else(|| describe_offers(&offered))?;
    // SAFETY: the context and the buffer are ours.
    Ok(unsafe {
        tracer.api.configure_pc_sampling_service(
            context,
            agent,
            chosen.method,
            chosen.unit,
            interval,
            buffer,
            0,
        )
    }?)
}

/// The interval to sample at, or `None` if the configuration cannot give what the user asked for.
fn interval_for(settings: &Sampling, offered: &SamplingConfiguration) -> Option<u64> {
    let (_, method, _) = METHODS.into_iter().find(|(number, ..)| *number == offered.method)?;
    let (_, unit, _) = UNITS.into_iter().find(|(number, ..)| *number == offered.unit)?;
    let wanted_unit = settings.unit.or(settings.interval.map(|_| SamplingUnit::Cycles));
    let usual = if unit == SamplingUnit::Time { USUAL_MICROSECONDS } else { USUAL_CYCLES };
    let interval =
        settings.interval.unwrap_or(usual.min(offered.max_interval).max(offered.min_interval));
    let fits = settings.method.is_none_or(|wanted| wanted == method)
        && wanted_unit.is_none_or(|wanted| wanted == unit)
        && (offered.min_interval..=offered.max_interval).contains(&interval)
        && (!needs_power_of_two(offered) || interval.is_power_of_two());
    fits.then_some(interval)
}

fn needs_power_of_two(configuration: &SamplingConfiguration) -> bool {
    configuration.flags & 1 == 1
}

fn describe_offers(offered: &[SamplingConfiguration]) -> String {
    let describe = |configuration: &SamplingConfiguration| {
        let (.., method) =
            METHODS.into_iter().find(|(number, ..)| *number == configuration.method)?;
        let (.., unit) = UNITS.into_iter().find(|(number, ..)| *number == configuration.unit)?;
        let SamplingConfiguration { min_interval, max_interval, .. } = configuration;
        let kind = if needs_power_of_two(configuration) { "a power of two" } else { "an interval" };
        Some(format!(
            "the method {method} with the unit {unit} and {kind} from {min_interval} to {max_interval}"
        ))
    };
    match &Vec::from_iter(offered.iter().filter_map(describe))[..] {
        [] => "it offers no PC sampling, which needs an MI200 or later".into(),
        offers => format!("it offers only {}", offers.join(", or ")),
    }
}

/// Decodes a sample. Returns `None` if the record is too short, or of an unknown kind.
pub fn read(tracer: &Tracer, kind: u32, fields: Fields) -> Option<Record> {
    let byte = |at| fields.number(at, 1).map(|byte| byte as u8);
    let (sample, time, correlation) = match kind {
        HOST_TRAP_SAMPLE => {
            let sample = WaveSample {
                hardware_id: fields.u64(8)?,
                code_object: fields.u64(16)?,
                offset: fields.u64(24)?,
                exec_mask: fields.u64(32)?,
                workgroup: fields.axes(72)?,
                wave_in_workgroup: byte(84)?,
                issue: None,
            };
            (sample, fields.u64(40)?, fields.u64(56)?)
        }
        STOCHASTIC_SAMPLE => {
            let issue = IssueState {
                has_memory_counters: byte(8)? & 1 == 1,
                was_issued: byte(10)? & 1 == 1,
                instruction_type: byte(10)? >> 1 & 0x1f,
                wave_count: fields.u32(60)?,
                snapshot: fields.u32(96)?,
            };
            let sample = WaveSample {
                wave_in_workgroup: byte(9)?,
                hardware_id: fields.u64(16)?,
                code_object: fields.u64(24)?,
                offset: fields.u64(32)?,
                exec_mask: fields.u64(40)?,
                workgroup: fields.axes(48)?,
                issue: Some(issue),
            };
            (sample, fields.u64(64)?, fields.u64(80)?)
        }
        _ => return None,
    };
    let correlation = tracer.correlation_in_buffer(correlation);
    Some(Record::new(Span::instant(time), 0, correlation, Body::WaveSample(sample)))
}
