//! Faults inside one kernel, each with the share of the kernel's time that curing it would save.
//!
//! A fault shows in counts or in the launch's shape, and the samples say whether the kernel really waits because of it.
//! docs/kernels.md gives each rule.

use model::Device;
use timeline::{Catalog, FrameId, Measured};

use super::FindingKind;
use crate::words::{count, grouped};
use crate::work::{LaunchConfiguration, Shape};
use crate::{KernelCounters, KernelLine, KernelSource, Statistics, ideal_of, stalls};

/// A fault is reported only if curing it saves this share of the kernel's time.
const LEAST_GAIN: f64 = 0.1;
/// With fewer samples than this, the shares of the stall reasons are mostly chance.
const LEAST_SAMPLES: u64 = 200;
/// A count is a fault only if it is this many times its ideal. An ideal that is estimated from other counters is less
/// sure than an exact one, so it needs a larger factor.
const LEAST_EXACT_EXCESS: f64 = 1.25;
const LEAST_ESTIMATED_EXCESS: f64 = 2.0;
/// What one needless sector costs a multiprocessor at most, in cycles. Scattered stores come nearest to it.
const MOST_CYCLES_PER_SECTOR: f64 = 4.0;
const SECTOR_BYTES: f64 = 32.0;
/// The share of the memory's peak bandwidth that a kernel can reach.
const REACHABLE_BANDWIDTH: f64 = 0.85;
/// Divergence counts if the threads that are switched off make up this share of all.
const LEAST_DIVERGENCE: f64 = 0.25;
/// A kernel is taken to be held back by its barriers, or by the latency of memory, if this share of its samples wait there.
const DOMINANT_STALL: f64 = 0.5;
const LOW_OCCUPANCY_PERCENT: f64 = 34.0;
/// A tail wave must leave the multiprocessors empty for this share of the time.
const LEAST_TAIL_SHARE: f64 = 0.2;
/// Shorter kernels are not judged for a tail wave, since starting and ending any kernel takes a few microseconds.
const LEAST_TAIL_KERNEL_NS: f64 = 30_000.0;
/// A kernel that keeps its schedulers fully busy has been seen to lose most of its `not_selected` samples. So if that
/// reason has this share, missing samples say nothing about empty multiprocessors.
const CROWDED_SHARE: f64 = 0.25;

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub kind: FindingKind,
    pub line: Option<FrameId>,
    /// The share of the kernel's time that the cure would likely save. `None` if that takes exact counts to tell.
    pub gain: Option<f64>,
    /// What the kernel does, as the rest of a sentence that begins with its name.
    pub evidence: String,
    pub cure: &'static str,
}

/// A count for one launch beside its ideal.
#[derive(Clone, Copy)]
struct Traffic {
    actual: f64,
    ideal: f64,
}

impl Traffic {
    fn excess(self) -> f64 {
        self.actual - self.ideal
    }

    fn times_ideal(self) -> f64 {
        self.actual / self.ideal
    }
}

/// What is known of the memory accesses of a kernel's mean launch.
struct MemoryUse<'a> {
    gpu: &'a Device,
    nanoseconds: f64,
    sectors: Traffic,
    wavefronts: Traffic,
    least_excess: f64,
    /// The shares of the warps' time in which they wait for each kind of memory.
    global_stall: f64,
    shared_stall: f64,
}

