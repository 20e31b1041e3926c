//! Which launches get which counters.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use filter::{KernelNames, Pattern, Selector};
use record::{Collection, CounterRequest, Fact, Request};
use sdk::{CounterChoice, Dispatch, Verdict};

use crate::session::Session;
use crate::{markers, pausing};

pub struct Chooser {
    session: &'static Session,
    request: &'static CounterRequest,
    /// One for each of the request's groups.
    choices: Vec<Arc<CounterChoice>>,
    named: &'static [String],
    concurrent: Option<Pattern>,
    collection: &'static Collection,
    state: Mutex<State>,
}

struct State {
    selector: Selector,
    /// By mangled name.
    kernels: HashMap<String, Kernel>,
    counted: u64,
    unplanned_devices: HashSet<u32>,
}

struct Kernel {
    number: u32,
    names: KernelNames,
    /// The user has said that the kernel waits for the host or for other kernels.
    is_concurrent: bool,
    /// The kernel's name suggests that it communicates, and so waits for other kernels.
    must_not_run_alone: bool,
}

impl Chooser {
    pub fn new(
        session: &'static Session,
        Request { filter, collection, concurrent_kernels, .. }: &'static Request,
        request: &'static CounterRequest,
    ) -> Self {
        let choices = (0..).zip(&request.groups).map(|(index, group)| {
            Arc::new(CounterChoice {
                counters: group.raw.clone(),
                replay: group.replay,
                group: index,
            })
        });
        let state = State {
            selector: Selector::new(filter),
            kernels: HashMap::new(),
            counted: 0,
            unplanned_devices: HashSet::new(),
        };
        Self {
            session,
            request,
            choices: choices.collect(),
            named: &filter.names,
            concurrent: concurrent_kernels.as_deref().map(Pattern::new),
            collection,
            state: Mutex::new(state),
        }
    }

    pub fn choose(&self, &Dispatch { foreseen, mangled_name, device, chip }: &Dispatch) -> Verdict {
        let state = &mut *host::lock(&self.state);
        let number = state.kernels.len() as u32;
        let kernel = state.kernels.entry(mangled_name.to_owned()).or_insert_with(|| {
            let names = KernelNames::new(mangled_name);
            // Naming a kernel outright overrules the guess.
            let must_not_run_alone =
                names.communicates() && !self.named.iter().any(|name| names.is_called(name));
            let is_concurrent =
                self.concurrent.as_ref().is_some_and(|pattern| pattern.is_in(&names.demangled));
            Kernel { number, names, is_concurrent, must_not_run_alone }
        });
        let wanted = if foreseen {
            state.selector.may_take(kernel.number, &kernel.names, device)
        } else {
            pausing::is_collecting(self.collection)
                && state.selector.takes(
                    kernel.number,
                    &kernel.names,
                    device,
                    markers::in_chosen_range(),
                )
        };
        if kernel.is_concurrent || kernel.must_not_run_alone {
            return Verdict::Avoid { wanted: wanted && !kernel.is_concurrent };
        }
        if !wanted {
            return Verdict::Skip;
        }

        let mut turns =
            self.request.groups.iter().zip(&self.choices).filter(|(group, _)| group.chip == chip);
        let turn = (state.counted / self.request.interval.max(1))
            .checked_rem(turns.clone().count() as u64);
        match turn.and_then(|turn| turns.nth(turn as usize)) {
            Some((group, choice)) => {
                state.counted += u64::from(!foreseen);
                let applies = foreseen
                    || group
                        .counters
                        .iter()
                        .any(|counter| counter.device.is_none_or(|only| only == device));
                if applies { Verdict::Count(Arc::clone(choice)) } else { Verdict::Skip }
            }
            None => {
                if state.unplanned_devices.insert(device) {
                    let message = format!(
                        "GPU {device} ({chip}) gets no counters, because none could be planned for it. \
                         If it was hidden from gputrace, give both the same visible devices"
                    );
                    self.session.fact(&Fact::Problem { message });
                }
                Verdict::Skip
            }
        }
    }
}
