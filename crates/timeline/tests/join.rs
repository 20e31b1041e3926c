//! Joining and ordering, whatever the order in which records arrive.

use std::sync::Arc;

use capture::{Capture, Host, PageItem, ProcessWriter, Run};
use gputrace_timeline::{Alignment, Catalog, Error, Event, RecordedRun, Source, Tally, View};
use model::*;
use proptest::prelude::*;

fn call(layer: Layer, correlation: u64, thread: u32, start: u64) -> Record {
    let call = Call { layer, function: 1, status: 0 };
    Record::new(Span { start, end: start + 5 }, thread, correlation, Body::Call(call))
}

fn kernel(correlation: u64, span: Span) -> Record {
    let kernel = Kernel {
        placement: Placement::default(),
        symbol: 2,
        grid: [1; 3],
        workgroup: [1; 3],
        dynamic_shared_bytes: 0,
    };
    Record::new(span, 0, correlation, Body::Kernel(kernel))
}

/// A timeline that has been read to its end.
struct Timeline {
    catalog: Arc<Catalog>,
    events: Vec<Event>,
    tally: Tally,
}

/// The timeline of a capture with these records in each process.
fn timeline(processes: &[Vec<Record>]) -> Timeline {
    filtered(processes, &KernelFilter::default())
}

fn filtered(processes: &[Vec<Record>], filter: &KernelFilter) -> Timeline {
    let folder = tempfile::tempdir().unwrap();
    let mut capture = Capture::create(folder.path().into(), Vec::new(), Host::default()).unwrap();
    let request = Request {
        domains: [Domain::Kernel, Domain::RuntimeApi, Domain::DriverApi, Domain::Marker].into(),
        counters: Some(CounterRequest { groups: Vec::new(), interval: 1 }),
        ..Request::default()
    };
    capture.begin_run(Run { request, ..Run::default() }).unwrap();
    for (pid, records) in (1..).zip(processes) {
        let writer = ProcessWriter::create(
            &capture.run_path(0),
            Process { pid, time: pid.into(), ..Process::default() },
        )
        .unwrap();
        let function = Function {
            id: 1,
            name: "launch".into(),
            layer: Layer::Runtime,
            domain: "API".into(),
            family: "api".into(),
        };
        let symbol = KernelSymbol { id: 2, mangled_name: "k".into(), ..KernelSymbol::default() };
        for entry in [
            Metadata::Device(Device::default()),
            Metadata::Function(function),
            Metadata::KernelSymbol(symbol),
            Metadata::CounterSet(CounterSet {
                id: 3,
                chip: String::new(),
                group: 0,
                counters: Vec::new(),
            }),
        ] {
            writer.metadata(&entry).unwrap();
        }
        let is_marker = |record: &Record| matches!(record.body, Body::Marker(_) | Body::Range(_));
        let (markers, records): (Vec<_>, Vec<_>) = records.iter().cloned().partition(is_marker);
        let mut page = None;
        for marker in markers {
            if !page.as_mut().is_some_and(|page| marker.append_to(page)) {
                marker.append_to_new_page(&writer, &mut page).unwrap();
            }
        }
        records.chunks(7).for_each(|chunk| writer.records(chunk).unwrap());
    }
    let source = Source::single(&capture);
    let view = View { filter: filter.clone(), ..View::default() };
    let numbers = Vec::from_iter(0..processes.len());
    let run = RecordedRun::open(&source, 0).unwrap();
    let mut timeline = run.timeline(&numbers, &view, folder.path(), &|_, _, _| {}).unwrap();
    let events = std::iter::from_fn(|| timeline.next_batch()).flatten().collect();
    let catalog = Arc::clone(&timeline.catalog);
    Timeline { catalog, events, tally: timeline.finish().unwrap().1.tally }
}

/// Launch `n` is made by thread `n` at time `100n`, and runs `n % 3` kernels, the later ones sooner.
fn launches() -> Vec<Record> {
    let kernels = |n: u64| {
        (0..n % 3)
            .map(move |node| kernel(n, Span { start: 90_000 - 10 * n + node, end: 90_000 + n }))
    };
    (1..=40).flat_map(|n| kernels(n).chain([call(Layer::Runtime, n, n as u32, 100 * n)])).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 32, ..Default::default() })]

    #[test]
    fn work_finds_its_call_at_any_lateness(first in Just(launches()).prop_shuffle(), second in Just(launches()).prop_shuffle()) {
        let events = timeline(&[first, second]).events;
        prop_assert_eq!(events.len(), 2 * launches().len());
        prop_assert!(events.is_sorted_by_key(|event| event.span.start));
        for event in events {
            let launch = if event.kernel().is_some() { event.span.end - 90_000 } else { event.span.start / 100 };
            prop_assert_eq!((event.thread, event.id), (launch as u32, launch + 40 * u64::from(event.process)));
        }
    }
}

