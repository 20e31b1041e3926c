//! The profiler's host side: which counters a chip has and what fits in a pass. It needs no GPU.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::sync::Mutex;

use model::NativeCounter;

use crate::abi::profiler::*;
use crate::abi::{self, Handle, params};
use crate::api::Cupti;
use crate::error::{Error, Result};
use crate::locate::{self, Search};

/// A kind of GPU, such as `GH100`.
pub struct Chip {
    cupti: &'static Cupti,
    name: String,
    host: Handle,
    /// Each counter's `CUpti_MetricType`.
    kinds: OnceCell<BTreeMap<String, u32>>,
}

// SAFETY: a host object belongs to no thread.
unsafe impl Send for Chip {}

impl Chip {
    /// Every chip that this CUPTI knows.
    pub fn names(search: &Search) -> Result<Vec<String>> {
        let mut chips = params!(CUpti_Profiler_Host_GetSupportedChips_Params {});
        // SAFETY: the block is complete, and CUPTI returns that many static strings.
        unsafe {
            locate::load_for_planning(search)?.cuptiProfilerHostGetSupportedChips(&mut chips)?;
            Ok(strings(chips.ppChipNames, chips.numChips))
        }
    }

    pub fn open(search: &Search, name: &str) -> Result<Self> {
        Self::with(locate::load_for_planning(search)?, name)
    }