impl MemoryUse<'_> {
    /// The cycles of all multiprocessors together.
    fn cycles_of_all_units(&self) -> f64 {
        cycles_of_all_units(self.gpu, self.nanoseconds)
    }

    /// The share of the time that is left over once the needed bytes have been moved at full speed. It is negative if
    /// the bytes come from a cache.
    fn gain_at_full_bandwidth(&self) -> f64 {
        let bytes_per_ns = REACHABLE_BANDWIDTH * self.gpu.memory_bytes_per_second as f64 / 1e9;
        1.0 - self.sectors.ideal * SECTOR_BYTES / bytes_per_ns / self.nanoseconds
    }

    fn within_bandwidth_limit(&self, gain: f64) -> f64 {
        let limit = self.gain_at_full_bandwidth();
        if limit > 0.0 { gain.min(limit) } else { gain }
    }

    fn uncoalesced_access(&self, line: Option<FrameId>) -> Option<Fault> {
        let sectors =
            Some(self.sectors).filter(|sectors| sectors.times_ideal() >= self.least_excess)?;
        let most_gain = sectors.excess() * MOST_CYCLES_PER_SECTOR / self.cycles_of_all_units();
        let gain = (sectors.excess() / sectors.actual * self.global_stall).min(most_gain);
        Some(Fault {
            kind: FindingKind::UncoalescedAccess,
            line,
            gain: Some(self.within_bandwidth_limit(gain)),
            evidence: format!(
                "moves {:.1} times the global memory sectors that it needs, over all its lines",
                sectors.times_ideal()
            ),
            cure: "Have neighbouring threads access neighbouring addresses, or go through a tile in shared memory",
        })
    }

    /// A multiprocessor's shared memory serves one wavefront in each cycle.
    fn bank_conflicts(&self, line: Option<FrameId>) -> Option<Fault> {
        let wavefronts = Some(self.wavefronts)
            .filter(|wavefronts| wavefronts.times_ideal() >= self.least_excess)?;
        let gain = (wavefronts.excess() / self.cycles_of_all_units()).min(self.shared_stall);
        Some(Fault {
            kind: FindingKind::BankConflicts,
            line,
            gain: Some(self.within_bandwidth_limit(gain)),
            evidence: format!(
                "makes {:.1} times the passes through shared memory that it needs, over all its lines",
                wavefronts.times_ideal()
            ),
            cure: "Pad each row of the array by one element, or permute its columns, so that a warp's threads use different banks",
        })
    }
}

fn cycles_of_all_units(gpu: &Device, nanoseconds: f64) -> f64 {
    nanoseconds * f64::from(gpu.clock_khz) / 1e6 * f64::from(gpu.compute_units)
}

fn worth_curing(faults: impl IntoIterator<Item = Option<Fault>>) -> Vec<Fault> {
    let mut faults = Vec::from_iter(faults.into_iter().flatten());
    faults.retain(|fault| fault.gain.is_none_or(|gain| gain >= LEAST_GAIN));
    faults.sort_by_key(|fault| std::cmp::Reverse(fault.gain.map(|gain| (1000.0 * gain) as u32)));
    faults
}

/// The faults that the counters of `--set memory` show. They have no lines.
pub(super) fn in_counters(catalog: &Catalog, kernel: &KernelCounters) -> Option<Vec<Fault>> {
    // A counter's ideal is undefined for a kernel that makes no such access.
    let traffic = |names: [&str; 2]| {
        let [first, second] = [kernel.mean(names[0])?, kernel.mean(names[1])?];
        let ideal = ideal_of(kernel, names[0]).unwrap_or(first)
            + ideal_of(kernel, names[1]).unwrap_or(second);
        Some(Traffic { actual: first + second, ideal })
    };
    let stall_percent = kernel.mean("stall_memory_dependency")?
        + kernel.mean("stall_memory_throttle")?
        + kernel.mean("stall_mio_throttle")?;
    let memory = MemoryUse {
        gpu: catalog.gpu(kernel.agent)?,
        nanoseconds: kernel.mean("gpu_time")?,
        sectors: traffic(["gld_transactions", "gst_transactions"])?,
        wavefronts: traffic(["shared_load_transactions", "shared_store_transactions"])?,
        least_excess: LEAST_ESTIMATED_EXCESS,
        global_stall: stall_percent / 100.0,
        shared_stall: 1.0,
    };
    Some(worth_curing([memory.uncoalesced_access(None), memory.bank_conflicts(None)]))
}

