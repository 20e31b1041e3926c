//! One process's facts and records as lines of text, in its own numbering.

use std::collections::HashMap;
use std::fmt::Write;

use filter::{CallFilter, KernelNames, Selector};
use record::capture::{News, Run};
use record::{
    Body, Device, Domain, Fact, Layer, Marker, MarkerAction, MemoryOperation, NameStyle, Placement,
    Record, Span, Windows,
};

use crate::display::printable;

pub struct Narrator<'a> {
    run: &'a Run,
    style: NameStyle,
    windows: Windows,
    calls: CallFilter,
    selector: Selector,
    pid: u32,
    began: u64,
    /// Only those that are shown.
    functions: HashMap<u32, String>,
    kernels: HashMap<u32, KernelNames>,
    /// By thread and domain, each open push's text and time.
    pushes: HashMap<(u32, String), Vec<(String, u64)>>,
    /// The same of start/end ranges, by id.
    started: HashMap<u64, (String, u64)>,
}

impl<'a> Narrator<'a> {
    pub fn new(run: &'a Run, style: NameStyle) -> Self {
        let (request, (functions, kernels, pushes)) = (&run.request, Default::default());
        let (windows, calls, selector) = (
            Windows::new(&request.collection),
            CallFilter::new(&request.scope),
            Selector::new(&request.filter),
        );
        Self {
            run,
            style,
            windows,
            calls,
            selector,
            pid: 0,
            began: run.start,
            functions,
            kernels,
            pushes,
            started: HashMap::new(),
        }
    }

    pub fn tell(&mut self, news: News) -> String {
        match news {
            News::Fact(fact) => self.learn(fact).unwrap_or_default(),
            News::Records(records) => {
                records.into_iter().filter_map(|record| self.describe(record)).collect()
            }
        }
    }

    fn learn(&mut self, fact: Fact) -> Option<String> {
        self.windows.learn(&fact);
        match fact {
            Fact::Process(process) => (self.pid, self.began) = (process.pid, process.time),
            Fact::Function(function)
                if self.traces(Domain::of_layer(function.layer))
                    && self.calls.takes(&function.name) =>
            {
                self.functions.insert(function.id, function.name);
            }
            Fact::KernelSymbol(symbol) => {
                _ = self.kernels.insert(symbol.id, KernelNames::new(&symbol.mangled_name))
            }
            Fact::Device(device) => {
                return Some(self.line(
                    Span::instant(self.began),
                    "DEVICE",
                    &device.product,
                    &device_fields(&device),
                ));
            }
            _ => {}
        }
        None
    }

    fn traces(&self, domain: Domain) -> bool {
        self.run.request.domains.contains(&domain)
    }

