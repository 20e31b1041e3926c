//! Making sure that a GPU's sampler can be had, before it is switched on.
//!
//! CUPTI lets a process switch on a sampler that another one holds. It then fails at the next launch, and takes all
//! tracing in the process with it, for good.

use std::io::ErrorKind;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use model::Device;

use crate::abi::profiler::*;
use crate::abi::{Handle, params};
use crate::api::Cupti;
use crate::error::{Error, Result};

/// The right to sample one GPU, among all of gputrace's processes on this host.
pub struct Reservation {
    /// The socket is never read. Its name is the lock, which the system frees however the process ends.
    _socket: Option<UnixDatagram>,
}

impl Reservation {
    /// # Safety
    /// `context` must be a live one on `gpu`.
    pub unsafe fn take(cupti: &Cupti, context: Handle, gpu: &Device) -> Result<Self> {
        // The hardware is taken only at the next launch, so two ranks that start together would both find it free.
        let name = SocketAddr::from_abstract_name(format!("gputrace-sampler-{}", gpu.uuid));
        let socket = match name.and_then(|name| UnixDatagram::bind_addr(&name)) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => return Err(Error::SamplerTaken),
            bound => bound.ok(),
        };
        // SAFETY: the caller's promise.
        unsafe { check_hardware(cupti, context) }?;
        Ok(Self { _socket: socket })
    }
}

/// Asking which counters are available fails harmlessly if another tool has the hardware, or the user may not use it.
///
/// # Safety
/// `context` must be live.
unsafe fn check_hardware(cupti: &Cupti, context: Handle) -> Result<()> {
    let mut request = params!(CUpti_Profiler_GetCounterAvailability_Params { ctx: context });
    // SAFETY: the blocks are complete. The first request gives the image's size, and the second has that much room.
    unsafe {
        cupti.cuptiProfilerInitialize(&mut params!(CUpti_Profiler_Initialize_Params {}))?;
        cupti.cuptiProfilerGetCounterAvailability(&mut request)?;
        let mut image = vec![0; request.counterAvailabilityImageSize];
        request.pCounterAvailabilityImage = image.as_mut_ptr();
        cupti.cuptiProfilerGetCounterAvailability(&mut request)
    }
}