/// The faults of a kernel that has samples, the largest gain first. A library's kernel has none, since the user
/// cannot change it.
pub fn faults_of(catalog: &Catalog, statistics: &Statistics, kernel: &KernelSource) -> Vec<Fault> {
    let Some(sampled) = SampledKernel::new(catalog, statistics, kernel) else { return Vec::new() };
    let memory = sampled.memory_use();
    let memory = memory.as_ref();
    let excess_sectors =
        |measured: &Measured| measured.sectors.saturating_sub(measured.ideal_sectors) as f64;
    let excess_wavefronts =
        |measured: &Measured| measured.wavefronts.saturating_sub(measured.ideal_wavefronts) as f64;
    let mut faults = worth_curing([
        memory.and_then(|memory| memory.uncoalesced_access(sampled.worst_line(excess_sectors))),
        memory.and_then(|memory| memory.bank_conflicts(sampled.worst_line(excess_wavefronts))),
        memory.and_then(|memory| sampled.spills(memory)),
        sampled.divergence(),
        sampled.barrier_waits(),
        sampled.low_occupancy(memory),
        sampled.tail_wave(),
    ]);
    let is_in_python = |line: &KernelLine| {
        line.line.is_some_and(|it| catalog.stacks.frame(it).file.ends_with(".py"))
    };
    if kernel.lines.iter().any(is_in_python) {
        for fault in &mut faults {
            fault.cure = cure_in_triton(fault.kind).unwrap_or(fault.cure);
        }
    }
    faults
}

/// Triton's compiler places the threads, the registers and the shared memory, so its users have other settings to change.
fn cure_in_triton(kind: FindingKind) -> Option<&'static str> {
    Some(match kind {
        FindingKind::UncoalescedAccess => {
            "Have each block of pointers cover neighbouring addresses along one of its axes"
        }
        FindingKind::BankConflicts | FindingKind::BarrierWaits => {
            "Try other block sizes or another num_warps, which change how Triton uses shared memory"
        }
        FindingKind::RegisterSpills => "Use smaller block sizes, or a larger num_warps",
        FindingKind::LowOccupancy => {
            "Use smaller block sizes or a smaller num_stages, so that more programs fit a multiprocessor"
        }
        _ => return None,
    })
}

struct SampledKernel<'a> {
    source: &'a KernelSource,
    gpu: &'a Device,
    /// The shape in which the kernel spent the most time.
    main_shape: &'a Shape,
    launch: &'a LaunchConfiguration,
    /// The user's line that launches it, if the run has stacks with lines.
    launch_line: Option<FrameId>,
    traced_time: f64,
    traced_launches: u64,
    /// The share of the cycles in which a scheduler with warps issued nothing.
    idle_share: f64,
    /// Whether the samples are of exactly the traced launches, so that their number can be compared with the time.
    samples_match_time: bool,
}

impl<'a> SampledKernel<'a> {
    fn new(
        catalog: &'a Catalog,
        statistics: &'a Statistics,
        source: &'a KernelSource,
    ) -> Option<Self> {
        let samples = source.total.samples();
        let shapes = source.shapes.iter().map(|&shape| &statistics.work.shapes[shape]);
        let main_shape = shapes.clone().next().filter(|shape| shape.total_time > 0)?;
        let launch = main_shape
            .launch
            .as_ref()
            .filter(|_| samples >= LEAST_SAMPLES && !source.is_from_a_library)?;
        let launch_line =
            statistics.sources.as_ref().and_then(|sources| sources.line_of_group(main_shape.group));
        Some(Self {
            source,
            gpu: catalog.gpu(launch.agent)?,
            main_shape,
            launch,
            launch_line: launch_line.filter(|&line| catalog.stacks.frame(line).line.is_some()),
            traced_time: shapes.clone().map(|shape| shape.total_time as f64).sum(),
            traced_launches: shapes.map(|shape| shape.timed_launches).sum(),
            idle_share: (source.idle_samples as f64 / samples as f64).min(1.0),
            samples_match_time: !catalog.instructions.has_dropped_samples
                && !statistics.leaves_out_some_launches,
        })
    }

