//! Where each release of the SDK keeps each field. Fields were inserted between releases, so a record's
//! size does not tell: the version picks the offsets, and the size only bounds them.

use std::ffi::{CStr, c_char, c_void};

use crate::{Error, Result};

pub type Pointer = *mut c_void;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    V0_4,
    V0_6,
    V1,
}

/// Offsets that every buffer record has.
#[derive(Clone, Copy)]
pub struct Common {
    pub correlation: usize,
    pub thread: usize,
    /// The start time. The end time is the next 8 bytes.
    pub start: usize,
}

pub const OPERATION: usize = 12;
/// The external correlation id, in the record of a dispatch, a copy or a callback.
pub const EXTERNAL_ID: usize = 24;
pub const DISPATCH: Common = Common { correlation: 16, thread: 32, start: 40 };
pub const DISPATCH_INFO: usize = 56;
pub const COPY: Common = DISPATCH;
pub const COPY_DESTINATION: usize = 56;
pub const COPY_SOURCE: usize = 64;
pub const COPY_BYTES: usize = 72;
/// Where the dispatch's description is in the payload of its callback.
pub const ENQUEUED_INFO: usize = 24;

pub mod dispatch_info {
    pub const BYTES: usize = 128;
    pub const AGENT: usize = 8;
    pub const QUEUE: usize = 16;
    pub const KERNEL: usize = 24;
    pub const DISPATCH: usize = 32;
    pub const PRIVATE_BYTES: usize = 40;
    pub const GROUP_BYTES: usize = 44;
    pub const WORKGROUP: usize = 48;
    pub const GRID: usize = 60;
}

pub mod symbol {
    pub const KERNEL: usize = 8;
    pub const NAME: usize = 24;
    pub const GROUP_BYTES: usize = 48;
    pub const SCALAR_REGISTERS: usize = 56;
    pub const VECTOR_REGISTERS: usize = 60;
    pub const ACCUMULATOR_REGISTERS: usize = 64;
}

pub mod marker {
    /// A marker call's argument: its text, or the id of the range that it ends.
    pub const ARGUMENT: usize = 8;
    pub const RETURNED: usize = 24;
}

pub mod hip_call {
    /// Where the first argument is in a call's payload.
    pub const ARGUMENTS: usize = 8;
    /// The return value ends a call's payload. The arguments before it grow from release to release.
    pub const RETURN_VALUE_BYTES: usize = 24;
    /// A later release could add a field after the return value, so its statuses are left unknown.
    pub const NEWEST_CHECKED: u32 = 10_299;
}

pub mod agent {
    /// The size of the part of an agent that every release has. Asking for more than the library has is an error.
    pub const BYTES: usize = 296;
    pub const ID: usize = 8;
    pub const TYPE: usize = 16;
    pub const TYPE_GPU: u32 = 2;
    /// A pointer to the banks of memory, the offset of a bank's size, and the length of a bank's description.
    pub const BANKS: usize = 224;
    pub const BANK_SIZE: usize = 16;
    pub const BANK_BYTES: usize = 24;
    pub const NAME: usize = 248;
    pub const VENDOR: usize = 256;
    pub const PRODUCT: usize = 264;
    pub const ORDINAL: usize = 288;
    /// An agent's numeric fields, in order from offset 20. Each is 4 bytes wide unless a width follows its name. The
    /// names are also the columns of `agent_info.csv`.
    const NUMBERS: &str = "Cpu_Cores_Count Simd_Count Mem_Banks_Count Caches_Count Io_Links_Count Cpu_Core_Id_Base \
        Simd_Id_Base Max_Waves_Per_Simd Lds_Size_In_Kb Gds_Size_In_Kb Num_Gws Wave_Front_Size Num_Xcc Cu_Count Array_Count \
        Num_Shader_Banks Simd_Arrays_Per_Engine Cu_Per_Simd_Array Simd_Per_Cu Max_Slots_Scratch_Cu Gfx_Target_Version \
        Vendor_Id:2 Device_Id:2 Location_Id Domain Drm_Render_Minor Num_Sdma_Engines Num_Sdma_Xgmi_Engines \
        Num_Sdma_Queues_Per_Engine Num_Cp_Queues Max_Engine_Clk_Ccompute Max_Engine_Clk_Fcompute Sdma_Fw_Version Fw_Version \
        Capability Cu_Per_Engine Max_Waves_Per_Cu Family_Id Workgroup_Max_Size Grid_Max_Size Local_Mem_Size:8 Hive_Id:8 \
        Gpu_Id:8 Workgroup_Max_Dim_X Workgroup_Max_Dim_Y Workgroup_Max_Dim_Z Grid_Max_Dim_X Grid_Max_Dim_Y Grid_Max_Dim_Z";

