//! The table of the lines inside kernels, which CSV, JSON and Parquet share.

use analysis::{KernelLine, KernelSource, stalls};
use model::{Payload, Value};
use timeline::Stacks;

pub const COLUMNS: [&str; 17] = [
    "Kernel_Name",
    "File",
    "Line",
    "Samples",
    "Percentage",
    "Top_Stall",
    "Instructions",
    "Sectors",
    "Ideal_Sectors",
    "Wavefronts",
    "Ideal_Wavefronts",
    "Thread_Instructions",
    "Local_Sectors",
    "Counted_Launches",
    "GpuDurationNs",
    "Callee",
    "Text",
];
/// The same columns, as JSON and Parquet name them.
pub const FIELDS: [&str; 17] = [
    "kernel_name",
    "file",
    "line",
    "samples",
    "percentage",
    "top_stall",
    "instructions",
    "sectors",
    "ideal_sectors",
    "wavefronts",
    "ideal_wavefronts",
    "thread_instructions",
    "local_sectors",
    "counted_launches",
    "gpu_ns",
    "callee",
    "text",
];

/// The kernel with the most time comes first, and within a kernel, the line with the most samples.
pub fn rows<'a>(
    stacks: &'a Stacks,
    kernels: &'a [KernelSource],
) -> impl Iterator<Item = [Value<'a>; 17]> {
    kernels
        .iter()
        .flat_map(move |kernel| kernel.lines.iter().map(move |line| row(stacks, kernel, line)))
}

/// The cells of one line. A figure that was not measured is unknown, and not 0.
pub fn row<'a>(
    stacks: &'a Stacks,
    kernel: &'a KernelSource,
    line: &'a KernelLine,
) -> [Value<'a>; 17] {
    let frame = line.line.map(|frame| stacks.frame(frame));
    let measured = &line.measured;
    let share = kernel.share_of_samples(line);
    let exact = |count: u64| Value::Integer(kernel.has_counts().then_some(count));
    [
        Value::text(&kernel.name),
        Value::Text(frame.map(|frame| &*frame.file)),
        Value::Integer(frame.and_then(|frame| frame.line).map(u64::from)),
        Value::Integer(share.map(|_| measured.samples())),
        Value::Number(share.map(|share| Payload::Float((1e4 * share).round() / 100.0))),
        Value::Text(stalls::main(measured)),
        exact(measured.instructions),
        exact(measured.sectors),
        exact(measured.ideal_sectors),
        exact(measured.wavefronts),
        exact(measured.ideal_wavefronts),
        exact(measured.thread_instructions),
        exact(measured.local_sectors),
        exact(kernel.counted_launches),
        Value::Integer(kernel.gpu_time_of(line).map(|time| time.round() as u64)),
        Value::Text(line.callee.map(|callee| &*stacks.frame(callee).name)),
        Value::Text(line.line.and_then(|frame| stacks.text(frame))),
    ]
}

pub fn as_json(row: [Value; 17]) -> serde_json::Value {
    let cell = |value| match value {
        Value::Integer(number) => number.into(),
        Value::Number(number) => number.map(Payload::to_f64).into(),
        Value::Text(text) => text.into(),
        _ => serde_json::Value::Null,
    };
    FIELDS.into_iter().zip(row.map(cell)).collect()
}
