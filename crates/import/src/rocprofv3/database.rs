//! rocprofv3's SQLite database, which it calls rocpd.

use std::path::Path;

use foldhash::HashMap;
use model::{Body, GraphLaunch, Kernel, KernelSymbol, Record, Span};
use serde_json::Value;

use crate::error::Result;
use crate::json::ItemResult;
use crate::process::Fields;
use crate::sqlite::{Database, Row};
use crate::trace::Trace;

/// Every row that is read has an event, whose `stack_id` is the correlation id.
const EVENT_JOIN: &str = "LEFT JOIN rocpd_event event ON event.id = own.event_id";
const CORRELATION: &str = "event.stack_id AS correlation";
const NAME_JOIN: &str = "LEFT JOIN rocpd_string name ON name.id = own.name_id";

pub fn read(path: &Path, trace: &mut Trace) -> Result<()> {
    let database = &Database::open(path)?;
    read_kernels(database, trace)?;
    let columns = format!("{CORRELATION}, name.string AS direction");
    database.each_joined_row(
        "rocpd_memory_copy",
        &columns,
        &format!("{EVENT_JOIN} {NAME_JOIN}"),
        |row| {
            let agents = [row.u32_or_zero("src_agent_id"), row.u32_or_zero("dst_agent_id")];
            add(
                trace,
                row,
                super::copy(
                    row.required_text("direction")?,
                    agents,
                    super::stream(row),
                    row.number("size"),
                ),
            )
        },
    )?;
    database.each_joined_row("rocpd_memory_set", CORRELATION, EVENT_JOIN, |row| {
        add(
            trace,
            row,
            super::memset(
                row.u32_or_zero("agent_id"),
                super::stream(row),
                row.number("size"),
                row.number("value"),
            ),
        )
    })?;
    // rocprofv3's table of this name counts the dispatches of a launch, which have rows of their own.
    database.each_joined_row("rocpd_graph_launch", CORRELATION, EVENT_JOIN, |row| {
        if row.number("kernel_dispatch_count").is_some() {
            return Ok(());
        }
        let placement = super::placement(row.u32_or_zero("agent_id"), 0, super::stream(row));
        add(
            trace,
            row,
            Body::GraphLaunch(GraphLaunch { placement, graph: row.u32_or_zero("graph_exec_id") }),
        )
    })?;
    read_regions(database, trace)?;
    describe_run(database, trace)
}

fn span(row: &Row) -> Span {
    super::span(row.number("start"), row.number("end"))
}

fn add(trace: &mut Trace, row: &Row, body: Body) -> ItemResult {
    let correlation = super::correlation_of(&body, row.number("correlation").unwrap_or(0));
    trace.add(
        row.required("pid")? as u32,
        Record::new(span(row), row.u32_or_zero("tid"), correlation, body),
    );
    Ok(())
}

fn read_kernels(database: &Database, trace: &mut Trace) -> Result<()> {
    let columns = format!(
        "{CORRELATION}, symbol.kernel_name, symbol.arch_vgpr_count, symbol.accum_vgpr_count, symbol.sgpr_count, \
         symbol.group_segment_size AS static_shared_bytes"
    );
    let joins = format!(
        "{EVENT_JOIN} LEFT JOIN rocpd_info_kernel_symbol symbol ON symbol.id = own.kernel_id"
    );
    database.each_joined_row("rocpd_kernel_dispatch", &columns, &joins, |row| {
        let resources = KernelSymbol {
            vector_registers: row.u32_or_zero("arch_vgpr_count"),
            accumulator_registers: row.u32_or_zero("accum_vgpr_count"),
            scalar_registers: row.u32_or_zero("sgpr_count"),
            static_shared_bytes: row.u32_or_zero("static_shared_bytes"),
            scratch_bytes: row.number("private_segment_size").map(|bytes| bytes as u32),
            ..KernelSymbol::default()
        };
        let kernel = Kernel {
            placement: super::placement(
                row.u32_or_zero("agent_id"),
                row.u32_or_zero("queue_id"),
                super::stream(row),
            ),
            symbol: super::symbol(
                trace.process(row.u32_or_zero("pid")),
                row.required_text("kernel_name")?,
                &resources,
            ),
            grid: super::grid(row),
            workgroup: super::workgroup(row),
            dynamic_shared_bytes: row
                .u32_or_zero("group_segment_size")
                .saturating_sub(resources.static_shared_bytes),
        };
        add(trace, row, Body::Kernel(kernel))
    })
}

/// Reads calls and marker ranges. A range's name is that of the ROCTx function, and its text is the event's `message`.
fn read_regions(database: &Database, trace: &mut Trace) -> Result<()> {
    let columns = format!(
        "{CORRELATION}, category.string AS domain, coalesce(json_extract(event.extdata, '$.message'), name.string) AS text"
    );
    let joins = format!(
        "{EVENT_JOIN} {NAME_JOIN} LEFT JOIN rocpd_string category ON category.id = event.category_id"
    );
    database.each_joined_row("rocpd_region", &columns, &joins, |row| {
        let tables = trace.process(row.u32_or_zero("pid"));
        let body = super::host_body(
            tables,
            row.required_text("domain")?,
            row.required_text("text")?,
            span(row),
        );
        body.map_or(Ok(()), |body| add(trace, row, body))
    })
}

fn describe_run(database: &Database, trace: &mut Trace) -> Result<()> {
    let json_in = |row: &Row, column| {
        serde_json::from_str::<Value>(row.text(column).unwrap_or_default()).unwrap_or_default()
    };
    let mut gpus = HashMap::default();
    database.each_row("rocpd_info_agent", |row| {
        gpus.insert(row.u32_or_zero("id"), super::gpu(&json_in(row, "extdata")));
        Ok(())
    })?;
    super::describe_gpus(trace, &gpus);
    database.each_row("rocpd_info_node", |row| {
        trace.host.name = row.text("hostname").unwrap_or_default().into();
        Ok(())
    })?;
    database.each_row("rocpd_info_process", |row| {
        let Some(tables) = trace.processes.get_mut(&row.u32_or_zero("id")) else { return Ok(()) };
        tables.identity.parent_pid = row.u32_or_zero("ppid");
        tables.identity.command =
            row.text("command").unwrap_or_default().split_whitespace().map(String::from).collect();
        for (name, value) in json_in(row, "environment").as_object().into_iter().flatten() {
            tables.add_variable(name, value.as_str().unwrap_or_default());
        }
        Ok(())
    })?;
    database.each_row("rocpd_metadata", |row| {
        if row.text("tag") == Some("incomplete") {
            trace.mark_incomplete(row.text("value").unwrap_or_default());
        }
        Ok(())
    })
}