    /// Returns `None` if the kernel has no exact counts.
    fn memory_use(&self) -> Option<MemoryUse<'a>> {
        let total = &self.source.total;
        let launches =
            Some(self.source.counted_launches as f64).filter(|&launches| launches > 0.0)?;
        let traffic = |actual: u64, ideal: u64| Traffic {
            actual: actual as f64 / launches,
            ideal: ideal as f64 / launches,
        };
        Some(MemoryUse {
            gpu: self.gpu,
            nanoseconds: self.traced_time / self.traced_launches as f64,
            sectors: traffic(total.sectors, total.ideal_sectors),
            wavefronts: traffic(total.wavefronts, total.ideal_wavefronts),
            least_excess: LEAST_EXACT_EXCESS,
            global_stall: stalls::share(total, &stalls::GLOBAL_MEMORY).min(self.idle_share),
            // Warps that wait for shared memory hold the others up at the next barrier.
            shared_stall: stalls::share(total, &stalls::SHARED_MEMORY)
                + stalls::share(total, &[Measured::BARRIER]),
        })
    }

    fn worst_line(&self, badness: impl Fn(&Measured) -> f64) -> Option<FrameId> {
        let by_badness = |one: &&KernelLine, other: &&KernelLine| {
            badness(&one.measured).total_cmp(&badness(&other.measured))
        };
        self.source.lines.iter().max_by(by_badness)?.line
    }

    /// A fault in the launch's shape is cured where the kernel is launched.
    fn launch_line_or_hottest(&self) -> Option<FrameId> {
        self.launch_line.or(self.source.lines.first()?.line)
    }

    fn spills(&self, memory: &MemoryUse) -> Option<Fault> {
        let total = &self.source.total;
        let local_sectors = Some(total.local_sectors as f64).filter(|&sectors| sectors > 0.0)?;
        let local_share = local_sectors / (local_sectors + total.sectors as f64);
        let most_gain = local_sectors / self.source.counted_launches as f64
            * MOST_CYCLES_PER_SECTOR
            / memory.cycles_of_all_units();
        Some(Fault {
            kind: FindingKind::RegisterSpills,
            // The compiler gives some spill code the line at which the value was first made, so samples decide.
            line: self.worst_line(|measured| {
                if measured.local_sectors > 0 { measured.samples() as f64 } else { 0.0 }
            }),
            gain: Some((local_share * memory.global_stall).min(most_gain)),
            evidence: format!(
                "makes {:.0}% of its memory traffic for spilled registers or arrays on the stack",
                100.0 * local_share
            ),
            cure: super::kernels::SPILLS_CURE,
        })
    }

    /// Idle threads cost time only as far as the schedulers are busy issuing their warps' instructions.
    fn divergence(&self) -> Option<Fault> {
        let total = &self.source.total;
        let active_threads = total.thread_instructions as f64 / total.instructions as f64;
        let warp_threads = self.source.has_counts().then_some(self.launch.threads_per_wave)?;
        let wasted = |measured: &Measured| {
            measured.instructions as f64 - measured.thread_instructions as f64 / warp_threads
        };
        let wasted_share = Some(wasted(total) / total.instructions as f64)
            .filter(|&share| share >= LEAST_DIVERGENCE)?;
        Some(Fault {
            kind: FindingKind::Divergence,
            line: self.worst_line(wasted),
            gain: Some(wasted_share * (1.0 - self.idle_share)),
            evidence: format!(
                "runs each instruction with {active_threads:.1} of a warp's {warp_threads:.0} threads"
            ),
            cure: "Have the threads of a warp take the same branch: sort or group the work, or branch by warp",
        })
    }

    /// Sharing the work out helps only if the warps that are still running have arithmetic to do. If they wait for
    /// memory, the others would too.
    fn barrier_waits(&self) -> Option<Fault> {
        let total = &self.source.total;
        let waiting = Some(stalls::share(total, &[Measured::BARRIER]))
            .filter(|share| (DOMINANT_STALL..1.0).contains(share))?;
        let working = Some(stalls::share(total, &stalls::ARITHMETIC) / (1.0 - waiting))
            .filter(|&share| share >= DOMINANT_STALL)?;
        Some(Fault {
            kind: FindingKind::BarrierWaits,
            line: self.worst_line(|measured| measured.held_by_barrier as f64),
            gain: Some(waiting.min(self.idle_share) * working),
            evidence: format!(
                "has {:.0}% of its warps waiting at a barrier while the others work",
                100.0 * waiting
            ),
            cure: "Share the work before the barrier evenly among the block's warps, or use smaller blocks",
        })
    }

    /// More warps hide the latency of memory, but do nothing for a kernel that has used up its bandwidth.
    fn low_occupancy(&self, memory: Option<&MemoryUse>) -> Option<Fault> {
        let occupancy =
            self.launch.occupancy.filter(|occupancy| occupancy.percent <= LOW_OCCUPANCY_PERCENT)?;
        let latency_share = stalls::share(&self.source.total, &["long_scoreboard"]);
        if latency_share < DOMINANT_STALL || self.launch.blocks <= self.blocks_at_once()? {
            return None;
        }
        let most_gain = (1.0 - occupancy.percent / 100.0).min(self.idle_share).min(latency_share);
        Some(Fault {
            kind: FindingKind::LowOccupancy,
            line: self.launch_line_or_hottest(),
            gain: memory.map(|memory| most_gain.min(memory.gain_at_full_bandwidth())),
            evidence: format!(
                "waits for memory in {:.0}% of its samples, with an occupancy of {occupancy}{}",
                100.0 * latency_share,
                if memory.is_some() {
                    ""
                } else {
                    ". Only --set source can tell whether bandwidth is the real limit"
                }
            ),
            cure: match occupancy.limit? {
                "registers" => {
                    "Use fewer registers (__launch_bounds__, -maxrregcount), so that more blocks fit a multiprocessor"
                }
                "shared memory" => {
                    "Use less shared memory for each block, so that more blocks fit a multiprocessor"
                }
                _ => "Use larger blocks, of 128 threads or more",
            },
        })
    }

    /// A multiprocessor takes samples only while it has warps, so missing samples show how long it stood empty.
    fn tail_wave(&self) -> Option<Fault> {
        let wave = self.blocks_at_once()?;
        let full_waves = self.launch.blocks / wave;
        let tail_blocks = self.launch.blocks % wave;
        let shape_time = self.main_shape.total_time as f64;
        let is_long_enough =
            shape_time / self.main_shape.timed_launches as f64 >= LEAST_TAIL_KERNEL_NS;
        // Samples do not tell a kernel's shapes apart, so one shape must have nearly all of its time.
        let samples_show_shape = shape_time >= 0.9 * self.traced_time
            && self.source.sampled_cycles > 0
            && self.samples_match_time
            && stalls::share(&self.source.total, &["not_selected"]) < CROWDED_SHARE;
        if full_waves == 0 || tail_blocks == 0 || !is_long_enough || !samples_show_shape {
            return None;
        }
        let by_shape = (1.0 - tail_blocks as f64 / wave as f64) / (full_waves + 1) as f64;
        let empty_share = 1.0
            - self.source.sampled_cycles as f64 / cycles_of_all_units(self.gpu, self.traced_time);
        let gain = Some(by_shape.min(empty_share)).filter(|&gain| gain >= LEAST_TAIL_SHARE)?;
        Some(Fault {
            kind: FindingKind::TailWave,
            line: self.launch_line_or_hottest(),
            gain: Some(gain),
            evidence: format!(
                "has {}, of which {} fit the GPU at once, so the last {} leave {:.0}% of it empty",
                count(self.launch.blocks, "block"),
                grouped(wave),
                grouped(tail_blocks),
                100.0 * (1.0 - tail_blocks as f64 / wave as f64)
            ),
            cure: "Make the number of blocks a multiple of those that fit at once, or split the work into many more blocks",
        })
    }

    fn blocks_at_once(&self) -> Option<u64> {
        Some(self.launch.occupancy?.workgroups_per_unit * u64::from(self.launch.compute_units))
            .filter(|&blocks| blocks > 0)
    }
}
