//! The SDK's synchronous callbacks, which run on the program's threads.

use backend::{CallEvent, Phase};
use model::{Body, Marker, MarkerAction, MarkerEvent, Metadata, Record, Span};

use crate::abi::{self, Abi, ByValue, CallbackFields, Fields, Pointer, dispatch_info};
use crate::api::Callback;
use crate::hip_calls::{self, CallbackRecord};
use crate::tracer::ID_OFFSET;
use crate::{Tracer, translate};

pub fn for_abi(abi: Abi) -> Callback {
    if abi == Abi::V1 { on_callback::<8> as _ } else { on_callback::<7> as _ }
}

pub fn for_stacks(abi: Abi) -> Callback {
    if abi == Abi::V1 { on_essential_call::<8> as _ } else { on_essential_call::<7> as _ }
}

unsafe extern "C" fn on_essential_call<const WORDS: usize>(
    record: ByValue<WORDS>,
    _user: Pointer,
    _data: Pointer,
) {
    host::contain_panic(None, || {
        let tracer = Tracer::running()?;
        let call = CallbackFields::read(tracer.abi, record.fields())?;
        if call.phase == abi::PHASE_ENTER {
            tracer.stacks.get()?.note_call(tracer.first_correlation + call.correlation);
        }
        Some(())
    });
}

/// Records a call under SDK 0.6, whose buffers lose some. `start` is a word that the SDK keeps from entry to exit.
pub unsafe extern "C" fn record_call(record: ByValue<7>, start: Option<&mut u64>, _data: Pointer) {
    host::contain_panic(None, || {
        let tracer = Tracer::running()?;
        let (call, _) = ended_call(tracer, record.fields(), start?)?;
        tracer.sink.records(&[call]);
        Some(())
    });
}

/// Records a HIP call under SDK 1.x, with its status and, if `WITH_ARGUMENTS`, its arguments.
pub unsafe extern "C" fn record_hip_call<const WITH_ARGUMENTS: bool>(
    record: CallbackRecord,
    start: Option<&mut u64>,
    _data: Pointer,
) {
    host::contain_panic(None, || {
        let tracer = Tracer::running()?;
        let (mut call, function) = ended_call(tracer, record.fields(), start?)?;
        if let Body::Call(body) = &mut call.body {
            body.status = hip_calls::status(tracer, function, &record);
        }
        if WITH_ARGUMENTS {
            call.attributes = hip_calls::attributes(tracer, &record).into();
        }
        tracer.sink.records(&[call]);
        Some(())
    });
}

/// At a call's entry, notes the time in `start`. At its exit, returns its record and the name of its function.
fn ended_call<'a>(
    tracer: &'a Tracer,
    fields: Fields,
    start: &mut u64,
) -> Option<(Record, &'a str)> {
    let CallbackFields { thread, correlation, kind, operation, phase, .. } =
        CallbackFields::read(tracer.abi, fields)?;
    if phase == abi::PHASE_ENTER {
        *start = host::now();
        return None;
    }
    if tracer.is_finished() {
        return None;
    }
    let span = Span::checked(*start, host::now());
    let kind = tracer.callback_kinds.get(kind)?;
    let (number, _) = tracer.buffer_kinds.named(&kind.name)?;
    let body = host::lock(&tracer.translator).describe_call(tracer, number, operation)?;
    let call = Record::new(span, thread, tracer.first_correlation + correlation, body);
    Some((translate::with_stack(tracer, call), kind.operations.get(&operation)?))
}

unsafe extern "C" fn on_callback<const WORDS: usize>(
    record: ByValue<WORDS>,
    _user: Pointer,
    _data: Pointer,
) {
    // SAFETY: the record is the SDK's.
    host::contain_panic(None, || unsafe { handle(Tracer::running()?, record.fields()) });
}

/// # Safety
/// `record` must be the SDK's, during its callback.
unsafe fn handle(tracer: &Tracer, record: Fields) -> Option<()> {
    let fields = CallbackFields::read(tracer.abi, record)?;
    let CallbackFields { thread, phase, .. } = fields;
    let correlation = tracer.first_correlation + fields.correlation;
    let kind = tracer.callback_kinds.get(fields.kind)?;
    let operation = || kind.operations.get(&fields.operation).map(String::as_str);
    // SAFETY: a payload begins with its size.
    let payload = unsafe { Fields::sized(fields.payload) };
    // SAFETY: this closure is used only for the calls that take a text.
    let text = || unsafe { payload.text(abi::marker::ARGUMENT) };
    let mark = |action, range, text: &str| {
        tracer.sink.marker(&marker(action, host::now(), thread, range, "", text))
    };
    // NVTX also numbers its ranges from 1, so ROCTx's ids are offset to differ from them.
    let range = |at| payload.u64(at).map(|id| id.wrapping_add(ID_OFFSET));
    match (kind.name.as_str(), phase) {
        ("CODE_OBJECT", abi::PHASE_ENTER) => {
            // SAFETY: only that operation was asked for.
            unsafe { host::lock(&tracer.kernels).register(payload) }?
        }
        ("KERNEL_DISPATCH", abi::PHASE_ENTER) if !tracer.is_finished() => {
            let info = payload.part(abi::ENQUEUED_INFO, dispatch_info::BYTES)?;
            let mut kernels = host::lock(&tracer.kernels);
            let body = kernels.describe(tracer, info, tracer.stream_of(record))?;
            kernels.enqueued(
                info.u64(dispatch_info::DISPATCH)?,
                Record::new(Span::UNTIMED, thread, correlation, body),
            );
        }
        ("MARKER_CORE_API" | "MARKER_CONTROL_API" | "MARKER_NAME_API", _) => {
            match (operation()?, phase) {
                ("roctxMarkA", abi::PHASE_ENTER) => mark(MarkerAction::Mark, 0, &text()?),
                ("roctxRangePushA", abi::PHASE_ENTER) => mark(MarkerAction::Push, 0, &text()?),
                ("roctxRangePop", abi::PHASE_ENTER) => mark(MarkerAction::Pop, 0, ""),
                ("roctxRangeStartA", abi::PHASE_EXIT) => {
                    mark(MarkerAction::Start, range(abi::marker::RETURNED)?, &text()?)
                }
                ("roctxRangeStop", abi::PHASE_ENTER) => {
                    mark(MarkerAction::End, range(abi::marker::ARGUMENT)?, "")
                }
                ("roctxNameOsThread", abi::PHASE_ENTER) => {
                    tracer.sink.metadata(Metadata::ThreadName { thread, name: text()? })
                }
                ("roctxProfilerPause", abi::PHASE_ENTER) => tracer.pause(true),
                ("roctxProfilerResume", abi::PHASE_EXIT) => tracer.pause(false),
                _ => {}
            }
        }
        _ => {
            let phase = if phase == abi::PHASE_ENTER { Phase::Enter } else { Phase::Exit };
            tracer.sink.call(&CallEvent::new(phase, kind.api()?.0, operation()?, correlation));
        }
    }
    Some(())
}

pub fn marker<'a>(
    action: MarkerAction,
    time: u64,
    thread: u32,
    range: u64,
    domain: &'a str,
    text: &'a str,
) -> MarkerEvent<'a> {
    MarkerEvent {
        time,
        thread,
        range,
        marker: Marker { action, domain, text, category: 0, payload: None },
    }
}
