//! Hardware counters for each dispatch.
//!
//! One call may launch many kernels, so values wait for their kernel's record, and carry its times.

use std::ptr::null_mut;
use std::sync::Arc;

use backend::{CounterChoice, Dispatch, DispatchChooser, Verdict};
use foldhash::HashMap;
use model::{Body, CounterSet, CounterValues, LossCause, Metadata, Record};

use crate::abi::{Abi, ByValue, Fields, Pointer, dispatch_info as info};
use crate::api::Api;
use crate::chip::{self, Chip};
use crate::{Result, Tracer};

struct Config {
    id: u64,
    set: u32,
    counters: Vec<String>,
}

struct Counted {
    config: Arc<Config>,
    values: Option<Vec<f64>>,
    kernel: Option<Record>,
}

#[derive(Default)]
pub struct CounterCollection {
    pub chooser: Option<&'static dyn DispatchChooser>,
    /// The configurations made so far, by agent, group and counters. `None` stands for one that the SDK refused.
    configs: HashMap<(u64, u32, Vec<String>), Option<Arc<Config>>>,
    /// The dispatches that still wait for their values or their kernel's record, by dispatch id.
    counted: HashMap<u64, Counted>,
    /// Counters' names, by the id in a value's record. In later releases that need not be the id that was configured.
    names: HashMap<u64, Option<String>>,
}

impl CounterCollection {
    pub fn configure(api: &Api, abi: Abi, context: u64) -> Result<()> {
        let (dispatch, values) = match abi {
            Abi::V0_4 => (on_dispatch::<19> as _, on_values::<19> as _),
            _ => (on_dispatch::<21> as _, on_values::<21> as _),
        };
        // SAFETY: the callbacks are those for this release.
        unsafe {
            api.configure_callback_dispatch_counting_service(
                context,
                dispatch,
                null_mut(),
                values,
                null_mut(),
            )
        }
    }

    pub fn kernel_ended(&mut self, dispatch: u64, kernel: &Record) -> Option<Record> {
        self.counted.get_mut(&dispatch)?.kernel = Some(kernel.clone());
        self.complete(dispatch)
    }

    fn complete(&mut self, dispatch: u64) -> Option<Record> {
        self.counted
            .get(&dispatch)
            .filter(|counted| counted.values.is_some() && counted.kernel.is_some())?;
        let Counted { config, values, kernel } = self.counted.remove(&dispatch)?;
        let kernel = kernel?;
        let mut values = values?;
        for (value, name) in values.iter_mut().zip(&config.counters) {
            if chip::base(name) == chip::DISPATCH_TIME {
                *value = kernel.span.duration().map_or(f64::NAN, |time| time as f64);
            }
        }
        let body = Body::Counters(CounterValues { set: config.set, position: None, values });
        Some(Record { body, ..kernel })
    }

    pub fn is_idle(&self) -> bool {
        self.counted.is_empty()
    }

    pub fn give_up(&mut self, tracer: &Tracer) {
        tracer.sink.loss(LossCause::CountersMismatched, self.counted.drain().count() as u64);
    }

    fn config(
        &mut self,
        tracer: &Tracer,
        agent: u64,
        choice: &CounterChoice,
    ) -> Option<Arc<Config>> {
        let gpu = tracer.gpus.get(&agent)?;
        let make = || -> Result<_> {
            let chip = Chip::of_agent(tracer.api, agent, gpu)?;
            let names = &choice.counters;
            let config = Config {
                id: chip.configure(names)?,
                set: tracer.sink.next_id(),
                counters: names.clone(),
            };
            let set = CounterSet {
                id: config.set,
                chip: gpu.architecture.clone(),
                group: choice.group,
                counters: names.clone(),
            };
            tracer.sink.metadata(Metadata::CounterSet(set));
            Ok(Arc::new(config))
        };
        let refused = |error: &_| {
            tracer.sink.problem(format!("GPU {} gets no counters: {error}", gpu.ordinal))
        };
        self.configs
            .entry((agent, choice.group, choice.counters.clone()))
            .or_insert_with(|| make().inspect_err(refused).ok())
            .clone()
    }
}

