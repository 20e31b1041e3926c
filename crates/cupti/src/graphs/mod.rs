//! The service that follows CUDA graphs: stream captures, where nodes come from, and what each executable
//! graph holds. Tracing and counter collection ask it what CUPTI's records do not say.

mod captures;
mod conditional;
mod contents;
mod executable;
mod history;

use std::cell::RefCell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use backend::Selection;
use captures::Captures;
use conditional::{ConditionalLaunches, EndMarkers};
pub use contents::{Contents, Shape};
use executable::Executable;
use foldhash::HashMap;
use history::History;
pub use history::NodeState;
use model::{Allocation, Body, Kind, NewNode, Record};

use crate::abi::Handle;
use crate::abi::cuda::CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH;
use crate::client::Client;
use crate::subscriber::{Action, DriverCall, ResourceChange, Service};

pub struct Graphs {
    client: &'static Client,
    /// Whether CUPTI was there when CUDA started, and so has seen every graph being built.
    is_early: bool,
    captures: Captures,
    /// The executable graphs, by the address of their handle.
    executables: Mutex<HashMap<usize, Executable>>,
    history: Mutex<History>,
    /// Whether each node gets a record, and not each whole graph.
    traces_nodes: AtomicBool,
    conditional_launches: Mutex<ConditionalLaunches>,
    end_markers: EndMarkers,
}

/// An instantiation or an update that is in progress on this thread.
struct Build {
    is_instantiation: bool,
    /// `None` if the driver would not list the graph.
    contents: Option<Contents>,
    /// The ids of the nodes that will run, by the ids of the nodes that they are made from.
    copies: HashMap<u64, u64>,
}

thread_local! {
    static BUILD: RefCell<Option<Build>> = const { RefCell::new(None) };
}

/// Runs `action` on this thread's build. While the thread is ending, it gives `None` without running it.
fn with_build<T>(action: impl FnOnce(&mut Option<Build>) -> Option<T>) -> Option<T> {
    BUILD.try_with(|build| action(&mut build.borrow_mut())).ok().flatten()
}

impl Graphs {
    pub fn new(client: &'static Client, is_early: bool) -> Self {
        Self {
            client,
            is_early,
            captures: Captures::new(is_early),
            executables: Mutex::default(),
            history: Mutex::default(),
            traces_nodes: AtomicBool::new(false),
            conditional_launches: Mutex::default(),
            end_markers: EndMarkers::default(),
        }
    }

    pub fn select(&self, wanted: &Selection) {
        let traces_nodes = wanted.gpu_work && !wanted.traces(Kind::GraphLaunch);
        self.traces_nodes.store(traces_nodes, Ordering::Relaxed);
    }

    /// Notes that tracing has been switched off, so that nodes get no records until the next selection.
    pub fn expect_no_records(&self) {
        self.traces_nodes.store(false, Ordering::Relaxed);
    }

    #[inline]
    pub fn is_any_stream_capturing(&self) -> bool {
        self.captures.any()
    }

    /// Whether a call only adds to a graph, or ends its capture, and so runs nothing.
    #[inline]
    pub fn is_captured(&self, call: &DriverCall) -> bool {
        self.captures.includes(self.client.driver, call)
    }

    /// Whether launching this graph is sure to run a kernel.
    pub fn launches_a_kernel(&self, executable: Handle) -> bool {
        self.with_executable(executable, |graph| Some(graph.launches_a_kernel())) == Some(true)
    }

    pub fn contents_of(&self, executable: Handle) -> Option<Contents> {
        self.with_executable(executable, |graph| Some(graph.contents.clone()))
    }

    /// The graph that this thread is instantiating, or is updating another from.
    pub fn contents_being_built(&self) -> Option<Contents> {
        with_build(|build| build.as_ref()?.contents.clone())
    }

    /// What a kernel node was in the launch with this correlation id.
    #[inline]
    pub fn kernel_node(&self, graph: u32, node: u64, shape: Shape, correlation: u64) -> NodeState {
        host::lock(&self.history).kernel(graph, node, shape, correlation)
    }

    /// See [`ConditionalLaunches::correlate`].
    pub fn correlate_conditional_work(&self, records: &mut Vec<Record>, is_last: bool) {
        host::lock(&self.conditional_launches).correlate(records, is_last);
        if !self.is_early && records.iter().any(conditional::lacks_launch) {
            self.client.problem(
                "the work in conditional nodes is missing for graphs that were built before recording first began. \
                 Launch the program with --graph-origins"
                    .into(),
            );
        }
    }

