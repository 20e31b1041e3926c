//! Where a kernel's counters put it against its GPU's peaks.

use timeline::Catalog;

use crate::{KernelCounters, Statistics};

/// One kernel on one GPU. Rates are for each second that it ran.
pub struct Throughput<'a> {
    pub kernel: &'a KernelCounters,
    pub time: f64,
    pub bytes_per_second: Option<f64>,
    pub peak_bytes_per_second: Option<f64>,
    pub operations_per_second: Option<f64>,
    simds_per_unit: u32,
}

/// A kernel is bound by a part of the GPU if it reaches this share of that part's peak.
pub(crate) const NEAR_PEAK: f64 = 0.7;

/// For each precision: its name, the counter of its operations, and the counter of their peak rate.
pub const PRECISIONS: [(&str, &str, &str); 3] = [
    ("single precision", "flop_count_sp", "peak_flop_rate_sp"),
    ("double precision", "flop_count_dp", "peak_flop_rate_dp"),
    ("tensor cores", "tensor_flop_count", "peak_tensor_flop_rate"),
];

pub fn throughputs<'a>(catalog: &Catalog, statistics: &'a Statistics) -> Vec<Throughput<'a>> {
    let throughput = |kernel: &'a KernelCounters| {
        let gpu = catalog.gpu(kernel.agent)?;
        let group = &statistics.work.groups[kernel.group];
        let mean_time =
            kernel.mean("gpu_time").or(Some(group.durations.mean())).filter(|&time| time > 0.0)?;
        let both = |names: [&str; 2]| Some(kernel.mean(names[0])? + kernel.mean(names[1])?);
        let bytes = both(["dram_read_bytes", "dram_write_bytes"])
            .or_else(|| both(["dram__bytes_read.sum", "dram__bytes_write.sum"]))
            .or_else(|| both(["FETCH_SIZE", "WRITE_SIZE"]).map(|kib| 1024.0 * kib));
        Some(Throughput {
            kernel,
            time: mean_time * kernel.dispatches as f64,
            bytes_per_second: bytes.map(|bytes| 1e9 * bytes / mean_time),
            peak_bytes_per_second: Some(gpu.memory_bytes_per_second as f64)
                .filter(|&peak| peak > 0.0),
            operations_per_second: operations(kernel)
                .map(|operations| 1e9 * operations / mean_time),
            simds_per_unit: gpu.simds_per_unit,
        })
    };
    statistics.counters.kernels().iter().filter_map(throughput).collect()
}

/// The floating-point operations of a mean dispatch, over the precisions that were collected.
fn operations(kernel: &KernelCounters) -> Option<f64> {
    let counts = PRECISIONS.iter().filter_map(|(_, count, _)| kernel.mean(count));
    counts.chain(half_precision_operations(kernel)).reduce(|sum, more| sum + more)
}

/// NVIDIA's half-precision instructions work on pairs of numbers, and `flop_count_hp` counts one of
/// each pair, as nvprof did. The roofline counts both, as ncu does, so it reads the raw counters.
fn half_precision_operations(kernel: &KernelCounters) -> Option<f64> {
    const WEIGHTS: [(&str, f64); 3] = [("hadd", 2.0), ("hmul", 2.0), ("hfma", 4.0)];
    let weighted = |(instruction, weight): (&str, f64)| {
        let raw = format!("smsp__sass_thread_inst_executed_op_{instruction}_pred_on.sum");
        Some(weight * kernel.raw.get(&raw)?.mean()?)
    };
    let on_nvidia: Option<f64> = WEIGHTS.into_iter().map(weighted).sum();
    on_nvidia.or_else(|| kernel.mean("flop_count_hp"))
}

impl Throughput<'_> {
    pub fn mean(&self, counter: &str) -> Option<f64> {
        self.kernel.mean(counter)
    }

    /// Which peak the kernel is nearest, and whether it is near enough to be bound by it.
    pub fn limit(&self) -> Option<String> {
        let memory = self.memory_share().map(|share| ("memory-bound", "device memory", share));
        let compute = self.compute_share().map(|(part, share)| ("compute-bound", part, share));
        let (bound, part, share) =
            memory.into_iter().chain(compute).max_by(|a, b| a.2.total_cmp(&b.2))?;
        let verdict = if share >= NEAR_PEAK { bound } else { "near no peak" };
        Some(format!("{verdict}: {:.0}% of the peak for {part}", 100.0 * share))
    }

    pub(crate) fn memory_share(&self) -> Option<f64> {
        Some(self.bytes_per_second? / self.peak_bytes_per_second?)
    }

    /// The part of the GPU that is nearest its peak, and how near.
    pub(crate) fn compute_share(&self) -> Option<(&'static str, f64)> {
        let seconds = self.time / self.kernel.dispatches as f64 / 1e9;
        let of_peak =
            |(name, count, peak)| Some((name, self.mean(count)? / seconds / self.mean(peak)?));
        // The tensor cores' peak depends on the type, so their load is measured instead.
        let [single, double, (tensor, ..)] = PRECISIONS;
        let tensor = self.mean("tensor_utilization").map(|percent| (tensor, percent / 100.0));
        let issue = self.mean("ipc").zip(self.mean("sm_efficiency")).map(|(ipc, active)| {
            ("instructions issued", ipc / f64::from(self.simds_per_unit) * active / 100.0)
        });
        let shares = [of_peak(single), of_peak(double), tensor, issue].into_iter().flatten();
        shares.filter(|(_, share)| share.is_finite()).max_by(|a, b| a.1.total_cmp(&b.1))
    }
}

#[cfg(test)]
mod tests {
    use model::Counter;

    use super::*;
    use crate::Spread;

    fn spread(value: f64) -> Spread {
        let mut spread = Spread::default();
        spread.add(value);
        spread
    }

    fn counter(name: &str, value: f64) -> (Counter, Spread) {
        let counter = Counter {
            name: name.into(),
            unit: String::new(),
            description: String::new(),
            formula: String::new(),
            approximate: None,
            device: None,
        };
        (counter, spread(value))
    }

    #[test]
    fn only_nvidias_half_precision_instructions_count_as_pairs() {
        let mut kernel = KernelCounters {
            group: 0,
            name: "kernel".into(),
            agent: 0,
            dispatches: 1,
            counters: vec![counter("flop_count_sp", 5000.0), counter("flop_count_hp", 211.0)],
            raw: Default::default(),
        };
        assert_eq!(operations(&kernel), Some(5211.0));

        for (instruction, count) in [("hadd", 1.0), ("hmul", 10.0), ("hfma", 100.0)] {
            let name = format!("smsp__sass_thread_inst_executed_op_{instruction}_pred_on.sum");
            kernel.raw.insert(name, spread(count));
        }
        assert_eq!(operations(&kernel), Some(5422.0));
    }
}
