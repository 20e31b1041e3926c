//! rocprofv3's CSV files. Those of one run lie in one folder, and their names begin alike.

use std::io::{BufRead, Read};
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use model::{Body, GraphLaunch, Kernel, KernelSymbol, Record, Span};

use crate::error::{Error, Result};
use crate::json::ItemResult;
use crate::process::Fields;
use crate::text;
use crate::trace::Trace;

pub const KERNEL_FILE: &str = "kernel_trace.csv";
/// `rocpd convert` puts all calls and markers in the last of these.
const HOST_FILES: [&str; 7] = [
    "hip_api_trace.csv",
    "hsa_api_trace.csv",
    "cuda_api_trace.csv",
    "cuda_driver_api_trace.csv",
    "marker_api_trace.csv",
    "rccl_api_trace.csv",
    "regions_trace.csv",
];

pub fn is_trace_file(path: &Path) -> bool {
    path.to_string_lossy().ends_with("_trace.csv")
}

pub fn read(kernel_file: &Path, trace: &mut Trace) -> Result<()> {
    let name = kernel_file.file_name().unwrap_or_default().to_string_lossy();
    let prefix = name.trim_end_matches(KERNEL_FILE);
    let sibling = |name: &str| -> PathBuf { kernel_file.with_file_name(format!("{prefix}{name}")) };
    // rocprofv3 names the process only in the files of calls, and by default in the prefix.
    let mut reader = Reader { trace, last_pid: prefix.trim_end_matches('_').parse().unwrap_or(0) };
    for file in HOST_FILES {
        each_row(&sibling(file), |row| reader.add_host_row(row))?;
    }
    each_row(kernel_file, |row| reader.add_kernel(row))?;
    each_row(&sibling("memory_copy_trace.csv"), |row| {
        let agents = [agent(row, "source_agent_id")?, agent(row, "destination_agent_id")?];
        let direction =
            row.text("direction").or(row.text("name")).ok_or("it has no `Direction`")?;
        reader.add(row, super::copy(direction, agents, super::stream(row), row.number("bytes")))
    })?;
    each_row(&sibling("memory_set_trace.csv"), |row| {
        reader.add(
            row,
            super::memset(
                agent(row, "agent_id")?,
                super::stream(row),
                row.number("bytes"),
                row.number("value"),
            ),
        )
    })?;
    each_row(&sibling("graph_launch_trace.csv"), |row| match row.number("graph_id") {
        // The file of this name that `rocpd convert` writes repeats work that the other files have.
        None => Ok(()),
        Some(graph) => {
            let placement = super::placement(agent(row, "agent_id")?, 0, super::stream(row));
            reader.add(row, Body::GraphLaunch(GraphLaunch { placement, graph: graph as u32 }))
        }
    })?;

    let mut gpus = HashMap::default();
    each_row(&sibling("agent_info.csv"), |row| {
        if row.text("agent_type") == Some("GPU") {
            gpus.insert(row.u32_or_zero("logical_node_id"), super::gpu(row));
        }
        Ok(())
    })?;
    super::describe_gpus(trace, &gpus);
    each_row(&sibling("incomplete.csv"), |row| {
        trace.mark_incomplete(row.required_text("reason")?);
        Ok(())
    })
}

struct Reader<'a> {
    trace: &'a mut Trace,
    last_pid: u32,
}

