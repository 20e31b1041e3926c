//! Keeping CUPTI from other profilers in the program.
//!
//! A process has one set of CUPTI's buffers, clock and switches, and CUPTI lets any caller change them. So while
//! gputrace traces the GPU, the functions that change them do nothing for anyone else. Our own back end is not
//! affected, since it finds its functions with `dlsym` from inside this library.

use std::ffi::{CStr, c_void};
use std::path::Path;

use host::library_of;

use crate::lifecycle::Injector;

const SUCCESS: u32 = 0;
const NOT_INITIALIZED: u32 = 15;
const MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED: u32 = 39;

type Pointer = *mut c_void;
/// Every guarded function takes at most four arguments, each of which fits a register.
type Function = unsafe extern "C" fn(Pointer, Pointer, Pointer, Pointer) -> u32;

/// Exports a stand-in for each function, which passes its return address on as a fifth argument.
macro_rules! guards {
    ($($name:ident,)*) => {
        $(
            /// # Safety
            /// As for CUPTI's.
            #[unsafe(no_mangle)]
            #[unsafe(naked)]
            pub unsafe extern "C" fn $name() {
                unsafe extern "C" fn named(a: Pointer, b: Pointer, c: Pointer, d: Pointer, caller: Pointer) -> u32 {
                    // SAFETY: the caller's promise.
                    unsafe { guard(concat!(stringify!($name), "\0"), [a, b, c, d], caller) }
                }
                #[cfg(target_arch = "x86_64")]
                std::arch::naked_asm!("mov r8, [rsp]", "jmp {named}", named = sym named);
                #[cfg(target_arch = "aarch64")]
                std::arch::naked_asm!("mov x4, x30", "b {named}", named = sym named);
            }
        )*

        const GUARDS: &[(&str, unsafe extern "C" fn())] = &[$((stringify!($name), $name),)*];
    };
}

guards! {
    cuptiSubscribe,
    cuptiSubscribe_v2,
    cuptiUnsubscribe,
    cuptiEnableCallback,
    cuptiEnableDomain,
    cuptiEnableAllDomains,
    cuptiFinalize,
    cuptiSetThreadIdType,
    cuptiActivityRegisterCallbacks,
    cuptiActivityRegisterCallbacks_v2,
    cuptiActivityRegisterTimestampCallback,
    cuptiActivitySetAttribute,
    cuptiActivitySetAttribute_v2,
    cuptiActivityEnable,
    cuptiActivityEnable_v2,
    cuptiActivityEnableAndDump,
    cuptiActivityEnableAndDump_v2,
    cuptiActivityEnableContext,
    cuptiActivityEnableDriverApi,
    cuptiActivityEnableRuntimeApi,
    cuptiActivityEnableDeviceGraph,
    cuptiActivityEnableHWTrace,
    cuptiActivityEnableLatencyTimestamps,
    cuptiActivityEnableRawTimestamps,
    cuptiActivityDisable,
    cuptiActivityDisable_v2,
    cuptiActivityDisableContext,
    cuptiActivityFlush,
    cuptiActivityFlushAll,
    cuptiActivityFlushPeriod,
    cuptiActivityGetNumDroppedRecords,
}

/// What `dlsym` is to give in place of one of CUPTI's functions, if the code at `caller` may not have it.
pub fn stand_in(name: &CStr, caller: Pointer) -> Option<Pointer> {
    guard_named(name).filter(|_| !is_ours(caller) && traces_the_gpu())
}

fn guard_named(name: &CStr) -> Option<Pointer> {
    let (_, guard) = GUARDS.iter().find(|(guarded, _)| guarded.as_bytes() == name.to_bytes())?;
    Some(*guard as Pointer)
}

/// The request decides this, so that a tool that starts before CUDA does cannot get in first.
fn traces_the_gpu() -> bool {
    Injector::get().is_some_and(Injector::claims_cupti)
}

/// Whether `name` is a function of which only our stand-in is loaded. A tool that asks for it is to learn that
/// there is none, as it would without gputrace.
pub fn is_only_a_stand_in(name: &CStr, caller: Pointer) -> bool {
    guard_named(name).is_some() && original(name, library_of(caller).as_deref()).is_none()
}

pub fn is_ours(address: Pointer) -> bool {
    library_of(address) == library_of(is_ours as Pointer)
}

/// `name` ends with a zero byte.
///
/// # Safety
/// The arguments must be right for CUPTI's function of that name.
unsafe fn guard(name: &str, [a, b, c, d]: [Pointer; 4], caller: Pointer) -> u32 {
    if host::contain_panic(false, traces_the_gpu) {
        if name == "cuptiActivityGetNumDroppedRecords\0" && !c.is_null() {
            // SAFETY: the third argument is the place for the count.
            unsafe { c.cast::<usize>().write(0) };
        }
        return host::contain_panic(MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED, || refuse(name, caller));
    }
    let name = CStr::from_bytes_with_nul(name.as_bytes()).unwrap_or_default();
    // SAFETY: the caller's promise. A function ignores the arguments that it does not take.
    host::contain_panic(None, || original(name, library_of(caller).as_deref()))
        .map_or(NOT_INITIALIZED, |function| unsafe { function(a, b, c, d) })
}

fn refuse(function: &str, caller: Pointer) -> u32 {
    let tool = tool_name(library_of(caller).as_deref());
    // Some libraries flush or switch off at exit, though they never profiled.
    let starts_profiling = ["cuptiSubscribe", "cuptiActivityRegister", "cuptiActivityEnable"]
        .iter()
        .any(|prefix| function.starts_with(prefix));
    if let Some(session) = Injector::get().filter(|_| starts_profiling).and_then(Injector::session)
    {
        session.rival_warning.call_once(|| {
            session.announce(&format!(
                "the program started {tool}, which will record no GPU activity, since a process can have only one \
                 GPU profiler. gputrace's own trace is not affected"
            ))
        });
    }
    // A failure ends many tools, and the program with them. Only subscribing is expected to fail, as it does
    // under any other profiler, and Proton raises an exception even then.
    let expects_refusal = function.starts_with("cuptiSubscribe") && tool != "Proton";
    if expects_refusal { MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED } else { SUCCESS }
}

/// What the loader would have bound the caller to: a global definition, or else one among the libraries
/// that it needs.
fn original(name: &CStr, caller: Option<&CStr>) -> Option<Function> {
    let loaded =
        caller.into_iter().chain([c"libcupti.so.13", c"libcupti.so.12"]).filter_map(|library| {
            // SAFETY: it loads nothing, so no initialiser runs.
            let handle =
                unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
            (!handle.is_null()).then_some(handle)
        });
    // SAFETY: the handles are valid, and the function has this signature.
    unsafe {
        let mut found = [libc::RTLD_NEXT]
            .into_iter()
            .chain(loaded)
            .map(|scope| libc::dlsym(scope, name.as_ptr()));
        let address = found.find(|&address| !address.is_null() && !is_ours(address))?;
        Some(std::mem::transmute::<Pointer, Function>(address))
    }
}

fn tool_name(library: Option<&CStr>) -> String {
    let path = library.map(CStr::to_string_lossy).unwrap_or_default();
    match Path::new(&*path).file_name().map(|name| name.to_string_lossy()) {
        Some(name) if name.starts_with("libtorch") => "torch.profiler".into(),
        Some(name) if name.starts_with("libproton") => "Proton".into(),
        Some(name) if name.starts_with("xla_cuda") || name.starts_with("libjax") => {
            "jax.profiler".into()
        }
        Some(name) => format!("a profiler in {name}"),
        None => "another profiler".into(),
    }
}
