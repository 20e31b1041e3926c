//! Deciding which launches get which counters.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use filter::{KernelNames, Pattern, Selector};
use model::CounterRequest;
use sdk::{CounterChoice, Dispatch, Verdict};

use crate::lifecycle::Injector;
use crate::pausing::CollectionWindows;
use crate::session::Session;

pub struct CounterChooser {
    injector: &'static Injector,
    session: &'static Session,
    request: &'static CounterRequest,
    /// One choice for each of the request's groups.
    choices: Vec<Arc<CounterChoice>>,
    /// The pattern of `--concurrent-kernels`.
    concurrent_kernels: Option<Pattern>,
    windows: CollectionWindows,
    state: Mutex<State>,
}

struct State {
    selector: Selector,
    /// By mangled name.
    kernels: HashMap<String, KnownKernel>,
    /// How many launches have been given a group's turn.
    turns_taken: u64,
    /// The GPUs for which the user has been told that no counters were planned.
    unplanned_devices: HashSet<u32>,
}

struct KnownKernel {
    /// The number by which the selector knows the kernel.
    number: u32,
    names: KernelNames,
    /// The user has said that the kernel waits for the host or for other kernels.
    is_concurrent: bool,
    /// The kernel's name suggests that it communicates, and so waits for other kernels.
    seems_to_communicate: bool,
}

impl CounterChooser {
    pub fn new(
        injector: &'static Injector,
        session: &'static Session,
        request: &'static CounterRequest,
        windows: CollectionWindows,
    ) -> Self {
        let choices = (0..).zip(&request.groups).map(|(index, group)| {
            let counters = group.raw.clone();
            Arc::new(CounterChoice { counters, replay: group.replay, group: index })
        });
        let state = State {
            selector: Selector::new(&injector.request.filter),
            kernels: HashMap::new(),
            turns_taken: 0,
            unplanned_devices: HashSet::new(),
        };
        Self {
            injector,
            session,
            request,
            choices: choices.collect(),
            concurrent_kernels: injector.request.concurrent_kernels.as_deref().map(Pattern::new),
            windows,
            state: Mutex::new(state),
        }
    }

    pub fn choose(&self, dispatch: &Dispatch) -> Verdict {
        let state = &mut *host::lock(&self.state);
        let next_number = state.kernels.len() as u32;
        let entry = state.kernels.entry(dispatch.mangled_name.to_owned());
        let kernel = entry.or_insert_with(|| self.describe(dispatch.mangled_name, next_number));
        let is_wanted = if dispatch.foreseen {
            state.selector.may_take(kernel.number, &kernel.names, dispatch.device)
        } else {
            let is_in_range = self.injector.is_in_chosen_range();
            self.windows.is_open()
                && state.selector.takes(kernel.number, &kernel.names, dispatch.device, is_in_range)
        };
        if kernel.is_concurrent || kernel.seems_to_communicate {
            Verdict::Avoid { wanted: is_wanted && !kernel.is_concurrent }
        } else if is_wanted {
            self.take_turn(dispatch, state)
        } else {
            Verdict::Skip
        }
    }

    fn describe(&self, mangled_name: &str, number: u32) -> KnownKernel {
        let names = KernelNames::new(mangled_name);
        // Naming a kernel outright overrules the guess from its name.
        let is_named = self.injector.request.filter.names.iter().any(|name| names.is_called(name));
        let seems_to_communicate = names.communicates() && !is_named;
        let concurrent_kernels = self.concurrent_kernels.as_ref();
        let is_concurrent =
            concurrent_kernels.is_some_and(|pattern| pattern.is_in(&names.demangled));
        KnownKernel { number, names, is_concurrent, seems_to_communicate }
    }

    /// A chip's groups of counters take turns, each for the request's interval of launches.
    fn take_turn(&self, dispatch: &Dispatch, state: &mut State) -> Verdict {
        let &Dispatch { foreseen, device, chip, .. } = dispatch;
        let all_groups = self.request.groups.iter().zip(&self.choices);
        let mut groups = all_groups.filter(|(group, _)| group.chip == chip);
        let round = state.turns_taken / self.request.interval.max(1);
        let turn = round.checked_rem(groups.clone().count() as u64);
        let Some((group, choice)) = turn.and_then(|turn| groups.nth(turn as usize)) else {
            if state.unplanned_devices.insert(device) {
                self.session.report_problem(format!(
                    "GPU {device} ({chip}) gets no counters, because none could be planned for it. \
                     If it was hidden from gputrace, give both the same visible devices"
                ));
            }
            return Verdict::Skip;
        };
        state.turns_taken += u64::from(!foreseen);
        let mut devices = group.counters.iter().map(|counter| counter.device);
        let applies = foreseen || devices.any(|only| only.is_none_or(|only| only == device));
        if applies { Verdict::Count(Arc::clone(choice)) } else { Verdict::Skip }
    }
}
