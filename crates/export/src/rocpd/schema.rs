//! The columns of rocpd's tables, and the SQL that creates them.

use super::Dialect;

pub struct Layout {
    /// The table's name, after `rocpd_`.
    pub name: &'static str,
    /// The columns that follow `id` and `guid`, in rocprofv3's order, since its tools join databases by position.
    ///
    /// A column is an integer unless `:TYPE` follows its name, and `!` marks one that rocprofv3 requires.
    columns: &'static str,
    /// The columns that rocprofv3 declares as foreign keys, in its order.
    references: &'static str,
    /// The columns that gputrace fills, in the order in which their values come.
    pub filled: &'static str,
    /// Whether rocprofv3's schema lacks the table.
    is_ours: bool,
}

const fn layout(
    name: &'static str,
    columns: &'static str,
    references: &'static str,
    filled: &'static str,
) -> Layout {
    Layout { name, columns, references, filled, is_ours: false }
}

const fn our_layout(name: &'static str, columns: &'static str, filled: &'static str) -> Layout {
    Layout { is_ours: true, ..layout(name, columns, "", filled) }
}

pub const LAYOUTS: [Layout; 22] = [
    layout("metadata", "tag:TEXT! value:TEXT!", "", "tag value"),
    layout("string", "string:TEXT!", "", "string"),
    layout(
        "info_node",
        "hash:BIGINT! machine_id:TEXT! system_name:TEXT hostname:TEXT release:TEXT version:TEXT hardware_name:TEXT \
         domain_name:TEXT",
        "",
        "id hash machine_id system_name hostname",
    ),
    layout(
        "info_process",
        "nid! ppid pid! init:BIGINT fini:BIGINT start:BIGINT end:BIGINT command:TEXT environment:JSONB! extdata:JSONB!",
        "nid",
        "id ppid pid init fini start end command environment",
    ),
    layout(
        "info_thread",
        "nid! ppid pid! tid! name:TEXT start:BIGINT end:BIGINT extdata:JSONB!",
        "nid pid",
        "id ppid pid tid name",
    ),
    layout(
        "info_agent",
        "nid! pid! type:TEXT absolute_index logical_index type_index uuid name:TEXT model_name:TEXT vendor_name:TEXT \
         product_name:TEXT user_name:TEXT extdata:JSONB!",
        "nid pid",
        "id pid type absolute_index logical_index type_index name vendor_name product_name model_name extdata",
    ),
    layout("info_queue", "nid! pid! name:TEXT extdata:JSONB!", "nid pid", "id pid name"),
    layout("info_stream", "nid! pid! name:TEXT extdata:JSONB!", "nid pid", "id pid name"),
    layout(
        "info_pmc",
        "nid! pid! agent_id target_arch:TEXT event_code:INT instance_id name:TEXT! symbol:TEXT! description:TEXT \
         long_description:TEXT component:TEXT units:TEXT value_type:TEXT block:TEXT expression:TEXT is_constant is_derived \
         extdata:JSONB!",
        "nid pid agent_id",
        "pid agent_id target_arch name symbol description units value_type expression is_constant is_derived",
    ),
    layout(
        "info_code_object",
        "nid! pid! agent_id uri:TEXT load_base:BIGINT load_size:BIGINT load_delta:BIGINT storage_type:TEXT extdata:JSONB!",
        "nid pid agent_id",
        "id pid agent_id",
    ),
    layout(
        "info_kernel_symbol",
        "nid! pid! code_object_id! kernel_name:TEXT display_name:TEXT kernel_object kernarg_segment_size \
         kernarg_segment_alignment group_segment_size private_segment_size sgpr_count arch_vgpr_count accum_vgpr_count \
         extdata:JSONB!",
        "nid pid code_object_id",
        "id pid code_object_id kernel_name display_name group_segment_size private_segment_size sgpr_count arch_vgpr_count \
         accum_vgpr_count extdata",
    ),
    layout(
        "track",
        "nid! pid tid name_id extdata:JSONB!",
        "nid pid tid name_id",
        "pid tid name_id",
    ),
    layout(
        "event",
        "category_id stack_id parent_stack_id correlation_id call_stack:JSONB! line_info:JSONB! extdata:JSONB!",
        "category_id",
        "category_id stack_id parent_stack_id correlation_id extdata",
    ),
    layout(
        "arg",
        "event_id! position! type:TEXT! name:TEXT! value:TEXT extdata:JSONB!",
        "event_id",
        "event_id position type name value",
    ),
    layout(
        "pmc_event",
        "event_id pmc_id! value:REAL extdata:JSONB",
        "pmc_id event_id",
        "event_id pmc_id value",
    ),
    layout(
        "region",
        "nid! pid! tid! start:BIGINT! end:BIGINT! name_id! event_id extdata:JSONB!",
        "nid pid tid name_id event_id",
        "pid tid start end event_id name_id",
    ),
    layout(
        "sample",
        "track_id! timestamp:BIGINT! event_id extdata:JSONB!",
        "track_id event_id",
        "track_id timestamp event_id",
    ),
    layout(
        "kernel_dispatch",
        "nid! pid! tid agent_id! kernel_id! dispatch_id! queue_id! stream_id! start:BIGINT! end:BIGINT! private_segment_size \
         group_segment_size workgroup_size_x! workgroup_size_y! workgroup_size_z! grid_size_x! grid_size_y! grid_size_z! \
         region_name_id event_id extdata:JSONB!",
        "nid pid tid agent_id kernel_id queue_id stream_id region_name_id event_id",
        "pid tid start end event_id queue_id stream_id agent_id kernel_id dispatch_id private_segment_size \
         group_segment_size region_name_id workgroup_size_x workgroup_size_y workgroup_size_z grid_size_x grid_size_y \
         grid_size_z",
    ),
    layout(
        "memory_copy",
        "nid! pid! tid start:BIGINT! end:BIGINT! name_id! dst_agent_id dst_address src_agent_id src_address size! queue_id \
         stream_id region_name_id event_id extdata:JSONB!",
        "nid pid tid name_id dst_agent_id src_agent_id stream_id queue_id region_name_id event_id",
        "pid tid start end event_id queue_id stream_id name_id src_agent_id dst_agent_id size",
    ),
    our_layout(
        "memory_set",
        "pid tid start end event_id queue_id stream_id agent_id size value nid extdata:JSONB",
        "pid tid start end event_id queue_id stream_id agent_id size value",
    ),
    layout(
        "memory_allocate",
        "nid! pid! tid agent_id type:TEXT level:TEXT start:BIGINT! end:BIGINT! address size! queue_id stream_id event_id \
         extdata:JSONB!",
        "nid pid tid agent_id stream_id queue_id event_id",
        "pid tid start end event_id agent_id type level address size",
    ),
    our_layout(
        "graph_launch",
        "pid tid start end event_id stream_id agent_id graph_exec_id nid extdata:JSONB",
        "pid tid start end event_id stream_id agent_id graph_exec_id",
    ),
];

