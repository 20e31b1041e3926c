//! A process that traces itself through the SDK crate, over the double of rocprofiler-sdk. There is one
//! test, since the state is the process's.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::ffi::{CStr, c_char};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use libloading::Library;
use sdk::{Body, Buffer, BufferConfig, Context, Counters, Error, Kind, Operations, Record};

struct Gpu(Library);

impl Gpu {
    /// The double's functions ignore the arguments that they lack.
    fn call(&self, function: &str, first: *const c_char, second: *const c_char) {
        type Function = unsafe extern "C" fn(*const c_char, *const c_char, u32, u32);
        // SAFETY: each of the double's functions is given the arguments that it takes.
        unsafe {
            self.0.get::<Function>(format!("double_{function}").as_str()).unwrap()(
                first, second, 0, 6400,
            )
        }
    }

    fn hip(&self, function: &CStr, launches: bool) {
        self.call("enter", c"HIP_RUNTIME_API".as_ptr(), function.as_ptr());
        let steps = if launches { &["dispatch", "leave", "run"][..] } else { &["leave"] };
        steps.iter().for_each(|step| self.call(step, std::ptr::null(), c"kernel".as_ptr()));
    }
}

fn collector() -> (Buffer, Receiver<Record>) {
    let (sender, records) = mpsc::channel();
    let send = move |batch: sdk::Batch| {
        batch.records.iter().for_each(|record| sender.send(record.clone()).unwrap())
    };
    (Buffer::new(BufferConfig::default(), send).unwrap(), records)
}

fn names(records: &Receiver<Record>) -> Vec<String> {
    let mut names = Vec::from_iter(records.try_iter().map(|record| sdk::name_of(&record)));
    names.sort();
    names
}

fn a_matching_closure_cannot_pause(gpu: &Gpu) {
    let (buffer, _records) = collector();
    let (sender, refusals) = mpsc::channel();
    let pausing = Operations::Matching(Arc::new(move |_| {
        sender.send(matches!(sdk::set_paused(true), Err(Error::InCallback))).unwrap();
        true
    }));
    let mut context = Context::new();
    context.on_call(Kind::RuntimeApi, pausing.clone(), |_| {}).unwrap();
    context.trace(Kind::RuntimeApi, pausing, &buffer).unwrap();
    context.start().unwrap();
    gpu.hip(c"hipFree", false);
    context.stop().unwrap();
    assert_eq!(BTreeSet::from_iter(refusals.try_iter()), [true].into());
}

fn a_dropped_context_records_until_it_is_stopped(gpu: &Gpu) {
    let (buffer, records) = collector();
    let mut context = Context::new();
    context.trace(Kind::RuntimeApi, Operations::All, &buffer).unwrap();
    context.start().unwrap();
    drop(context);
    gpu.hip(c"hipMalloc", false);
    sdk::stop_dropped_contexts().unwrap();
    gpu.hip(c"hipFree", false);
    sdk::flush().unwrap();
    buffer.flush().unwrap();
    assert_eq!(names(&records), ["hipMalloc"]);
}

#[test]
fn contexts_start_and_stop_apart_and_misuse_is_an_error() {
    let sandbox = crate::amd::with_rocm(10_000);
    let mut search = sdk::Search::default();
    search.rocm_root = Some(sandbox.path("rocm"));
    sdk::set_search(search);
    let counters = Counters::plan(&["ipc"]).unwrap();
    assert!(matches!(Counters::plan(&["ipc", "SQ_WAVES"]), Err(Error::Counter(_))));
    // SAFETY: the library is loaded already.
    let gpu =
        Gpu(unsafe { Library::new(sandbox.path("rocm/lib/librocprofiler-sdk.so.1").as_os_str()) }
            .unwrap());

    let (wide_buffer, wide_records) = collector();
    let (narrow_buffer, narrow_records) = collector();
    let mut wide = Context::new();
    let mut narrow = Context::new();
    let (sender, calls) = mpsc::channel();
    wide.trace(Kind::RuntimeApi, Operations::All, &wide_buffer).unwrap();
    wide.trace(Kind::KernelDispatch, Operations::All, &wide_buffer).unwrap();
    assert!(matches!(
        wide.trace(Kind::RuntimeApi, Operations::All, &wide_buffer),
        Err(Error::AlreadyConfigured(_))
    ));
    assert!(matches!(wide.on_call(Kind::Marker, Operations::All, |_| {}), Err(Error::NotAnApi(_))));
    narrow.trace(Kind::RuntimeApi, Operations::named(["hipFree"]), &narrow_buffer).unwrap();
    let on_call = move |call: &sdk::CallEvent| {
        let is_refused = matches!(
            (sdk::flush(), Context::new().start()),
            (Err(Error::InCallback), Err(Error::InCallback))
        );
        sender.send((call.phase, call.function.to_owned(), call.correlation, is_refused)).unwrap();
    };
    narrow.on_call(Kind::RuntimeApi, Operations::named(["hipFree"]), on_call).unwrap();

    wide.start().unwrap();
    assert!(matches!(wide.on_marker(|_| {}), Err(Error::ConfigurationLocked)));
    gpu.call("register", std::ptr::null(), c"_Z5scalePf.kd".as_ptr());
    gpu.hip(c"hipLaunchKernel", true);
    narrow.start().unwrap();
    gpu.hip(c"hipMalloc", false);
    wide.stop().unwrap();
    gpu.hip(c"hipFree", false);
    gpu.hip(c"hipLaunchKernel", true);
    narrow.stop().unwrap();
    assert_eq!(names(&wide_records), ["hipLaunchKernel", "hipMalloc", "scale(float*)"]);
    let [free] = Vec::from_iter(narrow_records.try_iter()).try_into().unwrap();
    assert_eq!(
        Vec::from_iter(calls.try_iter()),
        [sdk::Phase::Enter, sdk::Phase::Exit].map(|phase| (
            phase,
            "hipFree".into(),
            free.correlation,
            true
        ))
    );

    a_matching_closure_cannot_pause(&gpu);
    a_dropped_context_records_until_it_is_stopped(&gpu);

    let mut counting = Context::new();
    let chooser = counters.clone();
    counting.count_dispatches(&wide_buffer, move |dispatch| chooser.choose(dispatch)).unwrap();
    counting.on_marker(|_| panic!("in a callback")).unwrap();
    counting.start().unwrap();
    gpu.hip(c"hipLaunchKernel", true);
    sdk::mark("goes on");
    assert!(matches!(counting.stop(), Err(Error::CallbackPanicked)));
    let Ok(Record { body: Body::Counters(raw), .. }) = wide_records.try_recv() else {
        panic!("no counters")
    };
    assert_eq!(counters.values(&raw, 0), [("ipc".into(), Some(1.5))]);

    // SAFETY: the child only makes two calls that must be refused, and exits.
    let status = unsafe {
        let child = libc::fork();
        let mut status = 0;
        if child == 0 {
            libc::_exit(i32::from(!matches!(
                (wide_buffer.flush(), wide.start()),
                (Err(Error::Forked), Err(Error::Forked))
            )));
        }
        libc::waitpid(child, &mut status, 0);
        status
    };
    assert_eq!(status, 0);

    sdk::shutdown().unwrap();
    assert!(matches!(wide.start(), Err(Error::ShutDown)));
}