    fn describe(&mut self, Record { span, thread, correlation, body }: Record) -> Option<String> {
        let on_gpu = |at: &Placement| {
            format!(
                "device={} context={} stream={} correlation={correlation}",
                at.device, at.context, at.stream
            )
        };
        let action =
            |operation: MemoryOperation| if operation.allocates() { "allocate" } else { "free" };
        let (kind, name, fields) = match &body {
            Body::Call(call) if self.windows.cover(span.start) => {
                let kind =
                    if call.layer.main() == Layer::Runtime { "RUNTIME_API" } else { "DRIVER_API" };
                (
                    kind,
                    self.functions.get(&call.function)?.as_str(),
                    format!(
                        "thread={thread} correlation={correlation}{}",
                        call.known_status()
                            .map_or_else(String::new, |status| format!(" status={status}"))
                    ),
                )
            }
            Body::Kernel(kernel) => {
                let names = self.kernels.get(&kernel.symbol)?;
                self.selector
                    .may_take(kernel.symbol, names, kernel.placement.device)
                    .then_some(())?;
                let [x, y, z] = std::array::from_fn(|axis| {
                    kernel.grid[axis] / u64::from(kernel.workgroup[axis]).max(1)
                });
                let [width, height, depth] = kernel.workgroup;
                (
                    "KERNEL",
                    names.styled(self.style),
                    format!(
                        "{} blocks={x},{y},{z} block={width},{height},{depth}",
                        on_gpu(&kernel.placement)
                    ),
                )
            }
            Body::Graph(launch) => {
                ("GRAPH", "launch", format!("{} graph={}", on_gpu(&launch.placement), launch.graph))
            }
            Body::Copy(copy) if self.traces(Domain::Copy) => (
                "MEMCPY",
                timeline::direction(copy).trim_start_matches("MEMORY_COPY_"),
                format!("{} bytes={}", on_gpu(&copy.placement), copy.bytes),
            ),
            Body::Fill(fill) if self.traces(Domain::Copy) => (
                "MEMSET",
                "memset",
                format!("{} bytes={} value={}", on_gpu(&fill.placement), fill.bytes, fill.value),
            ),
            Body::Allocation(change) => {
                let device =
                    change.memory.device.map_or("host".into(), |device| device.to_string());
                (
                    "MEMORY",
                    action(change.operation),
                    format!(
                        "device={device} correlation={correlation} bytes={} address={:#x}",
                        change.bytes, change.address
                    ),
                )
            }
            Body::Scratch(change) => (
                "SCRATCH",
                action(change.operation),
                format!(
                    "device={} context={} correlation={correlation} bytes={}",
                    change.device, change.context, change.bytes
                ),
            ),
            Body::QueueScratch(change) => {
                ("SCRATCH", action(change.operation), on_gpu(&change.placement))
            }
            Body::Context(change) => (
                "CONTEXT",
                if change.created { "create" } else { "destroy" },
                format!("device={} context={} thread={thread}", change.device, change.context),
            ),
            Body::Marker(marker) => {
                return self.describe_marker(span.start, thread, correlation, marker);
            }
            _ => return None,
        };
        Some(self.line(span, kind, name, &fields))
    }

    fn describe_marker(
        &mut self,
        time: u64,
        thread: u32,
        range: u64,
        marker: &Marker,
    ) -> Option<String> {
        let is_collective =
            marker.domain == Marker::COLLECTIVE_DOMAIN && self.traces(Domain::Collective);
        (self.traces(Domain::Marker) || is_collective).then_some(())?;
        let (stack, mut popped) =
            (self.pushes.entry((thread, marker.domain.clone())).or_default(), None);
        match marker.action {
            MarkerAction::Push => stack.push((marker.text.clone(), time)),
            MarkerAction::Pop => popped = stack.pop(),
            MarkerAction::Start => _ = self.started.insert(range, (marker.text.clone(), time)),
            MarkerAction::End => popped = self.started.remove(&range),
            MarkerAction::Mark => {}
        }
        let mut fields =
            format!("action={} thread={thread}", format!("{:?}", marker.action).to_lowercase());
        if range != 0 {
            fields += &format!(" range={range}");
        }
        if !marker.domain.is_empty() {
            fields += &format!(" domain={}", quoted(&marker.domain));
        }
        let (name, start) =
            popped.as_ref().map_or((&marker.text, time), |(text, start)| (text, *start));
        self.windows
            .cover(start)
            .then(|| self.line(Span { start, end: time }, "MARKER", name, &fields))
    }

    fn line(&self, span: Span, kind: &str, name: &str, fields: &str) -> String {
        let start = span.duration().map_or("-".into(), |_| {
            format!("{:.6}ms", span.start.saturating_sub(self.run.start) as f64 / 1e6)
        });
        let mut line = format!("{start:>16} {kind:<11} {} pid={} {fields}", quoted(name), self.pid);
        if let Some(duration) = span.duration().filter(|&duration| duration > 0) {
            let _ = write!(line, " duration={:.3}us", duration as f64 / 1e3);
        }
        line + "\n"
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(&text.replace('\\', "\\\\").replace('"', "\\\"")))
}

fn device_fields(device: &Device) -> String {
    let Device { ordinal, capability: [major, minor], compute_units, .. } = device;
    format!(
        "device={ordinal} capability={major}.{minor} memory={}MiB bandwidth={}GB/s multiprocessors={compute_units} clock={}MHz",
        device.memory_bytes >> 20,
        device.memory_bytes_per_second / 1_000_000_000,
        device.clock_khz / 1000
    )
}
