//! A process that starts, stops and pauses its own tracing, beside threads that are inside CUDA.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use gputrace_tests::Finished;
use sdk::{Body, Buffer, BufferConfig, Context, Counters, Fact, Kind, Operations, Record, Verdict};
use vector_ops::Gpu;

use crate::OnGpu;

const ADD: &str = "_Z15addition_kernelPfPKfS1_i";
const DIVIDE: &str = "_Z13divide_kernelPfPKfS1_i";

#[test]
fn contexts_start_and_stop_beside_threads_that_are_launching() {
    in_a_new_process(&OnGpu::shared(), "many_stops");
}

#[test]
fn counters_start_and_stop_beside_threads_that_are_launching() {
    in_a_new_process(&OnGpu::counting(), "stops_of_counters");
}

/// Only a process's first stop can lose a thread, and it does so about half the time.
#[test]
fn the_first_stop_loses_no_thread() {
    let gpu = OnGpu::shared();
    (0..8).for_each(|_| in_a_new_process(&gpu, "first_stops"));
}

/// Runs an ignored test in a process of its own, because it keeps CUPTI and the GPU until its process ends.
fn in_a_new_process(gpu: &OnGpu, test: &str) {
    let mut command = gpu.command(std::env::current_exe().unwrap().to_str().unwrap());
    command.args(["--ignored", "--exact", &format!("switching::{test}")]);
    assert!(Finished::of(&mut command).succeeded().stdout.contains("1 passed"));
}

/// Threads that add all the time, unless they are told to divide.
#[derive(Default)]
struct Workers {
    divide: AtomicBool,
    divisions: AtomicUsize,
    turns: [AtomicUsize; 3],
}

impl Workers {
    fn start() -> &'static Self {
        let workers: &Self = Box::leak(Box::default());
        for turns in &workers.turns {
            thread::spawn(move || workers.work(turns).unwrap());
        }
        workers
    }

    fn work(&self, turns: &AtomicUsize) -> Result<(), String> {
        let gpu = Gpu::open()?;
        let module = gpu.load(&vector_ops::ptx())?;
        let vector = gpu.upload(&[1.0; 32])?;
        loop {
            let divides = self.divide.load(SeqCst);
            gpu.launch(module, if divides { DIVIDE } else { ADD }, 32, [&vector; 3])?;
            if divides {
                gpu.download(&vector)?;
                self.divisions.fetch_add(1, SeqCst);
            }
            turns.fetch_add(1, SeqCst);
        }
    }

    fn tell(&self, divide: bool) {
        self.divide.store(divide, SeqCst);
        for turns in &self.turns {
            let before = turns.load(SeqCst);
            let has_turned = |_| {
                thread::sleep(Duration::from_micros(100));
                turns.load(SeqCst) > before + 1
            };
            assert!((0..100_000).any(has_turned), "a worker has stopped");
        }
    }

    /// Returns how many divisions began and ended meanwhile.
    fn divide_for_a_moment(&self) -> usize {
        self.tell(true);
        self.tell(false);
        self.divisions.swap(0, SeqCst)
    }
}

/// A context, and what it has delivered.
struct Traced {
    context: Context,
    batches: Receiver<Vec<Record>>,
}

impl Traced {
    fn new(configure: impl FnOnce(&mut Context, &Buffer) -> sdk::Result<()>) -> Self {
        let (sender, batches) = mpsc::channel();
        let send = move |batch: sdk::Batch| sender.send(batch.records.to_vec()).unwrap();
        let mut context = Context::new();
        configure(&mut context, &Buffer::new(BufferConfig::default(), send).unwrap()).unwrap();
        Self { context, batches }
    }

    fn of_launches() -> Self {
        Self::new(|context, buffer| {
            context.trace(Kind::KernelDispatch, Operations::All, buffer)?;
            context.trace(Kind::DriverApi, Operations::named(["cuLaunchKernel"]), buffer)
        })
    }

    fn stop(&self) -> Vec<Record> {
        self.context.stop().unwrap();
        self.batches.try_iter().flatten().collect()
    }
}

/// Counts the divisions, each of which must have a call of its own.
fn divisions(records: &[Record]) -> usize {
    let ids = |name: &str| {
        let named = records.iter().filter(|record| sdk::name_of(record).starts_with(name));
        BTreeSet::from_iter(named.map(|record| record.correlation))
    };
    assert!(ids("divide_kernel").is_subset(&ids("cuLaunchKernel")));
    ids("divide_kernel").len()
}

#[test]
#[ignore = "another test runs it in a new process"]
fn first_stops() {
    let tracing = Traced::of_launches();
    let calls =
        Traced::new(|context, buffer| context.trace(Kind::DriverApi, Operations::All, buffer));
    tracing.context.start().unwrap();
    let workers = Workers::start();
    for round in 0..3 {
        tracing.context.start().unwrap();
        let traced = workers.divide_for_a_moment();
        assert_eq!(divisions(&tracing.stop()), traced, "in round {round}");
        if round == 1 {
            calls.context.start().unwrap();
        }
        // These divisions must not reach the next round, even while another context is started.
        workers.divide_for_a_moment();
    }
    calls.stop();
}

#[test]
#[ignore = "another test runs it in a new process"]
fn many_stops() {
    let tracing = Traced::of_launches();
    // The first pause begins before CUDA does.
    tracing.context.start().unwrap();
    sdk::set_paused(true).unwrap();
    let workers = Workers::start();
    for round in 0..500 {
        tracing.context.start().unwrap();
        if round % 10 == 0 {
            sdk::set_paused(true).unwrap();
            workers.divide_for_a_moment();
            sdk::set_paused(false).unwrap();
        }
        let traced = workers.divide_for_a_moment();
        assert_eq!(divisions(&tracing.stop()), traced, "in round {round}");
    }
}

#[test]
#[ignore = "another test runs it in a new process"]
fn stops_of_counters() {
    let tracing = Traced::of_launches();
    tracing.context.start().unwrap();
    let workers = Workers::start();
    let traced = workers.divide_for_a_moment();
    assert_eq!(divisions(&tracing.stop()), traced);

    let counters = Counters::plan(&["SQ_WAVES"]).unwrap();
    let (sender, losses) = mpsc::channel();
    let chooser = counters.clone();
    let counting = Traced::new(|context, buffer| {
        context.count_dispatches(buffer, move |dispatch| match dispatch.mangled_name {
            DIVIDE => chooser.choose(dispatch),
            _ => Verdict::Skip,
        })?;
        context.on_fact(move |fact| {
            if let Fact::Loss { count, .. } = fact {
                sender.send(*count as usize).unwrap();
            }
        })
    });
    for round in 0..20 {
        tracing.context.start().and_then(|()| counting.context.start()).unwrap();
        let lets_launches_end = round % 2 == 0;
        if lets_launches_end {
            workers.tell(false);
        }
        let wanted = workers.divide_for_a_moment();
        let waves = counting.stop().into_iter().filter_map(|record| match record.body {
            Body::Counters(raw) => counters.values(&raw, 0)[0].1,
            _ => None,
        });
        let lost: usize = losses.try_iter().sum();
        assert!(lost == 0 || !lets_launches_end, "in round {round}");
        assert_eq!(Vec::from_iter(waves), vec![1.0; wanted - lost], "in round {round}");
        let traced = wanted + workers.divide_for_a_moment();
        assert_eq!(divisions(&tracing.stop()), traced, "in round {round}");
    }
}
