//! rocpd's tables, and inserting into them.

use rusqlite::{Connection, Result, ToSql};

/// Each table's name after `rocpd_`, its columns, and those that are filled, in the order in which their values come.
///
/// The columns are in rocprofv3's order, since its tools join databases by position. Each table also begins with `id`,
/// and all but the first with `guid`. A column is an integer unless it says otherwise.
const TABLES: [(&str, &str, &str); 22] = [
    ("metadata", "tag:TEXT value:TEXT", "tag value"),
    ("string", "string:UNIQUE", "string"),
    (
        "info_node",
        "hash machine_id:TEXT system_name:TEXT hostname:TEXT release:TEXT version:TEXT hardware_name:TEXT domain_name:TEXT",
        "id hash machine_id system_name hostname",
    ),
    (
        "info_process",
        "nid:NODE ppid pid init fini start end command:TEXT environment:JSON extdata:JSON",
        "id ppid pid init fini start end command environment",
    ),
    (
        "info_thread",
        "nid:NODE ppid pid tid name:TEXT start end extdata:JSON",
        "id ppid pid tid name",
    ),
    (
        "info_agent",
        "nid:NODE pid type:TEXT absolute_index logical_index type_index uuid name:TEXT model_name:TEXT vendor_name:TEXT \
         product_name:TEXT user_name:TEXT extdata:JSON",
        "id pid type absolute_index logical_index type_index name vendor_name product_name model_name extdata",
    ),
    ("info_queue", "nid:NODE pid name:TEXT extdata:JSON", "id pid name"),
    ("info_stream", "nid:NODE pid name:TEXT extdata:JSON", "id pid name"),
    (
        "info_pmc",
        "nid:NODE pid agent_id target_arch:TEXT event_code instance_id name:TEXT symbol:TEXT description:TEXT \
         long_description:TEXT component:TEXT units:TEXT value_type:TEXT block:TEXT expression:TEXT is_constant is_derived \
         extdata:JSON",
        "pid agent_id target_arch name symbol description units value_type expression is_constant is_derived",
    ),
    (
        "info_code_object",
        "nid:NODE pid agent_id uri:TEXT load_base load_size load_delta storage_type:TEXT extdata:JSON",
        "id pid agent_id",
    ),
    (
        "info_kernel_symbol",
        "nid:NODE pid code_object_id kernel_name:TEXT display_name:TEXT kernel_object kernarg_segment_size \
         kernarg_segment_alignment group_segment_size private_segment_size sgpr_count arch_vgpr_count accum_vgpr_count \
         extdata:JSON",
        "id pid code_object_id kernel_name display_name group_segment_size private_segment_size sgpr_count arch_vgpr_count \
         accum_vgpr_count extdata",
    ),
    ("track", "nid:NODE pid tid name_id extdata:JSON", "pid tid name_id"),
    (
        "event",
        "category_id stack_id parent_stack_id correlation_id call_stack:JSON line_info:JSON extdata:JSON",
        "category_id stack_id parent_stack_id correlation_id extdata",
    ),
    ("arg", "event_id position type:TEXT name:TEXT value:TEXT extdata:JSON", ""),
    ("pmc_event", "event_id pmc_id value:REAL extdata:JSON", "event_id pmc_id value"),
    (
        "region",
        "nid:NODE pid tid start end name_id event_id extdata:JSON",
        "pid tid start end event_id name_id",
    ),
    ("sample", "track_id timestamp event_id extdata:JSON", "track_id timestamp event_id"),
    (
        "kernel_dispatch",
        "nid:NODE pid tid agent_id kernel_id dispatch_id queue_id stream_id start end private_segment_size group_segment_size \
         workgroup_size_x workgroup_size_y workgroup_size_z grid_size_x grid_size_y grid_size_z region_name_id event_id \
         extdata:JSON",
        "pid tid start end event_id queue_id stream_id agent_id kernel_id dispatch_id private_segment_size \
         group_segment_size region_name_id workgroup_size_x workgroup_size_y workgroup_size_z grid_size_x grid_size_y \
         grid_size_z",
    ),
    (
        "memory_copy",
        "nid:NODE pid tid start end name_id dst_agent_id dst_address src_agent_id src_address size queue_id stream_id \
         region_name_id event_id extdata:JSON",
        "pid tid start end event_id queue_id stream_id name_id src_agent_id dst_agent_id size",
    ),
    (
        "memory_set",
        "pid tid start end event_id queue_id stream_id agent_id size value nid:NODE extdata:JSON",
        "pid tid start end event_id queue_id stream_id agent_id size value",
    ),
    (
        "memory_allocate",
        "nid:NODE pid tid agent_id type:TEXT level:TEXT start end address size queue_id stream_id event_id extdata:JSON",
        "pid tid start end event_id agent_id type level address size",
    ),
    (
        "graph_launch",
        "pid tid start end event_id stream_id agent_id graph_exec_id nid:NODE extdata:JSON",
        "pid tid start end event_id stream_id agent_id graph_exec_id",
    ),
];

