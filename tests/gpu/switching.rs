//! A process that starts, stops and pauses its own tracing, beside threads that are inside CUDA.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc;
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
    let (gpu, own) = (OnGpu::alone(), std::env::current_exe().unwrap());
    let mut command = gpu.command(own.to_str().unwrap());
    command.args(["--ignored", "--exact", "switching::in_a_process_of_its_own"]);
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
    fn work(&self, turns: &AtomicUsize) -> Result<(), String> {
        let gpu = Gpu::open()?;
        let (module, vector) = (gpu.load(&vector_ops::ptx())?, gpu.upload(&[1.0; 32])?);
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

#[test]
#[ignore = "the test above runs it, since it keeps CUPTI and the GPU until the process ends"]
fn in_a_process_of_its_own() {
    let workers: &Workers = Box::leak(Box::default());
    for turns in &workers.turns {
        thread::spawn(move || workers.work(turns).unwrap());
    }
    let (sender, received) = mpsc::channel();
    let send = move |batch: sdk::Batch| sender.send(batch.records.to_vec()).unwrap();
    let buffer = Buffer::new(BufferConfig::default(), send).unwrap();
    let mut context = Context::new();
    context.trace(Kind::KernelDispatch, Operations::All, &buffer).unwrap();
    context.trace(Kind::DriverApi, Operations::named(["cuLaunchKernel"]), &buffer).unwrap();

    workers.tell(false);
    for round in 0..500 {
        context.start().unwrap();
        let mut traced = workers.divide_for_a_moment();
        if round % 10 == 0 {
            sdk::set_paused(true).unwrap();
            workers.divide_for_a_moment();
            sdk::set_paused(false).unwrap();
            traced += workers.divide_for_a_moment();
        }
        context.stop().unwrap();

        let records: Vec<Record> = received.try_iter().flatten().collect();
        let ids = |name: &str| {
            let named = records.iter().filter(|record| sdk::name_of(record).starts_with(name));
            BTreeSet::from_iter(named.map(|record| record.correlation))
        };
        assert_eq!(ids("divide_kernel").len(), traced, "in round {round}");
        assert!(ids("divide_kernel").is_subset(&ids("cuLaunchKernel")), "in round {round}");
    }

    let (counters, mut counting) = (Counters::plan(&["SQ_WAVES"]).unwrap(), Context::new());
    let chooser = counters.clone();
    let divisions_only = move |dispatch: &sdk::Dispatch| match dispatch.mangled_name {
        DIVIDE => chooser.choose(dispatch),
        _ => Verdict::Skip,
    };
    counting.count_dispatches(&buffer, divisions_only).unwrap();
    let (sender, losses) = mpsc::channel();
    let note_loss = move |fact: &Fact| {
        if let Fact::Loss { count, .. } = fact {
            sender.send(*count as usize).unwrap();
        }
    };
    counting.on_fact(note_loss).unwrap();
    for round in 0..20 {
        counting.start().unwrap();
        let lets_launches_end = round % 2 == 0;
        if lets_launches_end {
            workers.tell(false);
        }
        let wanted = workers.divide_for_a_moment();
        counting.stop().unwrap();
        let waves = received.try_iter().flatten().filter_map(|record| match record.body {
            Body::Counters(raw) => counters.values(&raw, 0)[0].1,
            _ => None,
        });
        let lost: usize = losses.try_iter().sum();
        assert!(lost == 0 || !lets_launches_end, "in round {round}");
        assert_eq!(Vec::from_iter(waves), vec![1.0; wanted - lost], "in round {round}");
    }
}
