//! What is known of one process of a trace, apart from its records.

use std::collections::BTreeMap;

use foldhash::HashMap;
use model::{Body, Call, Device, Function, KernelSymbol, Layer, Metadata, Process};

use crate::host_stacks::StackTable;

/// A row of a table or of a CSV file. A column that it lacks, or a cell that is empty, gives `None`.
pub trait Fields {
    fn number(&self, column: &str) -> Option<u64>;
    fn text(&self, column: &str) -> Option<&str>;

    fn required(&self, column: &str) -> Result<u64, String> {
        self.number(column).ok_or_else(|| format!("`{column}` is not a number"))
    }

    fn required_text(&self, column: &str) -> Result<&str, String> {
        self.text(column).ok_or_else(|| format!("`{column}` has no text"))
    }

    /// An id or a count, which is 0 where it is not known.
    fn u32_or_zero(&self, column: &str) -> u32 {
        self.number(column).unwrap_or(0) as u32
    }
}

/// A vendor's API, as [`Function`] describes it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Api {
    layer: Layer,
    domain: &'static str,
    family: &'static str,
}

impl Api {
    pub const CUDA_RUNTIME: Self = Self::new(Layer::Runtime, "CUDA_RUNTIME_API", "cuda_api");
    pub const CUDA_DRIVER: Self = Self::new(Layer::Driver, "CUDA_DRIVER_API", "cuda_driver_api");
    pub const HIP_RUNTIME: Self = Self::new(Layer::Runtime, "HIP_RUNTIME_API", "hip_api");
    const ALL: [Self; 8] = [
        Self::CUDA_RUNTIME,
        Self::CUDA_DRIVER,
        Self::HIP_RUNTIME,
        Self::new(Layer::Compiler, "HIP_COMPILER_API", "hip_api"),
        Self::new(Layer::Driver, "HSA_CORE_API", "hsa_api"),
        Self::new(Layer::Extension, "HSA_AMD_EXT_API", "hsa_api"),
        Self::new(Layer::Image, "HSA_IMAGE_EXT_API", "hsa_api"),
        Self::new(Layer::Finalizer, "HSA_FINALIZE_EXT_API", "hsa_api"),
    ];

    const fn new(layer: Layer, domain: &'static str, family: &'static str) -> Self {
        Self { layer, domain, family }
    }

    /// rocprofv3 adds `_EXT` to a domain whose records have arguments.
    pub fn of_domain(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|api| api.domain == name.trim_end_matches("_EXT"))
    }
}

#[derive(Default)]
pub struct ProcessTables {
    pub identity: Process,
    /// The GPUs, by the number that the trace's records give them.
    pub devices: BTreeMap<u32, Device>,
    /// Entries that need no table, such as the names of threads.
    pub metadata: Vec<Metadata>,
    pub stacks: StackTable,
    /// A function's id is its index here.
    pub functions: Vec<Function>,
    function_ids: HashMap<Api, HashMap<String, u32>>,
    /// The kernel symbols by name. Those that share a name differ in their registers or memory.
    symbols: HashMap<String, Vec<KernelSymbol>>,
    symbol_count: u32,
}

impl ProcessTables {
    /// The body of a call's record.
    pub fn call(&mut self, api: Api, name: &str, status: Option<u64>) -> Body {
        let Api { layer, domain, family } = api;
        let ids = self.function_ids.entry(api).or_default();
        let function = ids.get(name).copied().unwrap_or_else(|| {
            let id = self.functions.len() as u32;
            self.functions.push(Function {
                id,
                name: name.into(),
                layer,
                domain: domain.into(),
                family: family.into(),
            });
            ids.insert(name.into(), id);
            id
        });
        Body::Call(Call {
            layer,
            function,
            status: status.map_or(Call::NO_STATUS, |status| status as u32),
        })
    }

    /// The id of a kernel's symbol. `resources` has its registers and memory, and no name.
    pub fn symbol(&mut self, name: &str, resources: &KernelSymbol) -> u32 {
        let key = |symbol: &KernelSymbol| {
            (symbol.vector_registers, symbol.static_shared_bytes, symbol.scratch_bytes)
        };
        let mut namesakes = self.symbols.get(name).into_iter().flatten();
        if let Some(known) = namesakes.find(|known| key(known) == key(resources)) {
            return known.id;
        }
        let id = self.symbol_count;
        self.symbol_count += 1;
        let namesakes = self.symbols.entry(name.into()).or_default();
        let variant = namesakes.len() as u32;
        namesakes.push(KernelSymbol {
            id,
            variant,
            mangled_name: name.into(),
            ..resources.clone()
        });
        id
    }

    /// The kernel symbols, in the order of their ids.
    pub fn symbols(&self) -> Vec<KernelSymbol> {
        let mut symbols = Vec::from_iter(self.symbols.values().flatten().cloned());
        symbols.sort_by_key(|symbol| symbol.id);
        symbols
    }

    pub fn name_thread(&mut self, thread: u32, name: &str) {
        self.metadata.push(Metadata::ThreadName { thread, name: name.into() });
    }

    /// Keeps a variable of the process's environment if it helps to give its rank.
    pub fn add_variable(&mut self, name: &str, value: &str) {
        if model::Position::variables().any(|known| known == name) {
            self.identity.environment.push((name.into(), value.into()));
        }
    }
}
