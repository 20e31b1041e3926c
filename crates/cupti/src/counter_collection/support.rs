//! Whether a GPU can give counters at all, and which chip it is.

use std::collections::BTreeSet;

use crate::abi::profiler::*;
use crate::abi::{self, params};
use crate::api::Cupti;
use crate::driver::Driver;
use crate::error::{Error, Result};
use crate::locate::{self, Search};

/// The chips of the visible GPUs that can give counters, each once. It fails if none can. This starts the driver.
pub fn chips_present(search: &Search) -> Result<BTreeSet<String>> {
    let driver = Driver::get()?;
    driver.initialise()?;
    let cupti = locate::load_for_counters(search)?;
    let chips =
        Vec::from_iter(driver.devices()?.iter().map(|device| chip_of(cupti, device.ordinal)));
    if chips.iter().any(Result::is_ok) {
        return Ok(chips.into_iter().flatten().collect());
    }
    chips.into_iter().collect()
}

/// The name of a GPU's chip, or the reason why that GPU cannot give counters.
pub fn chip_of(cupti: &Cupti, device: u32) -> Result<String> {
    let mut support = params!(CUpti_Profiler_DeviceSupported_Params { cuDevice: device });
    let mut name = params!(CUpti_Device_GetChipName_Params { deviceIndex: device as usize });
    // SAFETY: the blocks are complete, and the name is a static string. Initialising twice is allowed.
    unsafe {
        cupti.cuptiProfilerInitialize(&mut params!(CUpti_Profiler_Initialize_Params {}))?;
        // If the query for support itself fails, collecting will give the better error.
        if cupti.cuptiProfilerDeviceSupported(&mut support).is_ok()
            && is_refused(support.isSupported)
        {
            return Err(Error::Unsupported { device, reason: reason_for_refusal(&support) });
        }
        cupti.cuptiDeviceGetChipName(&mut name)?;
        Ok(abi::string(name.pChipName))
    }
}

fn is_refused(level: u32) -> bool {
    matches!(
        level,
        CUPTI_PROFILER_CONFIGURATION_UNSUPPORTED | CUPTI_PROFILER_CONFIGURATION_DISABLED
    )
}

fn reason_for_refusal(support: &CUpti_Profiler_DeviceSupported_Params) -> String {
    let conditions = [
        (support.architecture, "this CUPTI does not support its architecture"),
        (support.sli, "SLI is on"),
        (support.vGpu, "it is a virtual GPU on which the host does not allow profiling"),
        (support.confidentialCompute, "it is in confidential-computing mode"),
        (support.cmp, "it is a crypto-mining (CMP) card"),
        (support.wsl, "this version of WSL does not allow it"),
    ];
    let reasons =
        conditions.into_iter().filter(|(level, _)| is_refused(*level)).map(|(_, reason)| reason);
    let reasons = Vec::from_iter(reasons);
    if reasons.is_empty() {
        "CUPTI does not support this model".into()
    } else {
        reasons.join(", and ")
    }
}
