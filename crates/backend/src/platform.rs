//! What a back end says about the machine, before anything is traced.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use model::{Device, Request};
use serde::{Deserialize, Serialize};

use crate::{CounterRules, Oracle};

/// A result whose error is a message for the user, with its cure.
pub type Answer<T> = Result<T, String>;

/// A vendor's driver and libraries, wherever the user said to look for them.
///
/// The first three methods load nothing. The rest load the vendor's libraries for good, so the launcher
/// leaves them to a subprocess.
pub trait Platform {
    fn vendor(&self) -> &'static Vendor;
    /// Whether this machine seems to have the vendor's GPU. The check is quick, but not certain.
    fn seems_present(&self) -> bool;
    /// What the program must be started with. `library` answers as [`Self::library_path`] does, and is slow, so it
    /// is called only if need be.
    fn launch_needs(
        &self,
        injector: &Path,
        request: &Request,
        library: &mut dyn FnMut() -> Answer<PathBuf>,
    ) -> LaunchNeeds;

    /// The tracing library that the program would get.
    fn library_path(&self) -> Answer<PathBuf>;
    fn survey(&self) -> Survey;
    /// What else bears on tracing or counters, given a survey that found a GPU. It loads nothing.
    fn checks(&self, survey: &Survey) -> Vec<Check>;
    /// The kinds of GPU in this machine, each once.
    fn chips_present(&self) -> Answer<Vec<String>>;
    /// Every kind of GPU that the library can plan for.
    fn chips_known(&self) -> Answer<Vec<String>>;
    fn oracle(&self, chip: &str) -> Answer<Box<dyn Oracle>>;
}

/// The facts about a vendor that are the same on every machine.
pub struct Vendor {
    pub name: &'static str,
    /// The runtime through which a program uses the GPU, such as CUDA.
    pub runtime: &'static str,
    /// The tracing library's name.
    pub library: &'static str,
    /// The file that a machine with such a GPU has, and the flag that gives it to a container.
    pub device_node: &'static str,
    pub container_flag: &'static str,
    /// Why a program may use the GPU without gputrace seeing it.
    pub blind_spot: Option<&'static str>,
    pub counters: CounterRules,
}

/// What a program must be started with, for its runtime to start the injector or to leave it alone.
#[derive(Default)]
pub struct LaunchNeeds {
    pub readiness: Readiness,
    pub variables: Vec<(&'static str, OsString)>,
    pub preloads: Vec<String>,
    pub warnings: Vec<String>,
}

/// Whether a back end can trace on this machine. The variants are ordered from worst to best.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Readiness {
    #[default]
    NoGpu,
    NoLibrary,
    /// Tracing will work, as far as can be told before the program starts.
    Ready,
}

/// What a back end finds once it has started the driver and loaded its library.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Survey {
    pub driver_version: Option<String>,
    pub gpus: Answer<Vec<Device>>,
    pub library: Answer<FoundLibrary>,
    /// The library that counters would come from, or how to get one. `None` if it is always `library`.
    pub counter_library: Option<Answer<PathBuf>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FoundLibrary {
    pub version: String,
    pub path: PathBuf,
}

/// A line of `gputrace doctor`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    pub topic: &'static str,
    pub health: Health,
    /// What the check found, with the cure if one is needed.
    pub text: String,
}

/// The outcome of a check. The variants are ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Good,
    /// Tracing works, and something else may not.
    Limited,
    Broken,
}

impl Check {
    pub fn new(topic: &'static str, health: Health, text: impl Into<String>) -> Self {
        Self { topic, health, text: text.into() }
    }

    /// Makes a check for each complaint about another tool, or one that says there are none.
    pub fn of_rivals(complaints: impl IntoIterator<Item = String>) -> Vec<Self> {
        const TOPIC: &str = "rival tools";
        let mut checks = Vec::from_iter(
            complaints.into_iter().map(|text| Self::new(TOPIC, Health::Limited, text)),
        );
        if checks.is_empty() {
            checks.push(Self::new(TOPIC, Health::Good, "none is in sight"));
        }
        checks
    }
}