    /// Each number's name, offset and width.
    pub fn numbers() -> impl Iterator<Item = (&'static str, usize, usize)> {
        NUMBERS.split(' ').scan(20, |next, entry| {
            let (name, width) = entry
                .split_once(':')
                .map_or((entry, 4), |(name, width)| (name, width.parse().unwrap_or(4)));
            Some((name, std::mem::replace(next, *next + width), width))
        })
    }
}

pub const CATEGORY_TRACING: u32 = 1;
pub const CATEGORY_PC_SAMPLING: u32 = 2;
pub const POLICY_LOSSLESS: u32 = 2;
/// The entry of a call. The SDK uses the same number for the loading of a code object.
pub const PHASE_ENTER: u32 = 1;
pub const PHASE_EXIT: u32 = 2;
pub const SYMBOL_REGISTER: i32 = 2;
pub const DISPATCH_ENQUEUE: i32 = 1;
/// The kinds of work for which the SDK can ask a tool for an external correlation id: copies and dispatches.
pub const EXTERNAL_ID_KINDS: [u32; 2] = [10, 11];

#[repr(C)]
pub struct Header {
    pub category: u32,
    pub kind: u32,
    pub payload: Pointer,
}

/// One way in which a GPU can be sampled.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SamplingConfiguration {
    pub size: u64,
    pub method: u32,
    pub unit: u32,
    pub min_interval: u64,
    pub max_interval: u64,
    /// Bit 0 says that the interval must be a power of two.
    pub flags: u64,
}

#[repr(C)]
pub struct ConfigureResult {
    pub size: usize,
    pub initialize: extern "C" fn(finalize: Pointer, data: Pointer) -> i32,
    pub finalize: extern "C" fn(data: Pointer),
    pub data: usize,
}

/// What `rocprofiler_configure_attach` returns, from ROCm 7.1 on.
#[repr(C)]
pub struct AttachResult {
    pub size: usize,
    pub attach: extern "C" fn(detach: Pointer, contexts: Pointer, count: u64, data: Pointer) -> i32,
    pub detach: extern "C" fn(data: Pointer),
    pub data: usize,
}

#[repr(C)]
pub struct CounterInfo {
    pub id: u64,
    pub name: *const c_char,
    pub description: *const c_char,
    pub block: *const c_char,
    pub expression: *const c_char,
    /// Bit 0 says that the counter is a constant of the device.
    pub flags: u64,
}

/// A struct that is passed by value. Its size is part of the calling convention.
#[repr(C)]
pub struct ByValue<const WORDS: usize>(pub [u64; WORDS]);

impl<const WORDS: usize> ByValue<WORDS> {
    pub fn fields(&self) -> Fields<'_> {
        // SAFETY: it has that many bytes.
        unsafe { Fields::with_size(self.0.as_ptr().cast(), size_of::<Self>()) }
    }
}

impl Abi {
    /// `version` is 10,000 times the major, 100 times the minor, and the patch.
    pub fn of(version: u32) -> Result<Self> {
        match version / 100 {
            4 => Ok(Self::V0_4),
            6 => Ok(Self::V0_6),
            100..200 => Ok(Self::V1),
            _ => Err(Error::UnsupportedVersion(dotted(version))),
        }
    }

    /// How many bytes longer a correlation id is than in SDK 0.x. Every field after the id moves by as much.
    fn growth(self) -> usize {
        if self == Self::V1 { 8 } else { 0 }
    }

    pub fn call(self) -> Common {
        Common { correlation: 16, start: 32 + self.growth(), thread: 48 + self.growth() }
    }

    /// The common offsets of an allocation's record, and the offset of its agent. The address and the size follow the
    /// agent.
    pub fn allocation(self) -> (Common, usize) {
        (
            Common { correlation: 16, thread: 32 + self.growth(), start: 40 + self.growth() },
            56 + self.growth(),
        )
    }

