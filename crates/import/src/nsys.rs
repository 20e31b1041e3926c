//! The SQLite database that `nsys export` writes.

use std::path::Path;

use foldhash::HashMap;
use model::{
    Body, Device, GraphLaunch, GraphNode, Kernel, KernelSymbol, Memory, MemoryCopy, MemoryKind,
    Memset, Metadata, NewNode, Placement, Range, RangeKind, Record, Span,
};

use crate::error::Result;
use crate::host_stacks::Scope;
use crate::json::ItemResult;
use crate::process::{Api, Fields};
use crate::sqlite::{Database, Row};
use crate::trace::{Trace, range};

/// The `eventClass` of a call. Rows of other classes repeat a call, to give its backtrace.
const RUNTIME_CALL: u64 = 0;
const DRIVER_CALL: u64 = 1;
/// The `eventType` of an NVTX event.
const MARK: u64 = 34;
const THREAD_NAME: u64 = 39;
const PUSH_POP: u64 = 59;
const START_END: u64 = 60;
const DOMAIN_NAME: u64 = 75;
/// The `severity` of one of nsys's own messages.
const WARNING: u64 = 2;
const ERROR: u64 = 3;
/// The values of `copyKind` whose source is the host, and those whose destination is.
const FROM_HOST: [u64; 4] = [1, 3, 9, 11];
const TO_HOST: [u64; 4] = [2, 4, 9, 12];

pub fn read(path: &Path, trace: &mut Trace) -> Result<()> {
    let database = &Database::open(path)?;
    let mut reader = Reader { trace, session_start: 1, domains: HashMap::default() };
    database.each_row("TARGET_INFO_SESSION_START_TIME", |row| {
        reader.session_start = row.required("utcEpochNs")?;
        Ok(())
    })?;
    reader.read_work(database)?;
    let name = "LEFT JOIN StringIds name ON name.id = own.nameId";
    database.each_joined_row("CUPTI_ACTIVITY_KIND_RUNTIME", "name.value AS name", name, |row| {
        reader.add_call(row)
    })?;
    database.each_row("CUDA_GRAPH_NODE_EVENTS", |row| reader.add_node(row))?;
    // The rows that name domains are read first, since the ranges need those names. Unfinished ranges are read last,
    // since they last until the end of everything else.
    let names_domain = format!("eventType = {DOMAIN_NAME}");
    let is_unfinished = format!("eventType IN ({PUSH_POP}, {START_END}) AND own.end IS NULL");
    let is_other = format!("NOT ({names_domain}) AND NOT ({is_unfinished})");
    let text = "LEFT JOIN StringIds registered ON registered.id = own.textId";
    for condition in [names_domain, is_other, is_unfinished + " ORDER BY own.start DESC"] {
        let joins = format!("{text} WHERE {condition}");
        let columns = "coalesce(own.text, registered.value) AS message";
        database.each_joined_row("NVTX_EVENTS", columns, &joins, |row| reader.add_marker(row))?;
    }
    describe_gpus(database, trace)?;
    describe_run(database, trace)
}

struct Reader<'a> {
    trace: &'a mut Trace,
    /// The file's times count from this moment, and can be negative.
    session_start: u64,
    /// The names of NVTX's domains, by pid and domain id.
    domains: HashMap<(u32, u32), String>,
}

