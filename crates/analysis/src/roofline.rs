//! Where a kernel's counters put it against its GPU's peaks.

use timeline::Catalog;

use crate::{KernelCounters, Statistics};

/// One kernel on one GPU. Rates are for each second that it ran.
pub struct Load<'a> {
    pub kernel: &'a KernelCounters,
    pub time: f64,
    pub bytes_per_second: Option<f64>,
    pub peak_bytes_per_second: Option<f64>,
    pub operations_per_second: Option<f64>,
    simds_per_unit: u32,
}

/// The counters of operations, and those of their peak rates.
pub const PRECISIONS: [(&str, &str, &str); 3] = [
    ("single precision", "flop_count_sp", "peak_flop_rate_sp"),
    ("double precision", "flop_count_dp", "peak_flop_rate_dp"),
    ("tensor cores", "tensor_flop_count", "peak_tensor_flop_rate"),
];

pub fn loads<'a>(catalog: &Catalog, statistics: &'a Statistics) -> Vec<Load<'a>> {
    let load = |kernel: &'a KernelCounters| {
        let (gpu, group) = (catalog.gpu(kernel.agent)?, &statistics.work.groups[kernel.group]);
        let mean = |name: &str| kernel.spread(name)?.mean();
        let each = mean("gpu_time").or(group.durations.spread.mean()).filter(|&each| each > 0.0)?;
        let both = |names: [&str; 2]| Some(mean(names[0])? + mean(names[1])?);
        let bytes = both(["dram_read_bytes", "dram_write_bytes"])
            .or_else(|| both(["dram__bytes_read.sum", "dram__bytes_write.sum"]))
            .or_else(|| both(["FETCH_SIZE", "WRITE_SIZE"]).map(|kib| 1024.0 * kib));
        let operations = PRECISIONS.iter().map(|(_, count, _)| *count).chain(["flop_count_hp"]);
        let operations = operations.filter_map(mean).reduce(|sum, more| sum + more);
        Some(Load {
            kernel,
            time: each * kernel.dispatches as f64,
            bytes_per_second: bytes.map(|bytes| 1e9 * bytes / each),
            peak_bytes_per_second: Some(gpu.memory_bytes_per_second as f64)
                .filter(|&peak| peak > 0.0),
            operations_per_second: operations.map(|operations| 1e9 * operations / each),
            simds_per_unit: gpu.simds_per_unit,
        })
    };
    statistics.counters.kernels().iter().filter_map(load).collect()
}

impl Load<'_> {
    pub fn mean(&self, counter: &str) -> Option<f64> {
        self.kernel.spread(counter)?.mean()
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
