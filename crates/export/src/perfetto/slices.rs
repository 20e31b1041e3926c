//! What each event's slice says. Arguments have rocprofv3's names where it has them.

use record::Counter;
use timeline::{Catalog, Event, What};

use super::writer::Argument::{Fields, Float, Text, Unsigned};
use super::writer::Slice;

/// A flow's id is its call's, with the number of the link above it.
const LINK_SHIFT: u32 = 40;

/// Text that arguments borrow.
pub struct Labels {
    agents: Vec<String>,
}

impl Labels {
    pub fn new(catalog: &Catalog) -> Self {
        Self { agents: (0..catalog.agents.len()).map(|agent| format!("Agent-{agent}")).collect() }
    }

    pub fn slice<'k, 'a>(
        &'a self,
        catalog: &'a Catalog,
        event: &'a Event,
        counters: &[(&'k Counter, Option<f64>)],
    ) -> Slice<'k, 'a> {
        let flow = |link: u32| event.id | u64::from(link - 1) << LINK_SHIFT;
        let agent =
            |agent: Option<u32>| Text(&self.agents[agent.unwrap_or(Catalog::CPU_AGENT) as usize]);
        let mut slice = Slice {
            category: catalog.neutral_name(catalog.category(event)),
            name: catalog.name(event, Default::default()),
            arguments: Vec::with_capacity(32),
            flows_out: Vec::new(),
            flow_in: (event.link > 0).then(|| flow(event.link)),
        };
        let arguments = &mut slice.arguments;
        if let Some(span) = event.times() {
            let times = [
                ("begin_ns", span.start),
                ("end_ns", span.end),
                ("delta_ns", span.end - span.start),
            ];
            arguments.extend(times.map(|(key, time)| (key, Unsigned(time))));
        }
        arguments.extend([
            ("corr_id", Unsigned(event.id)),
            ("tid", Unsigned(event.thread.into())),
            ("kind", Text(catalog.kind(event))),
        ]);
        let mut numbers = |pairs: &[(&'k str, u64)]| {
            arguments.extend(pairs.iter().map(|&(key, number)| (key, Unsigned(number))))
        };
        if let Some(at) = event.placement() {
            numbers(&[("stream_ID", at.stream.into()), ("context", at.context.into())]);
            at.queue
                .checked_sub(1)
                .into_iter()
                .for_each(|queue| numbers(&[("queue", queue.into())]));
            at.graph.into_iter().for_each(|node| {
                numbers(&[("graph", node.graph.into()), ("graph_node", node.node)])
            });
        }
        match &event.what {
            What::Call(call) => {
                numbers(&[("operation", call.function.into()), ("ancestor_id", call.ancestor)]);
                arguments.extend(call.status.map(|status| ("status", Unsigned(status.into()))));
                slice.flows_out = (1..=call.links).map(flow).collect();
            }
            What::Marker(marker) => {
                numbers(&[
                    ("operation", marker.kind as u64),
                    ("ancestor_id", 0),
                    ("category", marker.category.into()),
                ]);
                arguments
                    .extend((!marker.domain.is_empty()).then(|| ("domain", Text(&marker.domain))));
                arguments.extend(marker.unfinished.then_some(("unfinished", Unsigned(1))));
                arguments.extend(marker.payload.map(|payload| ("payload", payload.into())));
                let definitions = catalog.definitions(event);
                let category_name = definitions.category_name(marker);
                arguments.extend(category_name.map(|name| ("category_name", Text(name))));
                let fields = definitions.fields(marker);
                arguments.extend(fields.message_bytes.map(|bytes| ("bytes", Unsigned(bytes))));
                if !fields.values.is_empty() {
                    arguments.push(("payload_fields", Fields(fields.values.into())));
                }
            }
            What::Kernel(dispatch) => {
                let (kernel, info) = (&dispatch.kernel, catalog.kernel(dispatch));
                let (grid, workgroup, symbol) =
                    (kernel.grid, kernel.workgroup.map(u64::from), &info.symbol);
                let product = |sizes: [u64; 3]| sizes.into_iter().fold(1, u64::saturating_mul);
                numbers(&[
                    ("kernel_id", u64::from(kernel.symbol) + 1),
                    ("LDS_Block_Size", catalog.shared_bytes(dispatch).into()),
                    ("VGPR_Count", symbol.vector_registers.into()),
                    ("Accum_VGPR_Count", symbol.accumulator_registers.into()),
                    ("SGPR_Count", symbol.scalar_registers.into()),
                    ("workgroup_size", product(workgroup)),
                    ("grid_size", product(grid)),
                ]);
                arguments.extend(
                    ["workgroup_x", "workgroup_y", "workgroup_z"]
                        .into_iter()
                        .zip(workgroup.map(Unsigned)),
                );
                arguments
                    .extend(["grid_x", "grid_y", "grid_z"].into_iter().zip(grid.map(Unsigned)));
                arguments.extend(
                    symbol.scratch_bytes.map(|bytes| ("Scratch_Size", Unsigned(bytes.into()))),
                );
                arguments.extend([
                    ("agent", agent(Some(kernel.placement.device))),
                    ("agent_type", Text("GPU")),
                    ("dispatch_id", Unsigned(dispatch.number)),
                ]);
                arguments.extend(dispatch.renamed.as_deref().map(|name| ("region", Text(name))));
                arguments.extend(counters.iter().filter_map(|(counter, value)| {
                    Some((counter.name.as_str(), Float((*value)?)))
                }));
                slice.name = &info.names.demangled;
            }
            What::Copy(copy, _) => {
                let [from_gpu, to_gpu] =
                    [copy.source, copy.destination].map(|side| u64::from(side.device.is_some()));
                numbers(&[("copy_bytes", copy.bytes), ("operation", 1 + 2 * from_gpu + to_gpu)]);
                arguments.extend([
                    ("src_agent", agent(copy.source.device)),
                    ("dst_agent", agent(copy.destination.device)),
                ]);
            }
            What::Graph(graph) => numbers(&[("graph", graph.launch.graph.into())]),
            What::Fill(fill) => numbers(&[("bytes", fill.bytes), ("value", fill.value.into())]),
            What::Context(change) => numbers(&[("context", change.context.into())]),
            What::Allocation(_) | What::Scratch(_) => {}
        }
        slice
    }
}
