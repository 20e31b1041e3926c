//! Just enough of the CUDA driver API, loaded at run time.

use std::ffi::{CString, c_char, c_void};
use std::mem::ManuallyDrop;
use std::ptr::null_mut;

use libloading::Library;

type Handle = *mut c_void;
type Result<T> = std::result::Result<T, String>;

/// Calls a driver function by name, in an `unsafe` block. Each argument is followed by its C type.
macro_rules! call {
    ($gpu:expr, $name:ident($($argument:expr => $type:ty),*)) => {
        match $gpu.driver.get::<unsafe extern "C" fn($($type),*) -> u32>(stringify!($name)).map(|function| function($($argument),*)) {
            Ok(0) => Ok(()),
            Ok(code) => Err(format!("{} failed with CUDA error {code}", stringify!($name))),
            Err(_) => Err(format!("the driver lacks {}", stringify!($name))),
        }
    };
}

pub struct Gpu {
    driver: ManuallyDrop<Library>,
}

/// Floats in the GPU's memory.
pub struct Vector<'a> {
    gpu: &'a Gpu,
    address: u64,
    length: usize,
}

impl Gpu {
    /// Makes the first GPU's context current.
    pub fn open() -> Result<Self> {
        // SAFETY: the signatures are those of cuda.h, and the pointer is to a live local.
        unsafe {
            let driver =
                Library::new("libcuda.so.1").map_err(|_| "the NVIDIA driver is not installed")?;
            let gpu = Self { driver: ManuallyDrop::new(driver) };
            let mut context = null_mut();
            call!(gpu, cuInit(0 => u32))?;
            call!(gpu, cuDevicePrimaryCtxRetain(&mut context => *mut Handle, 0 => i32))?;
            call!(gpu, cuCtxSetCurrent(context => Handle))?;
            Ok(gpu)
        }
    }

    pub fn load(&self, ptx: &str) -> Result<Handle> {
        let ptx = c_string(ptx)?;
        let mut module = null_mut();
        // SAFETY: the signature is that of cuda.h, and the text is terminated.
        unsafe {
            call!(self, cuModuleLoadData(&mut module => *mut Handle, ptx.as_ptr() => *const c_char))
        }?;
        Ok(module)
    }

    pub fn allocate(&self, length: usize) -> Result<Vector<'_>> {
        let mut address = 0;
        // SAFETY: the signature is that of cuda.h.
        unsafe {
            call!(self, cuMemAlloc_v2(&mut address => *mut u64, length * size_of::<f32>() => usize))
        }?;
        Ok(Vector { gpu: self, address, length })
    }

    pub fn upload(&self, values: &[f32]) -> Result<Vector<'_>> {
        let vector = self.allocate(values.len())?;
        // SAFETY: both sides hold that many bytes.
        unsafe {
            call!(self, cuMemcpyHtoD_v2(vector.address => u64, values.as_ptr() => *const f32, size_of_val(values) => usize))
        }?;
        Ok(vector)
    }

    pub fn download(&self, vector: &Vector) -> Result<Vec<f32>> {
        let mut values = vec![0.0; vector.length];
        let bytes = size_of_val(&values[..]);
        // SAFETY: both sides hold that many bytes.
        unsafe {
            call!(self, cuMemcpyDtoH_v2(values.as_mut_ptr() => *mut f32, vector.address => u64, bytes => usize))
        }?;
        Ok(values)
    }

    /// Launches `kernel(out, a, b, count)` with a thread for each element.
    pub fn launch(
        &self,
        module: Handle,
        kernel: &str,
        block: u32,
        vectors: [&Vector; 3],
    ) -> Result<()> {
        let name = c_string(kernel)?;
        let mut function = null_mut();
        let count = vectors.iter().map(|vector| vector.length).min().unwrap_or(0) as u32;
        let [out, a, b] = vectors.map(|vector| (&raw const vector.address).cast::<c_void>());
        let arguments = [out, a, b, (&raw const count).cast()];
        // SAFETY: the signatures are those of cuda.h, and the arguments are those of the kernel.
        unsafe {
            call!(self, cuModuleGetFunction(&mut function => *mut Handle, module => Handle, name.as_ptr() => *const c_char))?;
            call!(self, cuLaunchKernel(
                function => Handle,
                count.div_ceil(block) => u32, 1 => u32, 1 => u32,
                block => u32, 1 => u32, 1 => u32,
                0 => u32, null_mut() => Handle,
                arguments.as_ptr() => *const *const c_void, null_mut() => Handle
            ))
        }
    }
}

impl Drop for Vector<'_> {
    fn drop(&mut self) {
        // SAFETY: the address is ours, and is not used again.
        let _ = unsafe { call!(self.gpu, cuMemFree_v2(self.address => u64)) };
    }
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|error| error.to_string())
}
