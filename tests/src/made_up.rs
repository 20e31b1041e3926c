//! Captures with known contents, of sizes and shapes that no GPU at hand can give. They test readers, and
//! say nothing about recording.

use std::path::Path;

use capture::{Capture, Damage, Host, MarkerPage, Outcome, PageItem, ProcessWriter, Run};
use model::*;
use timeline::{RecordedRun, Source, View};

pub const PID: u32 = 4000;

/// A capture whose processes each have one GPU and one function. It is written one process at a time.
pub struct MadeUp {
    capture: Capture,
    process: Process,
    /// What every process announces: its kernels, its GPU and its function.
    metadata: Vec<Metadata>,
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
            Metadata::KernelSymbol(KernelSymbol { id, mangled_name, ..KernelSymbol::default() })
        });
        let uuid = "GPU-00000000-0000-0000-0000-000000000000".into();
        let device = Device { product: "made up".into(), uuid, ..Device::default() };
        let metadata =
            Vec::from_iter(symbols.chain([Metadata::Device(device), Metadata::Function(function)]));
        let writer = begin_process(&capture, &process, &metadata);
        Self { capture, process, metadata, writer, marker_page: None }
    }

    /// Makes the present process begin a new segment sooner than a real one does.
    pub fn with_segment_bytes(self, bytes: u64) -> Self {
        Self { writer: self.writer.with_segment_bytes(bytes), ..self }
    }

    /// Later records go to a new process, which has the next pid.
    pub fn next_process(&mut self) {
        self.process.pid += 1;
        self.marker_page = None;
        self.writer = begin_process(&self.capture, &self.process, &self.metadata);
    }

    /// Without this, reports leave markers out.
    pub fn request_markers(&mut self) {
        self.capture.manifest.runs[0].request.domains.insert(Domain::Marker);
        self.capture.save().unwrap();
    }

    /// Writes a marker of the thread that makes the calls.
    pub fn write_marker(&mut self, time: u64, action: MarkerAction, text: &str) {
        self.write_range_marker(time, action, 0, text);
    }

    /// As [`Self::write_marker`], with the id of a start/end range.
    pub fn write_range_marker(&mut self, time: u64, action: MarkerAction, range: u64, text: &str) {
        let marker = Marker { action, domain: "", text, category: 0, payload: None };
        let event = MarkerEvent { time, thread: PID, range, marker };
        if !self.marker_page.as_mut().is_some_and(|page| event.append_to(page)) {
            event.append_to_new_page(&self.writer, &mut self.marker_page).unwrap();
        }
    }

    pub fn write(&self, records: &[Record]) {
        self.writer.records(records).unwrap();
    }

    /// Leaves the capture as a run would: sealed, and with bookmarks.
    pub fn seal(self) -> Capture {
        drop(self.marker_page);
        let mut capture = self.capture;
        for process in capture.processes(0, &mut Damage::default()).unwrap() {
            let seal = process.seal(|error| panic!("{error}")).unwrap();
            capture.manifest.runs[0].seals.insert(process.name(), seal);
        }
        let source = Source::single(&capture);
        let run = RecordedRun::open(&source, 0).unwrap();
        let view = View { makes_bookmarks: true, ..View::default() };
        let processes = Vec::from_iter(run.processes(&view).map(|(number, _)| number));
        let mut timeline = run.timeline(&processes, &view, capture.path(), &|_, _, _| {}).unwrap();
        while timeline.next_batch().is_some() {}
        for (process, content) in timeline.finish().unwrap().1.bookmarks {
            capture.attach_blob(0, &process, timeline::BOOKMARKS_BLOB, &content).unwrap();
        }
        capture.save().unwrap();
        capture
    }
}

fn begin_process(capture: &Capture, process: &Process, metadata: &[Metadata]) -> ProcessWriter {
    let writer = ProcessWriter::create(&capture.run_path(0), process.clone()).unwrap();
    metadata.iter().for_each(|entry| writer.metadata(entry).unwrap());
    writer
}

pub fn call(correlation: u64, span: Span) -> Record {
    let call = Call { layer: Layer::Runtime, function: 0, status: 0 };
    Record::new(span, PID, correlation, Body::Call(call))
}

pub fn kernel(correlation: u64, span: Span, symbol: u32, blocks: u64) -> Record {
    let kernel = Kernel {
        placement: Placement::default(),
        symbol,
        grid: [256 * blocks, 1, 1],
        workgroup: [256, 1, 1],
        dynamic_shared_bytes: 0,
    };
    Record::new(span, 0, correlation, Body::Kernel(kernel))
}

/// When every rank of [`job`] began, on the wall clock.
pub const JOB_START: u64 = 1_700_000_000_000_000_000;

/// Writes a job's captures into folders named `rank_N`. Each host has two ranks, and has been up for a different time.
/// In each of ten steps of 1 ms, rank N computes for 300 µs plus N ns, or for 800 µs if it is the straggler. It then
/// communicates until 900 µs are up.
pub fn job(folder: &Path, ranks: u64, straggler: u64) {
    for number in 0..ranks {
        let node = number / 2;
        let rank = Some(Rank { number, of: ranks });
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
            let first = 2 * step + 1;
            let second = 2 * step + 2;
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
