//! The things that events refer to, merged across a run's processes.

use filter::KernelNames;
use foldhash::HashMap;
use record::capture::Host;
use record::{
    CounterSet, Device, Fact, Function, KernelSymbol, Layer, MemoryOperation, PoolSize, Process,
    Windows,
};

use crate::event::direction;
use crate::{Category, Definitions, Dispatch, Event, Paths, Purpose, What};

#[derive(Clone, Debug, PartialEq)]
pub enum Agent {
    Cpu(Host),
    Gpu(Device),
}

#[derive(Clone, Debug, Default)]
pub struct ProcessInfo {
    /// Its pid is unique in the run.
    pub process: Process,
    /// The one that its host gave it.
    pub own_pid: u32,
    pub position: record::Position,
    /// An index into the source's captures.
    pub capture: usize,
    pub thread_names: HashMap<u32, String>,
    pub definitions: Definitions,
    /// The latest time in its records.
    pub last_time: u64,
    pub windows: Windows,
    /// In the order of time. Each `device` is an index into the catalog's agents.
    pub pool_sizes: Vec<PoolSize>,
}

#[derive(Clone, Debug)]
pub struct KernelInfo {
    pub symbol: KernelSymbol,
    pub names: KernelNames,
    /// As [`KernelNames::communicates`] says.
    pub communicates: bool,
    /// The shared memory that a compute unit has for it, if it asked for only a part.
    pub carve_out_bytes: Option<u32>,
}

#[derive(Debug, Default)]
pub struct Catalog {
    /// The CPU, then each host's GPUs in PCI order.
    pub agents: Vec<Agent>,
    pub processes: Vec<ProcessInfo>,
    pub functions: Vec<Function>,
    /// The stems of the APIs' file names, such as `cuda_api`.
    pub families: Vec<String>,
    pub kernels: Vec<KernelInfo>,
    pub counter_sets: Vec<CounterSet>,
    pub paths: Paths,
    purposes: Vec<Option<Purpose>>,
    family_of_function: Vec<u32>,
    layer_of_family: Vec<Layer>,
    agent_index: HashMap<(u32, String), u32>,
    function_index: HashMap<(String, String), u32>,
    kernel_index: HashMap<(KernelSymbol, Option<u32>), u32>,
}

/// From one process's ids to indices in the catalog.
#[derive(Default)]
pub(crate) struct LocalIds {
    pub index: u32,
    pub agents: HashMap<u32, u32>,
    pub functions: HashMap<u32, u32>,
    pub kernels: HashMap<u32, u32>,
    pub counter_sets: HashMap<u32, u32>,
    /// By context.
    pub default_streams: HashMap<u32, u32>,
    pub finished_at: u64,
}

impl Catalog {
    pub const CPU_AGENT: u32 = 0;