/// An index into [`TABLES`]. The tables that nothing is inserted into are left out.
#[derive(Clone, Copy)]
pub enum Table {
    Metadata,
    String,
    Node,
    Process,
    Thread,
    Agent,
    Queue,
    Stream,
    Counter,
    CodeObject,
    KernelSymbol,
    Track,
    Event,
    CounterValue = 14,
    Region,
    Sample,
    Kernel,
    Copy,
    Memset,
    Allocation,
    Graph,
}

pub const NODE: u32 = 1;

pub struct Tables {
    pub database: Connection,
    inserts: Vec<String>,
}

impl Tables {
    /// Each table's name ends in `suffix`, and a view without it selects from the table.
    pub fn create(database: Connection, guid: &str, suffix: &str) -> Result<Self> {
        // The file gets its name only when it is complete, so it needs no journal.
        database.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")?;
        database.set_prepared_statement_cache_capacity(2 * TABLES.len());
        let mut inserts = Vec::new();
        for (index, (name, declared, filled)) in TABLES.into_iter().enumerate() {
            let columns = |list: &'static str| {
                list.split_whitespace()
                    .map(|column| column.split_once(':').unwrap_or((column, "INTEGER")))
            };
            let mut definitions = vec!["id INTEGER PRIMARY KEY".to_owned()];
            definitions.extend((index > 0).then(|| format!("guid TEXT NOT NULL DEFAULT '{guid}'")));
            definitions.extend(columns(declared).map(|(column, kind)| match kind {
                "JSON" => format!("\"{column}\" TEXT NOT NULL DEFAULT '{{}}'"),
                "NODE" => format!("\"{column}\" INTEGER NOT NULL DEFAULT {NODE}"),
                "UNIQUE" => format!("\"{column}\" TEXT NOT NULL UNIQUE"),
                _ => format!("\"{column}\" {kind}"),
            }));
            let table = format!("rocpd_{name}{suffix}");
            database.execute_batch(&format!(
                "CREATE TABLE {table} ({}); CREATE VIEW rocpd_{name} AS SELECT * FROM {table}",
                definitions.join(", ")
            ))?;
            let names: Vec<_> =
                columns(filled).map(|(column, _)| format!("\"{column}\"")).collect();
            // A process, a thread or a stream may come up again under the same id.
            let verb = if filled.starts_with("id ") { "REPLACE" } else { "INSERT" };
            inserts.push(format!(
                "{verb} INTO {table} ({}) VALUES ({})",
                names.join(", "),
                vec!["?"; names.len()].join(", ")
            ));
        }
        Ok(Self { database, inserts })
    }

    /// Takes the values of the columns that are filled, in parts. Returns the row's id.
    pub fn insert(&self, table: Table, parts: &[&[&dyn ToSql]]) -> Result<i64> {
        let mut statement = self.database.prepare_cached(&self.inserts[table as usize])?;
        statement.execute(rusqlite::params_from_iter(parts.iter().copied().flatten()))?;
        Ok(self.database.last_insert_rowid())
    }
}
