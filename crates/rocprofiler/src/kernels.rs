//! Kernels' symbols, and the dispatches that have yet to end.

use foldhash::{HashMap, HashSet};
use model::{Body, Kernel, KernelSymbol, Metadata, Record};

use crate::Tracer;
use crate::abi::{Fields, dispatch_info as info, symbol};

#[derive(Default)]
pub struct Kernels {
    /// The symbols, by the SDK's id. They outlive their code object, since records come late. Libraries register
    /// thousands, so a symbol gets an id of ours only when its kernel runs.
    registered: HashMap<u64, KernelSymbol>,
    /// Our id for each distinct symbol. Each GPU has its own copy of the same code, and the copies share an id.
    ids: HashMap<KernelSymbol, u32>,
    variants: HashMap<String, u32>,
    /// The dispatches that have yet to end, by id. Each has the record that is reported if it never does.
    running: HashMap<u64, Record>,
    given_up: HashSet<u64>,
    /// The highest dispatch id that was running when [`Self::note_running`] was last called.
    last_noted: u64,
}

impl Kernels {
    /// # Safety
    /// `payload` must be that of a symbol's registration.
    pub unsafe fn register(&mut self, payload: Fields) -> Option<()> {
        // SAFETY: the caller's promise.
        let name = unsafe { payload.text(symbol::NAME) }?;
        let registered = KernelSymbol {
            mangled_name: name.strip_suffix(".kd").unwrap_or(&name).to_owned(),
            vector_registers: payload.u32(symbol::VECTOR_REGISTERS)?,
            // For a kernel that has none, SDK 0.4 can give a negative number.
            accumulator_registers: payload
                .u32(symbol::ACCUMULATOR_REGISTERS)?
                .cast_signed()
                .max(0)
                .cast_unsigned(),
            scalar_registers: payload.u32(symbol::SCALAR_REGISTERS)?,
            static_shared_bytes: payload.u32(symbol::GROUP_BYTES)?,
            ..KernelSymbol::default()
        };
        self.registered.insert(payload.u64(symbol::KERNEL)?, registered);
        Some(())
    }

    pub fn name(&self, dispatch: Fields) -> Option<String> {
        Some(self.registered.get(&dispatch.u64(info::KERNEL)?)?.mangled_name.clone())
    }

    pub fn describe(
        &mut self,
        tracer: &Tracer,
        dispatch: Fields,
        stream: Option<u32>,
    ) -> Option<Body> {
        let symbol = self.registered.get_mut(&dispatch.u64(info::KERNEL)?)?;
        if symbol.id == 0 {
            symbol.scratch_bytes = dispatch.u32(info::PRIVATE_BYTES);
            symbol.id = *self.ids.entry(symbol.clone()).or_insert_with(|| {
                let id = tracer.sink.next_id();
                let seen = self.variants.entry(symbol.mangled_name.clone()).or_default();
                let variant = std::mem::replace(seen, *seen + 1);
                tracer.sink.metadata(Metadata::KernelSymbol(KernelSymbol {
                    id,
                    variant,
                    ..symbol.clone()
                }));
                id
            });
        }
        Some(Body::Kernel(Kernel {
            placement: tracer.placement(
                dispatch.u64(info::AGENT)?,
                dispatch.u64(info::QUEUE)?,
                stream,
            )?,
            symbol: symbol.id,
            grid: dispatch.axes(info::GRID)?.map(u64::from),
            workgroup: dispatch.axes(info::WORKGROUP)?,
            dynamic_shared_bytes: dispatch
                .u32(info::GROUP_BYTES)?
                .saturating_sub(symbol.static_shared_bytes),
        }))
    }

    pub fn enqueued(&mut self, dispatch: u64, untimed: Record) {
        self.running.insert(dispatch, untimed);
    }

    /// Returns false if the dispatch has been reported already, without times.
    pub fn ended(&mut self, dispatch: u64) -> bool {
        self.running.remove(&dispatch);
        !self.given_up.remove(&dispatch)
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    pub fn note_running(&mut self) {
        self.last_noted = self.running.keys().copied().max().unwrap_or(0);
    }

    pub fn have_noted_ones_ended(&self) -> bool {
        self.running.keys().all(|&dispatch| dispatch > self.last_noted)
    }

    pub fn give_up(&mut self) -> Vec<Record> {
        let mut running: Vec<_> = self.running.drain().collect();
        running.sort_by_key(|(dispatch, _)| *dispatch);
        self.given_up.extend(running.iter().map(|(dispatch, _)| dispatch));
        running.into_iter().map(|(_, record)| record).collect()
    }
}
