//! What each event's slice says. Arguments have rocprofv3's names where it has them.

use analysis::CounterValue;
use model::{Body, Kernel, Range, Value};
use timeline::{Catalog, Definitions, Event};

use super::writer::Argument::{self, Fields, Float, Text, Unsigned};
use super::writer::Slice;
use crate::names::{kind_name, neutral_name};

/// A flow's id is its call's id, with the number of the link in the bits from here up.
const LINK_SHIFT: u32 = 40;

/// Makes slices, and holds the text that their arguments borrow.
pub struct SliceMaker {
    agent_labels: Vec<String>,
}

/// A slice's arguments. Their names live as long as the whole file's writer, and their values as long as the event.
struct Arguments<'name, 'value>(Vec<(&'name str, Argument<'value>)>);

impl<'name, 'value> Arguments<'name, 'value> {
    #[inline]
    fn add(&mut self, name: &'name str, value: Argument<'value>) -> &mut Self {
        self.0.push((name, value));
        self
    }

    #[inline]
    fn number(&mut self, name: &'name str, value: impl Into<u64>) -> &mut Self {
        self.add(name, Unsigned(value.into()))
    }

    #[inline]
    fn optional(&mut self, name: &'name str, value: Option<Argument<'value>>) -> &mut Self {
        self.0.extend(value.map(|value| (name, value)));
        self
    }

    #[inline]
    fn optional_number(&mut self, name: &'name str, value: Option<impl Into<u64>>) -> &mut Self {
        self.optional(name, value.map(|value| Unsigned(value.into())))
    }
}

impl SliceMaker {
    pub fn new(catalog: &Catalog) -> Self {
        let label = |agent| format!("Agent-{agent}");
        Self { agent_labels: (0..catalog.agents.len()).map(label).collect() }
    }

    pub fn slice<'name, 'value>(
        &'value self,
        catalog: &'value Catalog,
        event: &'value Event,
        counters: &[CounterValue<'name>],
    ) -> Slice<'name, 'value> {
        let mut arguments = Arguments(Vec::with_capacity(32));
        add_common(&mut arguments, catalog, event);
        self.add_own(&mut arguments, catalog, event);
        for &(counter, value) in counters {
            arguments.optional(&counter.name, value.map(Float));
        }
        if !event.attributes().is_empty() {
            let pairs = event.attributes().iter().map(|it| (it.name.clone(), it.value.clone()));
            arguments.add("attributes", Fields(pairs.collect()));
        }
        let flow = |link: u32| event.id | u64::from(link - 1) << LINK_SHIFT;
        Slice {
            category: neutral_name(catalog, catalog.category(event)),
            // A renamed kernel keeps its own name here, and has the new one as its `region`.
            name: match event.kernel() {
                Some(kernel) => catalog.kernel(kernel).names.demangled.as_str().into(),
                None => catalog.name(event, Default::default()),
            },
            arguments: arguments.0,
            flows_out: (1..=event.link_count).map(flow).collect(),
            flow_in: (event.link > 0).then(|| flow(event.link)),
        }
    }

    /// `None` is the CPU.
    fn agent(&self, agent: Option<u32>) -> Argument<'_> {
        Text(&self.agent_labels[agent.unwrap_or(Catalog::CPU_AGENT) as usize])
    }

    /// Adds the arguments that are particular to the event's kind.
    fn add_own<'value>(
        &'value self,
        arguments: &mut Arguments<'_, 'value>,
        catalog: &'value Catalog,
        event: &'value Event,
    ) {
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
                arguments.add("agent", self.agent(Some(kernel.placement.device)));
                arguments.add("agent_type", Text("GPU")).number("dispatch_id", event.dispatch);
                arguments.optional("region", event.new_name().map(|name| Text(name)));
            }
            Body::Copy(copy) => {
                let from_gpu = u64::from(copy.source.device.is_some());
                let to_gpu = u64::from(copy.destination.device.is_some());
                arguments.number("copy_bytes", copy.bytes);
                arguments.number("operation", 1 + 2 * from_gpu + to_gpu);
                arguments.add("src_agent", self.agent(copy.source.device));
                arguments.add("dst_agent", self.agent(copy.destination.device));
            }
            Body::GraphLaunch(launch) => _ = arguments.number("graph", launch.graph),
            Body::Memset(memset) => {
                arguments.number("bytes", memset.bytes).number("value", memset.value);
            }
            Body::Context(change) => _ = arguments.number("context", change.context),
            Body::Allocation(_) | Body::Scratch(_) => {}
            body => {
                for column in body.kind().declaration().columns {
                    arguments.optional(column.name, self.argument((column.read)(body)));
                }
            }
        }
    }

    fn argument<'value>(&'value self, value: Value<'value>) -> Option<Argument<'value>> {
        match value {
            Value::Integer(number) => number.map(Unsigned),
            Value::Number(number) => number.map(Argument::from),
            Value::Flag(flag) => Some(Unsigned(flag.into())),
            Value::Text(text) => text.map(Text),
            Value::Device(agent) => Some(self.agent(agent)),
            Value::Address(address) => Some(Unsigned(address)),
        }
    }
}

fn add_common<'value>(
    arguments: &mut Arguments<'_, 'value>,
    catalog: &'value Catalog,
    event: &Event,
) {
    if let Some(span) = event.times() {
        arguments.number("begin_ns", span.start).number("end_ns", span.end);
        arguments.number("delta_ns", span.end - span.start);
    }
    arguments.number("corr_id", event.id).number("tid", event.thread);
    arguments.add("kind", Text(kind_name(catalog, event)));
    if let Some(at) = event.placement() {
        arguments.number("stream_ID", at.stream).number("context", at.context);
        arguments.optional_number("queue", at.queue.checked_sub(1));
        if let Some(node) = at.graph {
            arguments.number("graph", node.graph).number("graph_node", node.node);
        }
    }
}

fn add_range<'value>(
    arguments: &mut Arguments<'_, 'value>,
    range: &'value Range,
    definitions: &'value Definitions,
) {
    arguments.number("operation", range.kind as u64).number("ancestor_id", 0u64);
    arguments.number("category", range.category);
    arguments.optional("domain", (!range.domain.is_empty()).then(|| Text(&range.domain)));
    arguments.optional("unfinished", range.unfinished.then_some(Unsigned(1)));
    arguments.optional("payload", range.payload.map(Argument::from));
    arguments.optional("category_name", definitions.category_name(range).map(Text));
    let fields = definitions.fields(range);
    arguments.optional_number("bytes", fields.message_bytes);
    if !fields.values.is_empty() {
        arguments.add("payload_fields", Fields(fields.values.into()));
    }
}

fn add_kernel(arguments: &mut Arguments, catalog: &Catalog, kernel: &Kernel) {
    let symbol = &catalog.kernel(kernel).symbol;
    let product = |sizes: [u64; 3]| sizes.into_iter().fold(1, u64::saturating_mul);
    let [workgroup_x, workgroup_y, workgroup_z] = kernel.workgroup;
    let [grid_x, grid_y, grid_z] = kernel.grid;
    arguments
        .number("kernel_id", u64::from(kernel.symbol) + 1)
        .number("LDS_Block_Size", catalog.shared_bytes(kernel))
        .number("VGPR_Count", symbol.vector_registers)
        .number("Accum_VGPR_Count", symbol.accumulator_registers)
        .number("SGPR_Count", symbol.scalar_registers)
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
