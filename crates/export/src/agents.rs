//! Agents in rocprofv3's terms. A number that means nothing for an agent is 0, as it is in rocprofv3.

use capture::Host;
use model::Device;
use timeline::{Agent, Catalog};

/// The names of rocprofv3's numeric columns for an agent, separated by commas.
pub const NUMBERS: &str = "Cpu_Cores_Count,Simd_Count,Cpu_Core_Id_Base,Simd_Id_Base,Max_Waves_Per_Simd,Lds_Size_In_Kb,\
    Gds_Size_In_Kb,Num_Gws,Wave_Front_Size,Num_Xcc,Cu_Count,Array_Count,Num_Shader_Banks,Simd_Arrays_Per_Engine,\
    Cu_Per_Simd_Array,Simd_Per_Cu,Max_Slots_Scratch_Cu,Gfx_Target_Version,Vendor_Id,Device_Id,Location_Id,Domain,\
    Drm_Render_Minor,Num_Sdma_Engines,Num_Sdma_Xgmi_Engines,Num_Sdma_Queues_Per_Engine,Num_Cp_Queues,\
    Max_Engine_Clk_Ccompute,Max_Engine_Clk_Fcompute,Sdma_Fw_Version,Fw_Version,Capability,Cu_Per_Engine,\
    Max_Waves_Per_Cu,Family_Id,Workgroup_Max_Size,Grid_Max_Size,Local_Mem_Size,Hive_Id,Gpu_Id,Workgroup_Max_Dim_X,\
    Workgroup_Max_Dim_Y,Workgroup_Max_Dim_Z,Grid_Max_Dim_X,Grid_Max_Dim_Y,Grid_Max_Dim_Z";

/// `CPU` or `GPU`, and the agent's number among the agents of that type.
pub fn by_type(agent: u32) -> (&'static str, u32) {
    if agent == Catalog::CPU_AGENT { ("CPU", 0) } else { ("GPU", agent - 1) }
}

/// Each of [`NUMBERS`] with its value.
pub fn numbers(agent: &Agent) -> impl Iterator<Item = (&'static str, u64)> {
    NUMBERS.split(',').map(move |column| match agent {
        Agent::Cpu(host) => (column, cpu_number(host, column).into()),
        Agent::Gpu(gpu) => (column, gpu_number(gpu, column)),
    })
}

/// The agent's name, vendor, product and model.
pub fn names(agent: &Agent) -> [&str; 4] {
    match agent {
        Agent::Cpu(host) => [&host.cpu_model, &host.cpu_vendor, &host.cpu_model, ""],
        Agent::Gpu(gpu) => [&gpu.architecture, &gpu.vendor, &gpu.product, &gpu.architecture],
    }
}

fn cpu_number(host: &Host, column: &str) -> u32 {
    match column {
        "Cpu_Cores_Count" | "Cu_Count" => host.cpu_count,
        "Max_Engine_Clk_Ccompute" => host.cpu_clock_mhz,
        _ => 0,
    }
}

fn gpu_number(gpu: &Device, column: &str) -> u64 {
    if let Some((_, given)) = gpu.columns.iter().find(|(name, _)| name == column) {
        return *given;
    }
    let number = match column {
        "Local_Mem_Size" => return gpu.memory_bytes,
        "Simd_Count" => gpu.compute_units.saturating_mul(gpu.simds_per_unit),
        "Max_Waves_Per_Simd" => gpu.max_waves_per_unit.checked_div(gpu.simds_per_unit).unwrap_or(0),
        "Lds_Size_In_Kb" => gpu.shared_bytes_per_unit / 1024,
        "Wave_Front_Size" => gpu.wave_size,
        "Cu_Count" => gpu.compute_units,
        "Simd_Per_Cu" => gpu.simds_per_unit,
        "Vendor_Id" => gpu.pci_vendor_id,
        "Device_Id" => gpu.pci_device_id,
        "Location_Id" => gpu.pci_location,
        "Domain" => gpu.pci_domain,
        "Num_Sdma_Engines" => gpu.copy_engines,
        "Max_Engine_Clk_Fcompute" => gpu.clock_khz / 1000,
        "Max_Waves_Per_Cu" => gpu.max_waves_per_unit,
        "Workgroup_Max_Size" => gpu.max_workgroup_size,
        "Workgroup_Max_Dim_X" => gpu.max_workgroup[0],
        "Workgroup_Max_Dim_Y" => gpu.max_workgroup[1],
        "Workgroup_Max_Dim_Z" => gpu.max_workgroup[2],
        "Grid_Max_Size" | "Grid_Max_Dim_X" => gpu.max_grid[0],
        "Grid_Max_Dim_Y" => gpu.max_grid[1],
        "Grid_Max_Dim_Z" => gpu.max_grid[2],
        _ => 0,
    };
    number.into()
}
