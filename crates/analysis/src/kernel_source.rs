//! Where the time goes inside each kernel, by source line.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use filter::KernelNames;
use model::StackId;
use timeline::{Catalog, FrameId, FunctionValues, Measured, Stacks};

use crate::{WorkKind, WorkStatistics};

/// Device functions that were not inlined, and kernels in graphs that were traced whole, have no traced time. If they
/// hold more than this share of the samples, all of the GPU's time is split by the number of samples instead.
const MOST_UNLAUNCHED_SHARE: f64 = 0.01;

/// A kernel, or a function that kernels call and that was compiled apart from them.
pub struct KernelSource {
    pub names: KernelNames,
    /// The name as the user wants it shown.
    pub name: String,
    /// The nanoseconds that the function's samples stand for. `None` if it has no samples, or its launches have no times.
    pub gpu_time: Option<f64>,
    /// How many launches the exact counts are of. It is 0 if there are none.
    pub counted_launches: u64,
    pub total: Measured,
    /// The line with the most samples comes first, or without samples, the one with the most instructions.
    pub lines: Vec<KernelLine>,
    /// The samples at each stack of inlined calls.
    pub samples_by_stack: BTreeMap<Option<StackId>, u64>,
    pub is_from_a_library: bool,
    pub(crate) idle_samples: u64,
    pub(crate) sampled_cycles: u64,
    /// The kernel's shapes in the statistics of work. The one with the most time comes first.
    pub(crate) shapes: Vec<usize>,
}

pub struct KernelLine {
    /// `None` for code that has no line information.
    pub line: Option<FrameId>,
    /// The inlined library function under the line that has the most of its samples.
    pub callee: Option<FrameId>,
    pub measured: Measured,
}

impl KernelSource {
    pub fn has_lines(&self) -> bool {
        self.lines.iter().any(|line| line.line.is_some())
    }

    pub fn has_counts(&self) -> bool {
        self.total.instructions > 0
    }

    /// A line's share of the kernel's samples, from 0 to 1. `None` if the kernel has none.
    pub fn share_of_samples(&self, line: &KernelLine) -> Option<f64> {
        let samples = self.total.samples();
        (samples > 0).then(|| line.measured.samples() as f64 / samples as f64)
    }

    pub fn gpu_time_of(&self, line: &KernelLine) -> Option<f64> {
        Some(self.gpu_time? * self.share_of_samples(line)?)
    }
}

/// Which of a run's values to take.
#[derive(Clone, Copy)]
pub struct Scope {
    /// Whether filters or windows leave some launches out. A function with no launches may then be a kernel that was
    /// left out, so its samples are too.
    pub is_narrowed: bool,
    /// `None` for all ranks.
    pub rank: Option<u64>,
}

/// Gathers the samples and exact counts of each function. The function with the most time comes first.
pub(crate) fn kernel_sources(
    catalog: &Catalog,
    work: &WorkStatistics,
    scope: Scope,
) -> Vec<KernelSource> {
    let mut by_name = BTreeMap::<&str, Vec<&FunctionValues>>::new();
    for (key, values) in &catalog.instructions.functions {
        if work.agents.contains(&key.agent) && scope.rank.is_none_or(|rank| rank == key.rank) {
            by_name.entry(&key.mangled_name).or_default().push(values);
        }
    }
    if by_name.is_empty() {
        return Vec::new();
    }
    let mut shapes_by_name = BTreeMap::<&str, Vec<usize>>::new();
    for (index, shape) in work.shapes.iter().enumerate() {
        if let Some(kernel) = shape.kernel {
            shapes_by_name
                .entry(&catalog.kernels[kernel as usize].names.mangled)
                .or_default()
                .push(index);
        }
    }
    let source_of = |(name, values): (&str, Vec<&FunctionValues>)| {
        gather(
            &catalog.stacks,
            work,
            name,
            &values,
            shapes_by_name.remove(name).unwrap_or_default(),
        )
    };
    let mut kernels = Vec::from_iter(by_name.into_iter().map(source_of));
    // Only a counted kernel can have given counts to a function that was never launched itself.
    let was_called = |kernel: &KernelSource| kernel.has_counts() && kernel.counted_launches == 0;
    kernels.retain(|kernel| !scope.is_narrowed || !kernel.shapes.is_empty() || was_called(kernel));
    share_out_time(&mut kernels, work);
    kernels.sort_by_key(|kernel| {
        Reverse((kernel.gpu_time.map(|time| time as u64), weight(&kernel.total)))
    });
    kernels
}

