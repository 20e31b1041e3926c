//! The launcher's side of the probe.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use counters::{Error, Oracle, Result};
use record::NativeCounter;
use serde::de::DeserializeOwned;

use super::{ANSWER_MARK, Answer, Question, SUBCOMMAND};

pub struct Probe {
    process: RefCell<Child>,
}

impl Probe {
    pub fn start(search: sdk::Search, program: &Path) -> Result<Self> {
        let spawn = |gputrace| {
            Command::new(gputrace)
                .arg(SUBCOMMAND)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
        };
        let process = std::env::current_exe()
            .and_then(spawn)
            .map_err(|error| Error::Vendor(format!("cannot start the probe: {error}")))?;
        let probe = Self { process: RefCell::new(process) };
        let program = program.to_string_lossy().into_owned().into();
        probe.ask::<()>(&Question::Search {
            cupti: search.cupti,
            rocm_root: search.rocm_root,
            program,
        })?;
        Ok(probe)
    }

    /// Succeeds if there is an NVIDIA GPU, and a library to trace it with.
    pub fn check_cuda(&self) -> Result<()> {
        self.ask(&Question::CanTraceCuda)
    }

    /// rocprofiler-sdk, if it can be loaded, and its ROCTx library.
    pub fn find_rocm(&self) -> Result<(PathBuf, Option<PathBuf>)> {
        self.ask(&Question::FindRocm)
    }

    /// The kinds of GPU in this machine, each once.
    pub fn chips_present(&self) -> Result<Vec<String>> {
        self.ask(&Question::ChipsPresent)
    }

    /// Every kind that the vendor's library can plan for.
    pub fn chips_known(&self) -> Result<Vec<String>> {
        self.ask(&Question::ChipsKnown)
    }

    pub fn oracle(&self, chip: &str) -> impl Oracle + use<'_> {
        ChipOracle { probe: self, chip: chip.to_owned() }
    }

    fn ask<T: DeserializeOwned>(&self, question: &Question) -> Result<T> {
        let process = &mut *self.process.borrow_mut();
        let mut exchange = || {
            writeln!(process.stdin.as_mut()?, "{}", serde_json::to_string(question).ok()?).ok()?;
            // Nothing follows an answer until the next question, so no input is lost with the buffer.
            let mut lines =
                BufReader::new(process.stdout.as_mut()?).lines().map_while(std::io::Result::ok);
            let answer: Answer = lines
                .find_map(|line| serde_json::from_str(line.strip_prefix(ANSWER_MARK)?).ok())?;
            answer.map(|value| serde_json::from_value(value).ok()).transpose()
        };
        let crashed = || {
            Err("the vendor's library crashed. Try another, with --cupti PATH or --rocm-root PATH"
                .into())
        };
        exchange().unwrap_or_else(crashed).map_err(Error::Vendor)
    }
}

impl Drop for Probe {
    /// Waiting closes its input, which ends it. It must have let go of the GPU before the program starts.
    fn drop(&mut self) {
        let _ = self.process.get_mut().wait();
    }
}

struct ChipOracle<'a> {
    probe: &'a Probe,
    chip: String,
}

impl Oracle for ChipOracle<'_> {
    fn chip(&self) -> &str {
        &self.chip
    }

    fn counters(&mut self) -> Result<Vec<String>> {
        self.probe.ask(&Question::Counters { chip: self.chip.clone() })
    }

    fn describe(&mut self, names: &[String]) -> Result<Vec<NativeCounter>> {
        self.probe.ask(&Question::Describe { chip: self.chip.clone(), names: names.to_vec() })
    }

    fn is_costly(&self, raw: &str) -> bool {
        sdk::probe::is_costly(raw)
    }

    fn passes(&mut self, raw: &[String]) -> Result<u32> {
        self.probe.ask(&Question::Passes { chip: self.chip.clone(), raw: raw.to_vec() })
    }
}