    /// The common offsets of a scratch record, and the offsets of its agent and its flags. The queue follows the agent,
    /// and a size may follow the flags.
    pub fn scratch(self) -> (Common, usize, usize) {
        let growth = self.growth();
        match self {
            Self::V0_4 => (Common { correlation: 56, thread: 32, start: 40 }, 16, 72),
            _ => (
                Common { correlation: 16, thread: 48 + growth, start: 56 + growth },
                32 + growth,
                72 + growth,
            ),
        }
    }

    /// The offset of the kind in a callback's record. The operation, the phase and the payload follow it.
    pub fn callback_kind(self) -> usize {
        32 + self.growth()
    }

    pub fn counter_record_bytes(self) -> usize {
        if self == Self::V0_4 { 32 } else { 40 }
    }
}

/// The record that the SDK passes to a callback, decoded.
#[derive(Clone, Copy)]
pub struct CallbackFields {
    pub thread: u32,
    pub correlation: u64,
    pub kind: u32,
    pub operation: i32,
    pub phase: u32,
    /// Points at a struct that begins with its size, and lasts as long as the callback.
    pub payload: *const c_void,
}

impl CallbackFields {
    pub fn read(abi: Abi, record: Fields) -> Option<Self> {
        let kind = abi.callback_kind();
        Some(Self {
            thread: record.u32(8)?,
            correlation: record.u64(16)?,
            kind: record.u32(kind)?,
            operation: record.u32(kind + 4)?.cast_signed(),
            phase: record.u32(kind + 8)?,
            payload: record.pointer(kind + 16)?,
        })
    }
}

pub fn dotted(version: u32) -> String {
    format!("{}.{}.{}", version / 10_000, version / 100 % 100, version % 100)
}

/// The bytes of a struct. A field beyond its end is `None`.
#[derive(Clone, Copy)]
pub struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    /// # Safety
    /// `start` is null, or a struct that begins with its size and lives for `'a`.
    pub unsafe fn sized(start: *const c_void) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            start.cast::<usize>().as_ref().map_or(Self(&[]), |&size| Self::with_size(start, size))
        }
    }

    /// # Safety
    /// `start` has that many bytes, which live for `'a`.
    pub unsafe fn with_size(start: *const c_void, bytes: usize) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { std::slice::from_raw_parts(start.cast(), bytes) })
    }

    pub fn part(self, at: usize, bytes: usize) -> Option<Self> {
        self.0.get(at..at + bytes).map(Self)
    }

    #[inline]
    pub fn number(self, at: usize, width: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        bytes[..width].copy_from_slice(self.part(at, width)?.0);
        Some(u64::from_le_bytes(bytes))
    }

    #[inline]
    pub fn u64(self, at: usize) -> Option<u64> {
        self.number(at, 8)
    }

    #[inline]
    pub fn u32(self, at: usize) -> Option<u32> {
        self.number(at, 4).map(|number| number as u32)
    }

    pub fn axes(self, at: usize) -> Option<[u32; 3]> {
        Some([self.u32(at)?, self.u32(at + 4)?, self.u32(at + 8)?])
    }

    pub fn pointer(self, at: usize) -> Option<*const c_void> {
        self.u64(at).map(|address| std::ptr::with_exposed_provenance(address as usize))
    }

    /// # Safety
    /// The field is null or a terminated string.
    pub unsafe fn text(self, at: usize) -> Option<String> {
        // SAFETY: the caller's promise.
        Some(unsafe { text(self.pointer(at)?.cast()) })
    }
}