    /// Whether CUPTI cannot say which launch of this graph some of its work belongs to.
    pub fn needs_end_markers(&self, executable: Handle) -> bool {
        !self.client.version.correlates_conditional_nodes()
            && self.with_executable(executable, |graph| Some(graph.contents.has_conditions))
                == Some(true)
    }

    /// Whether this service made the allocation, and not the program.
    pub fn owns(&self, allocation: &Allocation) -> bool {
        self.end_markers.owns(allocation)
    }

    fn with_executable<T>(
        &self,
        executable: Handle,
        action: impl FnOnce(&mut Executable) -> Option<T>,
    ) -> Option<T> {
        action(host::lock(&self.executables).get_mut(&executable.addr())?)
    }

    fn instantiated(&self, handle: Handle, build: Build, correlation: u64) {
        let mut id = 0;
        let mut flags = 0;
        // SAFETY: the driver has just made the graph.
        let id = unsafe {
            let _ = self.client.driver.cuGraphExecGetFlags(handle, &mut flags);
            self.client.cupti.cuptiGetGraphExecId(handle, &mut id).ok().map(|()| id)
        };
        if flags & u64::from(CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0 {
            self.client.warn(
                "the program built a graph for kernels to launch. CUPTI does not trace launches that the \
                 GPU makes, so their work is missing"
                    .into(),
            );
        }
        let Some(contents) = build.contents else {
            // The handle may have been that of a graph that went with its context.
            host::lock(&self.executables).remove(&handle.addr());
            return;
        };
        let executable = Executable::new(id, contents, &build.copies);
        if self.client.names_may_be_stale() {
            let mut history = host::lock(&self.history);
            for (node, name) in executable.running_kernels() {
                history.change(node, correlation, |state| state.name = name);
            }
            if let Some(id) = id {
                history.add_child_kernels(id, &executable.contents);
            }
        }
        host::lock(&self.executables).insert(handle.addr(), executable);
    }

    fn updated(&self, executable: &mut Executable, build: Build, correlation: u64) {
        let mut history = host::lock(&self.history);
        if let Some(id) = executable.id {
            history.graph_changed(id, correlation);
        }
        if !self.client.version.reports_node_updates() || build.contents.is_none() {
            for (node, _) in executable.running_kernels() {
                history.change(node, correlation, |state| state.name = None);
            }
        }
        let Some(contents) = build.contents else { return };
        executable.update(&contents);
        for kernel in contents.kernels.iter().filter(|_| self.client.names_may_be_stale()) {
            if let Some(&node) = build.copies.get(&kernel.id) {
                history.change(node, correlation, |state| state.name.clone_from(&kernel.name));
            }
        }
    }

    fn destroyed(&self, handle: Handle) {
        let Some(executable) = host::lock(&self.executables).remove(&handle.addr()) else { return };
        let nodes = executable.running_kernels().map(|(node, _)| node);
        host::lock(&self.history).graph_destroyed(executable.id, nodes);
        if let Some(id) = executable.id {
            host::lock(&self.conditional_launches).graph_destroyed(id);
        }
    }

    fn node_changed(
        &self,
        call: &DriverCall,
        executable: Handle,
        node: Handle,
        function: Option<Handle>,
    ) {
        // SAFETY: the function is one that the program has passed to the driver.
        let name =
            function.and_then(|function| unsafe { self.client.driver.function_name(function) });
        self.with_executable(executable, |executable| {
            let mut history = host::lock(&self.history);
            if let Some(id) = executable.id {
                history.graph_changed(id, call.correlation);
            }
            let node = executable
                .rename(node.addr(), name.as_ref())
                .filter(|_| self.client.names_may_be_stale())?;
            history.change(node, call.correlation, |state| state.name = name);
            Some(())
        });
    }

    /// The id of a graph whose launches need an end marker. It also reports one that cannot be traced.
    fn graph_to_mark(&self, call: &DriverCall, executable: Handle) -> Option<u32> {
        let version = self.client.version;
        if version.correlates_conditional_nodes() || !self.traces_nodes.load(Ordering::Relaxed) {
            return None;
        }
        let id = self.with_executable(executable, |graph| {
            graph.contents.has_conditions.then_some(graph.id)
        })?;
        if !version.traces_conditional_nodes() {
            self.client.problem(format!(
                "CUPTI {version} does not trace the work in a graph's conditional nodes, so it is missing. \
                 Name CUPTI 12.6 or later with --cupti PATH"
            ));
            return None;
        }
        id.filter(|_| !self.is_captured(call))
    }

    fn launch_ends(&self, call: &DriverCall, stream: Handle, succeeded: bool) {
        if !succeeded {
            return host::lock(&self.conditional_launches).remove_launch(call.correlation);
        }
        let driver = self.client.driver;
        // SAFETY: the stream is the one that the program has launched on.
        let marked = unsafe { self.end_markers.enqueue(driver, call.context_id, stream) };
        if let Err(error) = marked {
            self.client.problem(format!(
                "the work in a graph's conditional nodes may be tied to the wrong launch: {error}"
            ));
        }
    }
}

impl Service for Graphs {
    #[inline]
    fn call_begins(&self, call: &DriverCall) {
        match call.action {
            Action::BeginCapture | Action::EndCapture { .. } => {
                self.captures.call_begins(self.client.driver, call)
            }
            Action::Instantiate { graph, .. } | Action::UpdateGraph { graph, .. } => {
                let build = Build {
                    is_instantiation: matches!(call.action, Action::Instantiate { .. }),
                    // SAFETY: the graph is the one that the program is passing to the driver.
                    contents: unsafe { Contents::of(self.client, graph) },
                    copies: HashMap::default(),
                };
                with_build(|slot| slot.replace(build));
            }
            Action::LaunchGraph { executable, .. } => {
                if let Some(graph) = self.graph_to_mark(call, executable) {
                    host::lock(&self.conditional_launches).add_launch(
                        graph,
                        call.correlation,
                        host::now(),
                    );
                }
            }
            // The graph is forgotten at the entry, since by the exit another thread may have been given its handle.
            Action::DestroyGraph { executable } => self.destroyed(executable),
            _ => {}
        }
    }

