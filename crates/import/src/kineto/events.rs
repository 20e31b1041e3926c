//! The items of Kineto's `traceEvents`.

use model::{
    Body, Import, Kernel, KernelSymbol, Memory, MemoryCopy, MemoryKind, Memset, Payload, Placement,
    Range, RangeKind, Record, Span,
};
use serde::Deserialize;
use serde_json::Value;

use super::python;
use crate::host_stacks::Scope;
use crate::json::ItemResult;
use crate::process::Api;
use crate::trace::{ONLY_PROCESS, Trace, range};

/// A field whose type differs between kinds of event, or between vendors, is a [`Value`].
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Event {
    #[serde(rename = "ph")]
    phase: String,
    #[serde(rename = "cat")]
    category: String,
    name: String,
    pid: Value,
    tid: Value,
    #[serde(rename = "ts")]
    start: Value,
    #[serde(rename = "dur")]
    duration: Value,
    #[serde(rename = "args")]
    arguments: Arguments,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    name: Value,
    correlation: Value,
    device: Value,
    context: Value,
    stream: Value,
    grid: Value,
    block: Value,
    bytes: Value,
    #[serde(rename = "registers per thread")]
    registers: Value,
    #[serde(rename = "shared memory")]
    shared_bytes: Value,
    #[serde(rename = "Sequence number")]
    sequence: Value,
    #[serde(rename = "fromDevice")]
    from_device: Value,
    #[serde(rename = "toDevice")]
    to_device: Value,
}

pub fn add(trace: &mut Trace, event: Event) -> ItemResult {
    let Event { phase, category, name, arguments, .. } = &event;
    if phase == "M" && name == "thread_name" {
        // Streams are named by such events too, but their names do not begin with `thread `.
        let given =
            arguments.name.as_str().and_then(|name| name.strip_prefix("thread ")?.split_once(" ("));
        if let Some((_, name)) = given {
            trace
                .process(ONLY_PROCESS)
                .name_thread(whole_number(&event.tid), name.trim_end_matches(')'));
        }
    }
    if phase != "X" {
        return Ok(());
    }
    // The categories that begin with a capital are PyTorch 1's.
    let body = match category.as_str() {
        "kernel" | "Kernel" => event.kernel(trace),
        "gpu_memcpy" | "Memcpy" => event.copy(),
        "gpu_memset" | "Memset" => event.memset(),
        "cuda_runtime" | "Runtime" | "cuda_driver" => {
            trace.process(ONLY_PROCESS).call(api_of(name), name, None)
        }
        "user_annotation" if event.duration.as_f64().is_some_and(|it| it < 0.0) => {
            trace.warn("an annotation that had not ended when the profiler stopped was left out");
            return Ok(());
        }
        "user_annotation" => event.annotation(trace),
        "cpu_op" | "Operator" if name.starts_with(Import::STEP_RANGE) => event.annotation(trace),
        "cpu_op" | "Operator" | "python_function" => return event.add_as_scope(trace),
        _ => return Ok(()),
    };
    let is_on_host = body.placement().is_none();
    if is_on_host {
        trace.process(ONLY_PROCESS).identity.pid = whole_number(&event.pid);
    }
    let thread = if is_on_host { whole_number(&event.tid) } else { 0 };
    let correlation = arguments.correlation.as_u64().filter(|_| body.range().is_none());
    trace.add(ONLY_PROCESS, Record::new(event.span()?, thread, correlation.unwrap_or(0), body));
    Ok(())
}

impl Event {
    fn span(&self) -> Result<Span, String> {
        let fault =
            || format!("an event of the kind `{}` has no usable `ts` or `dur`", self.category);
        let start = nanoseconds(&self.start).ok_or_else(fault)?;
        let duration = nanoseconds(&self.duration).ok_or_else(fault)?;
        Ok(Span::checked(start, start.saturating_add(duration)))
    }

    fn add_as_scope(&self, trace: &mut Trace) -> ItemResult {
        let stacks = &mut trace.process(ONLY_PROCESS).stacks;
        let frame = match self.category.as_str() {
            "python_function" => stacks.frame(python::frame(&self.name)),
            _ => stacks.operator(&self.name),
        };
        // A function that was still running when the profiler stopped can have a negative duration.
        if let Ok(span) = self.span() {
            let scope = Scope { frame, sequence: self.arguments.sequence.as_u64() };
            trace.add_scope(ONLY_PROCESS, whole_number(&self.tid), span, scope);
        }
        Ok(())
    }