impl Reader<'_> {
    fn time(&self, row: &Row, column: &str) -> std::result::Result<u64, String> {
        Ok(self.session_start.saturating_add_signed(row.required(column)?.cast_signed()))
    }

    fn span(&self, row: &Row) -> std::result::Result<Span, String> {
        Ok(Span::checked(self.time(row, "start")?, self.time(row, "end")?))
    }

    fn read_work(&mut self, database: &Database) -> Result<()> {
        const KERNELS: &str = "CUPTI_ACTIVITY_KIND_KERNEL";
        let mut has_mangled_names = false;
        database.each_joined_row(KERNELS, "", "LIMIT 1", |row| {
            has_mangled_names = row.number("mangledName").is_some();
            Ok(())
        })?;
        let column = if has_mangled_names { "mangledName" } else { "demangledName" };
        let name = format!("LEFT JOIN StringIds name ON name.id = own.{column}");
        database.each_joined_row(KERNELS, "name.value AS name", &name, |row| {
            let kernel = self.kernel(row)?;
            self.add_work(row, kernel)
        })?;
        database.each_row("CUPTI_ACTIVITY_KIND_MEMCPY", |row| self.add_work(row, copy(row)?))?;
        database.each_row("CUPTI_ACTIVITY_KIND_MEMSET", |row| {
            let placement = placement(row);
            let destination =
                Memory { device: Some(placement.device), kind: memory_kind(row, "memKind") };
            let memset = Memset {
                placement,
                destination,
                bytes: row.required("bytes")?,
                value: row.u32_or_zero("value"),
            };
            self.add_work(row, Body::Memset(memset))
        })?;
        database.each_row("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", |row| {
            self.add_work(
                row,
                Body::GraphLaunch(GraphLaunch {
                    placement: placement(row),
                    graph: row.u32_or_zero("graphId"),
                }),
            )
        })
    }

    fn add_work(&mut self, row: &Row, body: Body) -> ItemResult {
        let record =
            Record::new(self.span(row)?, 0, row.number("correlationId").unwrap_or(0), body);
        self.trace.add(pid(row, "globalPid"), record);
        Ok(())
    }

    fn kernel(&mut self, row: &Row) -> std::result::Result<Body, String> {
        let resources = KernelSymbol {
            vector_registers: row.u32_or_zero("registersPerThread"),
            static_shared_bytes: row.u32_or_zero("staticSharedMemory"),
            ..KernelSymbol::default()
        };
        let workgroup = ["blockX", "blockY", "blockZ"].map(|column| row.u32_or_zero(column));
        let blocks = ["gridX", "gridY", "gridZ"].map(|column| row.u32_or_zero(column));
        Ok(Body::Kernel(Kernel {
            placement: placement(row),
            symbol: self
                .trace
                .process(pid(row, "globalPid"))
                .symbol(row.required_text("name")?, &resources),
            grid: [0, 1, 2].map(|axis| u64::from(blocks[axis]) * u64::from(workgroup[axis])),
            workgroup,
            dynamic_shared_bytes: row.u32_or_zero("dynamicSharedMemory"),
        }))
    }

    fn add_call(&mut self, row: &Row) -> ItemResult {
        let api = match row.required("eventClass")? {
            RUNTIME_CALL => Api::CUDA_RUNTIME,
            DRIVER_CALL => Api::CUDA_DRIVER,
            _ => return Ok(()),
        };
        // nsys adds the CUDA version of a runtime function to its name, as in `cudaMalloc_v3020`.
        let name = row.required_text("name")?;
        let versioned = name
            .rsplit_once("_v")
            .filter(|(_, version)| version.parse::<u32>().is_ok_and(|it| it >= 1000));
        let name = versioned.map_or(name, |(name, _)| name);
        let process = pid(row, "globalTid");
        let body = self.trace.process(process).call(api, name, row.number("returnValue"));
        let correlation = row.number("correlationId").unwrap_or(0);
        self.trace.add(process, Record::new(self.span(row)?, thread(row), correlation, body));
        Ok(())
    }

    fn add_node(&mut self, row: &Row) -> ItemResult {
        let node = NewNode {
            node: row.required("graphNodeId")?,
            copy_of: row.number("originalGraphNodeId"),
        };
        self.trace.add(
            pid(row, "globalTid"),
            Record::new(self.span(row)?, thread(row), 0, Body::NewNode(node)),
        );
        Ok(())
    }

    fn add_marker(&mut self, row: &Row) -> ItemResult {
        let Some(text) = row.text("message") else { return Ok(()) };
        let process = pid(row, "globalTid");
        let domain = (process, row.u32_or_zero("domainId"));
        let kind = match row.required("eventType")? {
            MARK => RangeKind::Mark,
            PUSH_POP => RangeKind::PushPop,
            START_END => RangeKind::StartEnd,
            DOMAIN_NAME => {
                self.domains.insert(domain, text.into());
                return Ok(());
            }
            THREAD_NAME => {
                self.trace.process(process).name_thread(thread(row), text);
                return Ok(());
            }
            _ => return Ok(()),
        };
        let start = self.time(row, "start")?;
        let end = self.time(row, "end").ok();
        let unfinished = end.is_none() && kind != RangeKind::Mark;
        let last_time =
            self.trace.span.filter(|_| unfinished).map_or(start, |span| span.end.max(start));
        let span = Span::checked(start, end.unwrap_or(last_time));
        // `--pytorch=autograd-nvtx` and `emit_nvtx` mark an operator as in `aten::mm, seq = 4, op_id = 58`.
        if let Some((name, details)) = text.split_once(", ").filter(|_| text.contains(", op_id = "))
        {
            let sequence = details
                .strip_prefix("seq = ")
                .and_then(|rest| rest.split(',').next()?.parse().ok());
            let frame = self.trace.process(process).stacks.operator(name);
            self.trace.add_scope(process, thread(row), span, Scope { frame, sequence });
        } else {
            let domain = self.domains.get(&domain).map_or("", String::as_str);
            let range = Range {
                category: row.u32_or_zero("category"),
                unfinished,
                ..range(kind, domain, text)
            };
            self.trace.add(process, Record::new(span, thread(row), 0, Body::Range(range)));
        }
        Ok(())
    }
}

/// nsys packs the pid and the thread's id into one number, with 24 bits for each.
const ID_MASK: u64 = 0xff_ffff;

fn pid(row: &Row, column: &str) -> u32 {
    (row.number(column).unwrap_or(0) >> 24 & ID_MASK) as u32
}

fn thread(row: &Row) -> u32 {
    (row.number("globalTid").unwrap_or(0) & ID_MASK) as u32
}

fn placement(row: &Row) -> Placement {
    let stream = row.u32_or_zero("streamId");
    // The upper half of a node's id is that of its graph.
    let node = row.number("graphNodeId").filter(|&node| node != 0);
    let graph = node.map(|node| GraphNode { graph: (node >> 32) as u32, node, order: 0 });
    Placement {
        device: row.u32_or_zero("deviceId"),
        context: row.u32_or_zero("contextId"),
        stream,
        queue: stream,
        graph,
    }
}

