//! The probe process.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::error::Error;
use std::io::Write;
use std::process::ExitCode;

use counters::Oracle;
use sdk::Search;
use sdk::probe::{Answer, Platform};
use serde_json::{Value, json};

use super::{ANSWER_MARK, Question};

pub fn serve() -> ExitCode {
    let mut server = Server::default();
    for line in std::io::stdin().lines().map_while(Result::ok) {
        let answer: Answer<Value> = server.answer(&line).map_err(|error| error.to_string());
        if writeln!(std::io::stdout(), "\n{ANSWER_MARK}{}", json!(answer)).is_err() {
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

#[derive(Default)]
struct Server {
    search: Search,
    chips: HashMap<String, Box<dyn Oracle>>,
}

impl Server {
    fn answer(&mut self, question: &str) -> Result<Value, Box<dyn Error>> {
        Ok(match serde_json::from_str(question)? {
            Question::Search { cupti, rocm_root, program } => {
                self.search.cupti = cupti;
                self.search.rocm_root = rocm_root;
                self.search.program = Some(program);
                Value::Null
            }
            Question::Survey { vendor } => json!(self.platform(&vendor)?.survey()),
            Question::LibraryPath { vendor } => json!(self.platform(&vendor)?.library_path()?),
            Question::ChipsPresent => json!(sdk::probe::chips_present(&self.search)?),
            Question::ChipsKnown => json!(sdk::probe::chips_known(&self.search)?),
            Question::Counters { chip } => json!(self.chip(chip)?.counters()?),
            Question::Describe { chip, names } => json!(self.chip(chip)?.describe(&names)?),
            Question::Passes { chip, raw } => json!(self.chip(chip)?.passes(&raw)?),
        })
    }

    fn platform(&self, vendor: &str) -> Answer<Box<dyn Platform>> {
        let mut platforms = sdk::probe::platforms(&self.search).into_iter();
        let found = platforms.find(|platform| platform.vendor().name == vendor);
        found.ok_or_else(|| format!("there is no back end for {vendor}"))
    }

    fn chip(&mut self, name: String) -> Result<&mut Box<dyn Oracle>, Box<dyn Error>> {
        Ok(match self.chips.entry(name) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let chip = sdk::probe::oracle(&self.search, entry.key())?;
                entry.insert(chip)
            }
        })
    }
}