    fn annotation(&self, trace: &mut Trace) -> Body {
        // Without its number, every step has the same path, and can be compared with another run's.
        let step = self
            .name
            .strip_prefix(Import::STEP_RANGE)
            .and_then(|rest| rest.strip_prefix('#')?.parse().ok());
        trace.has_step_ranges |= step.is_some();
        let text = if step.is_some() { Import::STEP_RANGE } else { &self.name };
        Body::Range(Range {
            payload: step.map(Payload::Unsigned),
            ..range(RangeKind::PushPop, "", text)
        })
    }

    fn placement(&self) -> Placement {
        let Arguments { device, context, stream, .. } = &self.arguments;
        let stream = whole_number(if stream.is_u64() { stream } else { &self.tid });
        let device = whole_number(if device.is_u64() { device } else { &self.pid });
        Placement { device, context: whole_number(context), stream, queue: stream, graph: None }
    }

    fn kernel(&self, trace: &mut Trace) -> Body {
        let Arguments { grid, block, registers, shared_bytes, .. } = &self.arguments;
        let resources =
            KernelSymbol { vector_registers: whole_number(registers), ..KernelSymbol::default() };
        let workgroup = [0, 1, 2].map(|axis| whole_number(&block[axis]));
        Body::Kernel(Kernel {
            placement: self.placement(),
            symbol: trace.process(ONLY_PROCESS).symbol(&self.name, &resources),
            grid: [0, 1, 2]
                .map(|axis| u64::from(whole_number(&grid[axis])) * u64::from(workgroup[axis])),
            workgroup,
            // Kineto gives only the sum of static and dynamic shared memory.
            dynamic_shared_bytes: whole_number(shared_bytes),
        })
    }

    /// The event of a copy has a name like `Memcpy HtoD (Pageable -> Device)`.
    fn copy(&self) -> Body {
        let placement = self.placement();
        let direction = self.name.split(' ').nth(1).unwrap_or_default();
        let (source_kind, destination_kind) =
            self.in_brackets().split_once(" -> ").unwrap_or_default();
        let side = |is_host: bool, device: &Value, kind: &str| Memory {
            device: (!is_host)
                .then(|| if device.is_u64() { whole_number(device) } else { placement.device }),
            kind: memory_kind(kind),
        };
        Body::Copy(MemoryCopy {
            placement,
            source: side(direction.starts_with('H'), &self.arguments.from_device, source_kind),
            destination: side(
                direction.ends_with('H'),
                &self.arguments.to_device,
                destination_kind,
            ),
            bytes: self.arguments.bytes.as_u64().unwrap_or(0),
        })
    }

    fn memset(&self) -> Body {
        let placement = self.placement();
        Body::Memset(Memset {
            placement,
            destination: Memory {
                device: Some(placement.device),
                kind: memory_kind(self.in_brackets()),
            },
            bytes: self.arguments.bytes.as_u64().unwrap_or(0),
            value: Memset::NO_VALUE,
        })
    }

    fn in_brackets(&self) -> &str {
        self.name.split(['(', ')']).nth(1).unwrap_or_default()
    }
}

/// Kineto files HIP's calls, and in older releases the driver's, under CUDA's runtime.
fn api_of(function: &str) -> Api {
    if function.trim_start_matches('_').starts_with("hip") {
        Api::HIP_RUNTIME
    } else if function.starts_with("cu") && !function.starts_with("cuda") {
        Api::CUDA_DRIVER
    } else {
        Api::CUDA_RUNTIME
    }
}

fn memory_kind(name: &str) -> MemoryKind {
    match name {
        "Pageable" => MemoryKind::Pageable,
        "Pinned" => MemoryKind::Pinned,
        "Device" => MemoryKind::Device,
        "Array" => MemoryKind::Array,
        "Managed" => MemoryKind::Managed,
        _ => MemoryKind::Unknown,
    }
}

/// An id or a count, which is 0 where it is not known. PyTorch 1 writes ids as text, such as `stream 7`.
fn whole_number(value: &Value) -> u32 {
    let from_text = || value.as_str()?.rsplit(' ').next()?.parse().ok();
    value.as_i64().or_else(from_text).unwrap_or(0) as u32
}

fn nanoseconds(microseconds: &Value) -> Option<u64> {
    if let Some(whole) = microseconds.as_u64() {
        return whole.checked_mul(1000);
    }
    let microseconds = microseconds.as_f64().filter(|time| (0.0..1e16).contains(time))?;
    // The two parts are converted apart, since their product with 1,000 can have more digits than a double holds.
    Some(microseconds as u64 * 1000 + (microseconds.fract() * 1000.0).round() as u64)
}
