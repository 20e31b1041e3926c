//! The sections of `results.json` that describe the run, and that records refer to.

use analysis::{Durations, Statistics};
use filter::{KernelNames, NameStyle};
use model::{Counter, KernelSymbol, Process};
use serde_json::{Map, Value, json};
use timeline::{Agent, Catalog, KernelInfo, ProcessInfo};

use super::records::agent_handle;
use crate::{RECORD_BYTES, RunContext, RunResults, agents, names};

const CAPABILITY_BITS: &str = "HotPluggable HSAMMUPresent SharedWithGraphics QueueSizePowerOfTwo QueueSize32bit \
    QueueIdleEvent VALimit WatchPointsSupported WatchPointsTotalBits DoorbellType AQLQueueDoubleMap DebugTrapSupported \
    WaveLaunchTrapOverrideSupported WaveLaunchModeSupported PreciseMemoryOperationsSupported DEPRECATED_SRAM_EDCSupport \
    Mem_EDCSupport RASEventNotify ASICRevision SRAM_EDCSupport SVMAPISupported CoherentHostAccess \
    DebugSupportedFirmware Reserved";

fn zeros(keys: &str) -> Value {
    keys.split(' ').map(|key| (key, 0)).collect()
}

/// The lists that are indexed by id begin with a blank entry, whose id is 0 and whose numbers are all 0.
fn unless_blank(id: u32, number: impl Into<u64>) -> u64 {
    if id == 0 { 0 } else { number.into() }
}

pub fn metadata(run: &RunContext, results: &RunResults) -> Value {
    let host = &run.manifest.host;
    let first = run.catalog.processes.first();
    let process = |ProcessInfo { process, thread_names, position, .. }: &ProcessInfo| {
        let Process { pid, parent_pid, command, .. } = process;
        let mut threads: Vec<_> = thread_names.iter().collect();
        threads.sort();
        let threads: Vec<_> =
            threads.iter().map(|(key, value)| json!({ "key": key, "value": value })).collect();
        json!({
            "pid": pid, "ppid": parent_pid, "command": command,
            "rank": position.rank.map(|rank| rank.number), "host": process.host,
            "step": position.step, "array_task": position.task, "thread_names": threads,
        })
    };
    let losses =
        results.tally.losses.iter().map(|(cause, count)| json!({ "cause": cause, "count": count }));
    json!({
        "node": {
            "id": 0, "hash": 0, "machine_id": "", "system_name": "Linux", "hostname": host.name,
            "release": "", "version": "", "hardware_name": "", "domain_name": "",
        },
        "pid": first.map_or(0, |first| first.process.pid),
        "init_time": run.about.start,
        "fini_time": run.end(),
        "command": run.manifest.command,
        "config": run.config,
        "gputrace_version": env!("CARGO_PKG_VERSION"),
        "processes": run.catalog.processes.iter().map(process).collect::<Value>(),
        "libraries": results.tally.libraries,
        "serialised": run.is_serialised(),
        "incomplete": results.gaps,
        "losses": losses.collect::<Value>(),
    })
}

pub fn agents(catalog: &Catalog) -> Value {
    (0..).zip(&catalog.agents).map(|(id, about)| agent(id, about)).collect()
}

pub fn agent(id: u32, agent: &Agent) -> Value {
    let mut fields: Map<_, _> = agents::numbers(agent)
        .map(|(column, number)| (column.to_lowercase(), number.into()))
        .collect();
    for key in ["workgroup_max_dim", "grid_max_dim"] {
        let axes = ["x", "y", "z"].map(|axis| fields.shift_remove(&format!("{key}_{axis}")));
        fields.insert(key.into(), json!({ "x": axes[0], "y": axes[1], "z": axes[2] }));
    }
    let gpu = if let Agent::Gpu(gpu) = agent { Some(gpu) } else { None };
    let digits: Vec<_> = gpu
        .iter()
        .flat_map(|gpu| gpu.uuid.trim_start_matches("GPU-").chars())
        .filter_map(|c| c.to_digit(16))
        .collect();
    let uuid: Map<_, _> = (0..16)
        .map(|at| {
            (
                format!("value{at}"),
                digits.get(2 * at..2 * at + 2).map_or(0, |pair| pair[0] << 4 | pair[1]).into(),
            )
        })
        .collect();
    let [name, vendor, product, model] = agents::names(agent);
    let (_, index) = agents::by_type(id);
    let mut all = json!({
        "size": RECORD_BYTES, "id": { "handle": agent_handle(id) }, "type": if gpu.is_some() { 2 } else { 1 },
        "node_id": id, "logical_node_id": id, "logical_node_type_id": index,
        "gpu_index": gpu.map_or(-1, |_| i64::from(index)),
        "name": name, "vendor_name": vendor, "product_name": product, "model_name": model,
        "uuid": { "bytes": uuid },
        "runtime_visibility": { "hsa": 1, "hip": u8::from(gpu.is_some()), "rccl": u8::from(gpu.is_some()), "rocdecode": 0 },
        "fw_version": zeros("uCode Major Minor Stepping"),
        "sdma_fw_version": zeros("uCodeSDMA uCodeRes"),
        "capability": zeros(CAPABILITY_BITS),
        "mem_banks_count": 0, "caches_count": 0, "io_links_count": 0, "mem_banks": [], "caches": [], "io_links": [],
    });
    for (key, value) in fields {
        if all.get(&key).is_none() {
            all[key] = value;
        }
    }
    all
}

