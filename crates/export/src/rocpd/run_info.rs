//! The rows that describe the run: its host, processes, agents and kernel symbols.

use rusqlite::{Connection, Result};
use serde_json::Value;

use super::Dialect;
use super::schema::NODE;
use super::tables::{Cells, Table, Tables};
use crate::{RunContext, agents, json};

const FIRST_GPU: u32 = 1;

pub fn create_tables(database: Connection, dialect: Dialect, run: &RunContext) -> Result<Tables> {
    // What every process shares is entered under the first one's pid.
    let pid = run.catalog.processes.first().map_or(0, |first| first.process.pid);
    let guid = guid(run, pid);
    let suffix = format!("_{}", guid.replace('-', "_"));
    let tables = Tables::create(database, dialect, &guid, &suffix)?;
    let version: &[_] = match dialect {
        Dialect::Extended => &[("schema_version", "3")],
        Dialect::Strict => &[
            ("schema_version", "3.0.0"),
            ("schema_version_major", "3"),
            ("schema_version_minor", "0"),
            ("schema_version_patch", "0"),
        ],
    };
    for (tag, value) in version.iter().chain(&[("uuid", suffix.as_str()), ("guid", &guid)]) {
        tables.insert(Table::Metadata, &[&[tag, value]])?;
    }
    let host = &run.manifest.host.name;
    tables.insert(Table::Node, &[&[&NODE, &0, host, &"Linux", host]])?;
    add_processes(&tables, run)?;
    add_agents(&tables, run, pid)?;
    add_kernel_symbols(&tables, run, pid)?;
    Ok(tables)
}

/// The database's id. It is made from the run and not at random, so that reporting a capture twice gives the same file.
fn guid(run: &RunContext, pid: u32) -> String {
    let moment = run.manifest.host.unix_time_ns;
    format!(
        "{:08x}-{:04x}-{:04x}-{:04x}-{:012x}",
        moment >> 32,
        moment >> 16 & 0xffff,
        moment & 0xffff,
        pid & 0xffff,
        run.about.start & 0xffff_ffff_ffff
    )
}

fn add_processes(tables: &Tables, run: &RunContext) -> Result<()> {
    for info in &run.catalog.processes {
        let process = &info.process;
        let ids: Cells = &[&process.pid, &process.parent_pid, &process.pid];
        let times: Cells = &[&(process.time as i64), &(info.last_time as i64)];
        let command = process.command.join(" ");
        let environment = Value::from_iter(process.environment.iter().cloned()).to_string();
        tables.insert(Table::Process, &[ids, times, times, &[&command, &environment]])?;
    }
    Ok(())
}

fn add_agents(tables: &Tables, run: &RunContext, pid: u32) -> Result<()> {
    for (id, agent) in (0u32..).zip(&run.catalog.agents) {
        let (agent_type, index_in_type) = agents::by_type(id);
        let ids: Cells = &[&id, &pid, &agent_type, &id, &id, &index_in_type];
        let [name, vendor, product, model] = agents::names(agent);
        let details = json::agent(id, agent).to_string();
        tables.insert(Table::Agent, &[ids, &[&name, &vendor, &product, &model, &details]])?;
    }
    Ok(())
}

fn add_kernel_symbols(tables: &Tables, run: &RunContext, pid: u32) -> Result<()> {
    if !run.catalog.kernels.is_empty() {
        tables.insert(Table::CodeObject, &[&[&json::ONLY_CODE_OBJECT, &pid, &FIRST_GPU]])?;
    }
    for (id, kernel) in (1u32..).zip(&run.catalog.kernels) {
        let symbol = &kernel.symbol;
        let names: Cells = &[&kernel.names.mangled, &kernel.names.styled(run.style.names)];
        let memory: Cells = &[&symbol.static_shared_bytes, &symbol.scratch_bytes];
        let registers: Cells =
            &[&symbol.scalar_registers, &symbol.vector_registers, &symbol.accumulator_registers];
        let details = json::kernel_symbol(id, kernel, run.style.names).to_string();
        tables.insert(
            Table::KernelSymbol,
            &[&[&id, &pid, &json::ONLY_CODE_OBJECT], names, memory, registers, &[&details]],
        )?;
    }
    Ok(())
}
