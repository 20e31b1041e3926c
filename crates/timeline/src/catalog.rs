//! The things that events refer to, merged across a run's processes.

use std::borrow::Cow;

use capture::{Host, Sources};
use filter::KernelNames;
use foldhash::HashMap;
use model::{
    Body, Collection, CounterSet, Device, Function, Kernel, KernelSymbol, Layer, Metadata, Name,
    NameStyle, PoolSize, Position, Process, StackId, Windows,
};

use crate::definitions::Definitions;
use crate::event::{Category, Event};
use crate::instructions::InstructionProfile;
use crate::purpose::Purpose;
use crate::stacks::Stacks;

#[derive(Clone, Debug, PartialEq)]
pub enum Agent {
    Cpu(Host),
    Gpu(Device),
}

#[derive(Clone, Debug, Default)]
pub struct ProcessInfo {
    /// The process's identity, with a pid that is unique in the run.
    pub process: Process,
    /// The pid that the process's own host gave it.
    pub own_pid: u32,
    pub position: Position,
    /// An index into the source's captures.
    pub capture: usize,
    pub thread_names: HashMap<u32, String>,
    pub definitions: Definitions,
    /// The latest time in the process's records.
    pub last_time: u64,
    pub has_markers: bool,
    pub windows: Windows,
    /// The sizes of memory pools, in the order of time. Each `device` is an index into the catalog's agents.
    pub pool_sizes: Vec<PoolSize>,
}

#[derive(Clone, Debug)]
pub struct KernelInfo {
    pub symbol: KernelSymbol,
    pub names: KernelNames,
    /// What [`KernelNames::communicates`] says of the kernel.
    pub communicates: bool,
    /// The shared memory that a compute unit sets aside for the kernel, if it asked for only a part.
    pub carve_out_bytes: Option<u32>,
}

/// Functions that share a trace file.
#[derive(Clone, Debug)]
struct ApiFamily {
    /// The stem of the family's file names, such as `cuda_api`.
    stem: String,
    layer: Layer,
}

/// What is worked out once for each function.
#[derive(Clone, Copy, Debug)]
struct FunctionTraits {
    family: u32,
    purpose: Option<Purpose>,
}

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// The CPU, and then each host's GPUs in PCI order.
    pub agents: Vec<Agent>,
    pub processes: Vec<ProcessInfo>,
    pub functions: Vec<Function>,
    pub kernels: Vec<KernelInfo>,
    pub counter_sets: Vec<CounterSet>,
    pub stacks: Stacks,
    pub instructions: InstructionProfile,
    families: Vec<ApiFamily>,
    function_traits: Vec<FunctionTraits>,
    /// Each GPU's index in `agents`, by its host and its [`identity`].
    agent_index: HashMap<(u32, String), u32>,
    /// Each function's index, by its domain and name.
    function_index: HashMap<(String, String), u32>,
    /// Each kernel's index, by its symbol and carve-out.
    kernel_index: HashMap<(KernelSymbol, Option<u32>), u32>,
}

/// Maps one process's ids to indices in the catalog.
#[derive(Default)]
pub(crate) struct LocalIds {
    pub agents: HashMap<u32, u32>,
    pub functions: HashMap<u32, u32>,
    pub kernels: HashMap<u32, u32>,
    pub counter_sets: HashMap<u32, u32>,
    pub stacks: HashMap<StackId, StackId>,
    /// The default stream of each context.
    pub default_streams: HashMap<u32, u32>,
}

impl LocalIds {
    /// The run's id for one of the process's stacks. A stack that the capture lacks is unknown, and does not count as a loss.
    #[inline]
    pub fn stack(&self, own: Option<StackId>) -> Option<StackId> {
        self.stacks.get(&own?).copied()
    }
}

/// What tells the GPUs of one host apart. Some imported traces have no UUIDs.
fn identity(gpu: &Device) -> String {
    if gpu.uuid.is_empty() { format!("{:010}", gpu.ordinal) } else { gpu.uuid.clone() }
}

impl Catalog {
    pub const CPU_AGENT: u32 = 0;

    /// Each GPU comes with the number of its host, and may come more than once.
    pub(crate) fn new(host: &Host, mut gpus: Vec<(u32, Device)>) -> Self {
        gpus.sort_by_cached_key(|(host, gpu)| {
            (*host, gpu.pci_domain, gpu.pci_location, identity(gpu))
        });
        gpus.dedup_by_key(|(host, gpu)| (*host, identity(gpu)));
        let keys = gpus.iter().map(|(host, gpu)| (*host, identity(gpu)));
        let agent_index = keys.zip(1..).collect();
        let gpus = gpus.into_iter().map(|(_, gpu)| Agent::Gpu(gpu));
        let agents = [Agent::Cpu(host.clone())].into_iter().chain(gpus).collect();
        Self { agents, agent_index, ..Self::default() }
    }