/// An entry for each counter on each GPU.
pub fn counters(run: &RunContext, names: &[&str]) -> Value {
    let entry = |(agent, counter): (u32, &Counter)| {
        let id = json!({ "handle": names.iter().position(|name| *name == counter.name)? + 1 });
        let is_derived = counter.formula != counter.name;
        Some(json!({
            "agent_id": { "handle": agent_handle(agent) }, "id": id, "is_constant": 0, "is_derived": u8::from(is_derived),
            "name": counter.name, "description": counter.description, "block": "",
            "expression": if is_derived { &counter.formula } else { "" },
            "dimension_ids": [], "dimensions": [], "instances": [],
            "unit": counter.unit, "approximate": counter.approximate,
        }))
    };
    let groups = run.about.request.counters.iter().flat_map(|request| &request.groups);
    let counters: Vec<_> = groups.flat_map(|group| &group.counters).collect();
    let first_named = |name: &&str| counters.iter().copied().find(|counter| counter.name == *name);
    let gpus =
        (0..run.catalog.agents.len() as u32).filter(|&agent| run.catalog.gpu(agent).is_some());
    gpus.flat_map(|agent| names.iter().filter_map(first_named).map(move |counter| (agent, counter)))
        .filter_map(entry)
        .collect()
}

/// The list of kernel symbols. It is indexed by `kernel_id`, which starts at 1, so its first entry is blank.
pub fn kernel_symbols(run: &RunContext) -> Value {
    let symbol = KernelSymbol { scratch_bytes: Some(0), ..KernelSymbol::default() };
    let blank = KernelInfo {
        symbol,
        names: KernelNames::new(""),
        communicates: false,
        carve_out_bytes: None,
    };
    (0..)
        .zip([&blank].into_iter().chain(&run.catalog.kernels))
        .map(|(id, kernel)| kernel_symbol(id, kernel, run.style.names))
        .collect()
}

pub fn kernel_symbol(
    id: u32,
    KernelInfo { symbol, names, .. }: &KernelInfo,
    style: NameStyle,
) -> Value {
    json!({
        "size": unless_blank(id, RECORD_BYTES), "kernel_id": id,
        "code_object_id": unless_blank(id, ONLY_CODE_OBJECT), "kernel_name": names.mangled,
        "kernel_object": 0, "kernarg_segment_size": 0, "kernarg_segment_alignment": 0,
        "group_segment_size": symbol.static_shared_bytes, "private_segment_size": symbol.scratch_bytes,
        "sgpr_count": symbol.scalar_registers, "arch_vgpr_count": symbol.vector_registers,
        "accum_vgpr_count": symbol.accumulator_registers,
        "kernel_code_entry_byte_offset": 0, "kernel_address": { "handle": 0 },
        "formatted_kernel_name": names.styled(style), "demangled_kernel_name": names.demangled,
        "truncated_kernel_name": names.short,
    })
}

/// The id of the code object that all kernels share. A capture does not say which code object a kernel is in, but
/// rocprofv3's readers need one.
pub const ONLY_CODE_OBJECT: u32 = 1;

/// The list of code objects. Like that of the symbols, it is indexed by id, and its first entry is blank.
pub fn code_objects() -> Value {
    let entry = |id: u32| {
        json!({
            "size": unless_blank(id, RECORD_BYTES), "code_object_id": id, "agent_id": { "handle": 0 }, "uri": "",
            "load_base": 0, "load_size": 0, "load_delta": 0, "storage_type": 0,
        })
    };
    [0, ONLY_CODE_OBJECT].map(entry).into()
}

/// The function on the host that launches each kernel, which has the kernel's id and its name.
pub fn host_functions(run: &RunContext) -> Value {
    let blank = KernelNames::new("");
    let all_names =
        [&blank].into_iter().chain(run.catalog.kernels.iter().map(|kernel| &kernel.names));
    let entry = |(id, names): (u32, &KernelNames)| {
        let axes = zeros("x y z");
        json!({
            "size": unless_blank(id, RECORD_BYTES), "host_function_id": id, "kernel_id": id,
            "code_object_id": unless_blank(id, ONLY_CODE_OBJECT), "host_function": { "handle": 0 },
            "modules": { "handle": 0 }, "device_function": names.mangled, "thread_limit": 0, "thread_ids": axes,
            "block_ids": axes, "block_dims": axes, "grid_dims": axes, "workgroup_size": 0,
            "formatted_host_function_name": names.styled(run.style.names),
            "demangled_host_function_name": names.demangled, "truncated_host_function_name": names.short,
        })
    };
    (0..).zip(all_names).map(entry).collect()
}

pub fn summary(catalog: &Catalog, statistics: Option<&Statistics>) -> Value {
    let domains = statistics.into_iter().flat_map(Statistics::categories).map(|domain| {
        let mut stats = figures(&domain.all);
        stats["operations"] = domain
            .rows
            .iter()
            .map(|row| json!({ "key": row.name, "value": figures(row.durations) }))
            .collect();
        json!({ "domain": names::domain_name(catalog, domain.category), "stats": stats })
    });
    domains.collect()
}

fn figures(durations: &Durations) -> Value {
    let variance = durations.deviation().powi(2);
    let count = durations.count as f64;
    json!({
        "count": durations.count, "sum": u64::try_from(durations.total).ok(),
        "sqr": (variance * (count - 1.0) + count * durations.mean().powi(2)).round(),
        "min": durations.min, "max": durations.max, "mean": durations.mean(),
        "stddev": durations.deviation(), "variance": variance,
        "median": durations.percentile(50), "p95": durations.percentile(95), "p99": durations.percentile(99),
    })
}
