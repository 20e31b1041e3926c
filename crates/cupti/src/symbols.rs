//! Kernel symbols. Activity records give a kernel's name and registers; its local memory reads 0
//! there, so that is asked of the driver when the kernel is first launched.

use std::cell::RefCell;
use std::ffi::CStr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use backend::Sink;
use foldhash::HashMap;
use record::{Fact, KernelSymbol};

use crate::abi::Handle;
use crate::abi::activity::CUpti_ActivityKernel9;
use crate::abi::cuda::{CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, CU_FUNC_ATTRIBUTE_NUM_REGS};
use crate::driver::Driver;

/// What the driver said of the functions that were launched.
#[derive(Default)]
pub struct LocalMemory {
    /// By name and register count. `None` if two such kernels differ, since a record could be either.
    by_kernel: Mutex<HashMap<(String, u32), Option<u32>>>,
    /// A handle may be reused once its module is unloaded.
    unloads: AtomicU64,
}

impl LocalMemory {
    pub fn module_unloaded(&self) {
        self.unloads.fetch_add(1, Ordering::Relaxed);
    }

    /// The bytes of local memory that each of a function's threads needs. Only a thread's first
    /// launch of it reaches the driver.
    ///
    /// # Safety
    /// `function` must be a handle that the program is passing to the driver.
    #[inline]
    pub unsafe fn learn(
        &self,
        driver: &Driver,
        function: Handle,
        identify: impl FnOnce() -> Option<(String, u32)>,
    ) -> Option<u32> {
        thread_local! {
            static KNOWN: RefCell<(u64, HashMap<Handle, Option<u32>>)> = RefCell::default();
        }
        let ask = || {
            let (name, device) = identify()?;
            // SAFETY: the caller's promise.
            let attribute =
                |attribute| unsafe { driver.function_attribute(function, attribute, device) };
            let (bytes, registers) = (
                attribute(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?,
                attribute(CU_FUNC_ATTRIBUTE_NUM_REGS)?,
            );
            let mut by_kernel = host::lock(&self.by_kernel);
            let known = by_kernel.entry((name, registers)).or_insert(Some(bytes));
            *known = known.filter(|&known| known == bytes);
            Some(bytes)
        };
        let learnt = KNOWN.try_with(|known| {
            let (unloads, functions) = &mut *known.try_borrow_mut().ok()?;
            let now = self.unloads.load(Ordering::Relaxed);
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
    /// Also by registers and shared memory, in case an address is used again for other code.
    by_address: HashMap<(usize, u16, u32), (Box<CStr>, u32)>,
    variants: HashMap<String, u32>,
}

impl Symbols {
    #[inline]
    pub fn id(
        &mut self,
        name: &CStr,
        kernel: &CUpti_ActivityKernel9,
        local: &LocalMemory,
        sink: &dyn Sink,
    ) -> u32 {
        let address = (name.as_ptr().addr(), kernel.registersPerThread, kernel.staticSharedMemory);
        if let Some((known, id)) = self.by_address.get(&address)
            && **known == *name
        {
            return *id;
        }
        let (id, mangled_name) = (sink.next_id(), name.to_string_lossy().into_owned());
        let vector_registers = kernel.registersPerThread.into();
        let seen = self.variants.entry(mangled_name.clone()).or_default();
        sink.fact(Fact::KernelSymbol(KernelSymbol {
            id,
            variant: std::mem::replace(seen, *seen + 1),
            vector_registers,
            static_shared_bytes: kernel.staticSharedMemory,
            scratch_bytes: local.of(&mangled_name, vector_registers),
            mangled_name,
            ..KernelSymbol::default()
        }));
        self.by_address.insert(address, (name.into(), id));
        id
    }
}
