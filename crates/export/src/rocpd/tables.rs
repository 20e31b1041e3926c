//! rocpd's tables, and inserting into them.

use rusqlite::{Connection, Result, ToSql};

/// Each table's name after `rocpd_`, the columns that are filled, and those that are not. All but the
/// first also have `guid`. A column is an integer unless it says otherwise.
const TABLES: [(&str, &str, &str); 22] = [
    ("metadata", "tag:TEXT value:TEXT", ""),
    ("string", "string:UNIQUE", ""),
    (
        "info_node",
        "id hash machine_id:TEXT system_name:TEXT hostname:TEXT",
        "release:TEXT version:TEXT hardware_name:TEXT domain_name:TEXT",
    ),
    (
        "info_process",
        "id ppid pid init fini start end command:TEXT environment:JSON",
        "nid:NODE extdata:JSON",
    ),
    ("info_thread", "id ppid pid tid name:TEXT", "nid:NODE start end extdata:JSON"),
    (
        "info_agent",
        "id pid type:TEXT absolute_index logical_index type_index name:TEXT vendor_name:TEXT product_name:TEXT model_name:TEXT \
         extdata:JSON",
        "nid:NODE uuid user_name:TEXT",
    ),
    ("info_queue", "id pid name:TEXT", "nid:NODE extdata:JSON"),
    ("info_stream", "id pid name:TEXT", "nid:NODE extdata:JSON"),
    (
        "info_pmc",
        "pid agent_id target_arch:TEXT name:TEXT symbol:TEXT description:TEXT units:TEXT value_type:TEXT expression:TEXT \
         is_constant is_derived",
        "nid:NODE event_code instance_id long_description:TEXT component:TEXT block:TEXT extdata:JSON",
    ),
    (
        "info_code_object",
        "",
        "nid:NODE pid agent_id uri:TEXT load_base load_size load_delta storage_type:TEXT extdata:JSON",
    ),
    (
        "info_kernel_symbol",
        "id pid kernel_name:TEXT display_name:TEXT group_segment_size private_segment_size sgpr_count arch_vgpr_count \
         accum_vgpr_count extdata:JSON",
        "nid:NODE code_object_id kernel_object kernarg_segment_size kernarg_segment_alignment",
    ),
    ("track", "pid tid name_id", "nid:NODE extdata:JSON"),
    (
        "event",
        "category_id stack_id parent_stack_id correlation_id extdata:JSON",
        "call_stack:JSON line_info:JSON",
    ),
    ("arg", "", "event_id position type:TEXT name:TEXT value:TEXT extdata:JSON"),
    ("pmc_event", "event_id pmc_id value:REAL", "extdata:JSON"),
    ("region", "pid tid start end event_id name_id", "nid:NODE extdata:JSON"),
    ("sample", "track_id timestamp event_id", "extdata:JSON"),
    (
        "kernel_dispatch",
        "pid tid start end event_id queue_id stream_id agent_id kernel_id dispatch_id private_segment_size \
         group_segment_size region_name_id workgroup_size_x workgroup_size_y workgroup_size_z grid_size_x grid_size_y \
         grid_size_z",
        "nid:NODE extdata:JSON",
    ),
    (
        "memory_copy",
        "pid tid start end event_id queue_id stream_id name_id src_agent_id dst_agent_id size",
        "nid:NODE src_address dst_address region_name_id extdata:JSON",
    ),
    (
        "memory_set",
        "pid tid start end event_id queue_id stream_id agent_id size value",
        "nid:NODE extdata:JSON",
    ),
    (
        "memory_allocate",
        "pid tid start end event_id agent_id type:TEXT level:TEXT address size",
        "nid:NODE queue_id stream_id extdata:JSON",
    ),
    (
        "graph_launch",
        "pid tid start end event_id stream_id agent_id graph_exec_id",
        "nid:NODE extdata:JSON",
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
    KernelSymbol = 10,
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
        for (index, (name, filled, others)) in TABLES.into_iter().enumerate() {
            let columns = |list: &'static str| {
                list.split_whitespace()
                    .map(|column| column.split_once(':').unwrap_or((column, "INTEGER")))
            };
            let mut definitions = vec!["id INTEGER PRIMARY KEY".to_owned()];
            definitions.extend((index > 0).then(|| format!("guid TEXT NOT NULL DEFAULT '{guid}'")));
            definitions.extend(
                columns(filled).chain(columns(others)).filter(|column| column.0 != "id").map(
                    |(column, kind)| match kind {
                        "JSON" => format!("\"{column}\" TEXT NOT NULL DEFAULT '{{}}'"),
                        "NODE" => format!("\"{column}\" INTEGER NOT NULL DEFAULT {NODE}"),
                        "UNIQUE" => format!("\"{column}\" TEXT NOT NULL UNIQUE"),
                        _ => format!("\"{column}\" {kind}"),
                    },
                ),
            );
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
