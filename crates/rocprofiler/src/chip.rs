//! One GPU's counters, and what fits a pass.

use std::collections::BTreeMap;

use backend::{Answer, CounterRules, Oracle};
use model::{Device, NativeCounter};

use crate::abi::{self, CounterInfo, Pointer};
use crate::api::{Api, callback_data, items};
use crate::platform::AMD;
use crate::{Error, Result};

/// The SDK gives a value for each hardware instance. A bare name means their sum.
const SUFFIXES: [&str; 5] = ["", ".sum", ".avg", ".min", ".max"];

/// A counter that the SDK does not have. Its value comes from the kernel's own record, so that formulas can give rates.
pub const DISPATCH_TIME: &str = "DISPATCH_NANOSECONDS";
/// The SDK takes no empty configuration, so this one is counted where only the time is wanted. Every chip has it.
const STAND_IN: &str = "SQ_WAVES";

pub struct Chip {
    api: &'static Api,
    agent: u64,
    name: String,
    /// Each counter's id and description, by its name.
    counters: BTreeMap<String, (u64, String)>,
}

impl Chip {
    pub fn of_agent(api: &'static Api, agent: u64, gpu: &Device) -> Result<Self> {
        unsafe extern "C" fn add(_agent: u64, ids: *const u64, count: usize, list: Pointer) -> u32 {
            // SAFETY: there are that many ids, and the data is the vector below.
            unsafe { (*list.cast::<Vec<u64>>()).extend(items(ids, count)) };
            0
        }
        let mut ids = Vec::<u64>::new();
        // SAFETY: the callback is given a vector of its type.
        unsafe { api.iterate_agent_supported_counters(agent, add, callback_data(&mut ids)) }?;
        let mut counters = BTreeMap::new();
        for id in ids {
            if let Some((name, description)) = name_and_description(api, id)? {
                counters.insert(name, (id, description));
            }
        }
        if let Some(&(stand_in, _)) = counters.get(STAND_IN) {
            let description = "The kernel's time, which gputrace takes from its dispatch record";
            counters.insert(DISPATCH_TIME.into(), (stand_in, description.into()));
        }
        Ok(Self { api, agent, name: gpu.architecture.clone(), counters })
    }

    pub fn has_counters(&self) -> bool {
        !self.counters.is_empty()
    }

    fn fits(&self, raw: &[String]) -> Result<bool> {
        match self.configure(raw) {
            // SAFETY: the configuration is ours, and is not used again.
            Ok(config) => unsafe { self.api.destroy_counter_config(config) }.map(|()| true),
            Err(error) if error.is_status("EXCEEDS_HW_LIMIT") => Ok(false),
            Err(error) => Err(error),
        }
    }

    pub fn configure(&self, raw: &[String]) -> Result<u64> {
        let is_only_time = raw.iter().all(|name| base(name) == DISPATCH_TIME);
        let counted = raw.iter().filter(|name| is_only_time || base(name) != DISPATCH_TIME);
        let mut ids =
            counted.map(|name| Ok(self.find(base(name))?.0)).collect::<Result<Vec<_>>>()?;
        ids.sort();
        ids.dedup();
        // The id must start as zero, or the SDK would merge in the counters of the configuration that it names.
        let mut config = 0;
        // SAFETY: the list has that many items.
        unsafe { self.api.create_counter_config(self.agent, ids.as_ptr(), ids.len(), &mut config) }
            .map(|()| config)
    }

    fn find(&self, name: &str) -> Result<&(u64, String)> {
        self.counters.get(name).ok_or_else(|| Error::Lacks(format!("counter {name}")))
    }
}

impl Oracle for Chip {
    fn chip(&self) -> &str {
        &self.name
    }

    fn rules(&self) -> &'static CounterRules {
        &AMD.counters
    }

    fn counters(&mut self) -> Answer<Vec<String>> {
        Ok(self.counters.keys().cloned().collect())
    }

    fn describe(&mut self, names: &[String]) -> Answer<Vec<NativeCounter>> {
        let describe = |name: &String| {
            let description = self.find(name)?.1.clone();
            let suffixes = SUFFIXES.map(String::from).into();
            Ok(NativeCounter { name: name.clone(), unit: String::new(), description, suffixes })
        };
        names.iter().map(describe).collect()
    }

    /// How many passes the counters need, if each goes into the first pass that has room for it.
    fn passes(&mut self, raw: &[String]) -> Answer<u32> {
        if self.fits(raw)? {
            return Ok(1);
        }
        let mut groups: Vec<Vec<String>> = Vec::new();
        'counters: for name in raw {
            for group in &mut groups {
                group.push(name.clone());
                if self.fits(group)? {
                    continue 'counters;
                }
                group.pop();
            }
            if !self.fits(groups.push_mut(vec![name.clone()]))? {
                return Err(Error::Oversized(base(name).into()).into());
            }
        }
        Ok(groups.len() as u32)
    }
}

/// A counter's name and description, or `None` if it is a constant of the device.
pub fn name_and_description(api: &Api, id: u64) -> Result<Option<(String, String)>> {
    // SAFETY: a zeroed `CounterInfo` is valid, and the SDK points its texts at terminated strings.
    unsafe {
        let mut info: CounterInfo = std::mem::zeroed();
        api.query_counter_info(id, 1, &mut info)?;
        Ok((info.flags & 1 == 0).then(|| (abi::text(info.name), abi::text(info.description))))
    }
}

/// A raw counter's name without its suffix.
pub fn base(raw: &str) -> &str {
    raw.split('.').next().unwrap_or(raw)
}
