//! Captures with known contents, of sizes and shapes that no GPU at hand can give. They test readers, and
//! say nothing about recording.

use std::path::Path;

use record::capture::{self, Capture, Host, MarkerPage, Outcome, ProcessWriter, Run};
use record::*;

pub const PID: u32 = 4000;

/// A capture whose processes each have one GPU and one function. It is written one process at a time.
pub struct MadeUp {
    capture: Capture,
    process: Process,
    /// What every process announces: its kernels, its GPU and its function.
    facts: Vec<Fact>,
    writer: ProcessWriter,
    marker_page: Option<MarkerPage>,
}

impl MadeUp {
    /// Kernels are numbered from 0.
    pub fn new(
        folder: &Path,
        host: Host,
        rank: Option<Rank>,
        kernels: impl IntoIterator<Item = String>,
    ) -> Self {
        let path = folder.join("capture.gputrace");
        std::fs::create_dir_all(&path).unwrap();
        let environment =
            rank.iter().flat_map(|rank| [("RANK", rank.number), ("WORLD_SIZE", rank.of)]);
        let process = Process {
            pid: PID,
            host: host.name.clone(),
            command: vec!["app".into()],
            environment: environment
                .map(|(name, value)| (name.into(), value.to_string()))
                .collect(),
            ..Process::default()
        };
        let start = host.boot_time_ns.max(1);
        let mut capture = Capture::create(path, process.command.clone(), host).unwrap();
        capture.manifest.position.rank = rank;
        let request =
            Request { domains: [Domain::Kernel, Domain::RuntimeApi].into(), ..Request::default() };
        let outcome = Some(Outcome::Exited(0));
        capture
            .begin_run(Run {
                request,
                output: serde_json::json!({}),
                start,
                outcome,
                ..Run::default()
            })
            .unwrap();
        let function = Function {
            id: 0,
            name: "cudaLaunchKernel".into(),
            layer: Layer::Runtime,
            domain: "CUDA_RUNTIME_API".into(),
            family: "cuda_api".into(),
        };
        let symbols = (0..).zip(kernels).map(|(id, mangled_name)| {
            Fact::KernelSymbol(KernelSymbol { id, mangled_name, ..KernelSymbol::default() })
        });
        let uuid = "GPU-00000000-0000-0000-0000-000000000000".into();
        let device = Device { product: "made up".into(), uuid, ..Device::default() };
        let facts = Vec::from_iter(symbols.chain([Fact::Device(device), Fact::Function(function)]));
        let writer = begin_process(&capture, &process, &facts);
        Self { capture, process, facts, writer, marker_page: None }
    }

    /// Later records go to a new process, which has the next pid.
    pub fn next_process(&mut self) {
        self.process.pid += 1;
        self.marker_page = None;
        self.writer = begin_process(&self.capture, &self.process, &self.facts);
    }

    /// Without this, reports leave markers out.
    pub fn request_markers(&mut self) {
        self.capture.manifest.runs[0].request.domains.insert(Domain::Marker);
        self.capture.save().unwrap();
    }

    /// Writes a marker of the thread that makes the calls.
    pub fn write_marker(&mut self, time: u64, action: MarkerAction, text: &str) {
        let marker = Marker { action, domain: "", text, category: 0, payload: None };
        let event = MarkerEvent { time, thread: PID, range: 0, marker };
        self.writer.marker(&mut self.marker_page, &event).unwrap();
    }

    pub fn write(&self, records: &[Record]) {
        self.writer.records(records).unwrap();
    }

    pub fn compress(self) {
        drop(self.marker_page);
        let processes = capture::processes_of_run(&self.capture.run_path(0)).unwrap();
        processes.iter().for_each(|process| capture::compact_process(process).unwrap());
    }
}

fn begin_process(capture: &Capture, process: &Process, facts: &[Fact]) -> ProcessWriter {
    let writer = ProcessWriter::create(&capture.run_path(0), process.clone()).unwrap();
    facts.iter().for_each(|fact| writer.fact(fact).unwrap());
    writer
}

pub fn call(correlation: u64, span: Span) -> Record {
    Record {
        span,
        thread: PID,
        correlation,
        body: Body::Call(Call { layer: Layer::Runtime, function: 0, status: 0 }),
    }
}

pub fn kernel(correlation: u64, span: Span, symbol: u32, blocks: u64) -> Record {
    let (placement, grid, workgroup) = (Placement::default(), [256 * blocks, 1, 1], [256, 1, 1]);
    Record {
        span,
        thread: 0,
        correlation,
        body: Body::Kernel(Kernel { placement, symbol, grid, workgroup, dynamic_shared_bytes: 0 }),
    }
}

/// When every rank of [`job`] began, on the wall clock.
pub const JOB_START: u64 = 1_700_000_000_000_000_000;

/// `rank_N` folders, two ranks to a host, each host up for a different time. In each of ten steps of 1 ms a rank
/// computes for 300 µs and N ns, or the straggler for 800 µs, and then communicates until 900 µs are up.
pub fn job(folder: &Path, ranks: u64, straggler: u64) {
    for number in 0..ranks {
        let (node, rank) = (number / 2, Some(Rank { number, of: ranks }));
        let uptime = (1 + node * 7 % 11) * 1_000_000_000_000;
        let host = Host {
            name: format!("node{node}"),
            boot_time_ns: uptime,
            unix_time_ns: JOB_START,
            clock_error_ns: Some(1000 * (1 + node)),
            ..Host::default()
        };
        let kernels = ["_Z7computev", "ncclDevKernel_AllReduce"].map(String::from);
        let made = MadeUp::new(&folder.join(format!("rank_{number}")), host, rank, kernels);
        let computing = if number == straggler { 800_000 } else { 300_000 + number };
        let step = |step: u64| {
            let span = |start, end| Span {
                start: uptime + step * 1_000_000 + start,
                end: uptime + step * 1_000_000 + end,
            };
            let (first, second) = (2 * step + 1, 2 * step + 2);
            [
                call(first, span(1, 10)),
                call(second, span(20, 30)),
                kernel(first, span(100, 100 + computing), 0, 1),
                kernel(second, span(100 + computing, 900_100), 1, 1),
            ]
        };
        made.write(&(0..10).flat_map(step).collect::<Vec<_>>());
    }
}