impl Reader<'_> {
    fn pid(&mut self, row: &Row) -> u32 {
        self.last_pid = row.number("process_id").map_or(self.last_pid, |pid| pid as u32);
        self.last_pid
    }

    fn add(&mut self, row: &Row, body: Body) -> ItemResult {
        let correlation = super::correlation_of(&body, row.required("correlation_id")?);
        let pid = self.pid(row);
        self.trace
            .add(pid, Record::new(row.span()?, row.u32_or_zero("thread_id"), correlation, body));
        Ok(())
    }

    fn add_host_row(&mut self, row: &Row) -> ItemResult {
        let pid = self.pid(row);
        let name = row.text("function").unwrap_or_default();
        let body = super::host_body(
            self.trace.process(pid),
            row.required_text("domain")?,
            name,
            row.span()?,
        );
        body.map_or(Ok(()), |body| self.add(row, body))
    }

    fn add_kernel(&mut self, row: &Row) -> ItemResult {
        let resources = KernelSymbol {
            vector_registers: row.u32_or_zero("vgpr_count"),
            accumulator_registers: row.u32_or_zero("accum_vgpr_count"),
            scalar_registers: row.u32_or_zero("sgpr_count"),
            static_shared_bytes: row.u32_or_zero("lds_block_size"),
            scratch_bytes: row.number("scratch_size").map(|bytes| bytes as u32),
            ..KernelSymbol::default()
        };
        let pid = self.pid(row);
        let kernel = Kernel {
            placement: super::placement(
                agent(row, "agent_id")?,
                row.u32_or_zero("queue_id"),
                super::stream(row),
            ),
            symbol: super::symbol(
                self.trace.process(pid),
                row.required_text("kernel_name")?,
                &resources,
            ),
            grid: super::grid(row),
            workgroup: super::workgroup(row),
            dynamic_shared_bytes: row.u32_or_zero("dynamic_lds_size"),
        };
        self.add(row, Body::Kernel(kernel))
    }
}

/// An agent is written as `Agent 4`, as `4`, or as `GPU 0`. The last is not the number that agent_info.csv has.
fn agent(row: &Row, column: &str) -> std::result::Result<u32, String> {
    const FIRST_UNDESCRIBED: u32 = 1 << 16;
    let text = row.required_text(column)?;
    let number = text.rsplit(' ').next().and_then(|number| number.parse::<u16>().ok());
    let number = number.ok_or_else(|| format!("`{text}` is not an agent"))?;
    Ok(u32::from(number) + if text.starts_with("GPU") { FIRST_UNDESCRIBED } else { 0 })
}

struct Row<'a> {
    /// The index of each column, by its name in lower case.
    columns: &'a HashMap<String, usize>,
    cells: &'a csv::StringRecord,
}

impl Row<'_> {
    fn span(&self) -> std::result::Result<Span, String> {
        let time = |column: &str| {
            let is_empty = self.columns.contains_key(column) && self.text(column).is_none();
            if is_empty { Ok(None) } else { self.required(column).map(Some) }
        };
        Ok(super::span(time("start_timestamp")?, time("end_timestamp")?))
    }
}

impl Fields for Row<'_> {
    fn number(&self, column: &str) -> Option<u64> {
        self.text(column)?.trim().parse().ok()
    }

    fn text(&self, column: &str) -> Option<&str> {
        self.cells.get(*self.columns.get(column)?).filter(|cell| !cell.is_empty())
    }
}

/// Visits each row of a file, if there is such a file.
fn each_row(path: &Path, mut visit: impl FnMut(&Row) -> ItemResult) -> Result<()> {
    if !path.exists() {
        return Ok(());
    }
    let mut text = LastByte { text: text::open(path).map_err(Error::unreadable(path))?, last: 0 };
    let mut reader = csv::Reader::from_reader(&mut text);
    let headings = reader.headers().map_err(|fault| Error::damaged(path, fault))?;
    let columns =
        HashMap::from_iter(headings.iter().map(|heading| heading.trim().to_lowercase()).zip(0..));
    if columns.len() == 1 && headings[0].contains([';', '\t']) {
        return Err(Error::unfit(
            path,
            "is not separated by commas. Give the file as rocprofv3 wrote it",
        ));
    }
    let mut cells = csv::StringRecord::new();
    let mut line = 1;
    while reader.read_record(&mut cells).map_err(|fault| Error::damaged(path, fault))? {
        line = cells.position().map_or(line, csv::Position::line);
        let row = Row { columns: &columns, cells: &cells };
        visit(&row).map_err(|fault| Error::damaged(path, format!("{fault}, at line {line}")))?;
    }
    // A file that was cut in its last cell would otherwise give a wrong number.
    match text.last {
        b'\n' | b'\r' => Ok(()),
        _ => Err(Error::damaged(path, format!("line {line} does not end"))),
    }
}

/// Remembers the last byte that was read.
struct LastByte<R> {
    text: R,
    last: u8,
}

impl<R: BufRead> Read for LastByte<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = self.text.read(buffer)?;
        self.last = buffer[..length].last().copied().unwrap_or(self.last);
        Ok(length)
    }
}