fn copy(row: &Row) -> std::result::Result<Body, String> {
    let placement = placement(row);
    let direction = row.required("copyKind")?;
    let side = |on_host: [u64; 4], device: &str, kind: &str| Memory {
        device: (!on_host.contains(&direction))
            .then(|| row.number(device).map_or(placement.device, |it| it as u32)),
        kind: memory_kind(row, kind),
    };
    Ok(Body::Copy(MemoryCopy {
        placement,
        source: side(FROM_HOST, "srcDeviceId", "srcKind"),
        destination: side(TO_HOST, "dstDeviceId", "dstKind"),
        bytes: row.required("bytes")?,
    }))
}

fn memory_kind(row: &Row, column: &str) -> MemoryKind {
    match row.number(column) {
        Some(0) => MemoryKind::Pageable,
        Some(1) => MemoryKind::Pinned,
        Some(2) => MemoryKind::Device,
        Some(3) => MemoryKind::Array,
        Some(4) => MemoryKind::Managed,
        Some(5 | 6) => MemoryKind::Static,
        _ => MemoryKind::Unknown,
    }
}

fn describe_gpus(database: &Database, trace: &mut Trace) -> Result<()> {
    let mut gpus = HashMap::default();
    database.each_row("TARGET_INFO_GPU", |row| {
        gpus.insert(row.u32_or_zero("id"), gpu(row));
        Ok(())
    })?;
    // A process numbers only the GPUs that are visible to it.
    let mut host_numbers = HashMap::default();
    database.each_row("TARGET_INFO_CUDA_DEVICE", |row| {
        host_numbers
            .insert((row.u32_or_zero("pid"), row.u32_or_zero("cudaId")), row.u32_or_zero("gpuId"));
        Ok(())
    })?;
    for (&pid, tables) in &mut trace.processes {
        for (&ordinal, device) in &mut tables.devices {
            let number = host_numbers.get(&(pid, ordinal)).unwrap_or(&ordinal);
            *device = gpus.get(number).cloned().unwrap_or_default();
        }
    }
    database.each_row("TARGET_INFO_CUDA_CONTEXT_INFO", |row| {
        let default_stream = Metadata::DefaultStream {
            context: row.u32_or_zero("contextId"),
            stream: row.u32_or_zero("nullStreamId"),
        };
        if let Some(tables) = trace.processes.get_mut(&row.u32_or_zero("processId")) {
            tables.metadata.push(default_stream);
        }
        Ok(())
    })
}

fn gpu(row: &Row) -> Device {
    let capability = [row.u32_or_zero("computeMajor"), row.u32_or_zero("computeMinor")];
    Device {
        uuid: row.text("uuid").map(|uuid| format!("GPU-{uuid}")).unwrap_or_default(),
        vendor: "NVIDIA".into(),
        product: row.text("name").unwrap_or_default().into(),
        architecture: format!("sm_{}{}", capability[0], capability[1]),
        capability,
        compute_units: row.u32_or_zero("smCount"),
        wave_size: row.u32_or_zero("threadsPerWarp"),
        max_waves_per_unit: row.u32_or_zero("maxWarpsPerSm"),
        max_workgroup_size: row.u32_or_zero("maxThreadsPerBlock"),
        shared_bytes_per_unit: row.u32_or_zero("maxShmemPerSm"),
        memory_bytes: row.number("totalMemory").unwrap_or(0),
        memory_bytes_per_second: row.number("memoryBandwidth").unwrap_or(0),
        l2_bytes: row.number("l2CacheSize").unwrap_or(0),
        ..Device::default()
    }
}

/// Reads the host's name, the command, the rank, and nsys's own complaints.
fn describe_run(database: &Database, trace: &mut Trace) -> Result<()> {
    database.each_row("TARGET_INFO_SYSTEM_ENV", |row| {
        if row.text("name") == Some("Hostname") {
            trace.host.name = row.text("value").unwrap_or_default().into();
        }
        Ok(())
    })?;
    database.each_row("META_DATA_CAPTURE", |row| {
        let name =
            row.text("name").and_then(|name| name.strip_prefix("PROCESS_0:")).unwrap_or_default();
        let value = row.text("value").unwrap_or_default();
        for tables in trace.processes.values_mut() {
            if name == "COMMAND" || name.starts_with("ARGUMENT_") {
                tables.identity.command.push(value.into());
            } else if let Some((variable, value)) =
                value.split_once('=').filter(|_| name == "ENVIRONMENT_VARIABLE")
            {
                tables.add_variable(variable, value.trim_matches('"'));
            }
        }
        Ok(())
    })?;
    database.each_row("DIAGNOSTIC_EVENT", |row| {
        let message = format!("nsys said: {}", row.text("text").unwrap_or_default());
        match row.number("severity") {
            Some(WARNING) => trace.complaints.push(Metadata::Warning { message }),
            Some(ERROR) => trace.complaints.push(Metadata::Problem { message }),
            _ => {}
        }
        Ok(())
    })
}