    /// Each GPU comes with the number of its host.
    pub(crate) fn new<'a>(host: &Host, gpus: impl Iterator<Item = (u32, &'a Device)>) -> Self {
        let mut gpus: Vec<_> = gpus.collect();
        gpus.sort_by_key(|&(host, gpu)| (host, gpu.pci_domain, gpu.pci_location, &gpu.uuid));
        gpus.dedup_by_key(|&mut (host, gpu)| (host, &gpu.uuid));
        let agent_index =
            gpus.iter().map(|(host, gpu)| (*host, gpu.uuid.clone())).zip(1..).collect();
        let gpus = gpus.into_iter().map(|(_, gpu)| Agent::Gpu(gpu.clone()));
        Self {
            agents: [Agent::Cpu(host.clone())].into_iter().chain(gpus).collect(),
            agent_index,
            ..Self::default()
        }
    }

    pub(crate) fn add_process(
        &mut self,
        facts: &[Fact],
        collection: &record::Collection,
        host: u32,
    ) -> LocalIds {
        let mut local = LocalIds { index: self.processes.len() as u32, ..LocalIds::default() };
        let mut info = ProcessInfo { windows: Windows::new(collection), ..ProcessInfo::default() };
        let mut carve_outs = HashMap::default();
        for fact in facts {
            info.windows.learn(fact);
            match fact {
                Fact::Process(process) => info.process = process.clone(),
                Fact::ThreadName { thread, name } => {
                    info.thread_names.insert(*thread, name.clone());
                }
                Fact::Device(device) => {
                    let agent = self.agent_index.get(&(host, device.uuid.clone()));
                    local.agents.extend(agent.map(|&agent| (device.ordinal, agent)));
                }
                Fact::DefaultStream { context, stream } => {
                    local.default_streams.insert(*context, *stream);
                }
                Fact::Function(function) => {
                    local.functions.insert(function.id, self.add_function(function));
                }
                Fact::KernelSymbol(symbol) => {
                    let kernel = self.add_kernel(symbol, carve_outs.remove(&symbol.id));
                    local.kernels.insert(symbol.id, kernel);
                }
                Fact::CarveOut { symbol, bytes } => drop(carve_outs.insert(*symbol, *bytes)),
                Fact::PoolSize(size) => {
                    let agent = local.agents.get(&size.device);
                    info.pool_sizes.extend(agent.map(|&device| PoolSize { device, ..*size }));
                }
                Fact::CounterSet(set) => {
                    local.counter_sets.insert(set.id, self.counter_sets.len() as u32);
                    self.counter_sets.push(set.clone());
                }
                Fact::Finished { time } => local.finished_at = *time,
                _ => {}
            }
        }
        info.pool_sizes.retain(|size| info.windows.cover(size.time));
        info.pool_sizes.sort_by_key(|size| size.time);
        info.definitions = Definitions::new(facts);
        self.processes.push(info);
        local
    }

    fn add_function(&mut self, function: &Function) -> u32 {
        *self.function_index.entry((function.domain.clone(), function.name.clone())).or_insert_with(
            || {
                // The family becomes part of a file's name, and a capture may come from anywhere.
                let family = function.family.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
                let known = self.families.iter().position(|known| *known == family);
                self.family_of_function.push(known.unwrap_or(self.families.len()) as u32);
                self.families.extend(known.is_none().then_some(family));
                self.layer_of_family.extend(known.is_none().then_some(function.layer.main()));
                self.purposes.push(Purpose::of(&function.name));
                self.functions.push(function.clone());
                self.functions.len() as u32 - 1
            },
        )
    }

    fn add_kernel(&mut self, symbol: &KernelSymbol, carve_out_bytes: Option<u32>) -> u32 {
        let key = (KernelSymbol { id: 0, ..symbol.clone() }, carve_out_bytes);
        *self.kernel_index.entry(key).or_insert_with(|| {
            let names = KernelNames::new(&symbol.mangled_name);
            self.kernels.push(KernelInfo {
                symbol: symbol.clone(),
                communicates: names.communicates(),
                names,
                carve_out_bytes,
            });
            self.kernels.len() as u32 - 1
        })
    }

    pub fn gpu(&self, agent: u32) -> Option<&Device> {
        if let Agent::Gpu(device) = self.agents.get(agent as usize)? { Some(device) } else { None }
    }

    pub fn kernel(&self, dispatch: &Dispatch) -> &KernelInfo {
        &self.kernels[dispatch.kernel.symbol as usize]
    }

    /// Static and dynamic together, for each workgroup.
    pub fn shared_bytes(&self, dispatch: &Dispatch) -> u32 {
        let fixed = self.kernel(dispatch).symbol.static_shared_bytes;
        fixed.saturating_add(dispatch.kernel.dynamic_shared_bytes)
    }

    /// `None` for a call that was made from another, too.
    #[inline]
    pub fn purpose(&self, event: &Event) -> Option<Purpose> {
        match event.what {
            What::Call(call) if call.ancestor == 0 => self.purposes[call.function as usize],
            _ => None,
        }
    }

    /// What the markers of the event's process refer to.
    pub fn definitions(&self, event: &Event) -> &Definitions {
        &self.processes[event.process as usize].definitions
    }

    pub fn pid(&self, event: &Event) -> u32 {
        self.processes[event.process as usize].process.pid
    }

    #[inline]
    pub fn category(&self, event: &Event) -> Category {
        match &event.what {
            What::Call(call) => Category::Api(self.family_of_function[call.function as usize]),
            What::Marker(marker) if marker.collective => Category::Collective,
            What::Marker(_) => Category::Marker,
            What::Kernel(_) => Category::Kernel,
            What::Graph(_) => Category::Graph,
            What::Copy(..) => Category::Copy,
            What::Fill(_) => Category::Fill,
            What::Allocation(_) => Category::Allocation,
            What::Scratch(_) => Category::Scratch,
            What::Context(_) => Category::Context,
        }
    }

    /// The stem of a category's files, such as `kernel` or `cuda_api`.
    pub fn stem(&self, category: Category) -> &str {
        match category {
            Category::Kernel => "kernel",
            Category::Graph => "graph_launch",
            Category::Copy => "memory_copy",
            Category::Fill => "memory_set",
            Category::Api(family) => &self.families[family as usize],
            Category::Collective => "rccl_api",
            Category::Marker => "marker_api",
            Category::Allocation => "memory_allocation",
            Category::Scratch => "scratch_memory",
            Category::Context => "context",
        }
    }

    /// A category's name in `domain_stats.csv`, such as `KERNEL_DISPATCH`.
    pub fn domain_name(&self, category: Category) -> String {
        if category == Category::Kernel {
            "KERNEL_DISPATCH".into()
        } else {
            self.stem(category).to_uppercase()
        }
    }

    /// The `Kind` or `Domain` column.
    pub fn kind<'a>(&'a self, event: &Event) -> &'a str {
        match &event.what {
            What::Call(call) => &self.functions[call.function as usize].domain,
            What::Marker(marker) if marker.collective => "RCCL_API",
            What::Marker(_) => "MARKER_CORE_RANGE_API",
            What::Kernel(_) => "KERNEL_DISPATCH",
            What::Graph(_) => "GRAPH_LAUNCH",
            What::Copy(..) => "MEMORY_COPY",
            What::Fill(_) => "MEMORY_SET",
            What::Allocation(_) => "MEMORY_ALLOCATION",
            What::Scratch(_) => "SCRATCH_MEMORY",
            What::Context(_) => "CONTEXT",
        }
    }

    /// rocprofv3's name for a category in JSON and Perfetto, which is the same for every vendor.
    pub fn neutral_name(&self, category: Category) -> &str {
        match category {
            Category::Kernel => "kernel_dispatch",
            Category::Api(family) if self.layer_of_family[family as usize] == Layer::Runtime => {
                "hip_api"
            }
            Category::Api(_) => "hsa_api",
            _ => self.stem(category),
        }
    }

    /// What an event is shown as: a kernel's or function's name, a marker's text, or an operation.
    #[inline]
    pub fn name<'a>(&'a self, event: &'a Event, style: filter::NameStyle) -> &'a str {
        match &event.what {
            What::Call(call) => &self.functions[call.function as usize].name,
            What::Marker(marker) => &marker.text,
            What::Kernel(Dispatch { renamed: Some(name), .. }) => name,
            What::Kernel(dispatch) => {
                self.kernels[dispatch.kernel.symbol as usize].names.styled(style)
            }
            What::Graph(graph) => &graph.name,
            What::Copy(copy, _) => direction(copy),
            What::Fill(_) => "MEMORY_SET",
            What::Allocation(change) => match change.operation {
                MemoryOperation::Allocate => "MEMORY_ALLOCATION_ALLOCATE",
                MemoryOperation::AllocateVirtual => "MEMORY_ALLOCATION_VMEM_ALLOCATE",
                MemoryOperation::FreeVirtual => "MEMORY_ALLOCATION_VMEM_FREE",
                _ => "MEMORY_ALLOCATION_FREE",
            },
            What::Scratch(change) => match change.operation {
                MemoryOperation::Allocate => "SCRATCH_MEMORY_ALLOC",
                MemoryOperation::Reclaim => "SCRATCH_MEMORY_ASYNC_RECLAIM",
                _ => "SCRATCH_MEMORY_FREE",
            },
            What::Context(change) if change.created => "CONTEXT_CREATE",
            What::Context(_) => "CONTEXT_DESTROY",
        }
    }
}
