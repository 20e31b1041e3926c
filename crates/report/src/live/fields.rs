//! What a live line says about each kind of record.
//!
//! The lines whose form has been released are spelled out here. Any other kind's line is derived from its declaration.

use analysis::words::printable;
use model::{Body, Device, Layer, MemoryOperation, Placement, Record, Value};

/// The word in a line's second column.
pub fn label(body: &Body) -> String {
    match body {
        Body::Call(call) if call.layer.main() == Layer::Runtime => "RUNTIME_API".into(),
        Body::Call(_) => "DRIVER_API".into(),
        Body::GraphLaunch(_) => "GRAPH".into(),
        Body::Copy(_) => "MEMCPY".into(),
        Body::Memset(_) => "MEMSET".into(),
        Body::Allocation(_) => "MEMORY".into(),
        Body::Scratch(_) => "SCRATCH".into(),
        body => body.kind().declaration().name.to_uppercase(),
    }
}

/// What a line calls a record, if that is shorter than the name in the trace files.
pub fn short_name(body: &Body) -> Option<&'static str> {
    let action = |it: MemoryOperation| if it.allocates() { "allocate" } else { "free" };
    match body {
        Body::GraphLaunch(_) => Some("launch"),
        Body::Copy(_) => Some(body.operation()),
        Body::Memset(_) => Some("memset"),
        Body::Allocation(change) => Some(action(change.operation)),
        Body::Scratch(change) => Some(action(change.operation)),
        Body::Context(change) => Some(if change.created { "create" } else { "destroy" }),
        _ => None,
    }
}

/// The `key=value` pairs that follow the pid.
pub fn of_record(record: &Record) -> String {
    let Record { thread, correlation, body, .. } = record;
    let on_gpu = |Placement { device, context, stream, .. }: &Placement| {
        format!("device={device} context={context} stream={stream} correlation={correlation}")
    };
    let origin = match body.placement() {
        Some(placement) => on_gpu(placement),
        None => format!("thread={thread} correlation={correlation}"),
    };
    match body {
        Body::Kernel(kernel) => {
            let blocks = |axis: usize| kernel.grid[axis] / u64::from(kernel.workgroup[axis]).max(1);
            let [x, y, z] = [0, 1, 2].map(blocks);
            let [width, height, depth] = kernel.workgroup;
            format!("{origin} blocks={x},{y},{z} block={width},{height},{depth}")
        }
        Body::Copy(_) => origin + &declared(body, |name| name == "bytes"),
        Body::Memset(_) => origin + &declared(body, |name| ["bytes", "value"].contains(&name)),
        Body::Allocation(change) => format!(
            "device={} correlation={correlation} bytes={} address={:#x}",
            device_or_host(change.memory.device),
            change.bytes,
            change.address
        ),
        Body::Scratch(change) if change.per_queue => on_gpu(&change.owner),
        Body::Scratch(change) => format!(
            "device={} context={} correlation={correlation}{}",
            change.owner.device,
            change.owner.context,
            declared(body, |name| name == "bytes")
        ),
        Body::Context(change) => {
            format!("device={} context={} thread={thread}", change.device, change.context)
        }
        _ => origin + &declared(body, |_| true),
    }
}

/// The declared columns that are `wanted` and have values, each after a space.
fn declared(body: &Body, wanted: impl Fn(&str) -> bool) -> String {
    let columns = body.kind().declaration().columns.iter().filter(|column| wanted(column.name));
    let pairs = columns.filter_map(|column| {
        let value = match (column.read)(body) {
            Value::Integer(number) => number?.to_string(),
            Value::Number(number) => number?.to_f64().to_string(),
            Value::Flag(flag) => flag.to_string(),
            Value::Text(text) => quoted(text?),
            Value::Device(device) => device_or_host(device),
            Value::Address(address) => format!("{address:#x}"),
        };
        Some(format!(" {}={value}", column.name))
    });
    pairs.collect()
}

fn device_or_host(device: Option<u32>) -> String {
    device.map_or("host".into(), |device| device.to_string())
}

pub fn of_device(device: &Device) -> String {
    let Device { ordinal, capability: [major, minor], compute_units, .. } = device;
    format!(
        "device={ordinal} capability={major}.{minor} memory={}MiB bandwidth={}GB/s \
         multiprocessors={compute_units} clock={}MHz",
        device.memory_bytes >> 20,
        device.memory_bytes_per_second / 1_000_000_000,
        device.clock_khz / 1000
    )
}

pub fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(&text.replace('\\', "\\\\").replace('"', "\\\"")))
}

#[cfg(test)]
mod tests {
    use model::{Call, Span};

    use super::*;

    #[test]
    fn a_derived_line_has_the_declared_columns_that_are_known() {
        let line = |status| {
            let call = Call { layer: Layer::Driver, function: 1, status };
            of_record(&Record::new(Span::instant(1), 7, 9, Body::Call(call)))
        };
        assert_eq!(line(2), "thread=7 correlation=9 status=2");
        assert_eq!(line(Call::NO_STATUS), "thread=7 correlation=9");
    }
}
