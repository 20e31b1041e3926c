//! The GPUs that the SDK sees. It sees them all, whatever HIP_VISIBLE_DEVICES says.

use model::Device;

use crate::Result;
use crate::abi::{Fields, Pointer, agent};
use crate::api::{Api, callback_data, items};

/// Lists the GPUs, each with its agent id in the SDK.
pub fn gpus(api: &Api) -> Result<Vec<(u64, Device)>> {
    unsafe extern "C" fn add(
        _version: u32,
        agents: *const Pointer,
        count: usize,
        list: Pointer,
    ) -> u32 {
        // SAFETY: the agents have the size that was asked for, and the data is the vector below.
        unsafe {
            let gpus = items(agents, count)
                .iter()
                .filter_map(|&agent| describe(Fields::with_size(agent, agent::BYTES)));
            (*list.cast::<Vec<(u64, Device)>>()).extend(gpus);
        }
        0
    }
    let mut gpus = Vec::<(u64, Device)>::new();
    // SAFETY: the callback is given a vector of its type.
    unsafe { api.query_available_agents(1, add, agent::BYTES, callback_data(&mut gpus)) }?;
    Ok(gpus)
}

/// # Safety
/// `fields` must be an agent.
unsafe fn describe(fields: Fields) -> Option<(u64, Device)> {
    if fields.u32(agent::TYPE)? != agent::TYPE_GPU {
        return None;
    }
    let columns: Vec<_> = agent::numbers()
        .filter_map(|(name, at, width)| Some((name.to_owned(), fields.number(at, width)?)))
        .collect();
    let wide =
        |name: &str| columns.iter().find(|column| column.0 == name).map_or(0, |column| column.1);
    let number = |name: &str| wide(name) as u32;
    let axes = |name: &str| ["X", "Y", "Z"].map(|axis| number(&format!("{name}_Max_Dim_{axis}")));
    // SAFETY: the caller's promise.
    let [architecture, vendor, product] =
        [agent::NAME, agent::VENDOR, agent::PRODUCT].map(|at| unsafe { fields.text(at) });
    // The agent's own size of memory is 0 on today's GPUs.
    let first_bank = fields
        .pointer(agent::BANKS)
        .filter(|bank| !bank.is_null() && number("Mem_Banks_Count") > 0);
    let in_banks = first_bank
        .and_then(|bank| {
            // SAFETY: the SDK lists at least this one bank. A GPU's first is its own memory.
            unsafe { Fields::with_size(bank, agent::BANK_BYTES) }.u64(agent::BANK_SIZE)
        })
        .unwrap_or(0);
    let target = number("Gfx_Target_Version");
    let device = Device {
        ordinal: fields.u32(agent::ORDINAL)?,
        // The partitions of one card share a PCI address, but not this id.
        uuid: format!("amd-{}", wide("Gpu_Id")),
        vendor: vendor?,
        product: product?,
        architecture: architecture?,
        capability: [target / 10_000, target / 100 % 100],
        pci_vendor_id: number("Vendor_Id"),
        pci_device_id: number("Device_Id"),
        pci_domain: number("Domain"),
        pci_location: number("Location_Id"),
        compute_units: number("Cu_Count"),
        simds_per_unit: number("Simd_Per_Cu"),
        wave_size: number("Wave_Front_Size"),
        max_waves_per_unit: number("Max_Waves_Per_Cu"),
        shared_bytes_per_unit: number("Lds_Size_In_Kb").saturating_mul(1024),
        max_workgroup_size: number("Workgroup_Max_Size"),
        max_workgroup: axes("Workgroup"),
        max_grid: axes("Grid"),
        copy_engines: number("Num_Sdma_Engines"),
        clock_khz: number("Max_Engine_Clk_Fcompute").saturating_mul(1000),
        memory_bytes: wide("Local_Mem_Size").max(in_banks),
        columns,
        ..Device::default()
    };
    Some((fields.u64(agent::ID)?, device))
}