    pub(super) fn with(cupti: &'static Cupti, name: &str) -> Result<Self> {
        // `cuptiProfilerHostInitialize` fails now and then if two threads call it at once.
        static INITIALISING: Mutex<()> = Mutex::new(());
        let _alone = host::lock(&INITIALISING);
        let c_name = c_string(name);
        let mut host =
            params!(CUpti_Profiler_Host_Initialize_Params { pChipName: c_name.as_ptr() });
        // SAFETY: the block is complete, and the name outlives the call.
        unsafe { cupti.cuptiProfilerHostInitialize(&mut host) }?;
        Ok(Self { cupti, name: name.to_owned(), host: host.pHostObject, kinds: OnceCell::new() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The names of its counters, without suffixes.
    pub fn counters(&self) -> Result<Vec<String>> {
        Ok(self.kinds()?.keys().cloned().collect())
    }

    fn kinds(&self) -> Result<&BTreeMap<String, u32>> {
        if let Some(kinds) = self.kinds.get() {
            return Ok(kinds);
        }
        let mut kinds = BTreeMap::new();
        for kind in 0..CUPTI_METRIC_TYPE__COUNT {
            let mut list = params!(CUpti_Profiler_Host_GetBaseMetrics_Params {
                pHostObject: self.host,
                metricType: kind
            });
            // SAFETY: the block is complete, and the strings live as long as the host object.
            let names = unsafe {
                self.cupti.cuptiProfilerHostGetBaseMetrics(&mut list)?;
                strings(list.ppMetricNames, list.numMetrics)
            };
            // Counters with a group's name before them are for sampling over time, and are left out.
            kinds.extend(
                names.into_iter().filter(|name| !name.contains('.')).map(|name| (name, kind)),
            );
        }
        Ok(self.kinds.get_or_init(|| kinds))
    }

    pub fn describe(&self, name: &str) -> Result<NativeCounter> {
        /// A suffix for each `CUpti_MetricType`, since CUPTI 12 describes only a name that has one.
        const ENDINGS: [&str; 3] = [".sum", ".ratio", ".avg.pct_of_peak_sustained_elapsed"];
        let kind = self.kinds()?.get(name).copied().unwrap_or_default();
        let describe = |asked: &str| {
            let c_name = c_string(asked);
            let mut endings = params!(CUpti_Profiler_Host_GetSubMetrics_Params {
                pHostObject: self.host,
                metricType: kind,
                pMetricName: c_name.as_ptr(),
            });
            // SAFETY: the block is complete, and the result is copied before the next call.
            let suffixes = unsafe {
                self.cupti.cuptiProfilerHostGetSubMetrics(&mut endings)?;
                strings(endings.ppSubMetrics, endings.numOfSubmetrics)
            };
            let (unit, description) = self.unit_and_description(asked)?;
            Ok(NativeCounter { name: name.to_owned(), unit, description, suffixes })
        };
        describe(name).or_else(|_: Error| describe(&format!("{name}{}", ENDINGS[kind as usize])))
    }

    fn unit_and_description(&self, name: &str) -> Result<(String, String)> {
        let c_name = c_string(name);
        let mut about = params!(CUpti_Profiler_Host_GetMetricProperties_Params {
            pHostObject: self.host,
            pMetricName: c_name.as_ptr()
        });
        // SAFETY: the block is complete, and the results are copied before the next call.
        unsafe {
            self.cupti.cuptiProfilerHostGetMetricProperties(&mut about)?;
            Ok((abi::string(about.pDimUnit), abi::string(about.pDescription)))
        }
    }

    /// How many times a kernel must run to collect these counters.
    pub fn passes(&self, counters: &[String]) -> Result<u32> {
        Config::new(self.cupti, &self.name, counters).map(|config| config.passes)
    }
}

impl Drop for Chip {
    fn drop(&mut self) {
        let mut host = params!(CUpti_Profiler_Host_Deinitialize_Params { pHostObject: self.host });
        // SAFETY: the object is ours, and is not used again.
        let _ = unsafe { self.cupti.cuptiProfilerHostDeinitialize(&mut host) };
    }
}

/// A set of counters, scheduled onto a chip.
pub(super) struct Config {
    /// Each config opens the chip anew, since a host object cannot forget the counters that were added to it.
    chip: Chip,
    _names: Vec<CString>,
    pub name_pointers: Vec<*const c_char>,
    pub image: Vec<u8>,
    pub passes: u32,
}

// SAFETY: the pointers lead into `_names`, which moves with them.
unsafe impl Send for Config {}

impl Config {
    pub fn new(cupti: &'static Cupti, chip: &str, counters: &[String]) -> Result<Self> {
        let chip = Chip::with(cupti, chip)?;
        let names: Vec<_> = counters.iter().map(|name| c_string(name)).collect();
        let name_pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        let mut size =
            params!(CUpti_Profiler_Host_GetConfigImageSize_Params { pHostObject: chip.host });
        // SAFETY: the blocks are complete, and the image has the size that CUPTI asked for.
        let (image, passes) = unsafe {
            cupti.cuptiProfilerHostConfigAddMetrics(&mut params!(
                CUpti_Profiler_Host_ConfigAddMetrics_Params {
                    pHostObject: chip.host,
                    ppMetricNames: name_pointers.as_ptr(),
                    numMetrics: name_pointers.len(),
                }
            ))?;
            cupti.cuptiProfilerHostGetConfigImageSize(&mut size)?;
            let mut image = vec![0; size.configImageSize];
            cupti.cuptiProfilerHostGetConfigImage(&mut params!(
                CUpti_Profiler_Host_GetConfigImage_Params {
                    pHostObject: chip.host,
                    configImageSize: image.len(),
                    pConfigImage: image.as_mut_ptr(),
                }
            ))?;
            let mut count = params!(CUpti_Profiler_Host_GetNumOfPasses_Params {
                configImageSize: image.len(),
                pConfigImage: image.as_mut_ptr(),
            });
            cupti.cuptiProfilerHostGetNumOfPasses(&mut count)?;
            (image, count.numOfPasses as u32)
        };
        Ok(Self { chip, _names: names, name_pointers, image, passes })
    }

    /// The counters' values in one range of a decoded image.
    pub fn evaluate(&self, data: &[u8], range: usize) -> Result<Vec<f64>> {
        let mut values = vec![f64::NAN; self.name_pointers.len()];
        let mut evaluation = params!(CUpti_Profiler_Host_EvaluateToGpuValues_Params {
            pHostObject: self.chip.host,
            pCounterDataImage: data.as_ptr(),
            counterDataImageSize: data.len(),
            rangeIndex: range,
            ppMetricNames: self.name_pointers.as_ptr(),
            numMetrics: values.len(),
            pMetricValues: values.as_mut_ptr(),
        });
        // SAFETY: the block is complete, with room for one value for each name.
        unsafe { self.chip.cupti.cuptiProfilerHostEvaluateToGpuValues(&mut evaluation) }?;
        Ok(values)
    }
}

/// A name with a zero byte in it becomes empty, which CUPTI refuses like any unknown name.
fn c_string(name: &str) -> CString {
    CString::new(name).unwrap_or_default()
}

/// # Safety
/// `list` must point at `count` terminated strings.
unsafe fn strings(list: *const *const c_char, count: usize) -> Vec<String> {
    // SAFETY: the caller's promise.
    (0..count).map(|index| unsafe { abi::string(list.add(index).read()) }).collect()
}
