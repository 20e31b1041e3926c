//! The records of `results.json`. What is not known is null, and a field that does not apply is absent.
//!
//! They are written directly, since serde_json would escape every key of every record.

use model::{Attribute, Body, Kernel, Placement, Range};
use serde_json::json;
use timeline::{Catalog, Definitions, Event};

use super::kinds::KindNumbers;
use crate::{RECORD_BYTES, RunContext, payloads};

trait Value {
    fn write(self, out: &mut Vec<u8>);
}

/// Appends members to an object, each with a comma after it.
macro_rules! members {
    ($out:ident, $($key:ident: $value:expr),* $(,)?) => {{$(
        $out.extend_from_slice(concat!("\"", stringify!($key), "\":").as_bytes());
        $value.write($out);
        $out.push(b',');
    )*}};
}

macro_rules! object {
    ($($members:tt)*) => {
        Object(|out: &mut Vec<u8>| members!(out, $($members)*))
    };
}

/// Holds a function that writes at least one member.
struct Object<F>(F);

impl<F: FnOnce(&mut Vec<u8>)> Value for Object<F> {
    #[inline]
    fn write(self, out: &mut Vec<u8>) {
        out.push(b'{');
        self.0(out);
        out.pop();
        out.push(b'}');
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Value for $type {
            #[inline]
            fn write(self, out: &mut Vec<u8>) {
                crate::numbers::append_decimal(self as u64, out);
            }
        }
    )*};
}
integers!(u32, u64, usize);

impl<V: Value> Value for Option<V> {
    #[inline]
    fn write(self, out: &mut Vec<u8>) {
        match self {
            Some(value) => value.write(out),
            None => out.extend_from_slice(b"null"),
        }
    }
}

impl<V: Value> Value for Vec<V> {
    fn write(self, out: &mut Vec<u8>) {
        out.push(b'[');
        for (index, item) in self.into_iter().enumerate() {
            out.extend((index > 0).then_some(b','));
            item.write(out);
        }
        out.push(b']');
    }
}

/// A value that serde_json writes, such as a text or a fraction.
struct Plain<T>(T);

impl<T: serde::Serialize> Value for Plain<T> {
    fn write(self, out: &mut Vec<u8>) {
        serde_json::to_writer(out, &self.0).expect("writing to memory cannot fail");
    }
}

fn handle(id: u32) -> impl Value {
    Object(move |out: &mut Vec<u8>| members!(out, handle: id))
}

/// An agent's handle. Handles count from 1, since 0 means no agent. `None` is the CPU.
pub fn agent_handle(agent: impl Into<Option<u32>>) -> u32 {
    agent.into().unwrap_or(Catalog::CPU_AGENT) + 1
}

fn agent(agent: impl Into<Option<u32>>) -> impl Value {
    handle(agent_handle(agent))
}

pub fn pair(key: u64, value: &str, out: &mut Vec<u8>) {
    object!(key: key, value: Plain(value)).write(out);
}

pub fn trace(
    catalog: &Catalog,
    event: &Event,
    KindNumbers { kind, operation }: KindNumbers,
    stack_id: Option<usize>,
    out: &mut Vec<u8>,
) {
    let members = |out: &mut Vec<u8>| {
        members!(out, kind: kind, operation: operation, process_id: catalog.pid(event), thread_id: event.thread);
        timing(event, out);
        detail(catalog, event, out);
        if let Some(&Placement { stream, context, graph, .. }) = event.placement() {
            members!(out, stream_id: handle(stream), context_id: context);
            if let Some(node) = graph {
                members!(out, graph_exec_id: node.graph, graph_node_id: node.node);
            }
        }
        if let Some(stack_id) = stack_id {
            members!(out, stack_id: stack_id);
        }
        if !matches!(event.body, Body::Call(_))
            && let Some(attributes) = payloads::attributes(event.attributes())
        {
            members!(out, attributes: Plain(attributes));
        }
    };
    Object(members).write(out);
}

