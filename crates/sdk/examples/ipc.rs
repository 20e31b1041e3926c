//! Instructions per cycle, a derived counter, for one kernel only.

use gputrace_sdk::{self as sdk, Body, Buffer, BufferConfig, Context, Counters, Verdict};

fn main() -> sdk::Result<()> {
    let counters = Counters::plan(&["inst_executed", "active_cycles", "ipc"])?;
    let reader = counters.clone();
    let buffer = Buffer::new(BufferConfig::default(), move |batch| {
        for record in batch.records {
            let Body::Counters(raw) = &record.body else { continue };
            // The sample runs on the first GPU.
            for (name, value) in reader.values(raw, 0) {
                print!("{name} = {}  ", value.unwrap_or(f64::NAN));
            }
            println!();
        }
    })?;
    let mut context = Context::new();
    context.count_dispatches(&buffer, move |dispatch| {
        if dispatch.mangled_name.contains("divide_kernel") {
            counters.choose(dispatch)
        } else {
            Verdict::Skip
        }
    })?;
    context.start()?;
    vector_ops::main();
    context.stop()
}
