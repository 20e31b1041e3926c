//! Sending counter values to the sink, and counting the launches that get none.

use std::collections::BTreeMap;
use std::sync::Mutex;

use foldhash::HashMap;
use model::{Body, CounterValues, LossCause, Record, Span};

use crate::client::Client;
use crate::tracing::Replays;

/// The values of a set's counters in one range.
pub type Values = Vec<f64>;

/// A kernel whose values are wanted.
#[derive(Clone, Copy)]
pub struct CountedKernel {
    pub correlation: u64,
    /// The id of its [`model::CounterSet`].
    pub set: u32,
    /// Its place among the kernels of a graph launch.
    pub position: Option<u32>,
}

/// A graph launch with more ranges than kernels. Its trace, which comes later, says which ranges are kernels'.
struct GraphAwaitingTrace {
    correlation: u64,
    kernels: Vec<CountedKernel>,
    ranges: Vec<Values>,
}

/// A graph launch whose values are known by the kernels' names. Its trace says in which order those ran.
struct GraphAwaitingNames {
    /// What all of its kernels have in common.
    launch: CountedKernel,
    kernels: usize,
    by_name: HashMap<String, Values>,
}

pub struct Results {
    client: &'static Client,
    replays: &'static Replays,
    graphs_awaiting_trace: Mutex<Vec<GraphAwaitingTrace>>,
    graphs_awaiting_names: Mutex<Vec<GraphAwaitingNames>>,
    /// The numbers of uncounted launches that the next flush will send.
    losses: Mutex<BTreeMap<LossCause, u64>>,
}

impl Results {
    pub fn new(client: &'static Client, replays: &'static Replays) -> Self {
        Self {
            client,
            replays,
            graphs_awaiting_trace: Mutex::default(),
            graphs_awaiting_names: Mutex::default(),
            losses: Mutex::default(),
        }
    }

    pub fn send(&self, measured: impl IntoIterator<Item = (CountedKernel, Values)>) {
        let record = |(CountedKernel { correlation, set, position }, values)| {
            let body = Body::Counters(CounterValues { set, position, values });
            Record::new(Span::UNTIMED, 0, correlation, body)
        };
        let mut records = measured.into_iter().map(record).collect();
        // A slow call can begin in a pause, and be chosen after it.
        self.client.pauses.drop_paused(&mut records, |_| true);
        self.client.sink.records(&records);
    }

    /// Must come before a graph is launched whose ranges will go to [`Self::send_graph`].
    pub fn expect_graph(&self, correlation: u64) {
        self.replays.watch(correlation);
    }

    /// Undoes [`Self::expect_graph`].
    pub fn forget_graph(&self, correlation: u64) {
        self.replays.forget(correlation);
    }

    pub fn send_graph(&self, correlation: u64, kernels: Vec<CountedKernel>, ranges: Vec<Values>) {
        if ranges.len() == kernels.len() {
            self.forget_graph(correlation);
            self.send(kernels.into_iter().zip(ranges));
        } else {
            host::lock(&self.graphs_awaiting_trace).push(GraphAwaitingTrace {
                correlation,
                kernels,
                ranges,
            });
        }
    }

    pub fn send_graph_by_name(
        &self,
        launch: CountedKernel,
        kernels: usize,
        by_name: HashMap<String, Values>,
    ) {
        host::lock(&self.graphs_awaiting_names).push(GraphAwaitingNames {
            launch,
            kernels,
            by_name,
        });
    }

    fn flush_graphs_by_name(&self, is_last: bool) {
        let graphs = std::mem::take(&mut *host::lock(&self.graphs_awaiting_names));
        for graph in graphs {
            let names = self.replays.kernel_names(graph.launch.correlation);
            let at_position = |(position, name): (u32, &String)| {
                Some((
                    CountedKernel { position: Some(position), ..graph.launch },
                    graph.by_name.get(name)?.clone(),
                ))
            };
            let measured = Vec::from_iter((0..).zip(&names).filter_map(at_position));
            if measured.len() == graph.kernels {
                self.forget_graph(graph.launch.correlation);
                self.send(measured);
            } else if is_last {
                self.forget_graph(graph.launch.correlation);
                self.lose(LossCause::CountersMismatched, graph.kernels as u64);
            } else {
                host::lock(&self.graphs_awaiting_names).push(graph);
            }
        }
    }

    pub fn lose(&self, cause: LossCause, count: u64) {
        if count > 0 {
            *host::lock(&self.losses).entry(cause).or_default() += count;
        }
    }

    /// Sends the losses, and the graphs whose traces have come. If this `is_last`, the other graphs are lost.
    pub fn flush(&self, is_last: bool) {
        self.flush_graphs_by_name(is_last);
        let graphs = std::mem::take(&mut *host::lock(&self.graphs_awaiting_trace));
        for graph in graphs {
            let is_kernel = self.replays.measured_nodes(graph.correlation);
            let kernels_seen = is_kernel.iter().filter(|is_kernel| **is_kernel).count();
            if is_kernel.len() == graph.ranges.len() && kernels_seen == graph.kernels.len() {
                let ranges =
                    graph.ranges.into_iter().zip(is_kernel).filter(|(_, is_kernel)| *is_kernel);
                self.send_graph(
                    graph.correlation,
                    graph.kernels,
                    ranges.map(|(values, _)| values).collect(),
                );
            } else if is_last {
                self.forget_graph(graph.correlation);
                self.lose(LossCause::CountersMismatched, graph.kernels.len() as u64);
            } else {
                host::lock(&self.graphs_awaiting_trace).push(graph);
            }
        }
        let losses = std::mem::take(&mut *host::lock(&self.losses));
        for (cause, count) in losses {
            self.client.sink.loss(cause, count);
        }
    }
}