#[test]
fn a_nested_call_gets_its_own_id_and_an_ancestor() {
    let records = vec![
        call(Layer::Driver, 9, 7, 11),
        kernel(9, Span { start: 30, end: 40 }),
        call(Layer::Runtime, 9, 7, 10),
    ];
    let ids = |event: &Event| (event.id, event.ancestor);
    assert_eq!(
        timeline(&[records]).events.iter().map(ids).collect::<Vec<_>>(),
        [(1, 0), (2, 1), (1, 0)]
    );
}

#[test]
fn untimed_work_is_counted_and_stands_at_its_call() {
    let timeline = timeline(&[vec![
        call(Layer::Runtime, 1, 7, 10),
        call(Layer::Runtime, 2, 7, 20),
        call(Layer::Runtime, 3, 7, 30),
        kernel(2, Span::UNTIMED),
    ]]);
    assert_eq!(timeline.tally.untimed, 1);
    assert_eq!(
        timeline.events.iter().map(Event::duration).collect::<Vec<_>>(),
        [Some(5), Some(5), None, Some(5)]
    );
}

fn kernels(timeline: Timeline) -> Vec<Event> {
    timeline.events.into_iter().filter(|event| event.kernel().is_some()).collect()
}

/// A launch on thread 7 at `time`, of a kernel with `grid` threads.
fn launch(correlation: u64, time: u64, grid: u64) -> [Record; 2] {
    let mut work = kernel(correlation, Span { start: time + 1000, end: time + 1001 });
    if let Body::Kernel(kernel) = &mut work.body {
        kernel.grid[0] = grid;
    }
    [call(Layer::Runtime, correlation, 7, time), work]
}

#[test]
fn a_graphs_values_go_to_its_kernels_in_the_order_they_ran() {
    let node = |order| {
        let mut record = kernel(1, Span::UNTIMED);
        if let Body::Kernel(kernel) = &mut record.body {
            kernel.placement.graph = Some(GraphNode { graph: 1, node: 100 - order, order });
        }
        record
    };
    let sample = |position: u32| {
        let body = Body::Counters(CounterValues {
            set: 3,
            position: Some(position),
            values: vec![position.into()],
        });
        Record::new(Span::UNTIMED, 0, 1, body)
    };
    let timeline = timeline(&[vec![
        node(30),
        sample(2),
        node(10),
        sample(0),
        sample(3),
        node(20),
        sample(1),
        call(Layer::Runtime, 1, 7, 10),
    ]]);
    assert_eq!(timeline.tally.stray_counter_values, 1);
    let pair = |event: Event| {
        (event.placement().unwrap().graph.unwrap().order, event.counters().unwrap().values[0])
    };
    assert_eq!(
        kernels(timeline).into_iter().map(pair).collect::<Vec<_>>(),
        [(10, 0.0), (20, 1.0), (30, 2.0)]
    );
}

#[test]
fn a_replayed_graph_shows_each_node_once_and_none_of_the_profilers_kernels() {
    let run = |order, node: Option<u64>| {
        let mut record = kernel(1, Span::instant(order));
        if let Body::Kernel(kernel) = &mut record.body {
            kernel.placement.graph = node.map(|node| GraphNode { graph: 1, node, order });
        }
        record
    };
    let sample = |position: u32| {
        let values =
            CounterValues { set: 3, position: Some(position), values: vec![position.into()] };
        Record::new(Span::UNTIMED, 0, 1, Body::Counters(values))
    };
    let runs = (20..)
        .zip([Some(7), None, Some(7), Some(8), None, Some(8)])
        .map(|(order, node)| run(order, node));
    let records = runs.chain([call(Layer::Runtime, 1, 7, 10), sample(0), sample(1)]).collect();
    let pair = |event: Event| {
        (event.placement().unwrap().graph.unwrap().node, event.counters().unwrap().values[0])
    };
    assert_eq!(
        kernels(timeline(&[records])).into_iter().map(pair).collect::<Vec<_>>(),
        [(7, 0.0), (8, 1.0)]
    );
}

