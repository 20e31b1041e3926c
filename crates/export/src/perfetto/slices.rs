//! What each event's slice says. Arguments have rocprofv3's names where it has them.

use analysis::CounterValue;
use model::{Body, Kernel, Payload, Range, Value};
use timeline::{Catalog, Definitions, Event};

use super::arguments::Arguments;
use super::writer::Slice;
use crate::names::{kind_name, neutral_name};

pub struct SliceMaker {
    agent_labels: Vec<String>,
}

impl SliceMaker {
    pub fn new(catalog: &Catalog) -> Self {
        let label = |agent| format!("Agent-{agent}");
        Self { agent_labels: (0..catalog.agents.len()).map(label).collect() }
    }

    /// Adds an event's arguments, and returns the rest of its slice.
    #[inline]
    pub fn slice<'name, 'event>(
        &self,
        catalog: &'event Catalog,
        event: &'event Event,
        counters: &[CounterValue<'name>],
        arguments: &mut Arguments<'name>,
    ) -> Slice<'event> {
        add_common(arguments, catalog, event);
        self.add_own(arguments, catalog, event);
        for &(counter, value) in counters {
            arguments.payload(&counter.name, value.map(Payload::Float));
        }
        arguments
            .dictionary("attributes", event.attributes().iter().map(|it| (&it.name, &it.value)));
        Slice {
            category: neutral_name(catalog, catalog.category(event)),
            // A renamed kernel keeps its own name here, and has the new one as its `region`.
            name: match event.kernel() {
                Some(kernel) => catalog.kernel(kernel).names.demangled.as_str().into(),
                None => catalog.name(event, Default::default()),
            },
            call_id: event.id,
            flows_out: event.link_count,
            flow_in: event.link,
        }
    }

    /// An agent's label. `None` is the CPU.
    fn agent(&self, agent: Option<u32>) -> &str {
        &self.agent_labels[agent.unwrap_or(Catalog::CPU_AGENT) as usize]
    }

    /// Adds the arguments that are particular to the event's kind.
    fn add_own(&self, arguments: &mut Arguments, catalog: &Catalog, event: &Event) {
        match &event.body {
            Body::Call(call) => {
                arguments.number("operation", call.function).number("ancestor_id", event.ancestor);
                arguments.optional_number("status", call.known_status());
            }
            Body::Range(range) | Body::Collective(range) => {
                add_range(arguments, range, &catalog.process(event).definitions)
            }
            Body::Kernel(kernel) => {
                add_kernel(arguments, catalog, kernel);
                arguments.text("agent", self.agent(Some(kernel.placement.device)));
                arguments.text("agent_type", "GPU").number("dispatch_id", event.dispatch);
                arguments.text("region", event.new_name().map(|name| &**name));
            }
            Body::Copy(copy) => {
                let from_gpu = u64::from(copy.source.device.is_some());
                let to_gpu = u64::from(copy.destination.device.is_some());
                arguments.optional_number("copy_bytes", copy.known_bytes());
                arguments.number("operation", 1 + 2 * from_gpu + to_gpu);
                arguments.text("src_agent", self.agent(copy.source.device));
                arguments.text("dst_agent", self.agent(copy.destination.device));
            }
            Body::GraphLaunch(launch) => _ = arguments.number("graph", launch.graph),
            Body::Memset(memset) => {
                arguments
                    .optional_number("bytes", memset.known_bytes())
                    .optional_number("value", memset.known_value());
            }
            Body::Context(change) => _ = arguments.number("context", change.context),
            Body::Allocation(_) | Body::Scratch(_) => {}
            body => self.add_declared(arguments, body),
        }
    }

    fn add_declared(&self, arguments: &mut Arguments, body: &Body) {
        for column in body.kind().declaration().columns {
            match (column.read)(body) {
                Value::Integer(number) => arguments.optional_number(column.name, number),
                Value::Number(number) => arguments.payload(column.name, number),
                Value::Flag(flag) => arguments.number(column.name, flag),
                Value::Text(text) => arguments.text(column.name, text),
                Value::Device(agent) => arguments.text(column.name, self.agent(agent)),
                Value::Address(address) => arguments.number(column.name, address),
            };
        }
    }
}

fn add_common(arguments: &mut Arguments, catalog: &Catalog, event: &Event) {
    if let Some(span) = event.times() {
        arguments.number("begin_ns", span.start).number("end_ns", span.end);
        arguments.number("delta_ns", span.end - span.start);
    }
    arguments.number("corr_id", event.id).number("tid", event.thread);
    arguments.text("kind", kind_name(catalog, event));
    if let Some(at) = event.placement() {
        arguments.number("stream_ID", at.stream).number("context", at.context);
        arguments.optional_number("queue", at.queue.checked_sub(1));
        if let Some(node) = at.graph {
            arguments.number("graph", node.graph).number("graph_node", node.node);
        }
    }
}

fn add_range(arguments: &mut Arguments, range: &Range, definitions: &Definitions) {
    arguments.number("operation", range.kind as u64).number("ancestor_id", 0u64);
    arguments.number("category", range.category);
    arguments.text("domain", Some(&*range.domain).filter(|domain| !domain.is_empty()));
    arguments.optional_number("unfinished", range.unfinished.then_some(1u64));
    arguments.payload("payload", range.payload);
    arguments.text("category_name", definitions.category_name(range));
    let fields = definitions.fields(range);
    arguments.optional_number("bytes", fields.message_bytes);
    arguments.dictionary("payload_fields", fields.values.iter().map(|(name, value)| (name, value)));
}

fn add_kernel(arguments: &mut Arguments, catalog: &Catalog, kernel: &Kernel) {
    let symbol = &catalog.kernel(kernel).symbol;
    let product = |sizes: [u64; 3]| sizes.into_iter().fold(1, u64::saturating_mul);
    let [workgroup_x, workgroup_y, workgroup_z] = kernel.workgroup;
    let [grid_x, grid_y, grid_z] = kernel.grid;
    arguments.number("kernel_id", u64::from(kernel.symbol) + 1);
    if let Some(registers) = symbol.known_registers() {
        arguments
            .number("LDS_Block_Size", catalog.shared_bytes(kernel))
            .number("VGPR_Count", registers)
            .number("Accum_VGPR_Count", symbol.accumulator_registers)
            .number("SGPR_Count", symbol.scalar_registers);
    }
    if kernel.known_grid().contains(&None) {
        return;
    }
    arguments
        .number("workgroup_size", product(kernel.workgroup.map(u64::from)))
        .number("grid_size", product(kernel.grid))
        .number("workgroup_x", workgroup_x)
        .number("workgroup_y", workgroup_y)
        .number("workgroup_z", workgroup_z)
        .number("grid_x", grid_x)
        .number("grid_y", grid_y)
        .number("grid_z", grid_z)
        .optional_number("Scratch_Size", symbol.scratch_bytes);
}
