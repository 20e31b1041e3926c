//! The records of `results.json`. What is not known is null, and a field that does not apply is absent.
//!
//! They are written directly, since serde_json would escape every key of every record.

use record::Placement;
use timeline::{Catalog, Dispatch, Event, Graph, What};

use crate::{RECORD_BYTES, Run, payloads};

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

/// Text, fractions and the like are left to serde_json.
struct Plain<T>(T);

impl<T: serde::Serialize> Value for Plain<T> {
    fn write(self, out: &mut Vec<u8>) {
        serde_json::to_writer(out, &self.0).expect("writing to memory cannot fail");
    }
}

fn handle(id: u32) -> impl Value {
    Object(move |out: &mut Vec<u8>| members!(out, handle: id))
}

/// From 1, since 0 means no agent. `None` is the CPU.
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
    (kind, operation): (usize, usize),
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
    };
    Object(members).write(out);
}

fn detail(catalog: &Catalog, event: &Event, out: &mut Vec<u8>) {
    match &event.what {
        What::Call(call) => members!(out,
            args: Vec::<u32>::new(), retval: object!(uint64_t_retval: call.status), stream_id: handle(call.stream),
        ),
        What::Marker(marker) => {
            let payload = marker.payload.map(payloads::number);
            members!(out,
                domain: Plain(&marker.domain), category: marker.category, payload: Plain(payload),
                unfinished: Plain(marker.unfinished),
            );
            let definitions = catalog.definitions(event);
            let fields = definitions.fields(marker);
            if let Some(name) = definitions.category_name(marker) {
                members!(out, category_name: Plain(name));
            }
            if let Some(bytes) = fields.message_bytes {
                members!(out, bytes: bytes);
            }
            if let Some(object) = payloads::object(&fields) {
                members!(out, payload_fields: Plain(object));
            }
        }
        What::Kernel(dispatch) => dispatch_info(catalog, dispatch, out),
        What::Graph(Graph { launch, .. }) => {
            members!(out, agent_id: agent(launch.placement.device), graph_exec_id: launch.graph)
        }
        What::Copy(copy, batch) => members!(out,
            dst_agent_id: agent(copy.destination.device), src_agent_id: agent(copy.source.device), bytes: copy.bytes,
            copies: batch.copies,
        ),
        What::Fill(fill) => {
            members!(out, agent_id: agent(fill.destination.device), bytes: fill.bytes, value: fill.value)
        }
        What::Allocation(change) => {
            let (agent, size) = if change.operation.allocates() {
                (agent_handle(change.memory.device), change.bytes)
            } else {
                (0, 0)
            };
            members!(out,
                agent_id: handle(agent), address: Plain(format!("{:#018x}", change.address)), allocation_size: size,
                stream_id: handle(0), bytes: change.bytes,
            );
        }
        What::Scratch(change) => members!(out,
            agent_id: agent(change.device), queue_id: handle(change.queue), flags: change.flags, allocation_size: change.bytes,
            context_id: change.context,
        ),
        What::Context(change) => {
            members!(out, agent_id: agent(change.device), context_id: change.context)
        }
    }
}

/// A counter's id is its place in `names`, from 1.
pub fn counters(run: Run, event: &Event, dispatch: &Dispatch, names: &[&str], out: &mut Vec<u8>) {
    let records = run.counters.values(dispatch).into_iter().filter_map(|(counter, value)| {
        let id = names.iter().position(|name| *name == counter.name)? as u32 + 1;
        Some(Object(
            move |out: &mut Vec<u8>| members!(out, counter_id: handle(id), value: Plain(value)),
        ))
    });
    let symbol = &run.catalog.kernel(dispatch).symbol;
    let data = Object(|out: &mut Vec<u8>| {
        timing(event, out);
        dispatch_info(run.catalog, dispatch, out);
    });
    let record = object!(
        process_id: run.catalog.pid(event), thread_id: event.thread, dispatch_data: data,
        records: Vec::from_iter(records), stream_id: handle(dispatch.kernel.placement.stream),
        arch_vgpr_count: symbol.vector_registers, sgpr_count: symbol.scalar_registers,
        lds_block_size_v: symbol.static_shared_bytes,
    );
    record.write(out);
}

fn timing(event: &Event, out: &mut Vec<u8>) {
    let (external, ancestor) = match &event.what {
        What::Kernel(Dispatch { renamed: Some(_), number, .. }) => (*number, 0),
        What::Call(call) => (0, call.ancestor),
        _ => (0, 0),
    };
    members!(out,
        size: RECORD_BYTES, correlation_id: object!(internal: event.id, external: external, ancestor: ancestor),
        start_timestamp: event.times().map(|span| span.start), end_timestamp: event.times().map(|span| span.end),
    );
}

fn dispatch_info(catalog: &Catalog, dispatch: &Dispatch, out: &mut Vec<u8>) {
    let axes =
        |[x, y, z]: [u64; 3]| Object(move |out: &mut Vec<u8>| members!(out, x: x, y: y, z: z));
    let kernel = &dispatch.kernel;
    let info = object!(
        size: RECORD_BYTES, agent_id: agent(kernel.placement.device), queue_id: handle(kernel.placement.queue),
        kernel_id: kernel.symbol + 1, dispatch_id: dispatch.number,
        private_segment_size: catalog.kernel(dispatch).symbol.scratch_bytes,
        group_segment_size: catalog.shared_bytes(dispatch),
        workgroup_size: axes(kernel.workgroup.map(u64::from)), grid_size: axes(kernel.grid),
    );
    members!(out, dispatch_info: info);
}
