//! `agent_info.csv`.

use timeline::Catalog;

use super::table::Table;
use crate::agents::{NUMBERS, by_type, names, numbers};
use crate::{Destination, Result};

/// The columns after the numbers: rocprofv3's four of names, and then ours.
const LAST_COLUMNS: &str =
    "Name,Vendor_Name,Product_Name,Model_Name,Uuid,Compute_Capability,Memory_Bandwidth,L2_Size";

pub fn table(destination: &Destination, catalog: &Catalog) -> Result<Table> {
    let header = format!("Node_Id,Logical_Node_Id,Agent_Type,{NUMBERS},{LAST_COLUMNS}");
    let mut table = Table::create(destination, "agent_info.csv", &header)?;
    for (id, agent) in (0u32..).zip(&catalog.agents) {
        table.cells([id, id]).cell(by_type(id).0).cells(numbers(agent).map(|(_, number)| number));
        table.cells(names(agent));
        match catalog.gpu(id) {
            Some(gpu) => {
                let capability = format!("{}.{}", gpu.capability[0], gpu.capability[1]);
                table
                    .cells([gpu.uuid.as_str(), &capability])
                    .cells([gpu.memory_bytes_per_second, gpu.l2_bytes])
            }
            None => table.cells(["", ""]).cells([0u32, 0]),
        }
        .end_row()?;
    }
    Ok(table)
}