    #[inline]
    fn call_ends(&self, call: &DriverCall, succeeded: bool) {
        match call.action {
            Action::BeginCapture | Action::EndCapture { .. } => {
                self.captures.call_ends(call, succeeded);
                self.client
                    .stacks
                    .get()
                    .inspect(|stacks| stacks.set_capturing(self.captures.any()));
            }
            Action::Instantiate { executable, .. } => {
                if let Some(build) = with_build(Option::take).filter(|_| succeeded) {
                    self.instantiated(executable, build, call.correlation);
                }
            }
            Action::UpdateGraph { executable, .. } => {
                if let Some(build) = with_build(Option::take).filter(|_| succeeded)
                    && let Some(executable) =
                        host::lock(&self.executables).get_mut(&executable.addr())
                {
                    self.updated(executable, build, call.correlation);
                }
            }
            Action::ChangeNode { executable, node, function } if succeeded => {
                self.node_changed(call, executable, node, function)
            }
            Action::EnableNode { executable, node, is_enabled } if succeeded => {
                if let Some(node) =
                    self.with_executable(executable, |graph| graph.enable(node.addr(), is_enabled))
                {
                    host::lock(&self.history)
                        .change(node, call.correlation, |state| state.is_disabled = !is_enabled);
                }
            }
            Action::LaunchGraph { stream, .. }
                if host::lock(&self.conditional_launches).awaits_end_marker(call.correlation) =>
            {
                self.launch_ends(call, stream, succeeded)
            }
            _ => {}
        }
    }

    fn resource_changes(&self, change: &ResourceChange) {
        match *change {
            // While instantiating, the driver adds nodes of its own, which no range of the program's has captured.
            ResourceChange::NodeCreated { node }
                if with_build(|build| Some(build.as_ref()?.is_instantiation)) != Some(true) =>
            {
                self.client.record_now_with_stack(Body::NewNode(NewNode { node, copy_of: None }))
            }
            ResourceChange::NodeCopied { copy: node, original: source }
            | ResourceChange::NodeUpdated { running: node, source } => {
                with_build(|build| build.as_mut()?.copies.insert(source, node));
                self.client.record_now(Body::NewNode(NewNode { node, copy_of: Some(source) }));
            }
            _ => {}
        }
    }
}