/// # Safety
/// `pointer` is null or a terminated string.
pub unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        String::new()
    } else {
        // SAFETY: the caller's promise.
        unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
    }
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;
    use std::path::PathBuf;
    use std::process::Command;

    use super::*;

    /// Triton carries a part of the headers of SDK 1.2.
    #[test]
    #[ignore = "needs Triton's wheel: run `cargo xtask test`"]
    fn layouts_match_amds_headers() {
        use dispatch_info as info;
        let kind = Abi::V1.callback_kind();
        let structs: [(&str, &[(&str, usize)]); 7] = [
            (
                "buffer_tracing_kernel_dispatch_record",
                &[
                    ("operation", OPERATION),
                    ("correlation_id.internal", DISPATCH.correlation),
                    ("thread_id", DISPATCH.thread),
                    ("start_timestamp", DISPATCH.start),
                    ("end_timestamp", DISPATCH.start + 8),
                    ("dispatch_info", DISPATCH_INFO),
                ],
            ),
            (
                "kernel_dispatch_info",
                &[
                    ("agent_id", info::AGENT),
                    ("queue_id", info::QUEUE),
                    ("kernel_id", info::KERNEL),
                    ("dispatch_id", info::DISPATCH),
                    ("private_segment_size", info::PRIVATE_BYTES),
                    ("group_segment_size", info::GROUP_BYTES),
                    ("workgroup_size", info::WORKGROUP),
                    ("grid_size", info::GRID),
                ],
            ),
            (
                "callback_tracing_record",
                &[
                    ("thread_id", 8),
                    ("correlation_id.internal", 16),
                    ("kind", kind),
                    ("operation", kind + 4),
                    ("phase", kind + 8),
                    ("payload", kind + 16),
                ],
            ),
            (
                "agent_v0",
                &[
                    ("id", agent::ID),
                    ("type", agent::TYPE),
                    ("name", agent::NAME),
                    ("vendor_name", agent::VENDOR),
                    ("product_name", agent::PRODUCT),
                    ("logical_node_type_id", agent::ORDINAL),
                ],
            ),
            (
                "record_header",
                &[("kind", offset_of!(Header, kind)), ("payload", offset_of!(Header, payload))],
            ),
            (
                "tool_configure_result",
                &[
                    ("initialize", offset_of!(ConfigureResult, initialize)),
                    ("finalize", offset_of!(ConfigureResult, finalize)),
                ],
            ),
            ("counter_record", &[("id", 0), ("counter_value", 8)]),
        ];
        let offset = |name: &str, field: &str, at| {
            format!("offsetof(rocprofiler_{name}_t, {field}) == {at}")
        };
        let mut conditions: Vec<_> = structs
            .iter()
            .flat_map(|(name, fields)| fields.iter().map(|&(field, at)| offset(name, field, at)))
            .collect();
        conditions.extend(agent::numbers().map(|(name, at, _)| {
            offset("agent_v0", &name.to_lowercase().replace("dim_", "dim."), at)
        }));
        conditions.extend(
            [
                ("sizeof(rocprofiler_kernel_dispatch_info_t)", info::BYTES),
                ("sizeof(rocprofiler_callback_tracing_record_t)", kind + 24),
                ("sizeof(rocprofiler_counter_record_t)", Abi::V1.counter_record_bytes()),
                ("sizeof(rocprofiler_tool_configure_result_t)", size_of::<ConfigureResult>()),
                ("ROCPROFILER_AGENT_TYPE_GPU", agent::TYPE_GPU as usize),
                ("ROCPROFILER_BUFFER_CATEGORY_TRACING", CATEGORY_TRACING as usize),
                ("ROCPROFILER_BUFFER_POLICY_LOSSLESS", POLICY_LOSSLESS as usize),
                ("ROCPROFILER_CALLBACK_PHASE_ENTER", PHASE_ENTER as usize),
                ("ROCPROFILER_CALLBACK_PHASE_LOAD", PHASE_ENTER as usize),
                ("ROCPROFILER_CALLBACK_PHASE_EXIT", PHASE_EXIT as usize),
                ("ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER", SYMBOL_REGISTER as usize),
                ("ROCPROFILER_KERNEL_DISPATCH_ENQUEUE", DISPATCH_ENQUEUE as usize),
            ]
            .map(|(name, value)| format!("{name} == {value}")),
        );
        let headers = ["fwd", "agent", "buffer_tracing", "registration"]
            .map(|header| format!("#include <rocprofiler-sdk/{header}.h>\n"));
        let assertions = conditions
            .iter()
            .map(|condition| format!("static_assert({condition}, \"{condition}\");\n"));
        let probe = tempfile::Builder::new().suffix(".cpp").tempfile().unwrap();
        std::fs::write(&probe, headers.into_iter().chain(assertions).collect::<String>()).unwrap();
        let wheels = PathBuf::from(std::env::var_os("GPUTRACE_TEST_WHEELS").unwrap());
        let mut compiler = Command::new("c++");
        compiler
            .args(["-fsyntax-only", "-w", "-include", "cstddef", "-I"])
            .arg(wheels.join("amd/triton/backends/amd/include"));
        let output = compiler.arg(probe.path()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}
