//! Counters that are defined in terms of others.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::expression::constant;
use crate::{Error, Expression, Result, Vendor};

const FIXED_COLUMNS: &str =
    "Dispatch_Id Agent_Id Duration Process_Role Kernel_Name Grid_Size Workgroup_Size Occurrence";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Entry {
    pub names: Vec<String>,
    pub unit: String,
    pub description: String,
    /// Formulas, of which the first that the chip can measure is used.
    pub nvidia: Vec<String>,
    pub approximate: Option<String>,
    pub refused: Option<String>,
    /// As `nvidia` and `approximate`, on AMD's GPUs. There an entry with no formula is refused.
    pub amd: Vec<String>,
    pub amd_approximate: Option<String>,
}

impl Entry {
    /// Its formulas, why they are approximate, and why there are none.
    pub fn on(&self, vendor: Vendor) -> (&[String], Option<&str>, Option<&str>) {
        match vendor {
            Vendor::Nvidia => (&self.nvidia, self.approximate.as_deref(), self.refused.as_deref()),
            Vendor::Amd => {
                let refused = self
                    .amd
                    .is_empty()
                    .then_some("this GPU has no such counter, and no honest equivalent");
                (&self.amd, self.amd_approximate.as_deref(), refused)
            }
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Catalogue {
    #[serde(skip)]
    user: Vec<Entry>,
    amd: Vec<Entry>,
    nvprof: Vec<Entry>,
    gputrace: Vec<Entry>,
    sets: BTreeMap<String, Vec<String>>,
}

impl Catalogue {
    pub fn built_in() -> Self {
        toml::from_str(include_str!("../catalogue.toml")).expect("a test checks the catalogue")
    }

    /// Adds one of the user's counters, which hides a built-in one of the same name.
    pub fn define(&mut self, entry: Entry) -> Result<()> {
        let wrong = |why| Error::BadDefinition { name: entry.names.concat(), why };
        for name in &entry.names {
            if FIXED_COLUMNS.split(' ').any(|column| column == name) {
                return Err(wrong("counters_by_dispatch.csv has a column of that name".into()));
            }
            if name.parse() != Ok(Expression::Name(name.clone())) || constant(name).is_some() {
                return Err(wrong(
                    "a name is letters, digits and `_`, and not that of a device constant".into(),
                ));
            }
        }
        entry
            .nvidia
            .iter()
            .chain(&entry.amd)
            .try_for_each(|formula| formula.parse::<Expression>().map(drop))
            .map_err(wrong)?;
        self.user.push(entry);
        Ok(())
    }

    /// Each vocabulary's name and entries.
    pub fn vocabularies(&self) -> [(&'static str, &[Entry]); 4] {
        [
            ("user", &self.user),
            ("AMD", &self.amd),
            ("nvprof", &self.nvprof),
            ("gputrace", &self.gputrace),
        ]
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.vocabularies().into_iter().flat_map(|(_, entries)| entries)
    }

    pub fn sets(&self) -> &BTreeMap<String, Vec<String>> {
        &self.sets
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries().flat_map(|entry| &entry.names).map(String::as_str)
    }

    /// The entry, with its own spelling of the name. Letter case matters only where it must.
    pub fn find(&self, name: &str) -> Option<(&str, &Entry)> {
        self.find_in(name, false)
    }

    pub(crate) fn is_users(&self, entry: &Entry) -> bool {
        self.user.as_ptr_range().contains(&std::ptr::from_ref(entry))
    }

    pub(crate) fn find_in(&self, name: &str, only_built_in: bool) -> Option<(&str, &Entry)> {
        let spellings = self
            .entries()
            .skip(if only_built_in { self.user.len() } else { 0 })
            .flat_map(|entry| entry.names.iter().map(move |spelling| (spelling.as_str(), entry)));
        let alike: Vec<_> =
            spellings.filter(|(spelling, _)| spelling.eq_ignore_ascii_case(name)).collect();
        let unambiguous = alike.iter().all(|(spelling, _)| *spelling == alike[0].0);
        alike.into_iter().find(|(spelling, _)| unambiguous || *spelling == name)
    }

    /// Refuses a name that no chip could have, without asking the vendor's library.
    pub fn check_plausible(&self, name: &str) -> Result<()> {
        let name = crate::plan::split_device(name)?.0;
        if name.contains("__") || self.find(name).is_some() {
            return Ok(());
        }
        let nearest = filter::nearest(name, self.names()).into_iter().map(String::from).collect();
        Err(Error::Unknown { name: name.to_owned(), nearest })
    }
}
