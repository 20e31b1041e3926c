//! The launcher's side of the probe.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use counters::{CounterRules, Oracle};
use model::NativeCounter;
use sdk::probe::{Answer, Survey};
use serde::de::DeserializeOwned;

use super::{ANSWER_MARK, Question, SUBCOMMAND};

pub struct Probe {
    process: RefCell<Child>,
}

impl Probe {
    pub fn start(search: sdk::Search, program: &Path) -> Answer<Self> {
        let spawn = |gputrace| {
            Command::new(gputrace)
                .arg(SUBCOMMAND)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
        };
        let process = std::env::current_exe()
            .and_then(spawn)
            .map_err(|error| format!("cannot start the probe: {error}"))?;
        let probe = Self { process: RefCell::new(process) };
        let program = program.to_string_lossy().into_owned().into();
        probe.ask::<()>(&Question::Search {
            cupti: search.cupti,
            rocm_root: search.rocm_root,
            program,
        })?;
        Ok(probe)
    }

    /// The driver, GPUs and library of the back end with this [`sdk::probe::Vendor::name`].
    pub fn survey(&self, vendor: &str) -> Answer<Survey> {
        self.ask(&Question::Survey { vendor: vendor.into() })
    }

    pub fn library_path(&self, vendor: &str) -> Answer<PathBuf> {
        self.ask(&Question::LibraryPath { vendor: vendor.into() })
    }

    /// The kinds of GPU in this machine, each once.
    pub fn chips_present(&self) -> Answer<Vec<String>> {
        self.ask(&Question::ChipsPresent)
    }

    /// Every kind of GPU that the vendor's library can plan for.
    pub fn chips_known(&self) -> Answer<Vec<String>> {
        self.ask(&Question::ChipsKnown)
    }

    pub fn oracle(&self, chip: &str) -> impl Oracle + use<'_> {
        ChipOracle { probe: self, chip: chip.to_owned(), rules: sdk::probe::rules_of(chip) }
    }

    fn ask<T: DeserializeOwned>(&self, question: &Question) -> Answer<T> {
        let process = &mut *self.process.borrow_mut();
        let mut exchange = || {
            writeln!(process.stdin.as_mut()?, "{}", serde_json::to_string(question).ok()?).ok()?;
            // Nothing follows an answer until the next question, so no input is lost with the buffer.
            let mut lines = BufReader::new(process.stdout.as_mut()?).lines().map_while(Result::ok);
            let answer: Answer<serde_json::Value> = lines
                .find_map(|line| serde_json::from_str(line.strip_prefix(ANSWER_MARK)?).ok())?;
            answer.map(|value| serde_json::from_value(value).ok()).transpose()
        };
        let crashed = || {
            Err("the vendor's library crashed. Try another, with --cupti PATH or --rocm-root PATH"
                .into())
        };
        exchange().unwrap_or_else(crashed)
    }
}

impl Drop for Probe {
    /// Waiting closes the probe's input, which ends it. The probe must have let go of the GPU before the program
    /// starts.
    fn drop(&mut self) {
        let _ = self.process.get_mut().wait();
    }
}

struct ChipOracle<'a> {
    probe: &'a Probe,
    chip: String,
    rules: &'static CounterRules,
}

impl Oracle for ChipOracle<'_> {
    fn chip(&self) -> &str {
        &self.chip
    }

    fn rules(&self) -> &'static CounterRules {
        self.rules
    }

    fn counters(&mut self) -> Answer<Vec<String>> {
        self.probe.ask(&Question::Counters { chip: self.chip.clone() })
    }

    fn describe(&mut self, names: &[String]) -> Answer<Vec<NativeCounter>> {
        self.probe.ask(&Question::Describe { chip: self.chip.clone(), names: names.to_vec() })
    }

    fn passes(&mut self, raw: &[String]) -> Answer<u32> {
        self.probe.ask(&Question::Passes { chip: self.chip.clone(), raw: raw.to_vec() })
    }
}
