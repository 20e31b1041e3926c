//! How many of a kernel's waves a compute unit can hold at once, and what stops it holding more.

use model::{Device, Kernel};
use timeline::KernelInfo;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Occupancy {
    /// The waves that fit, as a share of the most that a unit can hold.
    pub percent: f64,
    /// The workgroups that those waves make up.
    pub workgroups_per_unit: u64,
    /// What stops more waves from fitting. It is `None` at 100%.
    pub limit: Option<&'static str>,
}

impl Occupancy {
    /// `None` if the capture does not describe the GPU well enough.
    pub fn of(kernel: &Kernel, info: &KernelInfo, gpu: &Device) -> Option<Self> {
        let symbol = &info.symbol;
        let wide = u64::from;
        let threads = kernel.workgroup.into_iter().map(wide).try_fold(1, u64::checked_mul)?;
        let waves = threads.checked_next_multiple_of(wide(gpu.wave_size))? / wide(gpu.wave_size);

        // Each SIMD has registers of its own, which a wave cannot straddle.
        let simds = wide(gpu.simds_per_unit);
        let lane_registers = wide(gpu.registers_per_unit).checked_div(simds)? / wide(gpu.wave_size);
        let registers =
            wide(symbol.vector_registers).checked_next_multiple_of(wide(gpu.register_granule))?;
        let shared = [
            symbol.static_shared_bytes,
            kernel.dynamic_shared_bytes,
            gpu.reserved_shared_bytes_per_workgroup,
        ];
        let shared = shared
            .map(wide)
            .iter()
            .sum::<u64>()
            .checked_next_multiple_of(wide(gpu.shared_granule))?;

        let shared_bytes_per_unit = info.carve_out_bytes.unwrap_or(gpu.shared_bytes_per_unit);
        let most_waves = wide(gpu.max_waves_per_unit);
        let limits = [
            (Some(most_waves.checked_div(waves)?), "block size"),
            (Some(wide(gpu.max_workgroups_per_unit)), "block size"),
            (lane_registers.checked_div(registers).map(|each| each * simds / waves), "registers"),
            (wide(shared_bytes_per_unit).checked_div(shared), "shared memory"),
        ];
        let limits = limits.into_iter().filter_map(|(blocks, limit)| Some((blocks?, limit)));
        let (blocks, limit) =
            limits.min_by_key(|(blocks, _)| *blocks).filter(|least| least.0 > 0)?;
        Some(Self {
            percent: 100.0 * (blocks * waves) as f64 / most_waves as f64,
            workgroups_per_unit: blocks,
            limit: (blocks * waves < most_waves).then_some(limit),
        })
    }
}

impl std::fmt::Display for Occupancy {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{:.0}%", self.percent)?;
        self.limit.map_or(Ok(()), |limit| write!(out, " by {limit}"))
    }
}

#[cfg(test)]
mod tests {
    use filter::KernelNames;
    use model::{KernelSymbol, Placement};

    use super::*;

    /// For blocks of 256 threads, on a GPU with the limits of compute capability 9.0.
    fn occupancy(vector_registers: u32, dynamic_shared_bytes: u32) -> String {
        let gpu = Device {
            simds_per_unit: 4,
            wave_size: 32,
            max_waves_per_unit: 64,
            max_workgroups_per_unit: 32,
            registers_per_unit: 65_536,
            shared_bytes_per_unit: 228 << 10,
            reserved_shared_bytes_per_workgroup: 1024,
            register_granule: 8,
            shared_granule: 128,
            ..Device::default()
        };
        let placement = Placement::default();
        let kernel = Kernel {
            placement,
            symbol: 0,
            grid: [256, 1, 1],
            workgroup: [256, 1, 1],
            dynamic_shared_bytes,
        };
        let symbol = KernelSymbol { vector_registers, ..KernelSymbol::default() };
        let info = KernelInfo {
            symbol,
            names: KernelNames::new("k"),
            communicates: false,
            carve_out_bytes: None,
        };
        Occupancy::of(&kernel, &info, &gpu).unwrap().to_string()
    }

    #[test]
    fn the_scarcest_resource_sets_the_limit() {
        assert_eq!(occupancy(32, 0), "100%");
        assert_eq!(occupancy(64, 0), "50% by registers");
        assert_eq!(occupancy(32, 100 << 10), "25% by shared memory");
    }
}
