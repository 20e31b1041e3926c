//! Exact counts for each instruction, which CUPTI gets by patching a kernel's code at its launch.
//!
//! This takes the place of the range profiler when a counter is wanted that only patching can give. Two things make
//! the counts wrong with no error: concurrent tracing, and a graph that was built while patching was off.

use std::ffi::{CStr, CString};

use foldhash::HashMap;
use model::{NativeCounter, instruction_metrics as metrics};

use super::results::Values;
use crate::abi::instructions::*;
use crate::abi::{Handle, Plain, params};
use crate::client::Client;
use crate::error::Result;
use crate::instruction_log::InstructionLog;

/// CUPTI's name for each metric, and ours. All are counted, whichever of them the user's counters read.
const METRICS: [(&str, &str); 7] = [
    ("smsp__sass_inst_executed", metrics::INSTRUCTIONS),
    ("smsp__sass_thread_inst_executed", metrics::THREAD_INSTRUCTIONS),
    ("smsp__sass_sectors_mem_global", metrics::SECTORS),
    ("smsp__sass_sectors_mem_global_ideal", metrics::IDEAL_SECTORS),
    ("smsp__sass_l1tex_pipe_lsu_wavefronts_mem_shared", metrics::WAVEFRONTS),
    ("smsp__sass_l1tex_pipe_lsu_wavefronts_mem_shared_ideal", metrics::IDEAL_WAVEFRONTS),
    ("smsp__sass_sectors_mem_local", metrics::LOCAL_SECTORS),
];
const TOTAL_SUFFIX: &str = ".sum";

/// One kernel's total for each of [`METRICS`].
type KernelTotals = [u64; METRICS.len()];

/// The counters that the range profiler lacks.
pub fn own_counters() -> impl Iterator<Item = NativeCounter> {
    let counter = |(name, unit, description): (&str, &str, &str)| NativeCounter {
        name: name.into(),
        unit: unit.into(),
        description: description.into(),
        suffixes: vec![TOTAL_SUFFIX.into()],
    };
    [
        (METRICS[3].0, "l2_sector", "# of global memory sectors that could hold the data accessed"),
        (
            METRICS[5].0,
            "l1tex_wavefront",
            "# of shared memory wavefronts if there were no bank conflicts",
        ),
    ]
    .into_iter()
    .map(counter)
}

/// Whether any of these raw counters can be had only by patching.
pub fn are_needed_for(counters: &[String]) -> bool {
    counters.iter().any(|counter| counter.ends_with("_ideal.sum") && position_of(counter).is_some())
}

/// The first of these raw counters that patching cannot give.
pub fn first_lacking(counters: &[String]) -> Option<&String> {
    counters.iter().find(|counter| position_of(counter).is_none())
}

fn position_of(counter: &str) -> Option<usize> {
    let name = counter.strip_suffix(TOTAL_SUFFIX)?;
    METRICS.iter().position(|(known, _)| *known == name)
}

/// Counts the instructions of one context's kernels.
pub struct SassMetrics {
    client: &'static Client,
    context: Handle,
    device: u32,
    /// CUPTI's id for each of [`METRICS`], and the id in the log.
    ids: Vec<(u64, u32)>,
    log: InstructionLog,
    is_running: bool,
}

// SAFETY: every use makes the context current on the calling thread first.
unsafe impl Send for SassMetrics {}

impl SassMetrics {
    /// # Safety
    /// `context` must stay live until this is dropped.
    pub unsafe fn open(
        client: &'static Client,
        context: Handle,
        device: u32,
        chip: &str,
    ) -> Result<Self> {
        let chip = CString::new(chip).unwrap_or_default();
        let log = InstructionLog::new(client, device, 0);
        let mut ids = Vec::new();
        for (cupti_name, own_name) in METRICS {
            let name = CString::new(cupti_name).unwrap_or_default();
            let mut about = params!(CUpti_SassMetrics_GetProperties_Params {
                pChipName: chip.as_ptr(),
                pMetricName: name.as_ptr()
            });
            // SAFETY: the block is complete, and the names outlive the call.
            unsafe { client.cupti.cuptiSassMetricsGetProperties(&mut about) }?;
            ids.push((about.metric.metricId, log.add_metric(own_name.into())));
        }
        let for_whole_gpu = |&(id, _): &(u64, u32)| CUpti_SassMetrics_Config {
            metricId: id,
            outputGranularity: CUPTI_SASS_METRICS_OUTPUT_GRANULARITY_GPU as u8,
        };
        let mut configs = Vec::from_iter(ids.iter().map(for_whole_gpu));
        let mut request = params!(CUpti_SassMetricsSetConfig_Params {
            numOfMetricConfig: configs.len(),
            pConfigs: configs.as_mut_ptr(),
            deviceIndex: device,
        });
        // SAFETY: the block is complete, and the list outlives the call.
        unsafe { client.cupti.cuptiSassMetricsSetConfig(&mut request) }?;
        Ok(Self { client, context, device, ids, log, is_running: false })
    }

    pub fn context(&self) -> Handle {
        self.context
    }

    /// From now on, each kernel is patched when it is launched. Without lazy patching, whole modules would be.
    pub fn start(&mut self) -> Result<()> {
        if !self.is_running {
            let mut request = params!(CUpti_SassMetricsEnable_Params {
                ctx: self.context,
                enableLazyPatching: 1
            });
            // SAFETY: the block is complete, and the context is live.
            unsafe { self.client.cupti.cuptiSassMetricsEnable(&mut request) }?;
            self.is_running = true;
        }
        Ok(())
    }