/// The members that are particular to the event's kind.
fn detail(catalog: &Catalog, event: &Event, out: &mut Vec<u8>) {
    match &event.body {
        Body::Call(call) => members!(out,
            args: Vec::from_iter(event.attributes().iter().map(argument)),
            retval: object!(uint64_t_retval: call.known_status()),
            stream_id: handle(event.linked_stream),
        ),
        Body::Range(range) | Body::Collective(range) => {
            range_detail(range, &catalog.process(event).definitions, out)
        }
        Body::Kernel(kernel) => dispatch_info(catalog, event, kernel, out),
        Body::GraphLaunch(launch) => {
            members!(out, agent_id: agent(launch.placement.device), graph_exec_id: launch.graph)
        }
        Body::Copy(copy) => members!(out,
            dst_agent_id: agent(copy.destination.device),
            src_agent_id: agent(copy.source.device),
            bytes: copy.known_bytes(),
            copies: event.copies(),
        ),
        Body::Memset(memset) => members!(out,
            agent_id: agent(memset.destination.device),
            bytes: memset.known_bytes(),
            value: memset.known_value(),
        ),
        // rocprofv3 gives a free no agent and no size. Our own `bytes` has the size.
        Body::Allocation(change) => {
            let allocates = change.operation.allocates();
            members!(out,
                agent_id: handle(if allocates { agent_handle(change.memory.device) } else { 0 }),
                address: Plain(format!("{:#018x}", change.address)),
                allocation_size: if allocates { change.bytes } else { 0 },
                stream_id: handle(0),
                bytes: change.bytes,
            );
        }
        Body::Scratch(change) => members!(out,
            agent_id: agent(change.owner.device),
            queue_id: handle(change.owner.queue),
            flags: change.flags,
            allocation_size: change.bytes,
            context_id: change.owner.context,
        ),
        Body::Context(change) => {
            members!(out, agent_id: agent(change.device), context_id: change.context)
        }
        body => members!(out, fields: Plain(payloads::declared_columns(body))),
    }
}

/// One of a call's arguments, which the event holds as attributes. Their types are not recorded.
fn argument(attribute: &Attribute) -> impl Value {
    Plain(
        json!({ "type": "", "name": attribute.name, "value": payloads::scalar(&attribute.value) }),
    )
}

fn range_detail(range: &Range, definitions: &Definitions, out: &mut Vec<u8>) {
    members!(out,
        domain: Plain(&*range.domain),
        category: range.category,
        payload: Plain(range.payload.map(payloads::number)),
        unfinished: Plain(range.unfinished),
    );
    if let Some(name) = definitions.category_name(range) {
        members!(out, category_name: Plain(name));
    }
    let fields = definitions.fields(range);
    if let Some(bytes) = fields.message_bytes {
        members!(out, bytes: bytes);
    }
    if let Some(object) = payloads::object(&fields) {
        members!(out, payload_fields: Plain(object));
    }
}

/// A kernel's counter values. A counter's id is its place in `names`, from 1.
pub fn counters(run: &RunContext, event: &Event, names: &[&str], out: &mut Vec<u8>) {
    let kernel = event.kernel().expect("only a kernel has counters");
    let records = run.counters.values(event).into_iter().filter_map(|(counter, value)| {
        let id = names.iter().position(|name| *name == counter.name)? as u32 + 1;
        Some(Object(
            move |out: &mut Vec<u8>| members!(out, counter_id: handle(id), value: Plain(value)),
        ))
    });
    let symbol = &run.catalog.kernel(kernel).symbol;
    let data = Object(|out: &mut Vec<u8>| {
        timing(event, out);
        dispatch_info(run.catalog, event, kernel, out);
    });
    let record = object!(
        process_id: run.catalog.pid(event),
        thread_id: event.thread,
        dispatch_data: data,
        records: Vec::from_iter(records),
        stream_id: handle(kernel.placement.stream),
        arch_vgpr_count: symbol.vector_registers,
        sgpr_count: symbol.scalar_registers,
        lds_block_size_v: symbol.static_shared_bytes,
    );
    record.write(out);
}

fn timing(event: &Event, out: &mut Vec<u8>) {
    // A renamed kernel finds its new name under its external id.
    let external = if event.new_name().is_some() { event.dispatch } else { 0 };
    members!(out,
        size: RECORD_BYTES,
        correlation_id: object!(internal: event.id, external: external, ancestor: event.ancestor),
        start_timestamp: event.times().map(|span| span.start),
        end_timestamp: event.times().map(|span| span.end),
    );
}

fn dispatch_info(catalog: &Catalog, event: &Event, kernel: &Kernel, out: &mut Vec<u8>) {
    let axes = |[x, y, z]: [Option<u64>; 3]| {
        Object(move |out: &mut Vec<u8>| members!(out, x: x, y: y, z: z))
    };
    let info = object!(
        size: RECORD_BYTES,
        agent_id: agent(kernel.placement.device),
        queue_id: handle(kernel.placement.queue),
        kernel_id: kernel.symbol + 1,
        dispatch_id: event.dispatch,
        private_segment_size: catalog.kernel(kernel).symbol.scratch_bytes,
        group_segment_size: catalog.shared_bytes(kernel),
        workgroup_size: axes(kernel.known_workgroup()),
        grid_size: axes(kernel.known_grid()),
    );
    members!(out, dispatch_info: info);
}