    pub(crate) fn add_process(
        &mut self,
        metadata: &[Metadata],
        sources: &Sources,
        collection: &Collection,
        host: u32,
    ) -> (&mut ProcessInfo, LocalIds) {
        let stacks = self.stacks.add_process(metadata, sources);
        let mut local =
            LocalIds { stacks, agents: self.agents_of(metadata, host), ..LocalIds::default() };
        let mut info = ProcessInfo { windows: Windows::new(collection), ..ProcessInfo::default() };
        let mut carve_outs = HashMap::default();
        for entry in metadata {
            info.windows.learn(entry);
            match entry {
                Metadata::Process(process) => info.process = process.clone(),
                Metadata::ThreadName { thread, name } => {
                    info.thread_names.insert(*thread, name.clone());
                }
                Metadata::DefaultStream { context, stream } => {
                    local.default_streams.insert(*context, *stream);
                }
                Metadata::Function(function) => {
                    local.functions.insert(function.id, self.add_function(function));
                }
                Metadata::KernelSymbol(symbol) => {
                    let kernel = self.add_kernel(symbol, carve_outs.remove(&symbol.id));
                    local.kernels.insert(symbol.id, kernel);
                }
                Metadata::CarveOut { symbol, bytes } => _ = carve_outs.insert(*symbol, *bytes),
                Metadata::PoolSize(size) => {
                    let agent = local.agents.get(&size.device);
                    info.pool_sizes.extend(agent.map(|&device| PoolSize { device, ..*size }));
                }
                Metadata::CounterSet(set) => {
                    local.counter_sets.insert(set.id, self.counter_sets.len() as u32);
                    self.counter_sets.push(set.clone());
                }
                Metadata::Finished { time } => info.last_time = *time,
                _ => {}
            }
        }
        info.own_pid = info.process.pid;
        info.pool_sizes.retain(|size| info.windows.cover(size.time));
        info.pool_sizes.sort_by_key(|size| size.time);
        info.definitions = Definitions::new(metadata);
        (self.processes.push_mut(info), local)
    }

    /// The agent for each of a process's GPUs, by its ordinal there.
    pub(crate) fn agents_of(&self, metadata: &[Metadata], host: u32) -> HashMap<u32, u32> {
        let agent = |entry: &Metadata| {
            let Metadata::Device(device) = entry else { return None };
            Some((device.ordinal, *self.agent_index.get(&(host, identity(device)))?))
        };
        metadata.iter().filter_map(agent).collect()
    }

    fn add_function(&mut self, function: &Function) -> u32 {
        let key = (function.domain.clone(), function.name.clone());
        if let Some(&known) = self.function_index.get(&key) {
            return known;
        }
        let family = self.add_family(function);
        self.function_traits.push(FunctionTraits { family, purpose: Purpose::of(&function.name) });
        self.functions.push(function.clone());
        *self.function_index.entry(key).or_insert(self.functions.len() as u32 - 1)
    }

    fn add_family(&mut self, function: &Function) -> u32 {
        // The stem becomes part of a file's name, and a capture may come from anywhere.
        let stem = function.family.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let known = self.families.iter().position(|family| family.stem == stem);
        known.unwrap_or_else(|| {
            self.families.push(ApiFamily { stem, layer: function.layer.main() });
            self.families.len() - 1
        }) as u32
    }

    fn add_kernel(&mut self, symbol: &KernelSymbol, carve_out_bytes: Option<u32>) -> u32 {
        let key = (KernelSymbol { id: 0, ..symbol.clone() }, carve_out_bytes);
        *self.kernel_index.entry(key).or_insert_with(|| {
            let names = KernelNames::new(&symbol.mangled_name);
            let communicates = names.communicates();
            self.kernels.push(KernelInfo {
                symbol: symbol.clone(),
                names,
                communicates,
                carve_out_bytes,
            });
            self.kernels.len() as u32 - 1
        })
    }

    #[inline]
    pub fn gpu(&self, agent: u32) -> Option<&Device> {
        if let Agent::Gpu(device) = self.agents.get(agent as usize)? { Some(device) } else { None }
    }

    #[inline]
    pub fn kernel(&self, kernel: &Kernel) -> &KernelInfo {
        &self.kernels[kernel.symbol as usize]
    }

    /// The shared memory of each of a kernel's workgroups, static and dynamic together.
    #[inline]
    pub fn shared_bytes(&self, kernel: &Kernel) -> u32 {
        self.kernel(kernel).symbol.static_shared_bytes.saturating_add(kernel.dynamic_shared_bytes)
    }

    /// What a call does to the program's pace. A call that was made from another counts as part of that one.
    #[inline]
    pub fn purpose(&self, event: &Event) -> Option<Purpose> {
        match &event.body {
            Body::Call(call) if event.ancestor == 0 => {
                self.function_traits[call.function as usize].purpose
            }
            _ => None,
        }
    }

    #[inline]
    pub fn process(&self, event: &Event) -> &ProcessInfo {
        &self.processes[event.process as usize]
    }

    #[inline]
    pub fn pid(&self, event: &Event) -> u32 {
        self.process(event).process.pid
    }

    #[inline]
    pub fn category(&self, event: &Event) -> Category {
        let family = match &event.body {
            Body::Call(call) => self.function_traits[call.function as usize].family,
            _ => 0,
        };
        Category { kind: event.body.kind(), family }
    }

    /// The stem of a category's file names, such as `kernel` or `cuda_api`.
    pub fn stem(&self, category: Category) -> &str {
        self.family(category).map_or(category.kind.declaration().name, |family| &family.stem)
    }

    /// For a category of calls, whether they belong to the runtime or to the driver.
    pub fn layer(&self, category: Category) -> Option<Layer> {
        self.family(category).map(|family| family.layer)
    }

    fn family(&self, category: Category) -> Option<&ApiFamily> {
        self.families.get(category.family as usize).filter(|_| category.kind == model::Kind::Call)
    }

    /// What an event is shown as: a kernel's or a function's name, a range's text, or an operation.
    #[inline]
    pub fn name<'a>(&'a self, event: &'a Event, style: NameStyle) -> Cow<'a, str> {
        match event.new_name().map_or_else(|| event.body.name(), Name::Given) {
            Name::Fixed(name) => name.into(),
            Name::Given(text) => (&**text).into(),
            Name::Function(index) => (&self.functions[index as usize].name).into(),
            Name::KernelSymbol(index) => self.kernels[index as usize].names.styled(style).into(),
            Name::Graph(graph) => format!("graph {graph}").into(),
        }
    }
}