/// The id of the one host.
pub const NODE: u32 = 1;

struct Column {
    name: &'static str,
    sql_type: &'static str,
    is_required: bool,
}

impl Layout {
    pub fn is_in(&self, dialect: Dialect) -> bool {
        dialect == Dialect::Extended || !self.is_ours
    }

    pub fn has_node(&self) -> bool {
        self.columns().any(|column| column.name == "nid")
    }

    fn columns(&self) -> impl Iterator<Item = Column> {
        self.columns.split_whitespace().map(|word| {
            let declared = word.trim_end_matches('!');
            let (name, sql_type) = declared.split_once(':').unwrap_or((declared, "INTEGER"));
            Column { name, sql_type, is_required: word.ends_with('!') }
        })
    }

    /// What goes between the brackets of `CREATE TABLE`. The name of every table ends in `suffix`.
    pub fn definitions(&self, dialect: Dialect, guid: &str, suffix: &str) -> String {
        let has_guid = self.name != "metadata";
        let mut definitions = Vec::new();
        match dialect {
            Dialect::Extended => {
                definitions.push("id INTEGER PRIMARY KEY".to_owned());
                definitions
                    .extend(has_guid.then(|| format!("guid TEXT NOT NULL DEFAULT '{guid}'")));
                definitions.extend(self.columns().map(|column| column.lenient_definition()));
            }
            Dialect::Strict => {
                definitions.push("id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT".to_owned());
                definitions
                    .extend(has_guid.then(|| format!("guid TEXT NOT NULL DEFAULT \"{guid}\"")));
                definitions
                    .extend(self.columns().map(|column| column.strict_definition(self.name)));
                definitions.extend(self.references.split_whitespace().map(|column| {
                    let table = table_referred_to(column);
                    format!("FOREIGN KEY ({column}) REFERENCES rocpd_{table}{suffix} (id) ON UPDATE CASCADE")
                }));
            }
        }
        definitions.join(", ")
    }
}

impl Column {
    /// Allows NULL, since that is how gputrace says that a value is not known.
    fn lenient_definition(&self) -> String {
        let definition = match (self.name, self.sql_type) {
            ("nid", _) => &format!("INTEGER NOT NULL DEFAULT {NODE}"),
            ("string", _) => "TEXT NOT NULL UNIQUE",
            (_, "JSONB") => "TEXT NOT NULL DEFAULT '{}'",
            (_, "BIGINT" | "INT") => "INTEGER",
            (_, sql_type) => sql_type,
        };
        format!("\"{}\" {definition}", self.name)
    }

    /// rocprofv3's importer compares types, defaults and checks as text, so even the kind of quotes matters.
    fn strict_definition(&self, table: &str) -> String {
        let Self { name, sql_type, is_required } = *self;
        let one_of =
            |values: &str| format!("CHECK (\"{name}\" IN ('{}'))", values.replace(' ', "', '"));
        let constraint = match (table, name) {
            ("info_agent", "type") | (_, "target_arch") => &one_of("CPU GPU"),
            ("memory_allocate", "type") => &one_of("ALLOC FREE REALLOC RECLAIM"),
            (_, "level") => &one_of("REAL VIRTUAL SCRATCH"),
            (_, "value_type") => &one_of("ABS ACCUM RELATIVE"),
            (_, "storage_type") => &one_of("FILE MEMORY"),
            (_, "string" | "hash" | "machine_id") => "UNIQUE",
            (_, "long_description" | "units") => "DEFAULT \"\"",
            ("pmc_event", "value") => "DEFAULT 0.0",
            _ if sql_type == "JSONB" => "DEFAULT \"{}\"",
            _ => "",
        };
        let not_null = if is_required { "NOT NULL" } else { "" };
        format!("\"{name}\" {sql_type} {not_null} {constraint}")
    }
}

fn table_referred_to(column: &str) -> &'static str {
    match column {
        "nid" => "info_node",
        "pid" => "info_process",
        "tid" => "info_thread",
        "agent_id" | "dst_agent_id" | "src_agent_id" => "info_agent",
        "queue_id" => "info_queue",
        "stream_id" => "info_stream",
        "pmc_id" => "info_pmc",
        "code_object_id" => "info_code_object",
        "kernel_id" => "info_kernel_symbol",
        "track_id" => "track",
        "event_id" => "event",
        // The rest are names and categories.
        _ => "string",
    }
}
