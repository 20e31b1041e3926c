//! A table of the GPU time that each API function caused.

use std::collections::{BTreeMap, HashMap};
use std::sync::mpsc;

use gputrace_sdk::{self as sdk, Buffer, BufferConfig, Context, Kind, Operations, Phase};

fn main() -> sdk::Result<()> {
    let (call_sender, calls) = mpsc::channel();
    let (work_sender, work) = mpsc::channel();
    let buffer = Buffer::new(BufferConfig::default(), move |batch| {
        batch
            .records
            .iter()
            .for_each(|record| _ = work_sender.send((record.correlation, record.span)));
    })?;
    let mut context = Context::new();
    context.trace(Kind::KernelDispatch, Operations::All, &buffer)?;
    context.trace(Kind::MemoryCopy, Operations::All, &buffer)?;
    // This runs on the calling thread, where it could also take a backtrace.
    context.on_call(Kind::DriverApi, Operations::Essential, move |call| {
        if call.phase == Phase::Exit {
            let _ = call_sender.send((call.correlation, call.function.to_owned()));
        }
    })?;
    context.start()?;
    vector_ops::main();
    sdk::shutdown()?;

    let mut gpu_time = HashMap::<u64, u64>::new();
    for (correlation, span) in work.try_iter() {
        *gpu_time.entry(correlation).or_default() += span.duration().unwrap_or(0);
    }
    let mut table = BTreeMap::<String, (u64, u64)>::new();
    for (correlation, function) in calls.try_iter() {
        let (count, total) = table.entry(function).or_default();
        *count += 1;
        *total += gpu_time.get(&correlation).unwrap_or(&0);
    }
    println!("{:<20} {:>5} {:>12}", "Function", "Calls", "GPU ns");
    for (function, (count, total)) in table {
        println!("{function:<20} {count:>5} {total:>12}");
    }
    Ok(())
}