    /// Gives the kernels their own code back, so that they run at full speed.
    pub fn stop(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.is_running) {
            return Ok(());
        }
        let mut request = params!(CUpti_SassMetricsDisable_Params { ctx: self.context });
        let Client { cupti, driver, .. } = self.client;
        // SAFETY: the block is complete, and the context is live.
        unsafe { driver.within(self.context, || cupti.cuptiSassMetricsDisable(&mut request)) }
    }

    pub fn send(&mut self) {
        self.log.send();
    }

    /// Logs the counts of a launch that has ended. `kernels` has the name of each kernel that it ran, once for each time.
    ///
    /// Returns the mean values of `counters` for one launch of each of those kernels. A kernel that CUPTI did not
    /// patch has none.
    pub fn take_counts(
        &mut self,
        kernels: &[String],
        counters: &[String],
    ) -> Result<HashMap<String, Values>> {
        let mut launches = HashMap::<&str, u64>::default();
        kernels.iter().for_each(|name| *launches.entry(name).or_default() += 1);
        let mut kernel_totals = HashMap::<&str, KernelTotals>::default();
        let mut of_called_functions = KernelTotals::default();
        let counts = self.flush()?;
        for function in
            counts.chunk_by(|(one, _), (next, _)| function_key(one) == function_key(next))
        {
            let (first, _) = function[0];
            if first.functionName.is_null() {
                continue;
            }
            // SAFETY: the name is CUPTI's, and lives as long as its module.
            let name = unsafe { CStr::from_ptr(first.functionName) };
            let in_log = self.log.totals_of(first.cubinCrc.into(), name);
            let totals = match launches.get_key_value(&*name.to_string_lossy()) {
                Some((&kernel, &count)) => kernel_totals.entry(kernel).or_insert_with(|| {
                    in_log.launches += count;
                    KernelTotals::default()
                }),
                None => &mut of_called_functions,
            };
            for (instruction, count) in function {
                if let Some(position) = self.ids.iter().position(|(id, _)| *id == count.metricId) {
                    in_log.add(instruction.pcOffset, self.ids[position].1, count.value);
                    totals[position] += count.value;
                }
            }
        }
        self.log.send_if_due();

        // CUPTI does not say which kernel called a function that is compiled apart, so the launches share its counts.
        let mean = |name: &str, totals: &KernelTotals, position: usize| {
            totals[position] as f64 / launches[name] as f64
                + of_called_functions[position] as f64 / kernels.len() as f64
        };
        let values = kernel_totals.iter().map(|(&name, totals)| {
            let positions = counters.iter().map(|counter| position_of(counter));
            let values = positions
                .map(|position| position.map_or(f64::NAN, |position| mean(name, totals, position)));
            (name.to_owned(), values.collect())
        });
        Ok(values.collect())
    }

    /// Each count since the last flush, with its instruction. Those of one function come together.
    fn flush(&self) -> Result<Vec<(CUpti_SassMetrics_Data, CUpti_SassMetrics_InstanceValue)>> {
        let cupti = self.client.cupti;
        let mut sizes = params!(CUpti_SassMetricsGetDataProperties_Params { ctx: self.context });
        // SAFETY: the block is complete, and the context is live.
        unsafe { cupti.cuptiSassMetricsGetDataProperties(&mut sizes) }?;
        let instances = sizes.numOfInstances;
        if sizes.numOfPatchedInstructionRecords == 0 || instances == 0 {
            return Ok(Vec::new());
        }
        let mut values = vec![
            CUpti_SassMetrics_InstanceValue::zeroed();
            sizes.numOfPatchedInstructionRecords * instances
        ];
        let record = |own_values: &mut [CUpti_SassMetrics_InstanceValue]| CUpti_SassMetrics_Data {
            structSize: size_of::<CUpti_SassMetrics_Data>(),
            pInstanceValues: own_values.as_mut_ptr(),
            ..Plain::zeroed()
        };
        let mut records = Vec::from_iter(values.chunks_mut(instances).map(record));
        let mut request = params!(CUpti_SassMetricsFlushData_Params {
            ctx: self.context,
            numOfPatchedInstructionRecords: records.len(),
            numOfInstances: instances,
            pMetricsData: records.as_mut_ptr(),
        });
        // Unlike other blocks, this one is refused if its size includes its last field.
        request.structSize = std::mem::offset_of!(CUpti_SassMetricsFlushData_Params, pMetricsData);
        // SAFETY: the lists have the sizes that CUPTI gave.
        unsafe { cupti.cuptiSassMetricsFlushData(&mut request) }?;
        let per_record = records.into_iter().zip(values.chunks(instances));
        let counts = per_record
            .flat_map(|(record, values)| values.iter().map(move |&value| (record, value)));
        let mut counts = Vec::from_iter(counts.filter(|(_, count)| count.value > 0));
        counts.sort_by_key(|(record, _)| function_key(record));
        Ok(counts)
    }
}

fn function_key(record: &CUpti_SassMetrics_Data) -> (u32, usize) {
    (record.cubinCrc, record.functionName.addr())
}

impl Drop for SassMetrics {
    fn drop(&mut self) {
        self.send();
        let _ = self.stop();
        let mut request = params!(CUpti_SassMetricsUnsetConfig_Params { deviceIndex: self.device });
        // SAFETY: the block is complete.
        let _ = unsafe { self.client.cupti.cuptiSassMetricsUnsetConfig(&mut request) };
    }
}