fn weight(measured: &Measured) -> (u64, u64) {
    (measured.samples(), measured.instructions)
}

fn gather(
    stacks: &Stacks,
    work: &WorkStatistics,
    mangled_name: &str,
    values: &[&FunctionValues],
    mut shapes: Vec<usize>,
) -> KernelSource {
    let mut total = Measured::default();
    let mut samples_by_stack = BTreeMap::<_, u64>::new();
    // By place, each line with what was measured in each function that it calls.
    let mut by_place =
        BTreeMap::<Option<&str>, (KernelLine, BTreeMap<&str, (FrameId, Measured)>)>::new();
    for (&stack, measured) in values.iter().flat_map(|values| &values.by_location) {
        total.add(measured);
        let samples = samples_by_stack.entry(stack).or_default();
        *samples = samples.saturating_add(measured.samples());
        let charged = stack.map(|stack| stacks.charged_line(stack));
        let frame = charged.map(|charged| charged.line);
        let empty = || {
            (
                KernelLine { line: frame, callee: None, measured: Measured::default() },
                BTreeMap::new(),
            )
        };
        let (line, callees) =
            by_place.entry(frame.map(|frame| stacks.place(frame))).or_insert_with(empty);
        line.measured.add(measured);
        if let Some(callee) = charged.and_then(|charged| charged.callee) {
            callees
                .entry(&stacks.frame(callee).name)
                .or_insert((callee, Measured::default()))
                .1
                .add(measured);
        }
    }
    let with_callee = |(line, callees): (KernelLine, BTreeMap<_, (FrameId, Measured)>)| {
        let heaviest = callees.into_values().max_by_key(|(_, measured)| weight(measured));
        KernelLine { callee: heaviest.map(|(callee, _)| callee), ..line }
    };
    let mut lines = Vec::from_iter(by_place.into_values().map(with_callee));
    lines.sort_by_key(|line| Reverse(weight(&line.measured)));

    shapes.sort_by_key(|&shape| Reverse(work.shapes[shape].total_time));
    let traced_time: u128 = shapes.iter().map(|&shape| work.shapes[shape].total_time).sum();
    let sum = |field: fn(&FunctionValues) -> u64| {
        values.iter().map(|values| field(values)).fold(0, u64::saturating_add)
    };
    let names = KernelNames::new(mangled_name);
    KernelSource {
        name: names.styled(work.style).to_owned(),
        gpu_time: (traced_time > 0 && total.samples() > 0).then_some(traced_time as f64),
        counted_launches: sum(|values| values.counted_launches),
        idle_samples: sum(|values| values.idle_samples),
        sampled_cycles: sum(|values| values.sampled_cycles),
        is_from_a_library: crate::work::is_from_a_library(&names),
        names,
        total,
        lines,
        samples_by_stack,
        shapes,
    }
}

/// Splits all of the GPU's time by the number of samples, if too many samples are in functions with no traced time. The
/// time in a function that is compiled apart is inside its callers' times, and a graph that is traced whole has no
/// times for its kernels.
fn share_out_time(kernels: &mut [KernelSource], work: &WorkStatistics) {
    let samples_of = |kernel: &KernelSource| kernel.total.samples() as f64;
    let all_samples: f64 = kernels.iter().map(samples_of).sum();
    let unlaunched_samples: f64 =
        kernels.iter().filter(|kernel| kernel.shapes.is_empty()).map(samples_of).sum();
    if unlaunched_samples > MOST_UNLAUNCHED_SHARE * all_samples {
        let running = work.groups.iter().filter(|group| group.kind != WorkKind::Transfer);
        let all_time: u128 = running.map(|group| group.durations.total).sum();
        for kernel in kernels.iter_mut().filter(|kernel| samples_of(kernel) > 0.0) {
            kernel.gpu_time = Some(all_time as f64 * samples_of(kernel) / all_samples);
        }
    }
}

/// The lines of all kernels with the GPU time of each, the longest first. A kernel with no line information is one line.
pub fn hottest_lines(kernels: &[KernelSource]) -> Vec<(&KernelSource, &KernelLine, f64)> {
    let all = kernels.iter().flat_map(|kernel| kernel.lines.iter().map(move |line| (kernel, line)));
    let timed = all.filter_map(|(kernel, line)| Some((kernel, line, kernel.gpu_time_of(line)?)));
    let mut lines = Vec::from_iter(timed.filter(|(.., time)| *time > 0.0));
    lines.sort_by_key(|&(.., time)| Reverse(time as u64));
    lines
}
