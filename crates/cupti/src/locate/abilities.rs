//! What a copy of libcupti can do, told from its file. Loading a copy to ask it would claim its soname for
//! good, and some releases crash when they are asked anything on a machine with no driver.

use std::fs::File;
use std::path::Path;

use elf::ElfStream;
use elf::endian::AnyEndian;

use crate::version::Version;

#[derive(Clone, Copy, Debug, Default)]
pub struct Abilities {
    /// The CUDA release in its soname, if it has one of CUPTI's.
    pub major: Option<u32>,
    /// The copy has the range profiler, as CUPTI 12.6 and later do.
    pub has_counters: bool,
    /// The copy is 13.2 or later, which fail or overflow the stack without a driver.
    pub needs_driver: bool,
}

impl Abilities {
    pub fn of_file(path: &Path) -> Result<Self, String> {
        let file = File::open(path).map_err(|error| error.to_string())?;
        Self::read(file).map_err(|_| "it is not a shared library".into())
    }

    fn read(file: File) -> Result<Self, elf::ParseError> {
        let mut library = ElfStream::<AnyEndian, _>::open_stream(file)?;
        let mut entries = library.dynamic()?.into_iter().flatten();
        let soname = entries.find(|entry| entry.d_tag == elf::abi::DT_SONAME);
        let Some((symbols, names)) = library.dynamic_symbol_table()? else {
            return Ok(Self::default());
        };
        let soname = soname.map(|entry| names.get(entry.d_val() as usize)).transpose()?;
        let exports = |wanted: &str| {
            symbols
                .iter()
                .any(|symbol| names.get(symbol.st_name as usize).is_ok_and(|name| name == wanted))
        };
        Ok(Self {
            major: soname.and_then(major_in),
            has_counters: exports("cuptiRangeProfilerEnable"),
            needs_driver: exports("cuptiActivityGetStructSize"),
        })
    }

    /// Why the copy cannot be used at all. `driver` is `None` on a machine that has none.
    pub fn why_unusable(self, driver: Option<Version>) -> Option<String> {
        match (self.major, driver) {
            (Some(major), _) if !(12..=13).contains(&major) => {
                Some(format!("it is for CUDA {major}, and gputrace supports CUPTI 12.1 to 13.x"))
            }
            (Some(major), Some(driver)) if major > driver.major => Some(format!(
                "it is for CUDA {major}, and the driver supports CUDA {}",
                driver.major
            )),
            (_, None) if self.needs_driver => Some(
                "it is 13.2 or later, which cannot run without the NVIDIA driver. CUPTI 13.0 can"
                    .into(),
            ),
            _ => None,
        }
    }

    /// Why the copy can trace and yet gives no counters. It completes a sentence whose subject is the copy.
    pub fn why_no_counters(self, driver: Option<Version>) -> Option<String> {
        match (self.major, driver) {
            // The profiler then reports success, and measures nothing.
            (Some(major), Some(driver)) if major < driver.major => {
                Some(format!("gives no counters with a driver for CUDA {driver}"))
            }
            _ => (!self.has_counters).then(|| "is too old for counters, which need 12.6".into()),
        }
    }
}

/// The 13 of `libcupti.so.13`, or the 11 of `libcupti.so.11.8`.
pub fn major_in(soname: &str) -> Option<u32> {
    soname.strip_prefix("libcupti.so.")?.split('.').next()?.parse().ok()
}