/// The dispatch's description is the last thing in every release's data.
fn dispatch_of<const WORDS: usize>(data: &ByValue<WORDS>) -> Option<Fields<'_>> {
    data.fields().part(size_of_val(data) - info::BYTES, info::BYTES)
}

/// Leaving `config` at zero lets the kernel run uncounted.
extern "C" fn on_dispatch<const WORDS: usize>(
    data: ByValue<WORDS>,
    config: Option<&mut u64>,
    _user: Pointer,
    _ours: Pointer,
) {
    host::contain_panic(None, || {
        let tracer = Tracer::running().filter(|tracer| !tracer.is_finished())?;
        let dispatch = dispatch_of(&data)?;
        let agent = dispatch.u64(info::AGENT)?;
        let chooser = host::lock(&tracer.counters).chooser?;
        let gpu = tracer.gpus.get(&agent)?;
        let name = host::lock(&tracer.kernels).name(dispatch)?;
        match chooser.choose(&Dispatch {
            foreseen: false,
            mangled_name: &name,
            device: gpu.ordinal,
            chip: &gpu.architecture,
        }) {
            Verdict::Count(choice) => {
                let collection = &mut host::lock(&tracer.counters);
                let chosen = collection.config(tracer, agent, &choice)?;
                *config? = chosen.id;
                collection.counted.insert(
                    dispatch.u64(info::DISPATCH)?,
                    Counted { config: chosen, values: None, kernel: None },
                );
            }
            Verdict::Avoid { wanted } => {
                tracer.sink.loss(LossCause::CommunicationSkipped, wanted.into())
            }
            Verdict::Skip => {}
        }
        Some(())
    });
}

unsafe extern "C" fn on_values<const WORDS: usize>(
    data: ByValue<WORDS>,
    records: Pointer,
    count: usize,
    _user: u64,
    _ours: Pointer,
) {
    host::contain_panic(None, || {
        let tracer = Tracer::running()?;
        let dispatch = dispatch_of(&data)?.u64(info::DISPATCH)?;
        let stride = tracer.abi.counter_record_bytes();
        let mut instances = HashMap::<u64, Vec<f64>>::default();
        for index in 0..count {
            let mut counter = 0;
            // SAFETY: there are that many records of that size, and the id is a place for the result.
            let value = unsafe {
                let record = Fields::with_size(records.byte_add(index * stride), stride);
                tracer.api.query_record_counter_id(record.u64(0)?, &mut counter).ok()?;
                f64::from_bits(record.u64(8)?)
            };
            instances.entry(counter).or_default().push(value);
        }
        let mut collection = host::lock(&tracer.counters);
        let name_of = |id| Some(chip::name_and_description(tracer.api, id).ok()??.0);
        let mut by_name = HashMap::<String, Vec<f64>>::default();
        for (id, values) in instances {
            if let Some(name) = collection.names.entry(id).or_insert_with(|| name_of(id)) {
                by_name.entry(name.clone()).or_default().extend(values);
            }
        }
        let counted = collection.counted.get_mut(&dispatch)?;
        let value = |name: &String| {
            by_name.get(chip::base(name)).map_or(f64::NAN, |values| reduce(name, values))
        };
        counted.values = Some(counted.config.counters.iter().map(value).collect());
        let record = collection.complete(dispatch)?;
        drop(collection);
        tracer.sink.records(&[record]);
        Some(())
    });
}

fn reduce(name: &str, instances: &[f64]) -> f64 {
    let values = instances.iter().copied();
    match name.rsplit_once('.').map(|(_, suffix)| suffix) {
        Some("avg") => values.sum::<f64>() / instances.len() as f64,
        Some("min") => values.fold(f64::INFINITY, f64::min),
        Some("max") => values.fold(f64::NEG_INFINITY, f64::max),
        _ => values.sum(),
    }
}
