//! Prints what the GPU does, from a background thread.

use gputrace_sdk::{self as sdk, Buffer, BufferConfig, Context, Kind, Operations, Policy};

fn main() -> sdk::Result<()> {
    // A printer must not hold up the program, so a full buffer drops records.
    let config = BufferConfig { size: 1 << 20, watermark: 4 << 10, policy: Policy::Discard };
    let buffer = Buffer::new(config, |batch| {
        for record in batch.records {
            let nanoseconds = record.span.duration().unwrap_or(0);
            println!("{:>4} {nanoseconds:>10} ns  {}", record.correlation, sdk::name_of(record));
        }
        if batch.dropped > 0 {
            println!("{} records were dropped", batch.dropped);
        }
    })?;
    let mut context = Context::new();
    context.trace(Kind::KernelDispatch, Operations::All, &buffer)?;
    context.trace(Kind::MemoryCopy, Operations::All, &buffer)?;
    context.trace(
        Kind::DriverApi,
        Operations::named(["cuMemAlloc_v2", "cuMemFree_v2"]),
        &buffer,
    )?;

    // Only the second of three runs is traced.
    vector_ops::main();
    context.start()?;
    vector_ops::main();
    context.stop()?;
    vector_ops::main();
    sdk::shutdown()
}
