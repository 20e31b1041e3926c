//! The parts of NVIDIA's headers that we use, under NVIDIA's names. A test compiles every offset,
//! size and constant here against the headers of the oldest and newest supported CUPTI.
#![allow(non_snake_case, non_camel_case_types)]

/// Declares C structs, or their leading fields, and the assertions that check them.
macro_rules! c_structs {
    ($($name:ident { $($field:ident: $type:ty),* $(,)? })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub struct $name { $(pub $field: $type),* }

            // SAFETY: every field is a number, an array of numbers or a raw pointer.
            unsafe impl super::Plain for $name {
                const END_OF_FIELDS: usize = {
                    let ends = [$(std::mem::offset_of!($name, $field) + size_of::<$type>()),*];
                    ends[ends.len() - 1]
                };
            }
        )*

        #[cfg(test)]
        pub(super) fn struct_conditions() -> Vec<String> {
            vec![$($(format!(
                "offsetof({0}, {1}) == {2} && sizeof((({0}*)0)->{1}) == {3}",
                stringify!($name),
                stringify!($field),
                std::mem::offset_of!($name, $field),
                size_of::<$type>(),
            ),)*)*]
        }
    };
}

macro_rules! c_constants {
    ($($name:ident = $value:expr,)*) => {
        $(#[allow(non_upper_case_globals)] pub const $name: u32 = $value;)*

        #[cfg(test)]
        pub(super) fn constant_conditions() -> Vec<String> {
            vec![$(format!("{} == {}", stringify!($name), $name)),*]
        }
    };
}

pub mod activity;
pub mod callback;
pub mod cuda;
pub mod instructions;
pub mod profiler;

pub mod status {
    c_constants! {
        CUPTI_ERROR_OUT_OF_MEMORY = 8,
        CUPTI_ERROR_NOT_INITIALIZED = 15,
        CUPTI_ERROR_HARDWARE_BUSY = 26,
        CUPTI_ERROR_NOT_SUPPORTED = 27,
        CUPTI_ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED = 33,
        CUPTI_ERROR_INSUFFICIENT_PRIVILEGES = 35,
        CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED = 39,
        CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES = 40,
        CUPTI_ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED = 41,
        CUPTI_ERROR_CMP_DEVICE_NOT_SUPPORTED = 42,
        CUPTI_ERROR_MIG_DEVICE_NOT_SUPPORTED = 43,
        CUPTI_ERROR_SLI_DEVICE_NOT_SUPPORTED = 44,
        CUPTI_ERROR_WSL_DEVICE_NOT_SUPPORTED = 45,
    }

    /// CUPTI 12 lacks this constant, so it is not checked against the headers.
    pub const CUPTI_ERROR_INVALID_CHIP_NAME: u32 = 46;
}

pub type Handle = *mut std::ffi::c_void;

/// A C struct for which all zeros is a valid value.
///
/// # Safety
/// The type must have no field, such as a reference, for which zero is invalid.
pub unsafe trait Plain: Sized {
    /// The size without trailing padding, which is what CUPTI expects in `structSize`.
    const END_OF_FIELDS: usize;

    fn zeroed() -> Self {
        // SAFETY: the trait's contract.
        unsafe { std::mem::zeroed() }
    }
}

/// A parameter block with zeros after it. CUPTI 13.2 writes to a field that it added to one block, whatever
/// `structSize` says, and would otherwise overwrite what comes next on the stack.
#[repr(C)]
pub struct Padded<T> {
    block: T,
    room_for_newer_fields: [u64; 16],
}

impl<T> Padded<T> {
    pub fn new(block: T) -> Self {
        Self { block, room_for_newer_fields: [0; 16] }
    }
}

impl<T> std::ops::Deref for Padded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.block
    }
}

impl<T> std::ops::DerefMut for Padded<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.block
    }
}

/// A CUPTI parameter block with its size and the given fields set, and the rest zero. The field for the size is
/// `structSize`, unless another is named first.
macro_rules! params {
    ($name:ident { $($fields:tt)* }) => {
        params!(structSize, $name { $($fields)* })
    };
    ($size:ident, $name:ident { $($field:ident $(: $value:expr)?),* $(,)? }) => {
        $crate::abi::Padded::new($name {
            $size: <$name as $crate::abi::Plain>::END_OF_FIELDS,
            $($field $(: $value)?,)*
            ..$crate::abi::Plain::zeroed()
        })
    };
}
pub(crate) use params;

/// # Safety
/// `pointer` is null or a terminated string.
pub unsafe fn string(pointer: *const std::ffi::c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { std::ffi::CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;
    use std::process::Command;

    use super::*;

    #[test]
    #[ignore = "needs NVIDIA's wheels: run `cargo xtask test`"]
    fn layouts_and_constants_match_nvidias_headers() {
        let conditions = [
            activity::struct_conditions(),
            activity::constant_conditions(),
            callback::struct_conditions(),
            callback::constant_conditions(),
            cuda::struct_conditions(),
            cuda::constant_conditions(),
            instructions::struct_conditions(),
            instructions::constant_conditions(),
            profiler::struct_conditions(),
            profiler::constant_conditions(),
            status::constant_conditions(),
        ];
        let mut source = String::from("#include <stddef.h>\n");
        for header in [
            "cupti",
            "cupti_target",
            "cupti_profiler_host",
            "cupti_profiler_target",
            "cupti_range_profiler",
            "cupti_pcsampling",
            "cupti_sass_metrics",
        ] {
            source += &format!("#include <{header}.h>\n");
        }
        for condition in conditions.concat() {
            source += &format!("static_assert({condition}, \"{condition}\");\n");
        }
        let probe = tempfile::Builder::new().suffix(".cpp").tempfile().unwrap();
        std::fs::write(&probe, source).unwrap();

        let wheels = PathBuf::from(std::env::var_os("GPUTRACE_TEST_WHEELS").unwrap());
        for includes in [
            &["oldest/nvidia/cuda_cupti", "oldest/nvidia/cuda_runtime", "oldest/nvidia/cuda_nvcc"]
                [..],
            &["current/nvidia/cu13"],
            &["newest/nvidia/cu13"],
        ] {
            let output = Command::new("c++")
                .args(["-fsyntax-only", "-w"])
                .args(
                    includes
                        .iter()
                        .map(|folder| format!("-I{}/include", wheels.join(folder).display())),
                )
                .arg(probe.path())
                .output()
                .unwrap();
            assert!(
                output.status.success(),
                "{includes:?}: {}",
                String::from_utf8_lossy(&output.stderr)
            );
        }
    }
}