#[test]
fn a_marker_filter_goes_by_the_time_of_the_launch() {
    let marker = |action, time, thread, text| {
        MarkerEvent {
            time,
            thread,
            range: 1,
            marker: Marker { action, domain: "", text, category: 0, payload: None },
        }
        .to_record()
    };
    let markers = [
        marker(MarkerAction::Push, 15, 7, "wanted"),
        marker(MarkerAction::Pop, 25, 7, ""),
        marker(MarkerAction::Push, 26, 8, "wanted, on another thread"),
        marker(MarkerAction::Start, 35, 8, "wanted, by the whole process"),
        marker(MarkerAction::End, 45, 9, ""),
    ];
    let records = (1..=5).flat_map(|n| launch(n, 10 * n, n)).chain(markers).collect();
    let timeline = filtered(
        &[records],
        &KernelFilter { marker: Some("^wanted".into()), ..KernelFilter::default() },
    );
    assert_eq!(kernels(timeline).iter().map(|event| event.dispatch).collect::<Vec<_>>(), [2, 4]);
}

#[test]
fn runs_line_up_by_shape_and_occurrence() {
    let mut alignment = Alignment::new(&std::env::temp_dir());
    for (run, grids) in [&[8, 16, 8, 8][..], &[8, 8, 32, 16]].into_iter().enumerate() {
        let Timeline { catalog, events, .. } =
            timeline(&[(1..).zip(grids).flat_map(|(n, &grid)| launch(n, 10 * n, grid)).collect()]);
        alignment.begin_run(run, &catalog);
        for event in &events {
            if let Some(kernel) = event.kernel() {
                alignment.add(&catalog, event, kernel, vec![(run as u32, event.dispatch as f64)]);
            }
        }
    }
    let mut rows = Vec::new();
    let visit = |series: &gputrace_timeline::Series, row: &gputrace_timeline::AlignedRow| {
        rows.push(format!("{} #{} {:?}", series.grid[0], row.occurrence, row.cells));
        Ok::<_, Error>(())
    };
    alignment.finish(visit).unwrap();
    assert_eq!(
        rows,
        [
            "8 #1 [(0, 1.0), (1, 1.0)]",
            "16 #1 [(0, 2.0), (1, 4.0)]",
            "8 #2 [(0, 3.0), (1, 2.0)]",
            "8 #3 [(0, 4.0)]",
            "32 #1 [(1, 3.0)]"
        ]
    );
}

#[test]
fn only_the_untimed_end_of_a_stream_was_in_flight() {
    let spans =
        [Span::UNTIMED, Span { start: 5, end: 9 }, Span::UNTIMED, Span::UNTIMED, Span::UNTIMED];
    let records: Vec<_> =
        [1, 2, 3, 3, 4].into_iter().zip(spans).map(|(id, span)| kernel(id, span)).collect();
    let in_flight = timeline(&[records[..2].to_vec(), records]).tally.in_flight;
    assert_eq!(
        Vec::from_iter(in_flight.iter().map(|work| (work.process, work.beside, work.behind))),
        [(1, 1, 1)]
    );
}

#[test]
fn racing_threads_may_reach_a_stream_in_either_order() {
    let calls =
        [(1, 10), (2, 12), (3, 13)].map(|(id, start)| call(Layer::Runtime, id, id as u32, start));
    let kernels = [
        kernel(1, Span::UNTIMED),
        kernel(2, Span { start: 20, end: 30 }),
        kernel(3, Span::UNTIMED),
    ];
    let in_flight = timeline(&[[calls, kernels].concat()]).tally.in_flight;
    assert_eq!(Vec::from_iter(in_flight.iter().map(|work| (work.beside, work.behind))), [(1, 0)]);
}

#[test]
fn a_complete_range_and_attributes_come_through_but_no_stack_that_was_never_defined() {
    let range = Range {
        kind: RangeKind::PushPop,
        domain: Text::EMPTY,
        text: Text::new("aten::mm"),
        category: 0,
        payload: None,
        structured: Vec::new(),
        unfinished: false,
    };
    let shape = Attribute { name: "shape".into(), value: Scalar::Text("[2, 3]".into()) };
    let mut operator = Record::new(Span { start: 5, end: 20 }, 7, 0, Body::Range(range));
    operator.attributes = vec![shape.clone()].into();
    let [mut call, kernel] = launch(1, 10, 1);
    call.stack = StackId::new(42);

    let filter = KernelFilter { marker: Some("aten".into()), ..KernelFilter::default() };
    let events = filtered(&[vec![kernel, call, operator]], &filter).events;
    let seen = events.iter().map(|it| (it.body.kind(), it.site.call, it.attributes().to_vec()));
    assert_eq!(
        Vec::from_iter(seen),
        [
            (Kind::Range, None, vec![shape]),
            (Kind::Call, None, vec![]),
            (Kind::Kernel, None, vec![]),
        ]
    );
}
