//! Kernel symbols. Activity records give a kernel's name and registers; its local memory reads 0
//! there, so that is asked of the driver when the kernel is first launched.

use std::cell::RefCell;
use std::ffi::CStr;
use std::sync::Mutex;

use backend::Sink;
use foldhash::HashMap;
use model::{KernelSymbol, Metadata};

use crate::abi::Handle;
use crate::abi::activity::CUpti_ActivityKernel9;
use crate::abi::cuda::{CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, CU_FUNC_ATTRIBUTE_NUM_REGS};
use crate::client::Client;

/// What the driver said of the functions that were launched.
#[derive(Default)]
pub struct LocalMemory {
    /// The bytes of local memory, by a kernel's name and register count. They are `None` if two such kernels
    /// differ, since a record could be of either.
    by_kernel: Mutex<HashMap<(String, u32), Option<u32>>>,
}

impl LocalMemory {
    /// The bytes of local memory that each of a function's threads needs. Only a thread's first
    /// launch of it reaches the driver.
    ///
    /// # Safety
    /// `function` must be a handle that the program is passing to the driver.
    #[inline]
    pub unsafe fn learn(
        &self,
        client: &Client,
        function: Handle,
        identify: impl FnOnce() -> Option<(String, u32)>,
    ) -> Option<u32> {
        thread_local! {
            static KNOWN: RefCell<(u64, HashMap<Handle, Option<u32>>)> = RefCell::default();
        }
        let ask = || {
            let (name, device) = identify()?;
            // SAFETY: the caller's promise.
            let attribute = |attribute| unsafe {
                client.driver.function_attribute(function, attribute, device)
            };
            let bytes = attribute(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?;
            let registers = attribute(CU_FUNC_ATTRIBUTE_NUM_REGS)?;
            let mut by_kernel = host::lock(&self.by_kernel);
            let known = by_kernel.entry((name, registers)).or_insert(Some(bytes));
            *known = known.filter(|&known| known == bytes);
            Some(bytes)
        };
        let learnt = KNOWN.try_with(|known| {
            let (unloads, functions) = &mut *known.try_borrow_mut().ok()?;
            // A handle may be reused once its module is unloaded.
            let now = client.unloads();
            if std::mem::replace(unloads, now) != now {
                functions.clear();
            }
            *functions.entry(function).or_insert_with(ask)
        });
        learnt.ok().flatten()
    }

    fn of(&self, name: &str, registers: u32) -> Option<u32> {
        let by_kernel = host::lock(&self.by_kernel);
        // CUPTI rounds a small register count up to what the hardware allocates.
        (1..=registers)
            .rev()
            .find_map(|registers| by_kernel.get(&(name.to_owned(), registers)).copied())
            .flatten()
    }
}

/// Gives each kernel's code an id. CUPTI keeps one copy of the name for each piece of code, so the
/// name's address tells apart kernels that share a name, such as Triton's autotuned variants.
#[derive(Default)]
pub struct Symbols {
    /// Each piece of code has one symbol for each carve-out, unless CUPTI has given a stale name to other kernels.
    by_code: HashMap<Code, Vec<Symbol>>,
    variants: HashMap<String, u32>,
}

/// What identifies a kernel's code. It includes the registers and shared memory, in case the name's address is used
/// again for other code.
#[derive(PartialEq, Eq, Hash)]
struct Code {
    name_address: usize,
    registers: u16,
    static_shared_bytes: u32,
}

struct Symbol {
    id: u32,
    name: Box<CStr>,
    variant: u32,
    /// A kernel that asks for a carve-out has a symbol for each size that the driver gives it.
    carve_out_bytes: Option<u32>,
}

impl Symbols {
    /// `name` is the kernel's true name, which may not be the one in its record.
    #[inline]
    pub fn id(
        &mut self,
        name: &CStr,
        kernel: &CUpti_ActivityKernel9,
        local: &LocalMemory,
        sink: &dyn Sink,
    ) -> u32 {
        let code = Code {
            name_address: kernel.name.addr(),
            registers: kernel.registersPerThread,
            static_shared_bytes: kernel.staticSharedMemory,
        };
        let carve_out_bytes =
            (kernel.isSharedMemoryCarveoutRequested != 0).then_some(kernel.sharedMemoryExecuted);
        let symbols = self.by_code.entry(code).or_default();
        let mut namesakes = symbols.iter().rev().filter(|symbol| *symbol.name == *name);
        if let Some(known) =
            namesakes.clone().find(|symbol| symbol.carve_out_bytes == carve_out_bytes)
        {
            return known.id;
        }
        let id = sink.next_id();
        let mangled_name = name.to_string_lossy().into_owned();
        let variant = namesakes.next().map(|symbol| symbol.variant).unwrap_or_else(|| {
            let seen = self.variants.entry(mangled_name.clone()).or_default();
            std::mem::replace(seen, *seen + 1)
        });
        if let Some(bytes) = carve_out_bytes {
            sink.metadata(Metadata::CarveOut { symbol: id, bytes });
        }
        let vector_registers = kernel.registersPerThread.into();
        sink.metadata(Metadata::KernelSymbol(KernelSymbol {
            id,
            variant,
            vector_registers,
            static_shared_bytes: kernel.staticSharedMemory,
            scratch_bytes: local.of(&mangled_name, vector_registers),
            mangled_name,
            ..KernelSymbol::default()
        }));
        symbols.push(Symbol { id, name: name.into(), variant, carve_out_bytes });
        id
    }
}
