//! Which of one process's calls and kernels are shown. Kernels are chosen as the injector chooses them for counters.

use filter::{CallFilter, KernelNames, Selector};
use model::{Domain, KernelFilter, KindSet};

use crate::input::ProcessInput;

pub struct Selection {
    pub shown_kinds: KindSet,
    /// Whether each of the catalog's functions is shown.
    shown_functions: Vec<bool>,
    /// The selectors of the run's own filter and of the view's. A filter that takes every kernel has none.
    of_run: Option<Selector>,
    of_view: Option<Selector>,
}

/// What the filters need to know about a launch.
pub struct Launch<'a> {
    /// An index into the catalog's kernels.
    pub kernel: u32,
    pub names: &'a KernelNames,
    /// The number by which the process knows the GPU.
    pub device_ordinal: u32,
    /// For the run's filter and for the view's, whether a marker range that it matches was open.
    pub is_in_chosen_range: [bool; 2],
    /// Whether the injector chose the launch for counters. That overrules the run's filter, since racing threads
    /// can reach the injector in another order than that of their correlation ids.
    pub was_counted: bool,
}

impl Selection {
    pub fn new(input: &ProcessInput) -> Self {
        let request = &input.request;
        let call_filters = [&request.scope, &input.view.scope].map(CallFilter::new);
        let shown_functions = input.catalog.functions.iter().map(|function| {
            request.traces(Domain::of_layer(function.layer))
                && call_filters.iter().all(|filter| filter.takes(&function.name))
        });
        let selector = |filter: &KernelFilter| (!filter.takes_all()).then(|| Selector::new(filter));
        Self {
            shown_kinds: KindSet::matching(|kind| kind.is_shown(request)),
            shown_functions: shown_functions.collect(),
            of_run: selector(&request.filter),
            of_view: selector(&input.view.filter),
        }
    }

    #[inline]
    pub fn shows_function(&self, function: u32) -> bool {
        self.shown_functions[function as usize]
    }

    #[inline]
    pub fn has_kernel_filter(&self) -> bool {
        self.of_run.is_some() || self.of_view.is_some()
    }

    /// Whether the filters take a launch. Every launch must be asked about, in order, since filters count them.
    pub fn takes(&mut self, launch: &Launch) -> bool {
        let &Launch { kernel, names, device_ordinal, was_counted, .. } = launch;
        let [is_in_runs_range, is_in_views_range] = launch.is_in_chosen_range;
        let run_takes = self.of_run.as_mut().is_none_or(|selector| {
            selector.takes(kernel, names, device_ordinal, is_in_runs_range) || was_counted
        });
        match &mut self.of_view {
            Some(selector) if run_takes => {
                selector.takes(kernel, names, device_ordinal, is_in_views_range)
            }
            Some(selector) => {
                selector.count(kernel, names, device_ordinal);
                false
            }
            None => run_takes,
        }
    }
}
