//! A process that traces itself through the SDK crate. There is one test, since the state is the process's.
#![allow(unsafe_code)]

use libloading::Library;
use sdk::{Body, Buffer, BufferConfig, Context, Counters, Kind, Operations};

#[test]
fn a_context_sees_only_the_run_between_start_and_stop() {
    // This starts ROCm's SDK, which must come before HIP is loaded.
    let counters = Counters::plan(&["SQ_WAVES"]).unwrap();
    let (sender, received) = std::sync::mpsc::channel();
    let send = move |batch: sdk::Batch| sender.send(batch.records.to_vec()).unwrap();
    let buffer = Buffer::new(BufferConfig::default(), send).unwrap();
    let mut context = Context::new();
    let chooser = counters.clone();
    context.trace(Kind::KernelDispatch, Operations::All, &buffer).unwrap();
    context.trace(Kind::RuntimeApi, Operations::named(["hipMalloc"]), &buffer).unwrap();
    let divisions_only =
        move |dispatch: &sdk::Dispatch| match dispatch.mangled_name.contains("divide_kernel") {
            true => chooser.choose(dispatch),
            false => sdk::Verdict::Skip,
        };
    context.count_dispatches(&buffer, divisions_only).unwrap();

    // SAFETY: the library's initialisers only register kernels. It is never unloaded, since HIP keeps them.
    let sample = Box::leak(Box::new(
        unsafe { Library::new(gputrace_tests::program("libvector_ops-hip.so").as_str()) }.unwrap(),
    ));
    // SAFETY: that is the function's type.
    let vector_ops = unsafe { sample.get::<extern "C" fn() -> i32>("vector_ops") }.unwrap();
    assert_eq!(vector_ops(), 0);
    context.start().unwrap();
    assert_eq!(vector_ops(), 0);
    context.stop().unwrap();
    assert_eq!(vector_ops(), 0);
    sdk::shutdown().unwrap();

    let mut names = Vec::new();
    let mut waves = Vec::new();
    let mut gpu = None;
    for record in received.try_iter().flatten() {
        match &record.body {
            Body::Counters(raw) => waves.push(raw.clone()),
            body => {
                gpu = gpu.or(body.placement().and_then(|placement| sdk::device(placement.device)));
                names.push(sdk::name_of(&record));
            }
        }
    }
    let count = |part: &str| names.iter().filter(|name| name.contains(part)).count();
    assert_eq!(["_kernel(", "hipMalloc"].map(count), [16, 3]);
    let gpu = gpu.unwrap();
    let values = waves.iter().map(|raw| counters.values(raw, gpu.ordinal)[0].1);
    assert_eq!(Vec::from_iter(values), [Some(f64::from((1 << 20) / gpu.wave_size)); 4]);
}
