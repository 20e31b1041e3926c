//! Questions for the vendor's libraries, answered by a short-lived copy of this program so that the
//! launcher never loads one. Each question and answer is a line of JSON.

mod client;
mod server;

use std::path::PathBuf;

pub use client::Probe;
use serde::{Deserialize, Serialize};
pub use server::serve;

/// Where the user said that the vendors' libraries are.
pub fn search(request: &model::Request) -> sdk::Search {
    let mut search = sdk::Search::default();
    search.cupti = request.cupti.clone();
    search.rocm_root = request.rocm_root.clone();
    search
}

/// The CUPTI that the user named, with `--cupti` or else with `GPUTRACE_CUPTI`.
pub fn named_cupti(flag: Option<PathBuf>) -> Option<PathBuf> {
    let variable =
        || std::env::var_os("GPUTRACE_CUPTI").filter(|path| !path.is_empty()).map(PathBuf::from);
    // The program may change its working folder before it loads CUPTI.
    flag.or_else(variable).map(|path| std::path::absolute(&path).unwrap_or(path))
}

pub const SUBCOMMAND: &str = "__probe";

#[derive(Serialize, Deserialize)]
enum Question {
    /// This question comes first, and says where to look for the libraries.
    Search {
        cupti: Option<PathBuf>,
        rocm_root: Option<PathBuf>,
        program: PathBuf,
    },
    Survey {
        vendor: String,
    },
    LibraryPath {
        vendor: String,
    },
    ChipsPresent,
    ChipsKnown,
    Counters {
        chip: String,
    },
    Describe {
        chip: String,
        names: Vec<String>,
    },
    Passes {
        chip: String,
        raw: Vec<String>,
    },
}

/// Begins the line of an answer, since a vendor library may print on stdout too.
const ANSWER_MARK: &str = "answer ";
