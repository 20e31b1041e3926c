//! Counters that are defined in terms of others.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;

use crate::expression::constant;
use crate::instances::Instances;
use crate::{Error, Expression, Result};

const FIXED_COLUMNS: &str =
    "Dispatch_Id Agent_Id Duration Process_Role Kernel_Name Grid_Size Workgroup_Size Occurrence";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "WrittenEntry")]
pub struct Entry {
    pub names: Vec<String>,
    pub unit: String,
    pub description: String,
    /// Whether the names match only as spelt, because another entry has a name that differs only in letter case.
    pub exact_case: bool,
    /// What the entry means on each vendor's chips, by [`crate::CounterRules::vocabulary`].
    pub meanings: BTreeMap<&'static str, Meaning>,
}

/// An entry on one vendor's chips.
#[derive(Clone, Debug, Default)]
pub struct Meaning {
    /// The first formula that the chip can measure is used.
    pub formulas: Vec<String>,
    pub approximate: Option<String>,
    /// Why there is no formula, if the entry gives a reason.
    pub refused: Option<String>,
}

impl Entry {
    pub fn meaning(&self, vocabulary: &str) -> &Meaning {
        static NONE: Meaning = Meaning { formulas: Vec::new(), approximate: None, refused: None };
        self.meanings.get(vocabulary).unwrap_or(&NONE)
    }
}

/// The keys of an entry in catalogue.toml.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenEntry {
    names: Vec<String>,
    unit: String,
    description: String,
    exact_case: bool,
    nvidia: Vec<String>,
    approximate: Option<String>,
    refused: Option<String>,
    amd: Vec<String>,
    amd_approximate: Option<String>,
    amd_refused: Option<String>,
}

impl From<WrittenEntry> for Entry {
    fn from(written: WrittenEntry) -> Self {
        let WrittenEntry { names, unit, description, exact_case, approximate, refused, .. } =
            written;
        let meanings = [
            ("nvidia", Meaning { formulas: written.nvidia, approximate, refused }),
            (
                "amd",
                Meaning {
                    formulas: written.amd,
                    approximate: written.amd_approximate,
                    refused: written.amd_refused,
                },
            ),
        ];
        Self { names, unit, description, exact_case, meanings: meanings.into() }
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
    #[serde(skip)]
    amd_only: Vec<Entry>,
    sets: BTreeMap<String, Vec<String>>,
    amd_sets: BTreeMap<String, Vec<String>>,
}

/// The contents of amd-only.toml.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AmdOnly {
    amd: Vec<Entry>,
}

impl Catalogue {
    pub fn built_in() -> Self {
        const CHECKED: &str = "a test checks the catalogue";
        let catalogue: Self = toml::from_str(include_str!("../catalogue.toml")).expect(CHECKED);
        let amd_only: AmdOnly = toml::from_str(include_str!("../amd-only.toml")).expect(CHECKED);
        Self { amd_only: amd_only.amd, ..catalogue }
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
            .meanings
            .values()
            .flat_map(|meaning| &meaning.formulas)
            .try_for_each(|formula| formula.parse::<Expression>().map(drop))
            .map_err(wrong)?;
        self.user.push(entry);
        Ok(())
    }

    /// Each vocabulary's name and entries, without [`Self::amd_only`].
    pub fn vocabularies(&self) -> [(&'static str, &[Entry]); 4] {
        [
            ("user", &self.user),
            ("AMD", &self.amd),
            ("nvprof", &self.nvprof),
            ("gputrace", &self.gputrace),
        ]
    }

    /// AMD's counters that only an AMD GPU can measure.
    pub fn amd_only(&self) -> &[Entry] {
        &self.amd_only
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.vocabularies().into_iter().flat_map(|(_, entries)| entries).chain(&self.amd_only)
    }

    pub fn sets(&self) -> &BTreeMap<String, Vec<String>> {
        &self.sets
    }

    /// Puts the sets for AMD's GPUs in place of those of the same names.
    pub fn use_amd_sets(&mut self) {
        self.sets.append(&mut self.amd_sets);
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries().flat_map(|entry| &entry.names).map(String::as_str)
    }

    /// The entry, with its own spelling of the name. Letter case matters only where it tells two entries apart.
    pub fn find(&self, name: &str) -> Option<(String, Cow<'_, Entry>)> {
        self.find_in(name, false)
    }

    /// Whether this is one of AMD's names, which the user has not redefined. It may end in `:device=N`.
    pub fn is_amds(&self, name: &str) -> bool {
        let Ok((name, _)) = crate::plan::split_device(name) else { return false };
        match self.find_listed(name, false) {
            Some((_, found)) => {
                self.amd.iter().chain(&self.amd_only).any(|entry| std::ptr::eq(entry, found))
            }
            None => self.instances_entry(name).is_some(),
        }
    }

    pub(crate) fn is_users(&self, entry: &Entry) -> bool {
        self.user.as_ptr_range().contains(&std::ptr::from_ref(entry))
    }

    pub(crate) fn find_in(
        &self,
        name: &str,
        only_built_in: bool,
    ) -> Option<(String, Cow<'_, Entry>)> {
        if let Some((spelling, entry)) = self.find_listed(name, only_built_in) {
            return Some((spelling.to_owned(), Cow::Borrowed(entry)));
        }
        let entry = self.instances_entry(name)?;
        Some((entry.names.concat(), Cow::Owned(entry)))
    }

    /// The entry for a name such as `TCC_REQ_sum` or `TCC_HIT[0]`, if the counter before its ending is known.
    pub fn instances_entry(&self, name: &str) -> Option<Entry> {
        let (counter, instances) = Instances::split(name)?;
        let (counter, whole) = self.find_listed(counter, true)?;
        Some(instances.entry(counter, whole))
    }

    fn find_listed(&self, name: &str, only_built_in: bool) -> Option<(&str, &Entry)> {
        let spellings = self
            .entries()
            .skip(if only_built_in { self.user.len() } else { 0 })
            .flat_map(|entry| entry.names.iter().map(move |spelling| (spelling.as_str(), entry)));
        let is_alike = |(spelling, entry): &(&str, &Entry)| {
            *spelling == name || !entry.exact_case && spelling.eq_ignore_ascii_case(name)
        };
        let alike: Vec<_> = spellings.filter(is_alike).collect();
        let unambiguous = alike.iter().all(|(spelling, _)| *spelling == alike[0].0);
        alike.into_iter().find(|(spelling, _)| unambiguous || *spelling == name)
    }

    /// Refuses a name that no chip could have, without asking the vendor's library.
    pub fn check_plausible(&self, name: &str, may_be_native: impl Fn(&str) -> bool) -> Result<()> {
        let name = crate::plan::split_device(name)?.0;
        if may_be_native(name) || self.find(name).is_some() {
            return Ok(());
        }
        let nearest = filter::nearest(name, self.names()).into_iter().map(String::from).collect();
        Err(Error::Unknown { name: name.to_owned(), nearest })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_finds_its_own_entry_in_any_letter_case() {
        let catalogue = Catalogue::built_in();
        for entry in catalogue.entries() {
            for name in &entry.names {
                let asked = if entry.exact_case { name.clone() } else { name.to_lowercase() };
                let (_, found) = catalogue.find(&asked).expect(name);
                assert!(std::ptr::eq(&*found, entry), "{name} is in two entries");
            }
        }
    }
}
