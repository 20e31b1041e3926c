//! CUPTI's range profiler on one context. While it runs, every kernel becomes a range.

use std::ops::RangeInclusive;

use super::chip::Config;
use crate::abi::profiler::*;
use crate::abi::{Handle, params};
use crate::api::Cupti;
use crate::driver::Driver;
use crate::error::Result;

/// How the profiler is set up. Changing either field takes a new profiler, and half a second.
#[derive(Clone, Copy)]
pub struct Mode {
    /// The most ranges between two decodes.
    pub capacity: usize,
    /// Whether kernels are replayed. Without replay the profiler is some 20 times quicker, but allows only one
    /// pass and no graphs.
    pub replay: bool,
}

pub struct RangeProfiler {
    cupti: &'static Cupti,
    driver: &'static Driver,
    context: Handle,
    object: Handle,
    /// CUPTI keeps pointers into this and into the config's image.
    data: Vec<u8>,
    config: Config,
    pub mode: Mode,
    running: bool,
}

// SAFETY: every use makes the context current on the calling thread first.
unsafe impl Send for RangeProfiler {}

impl RangeProfiler {
    /// # Safety
    /// `context` must stay live until this is dropped.
    pub unsafe fn enable(
        cupti: &'static Cupti,
        driver: &'static Driver,
        context: Handle,
        config: Config,
        mode: Mode,
    ) -> Result<Self> {
        let mut enable = params!(CUpti_RangeProfiler_Enable_Params { ctx: context });
        // SAFETY: the block is complete, and the context is live.
        unsafe { cupti.cuptiRangeProfilerEnable(&mut enable) }?;
        let object = enable.pRangeProfilerObject;
        let mut profiler =
            Self { cupti, driver, context, object, data: Vec::new(), config, mode, running: false };
        profiler.configure()?;
        Ok(profiler)
    }

    fn configure(&mut self) -> Result<()> {
        let mut size = params!(CUpti_RangeProfiler_GetCounterDataSize_Params {
            pRangeProfilerObject: self.object,
            pMetricNames: self.config.name_pointers.as_ptr(),
            numMetrics: self.config.name_pointers.len(),
            maxNumOfRanges: self.mode.capacity,
            maxNumRangeTreeNodes: self.mode.capacity as u32,
        });
        // SAFETY: the block is complete.
        unsafe { self.cupti.cuptiRangeProfilerGetCounterDataSize(&mut size) }?;
        self.data = vec![0; size.counterDataSize];
        self.clear()?;
        let mut settings = params!(CUpti_RangeProfiler_SetConfig_Params {
            pRangeProfilerObject: self.object,
            configSize: self.config.image.len(),
            pConfig: self.config.image.as_ptr(),
            counterDataImageSize: self.data.len(),
            pCounterDataImage: self.data.as_mut_ptr(),
            range: CUPTI_AutoRange,
            replayMode: if self.mode.replay { CUPTI_KernelReplay } else { CUPTI_UserReplay },
            maxRangesPerPass: self.mode.capacity,
            numNestingLevels: 1,
            minNestingLevel: 1,
            targetNestingLevel: 1,
        });
        // SAFETY: the block is complete, and both images live as long as the profiler.
        unsafe { self.cupti.cuptiRangeProfilerSetConfig(&mut settings) }
    }

    fn clear(&mut self) -> Result<()> {
        let mut image = params!(CUpti_RangeProfiler_CounterDataImage_Initialize_Params {
            pRangeProfilerObject: self.object,
            counterDataSize: self.data.len(),
            pCounterData: self.data.as_mut_ptr(),
        });
        // SAFETY: the block is complete.
        unsafe { self.cupti.cuptiRangeProfilerCounterDataImageInitialize(&mut image) }
    }

    pub fn context(&self) -> Handle {
        self.context
    }

    pub fn passes(&self) -> u32 {
        self.config.passes
    }

    pub fn is_running(&self) -> bool {
        self.running
    }

    /// The GPU must be idle, or work that is still running is counted as part of the next kernel.
    pub fn start(&mut self) -> Result<()> {
        if !self.running {
            let mut start =
                params!(CUpti_RangeProfiler_Start_Params { pRangeProfilerObject: self.object });
            // SAFETY: the block is complete, and the context is live.
            unsafe {
                self.driver.within(self.context, || self.cupti.cuptiRangeProfilerStart(&mut start))
            }?;
            self.running = true;
        }
        Ok(())
    }

    /// Waits for the GPU. That would invalidate a stream capture, so none may be in progress.
    pub fn stop(&mut self) -> Result<()> {
        if std::mem::take(&mut self.running) {
            let mut stop =
                params!(CUpti_RangeProfiler_Stop_Params { pRangeProfilerObject: self.object });
            // SAFETY: the block is complete, and the context is live.
            unsafe {
                self.driver.within(self.context, || self.cupti.cuptiRangeProfilerStop(&mut stop))
            }?;
        }
        Ok(())
    }

    /// Stops, and returns the values of the ranges made since the last time. If their number is not as
    /// `expected`, they cannot be matched to launches, and the result is `None`.
    pub fn take_ranges(
        &mut self,
        expected: RangeInclusive<usize>,
    ) -> Result<Option<Vec<Vec<f64>>>> {
        self.stop()?;
        let mut decode =
            params!(CUpti_RangeProfiler_DecodeData_Params { pRangeProfilerObject: self.object });
        let mut info = params!(CUpti_RangeProfiler_GetCounterDataInfo_Params {
            pCounterDataImage: self.data.as_ptr(),
            counterDataImageSize: self.data.len(),
        });
        // SAFETY: the blocks are complete, and the context is live.
        unsafe {
            self.driver
                .within(self.context, || self.cupti.cuptiRangeProfilerDecodeData(&mut decode))?;
            self.cupti.cuptiRangeProfilerGetCounterDataInfo(&mut info)?;
        }
        let agree = expected.contains(&info.numTotalRanges) && decode.numOfRangeDropped == 0;
        let ranges = agree.then(|| {
            (0..info.numTotalRanges).map(|range| self.config.evaluate(&self.data, range)).collect()
        });
        self.clear()?;
        ranges.transpose()
    }
}

impl Drop for RangeProfiler {
    fn drop(&mut self) {
        let _ = self.stop();
        let mut disable =
            params!(CUpti_RangeProfiler_Disable_Params { pRangeProfilerObject: self.object });
        // SAFETY: the object is ours, and is not used again.
        let _ = unsafe { self.cupti.cuptiRangeProfilerDisable(&mut disable) };
    }
}
