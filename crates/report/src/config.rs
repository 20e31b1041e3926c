//! A run's options under rocprofv3's names, for `config.json` and JSON's metadata.

use std::path::Path;

use job::{Format, Output, TimeUnit};
use model::{NameStyle, Request};
use serde_json::{Value, json};

pub fn describe_options(
    request: &Request,
    output: &Output,
    folder: &Path,
    prefix: Option<&str>,
) -> Value {
    let tables = &output.tables;
    let writes = |format| output.formats.contains(&format);
    let folder = folder.to_string_lossy();
    let prefix = prefix.unwrap_or_default();
    json!({
        "output_path": folder, "output_file": prefix, "tmp_directory": folder,
        "raw_output_path": folder, "raw_output_file": output.prefix.as_deref().unwrap_or_default(), "raw_tmp_directory": folder,
        "perfetto_shmem_size_hint": 0, "perfetto_buffer_size": 0, "perfetto_buffer_fill_policy": "", "perfetto_backend": "",
        "summary": tables.overall, "summary_per_domain": tables.per_domain, "summary_groups": tables.groups,
        "summary_unit": tables.unit.unwrap_or(TimeUnit::Nsec), "summary_file": tables.target.as_deref().unwrap_or("stderr"),
        "csv_output": writes(Format::Csv), "json_output": writes(Format::Json), "pftrace_output": writes(Format::Pftrace),
        "otf2_output": writes(Format::Otf2), "summary_output": tables.any(), "rocpd_output": writes(Format::Rocpd),
        "kernel_rename": output.kernel_rename, "group_by_queue": output.group_by_queue, "stats": output.stats,
        "truncate_kernels": output.names == NameStyle::Short, "mangled_kernels": output.names == NameStyle::Mangled,
        "agent_index": output.agent_index, "minimum_output_data": output.minimum_kib,
        "collected": request,
    })
}
