//! The instructions that each kernel executed.

use std::collections::HashMap;
use std::sync::mpsc;

use gputrace_sdk::{self as sdk, Body, Buffer, BufferConfig, Context, Counters, Kind, Operations};

fn main() -> sdk::Result<()> {
    let counters = Counters::plan(&["inst_executed"])?;
    let (sender, records) = mpsc::channel();
    let buffer = Buffer::new(BufferConfig::default(), move |batch| {
        batch.records.iter().for_each(|record| _ = sender.send(record.clone()));
    })?;
    let mut context = Context::new();
    let chooser = counters.clone();
    context.trace(Kind::KernelDispatch, Operations::All, &buffer)?;
    context.count_dispatches(&buffer, move |dispatch| chooser.choose(dispatch))?;
    context.start()?;
    vector_ops::main();
    sdk::shutdown()?;

    // Values and their kernel come in either order, and share a correlation id.
    let mut kernels = Vec::new();
    let mut values = HashMap::new();
    for record in records.try_iter() {
        match &record.body {
            Body::Kernel(kernel) => {
                kernels.push((record.correlation, kernel.placement.device, sdk::name_of(&record)))
            }
            Body::Counters(raw) => drop(values.insert(record.correlation, raw.clone())),
            _ => {}
        }
    }
    kernels.sort();
    for (correlation, device, kernel) in kernels {
        for (counter, value) in
            values.get(&correlation).into_iter().flat_map(|raw| counters.values(raw, device))
        {
            println!("{counter} = {}  {kernel}", value.unwrap_or(f64::NAN));
        }
    }
    Ok(())
}
