//! What to ask the hardware for, and in how many runs.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use model::{Counter, CounterGroup};

use crate::expression::Reduction;
use crate::{Error, Resolver, Result};

/// Plans for every kind of chip in a machine at once, since they all share the program's runs.
pub struct Planner<'a> {
    pub chips: Vec<Resolver<'a>>,
    /// The known numbers of passes, by chip and raw counters. They are cached because each answer takes the vendor's
    /// library up to 40 ms.
    passes: HashMap<(usize, BTreeSet<String>), u32>,
}

impl<'a> Planner<'a> {
    pub fn new(chips: Vec<Resolver<'a>>) -> Self {
        Self { chips, passes: HashMap::new() }
    }

    /// Fails unless every chip can measure this counter.
    pub fn check(&mut self, name: &str) -> Result<()> {
        let (name, _) = split_device(name)?;
        self.chips.iter_mut().try_for_each(|chip| chip.resolve(name).map(drop))
    }

    /// A group for each chip, in which these counters are collected together.
    pub fn groups(&mut self, names: &[String]) -> Result<Vec<CounterGroup>> {
        let mut groups = self.schedule(names)?;
        for group in groups.iter_mut().filter(|group| group.passes > 1) {
            self.replay(group)?;
        }
        Ok(groups)
    }

    /// Whether every chip can replay a kernel, and so collect more than one pass holds.
    pub fn can_replay(&self) -> bool {
        self.chips.iter().all(|chip| chip.oracle.rules().can_replay)
    }

    /// Has each kernel replayed for this group, if its chip can do that.
    pub fn replay(&self, group: &mut CounterGroup) -> Result<()> {
        let mut oracles = self.chips.iter().map(|chip| &chip.oracle);
        if !oracles.any(|oracle| oracle.chip() == group.chip && oracle.rules().can_replay) {
            return Err(Error::CannotReplay { chip: group.chip.clone(), passes: group.passes });
        }
        group.replay = true;
        Ok(())
    }

    fn schedule(&mut self, names: &[String]) -> Result<Vec<CounterGroup>> {
        let chips = 0..self.chips.len();
        let group = |chip| {
            let (counters, raw) = self.resolve(chip, names)?;
            let passes = self.passes(chip, &raw)?;
            let oracle = &self.chips[chip].oracle;
            let raw = Vec::from_iter(raw);
            Ok(CounterGroup {
                chip: oracle.chip().to_owned(),
                by_instruction: (oracle.rules().counts_by_instruction)(&raw),
                raw,
                passes,
                replay: false,
                counters,
            })
        };
        chips.map(group).collect()
    }

    /// A group for each chip and each of `turns`, to be taken in rotation within one run.
    ///
    /// Changing counters between launches takes half a second, so every turn collects them all and
    /// reports its own.
    pub fn rotation(&mut self, turns: &[Vec<String>]) -> Result<Vec<CounterGroup>> {
        let mut groups = Vec::new();
        for (chip, all) in self.groups(&turns.concat())?.into_iter().enumerate() {
            for names in turns {
                groups.push(CounterGroup { counters: self.resolve(chip, names)?.0, ..all.clone() });
            }
        }
        Ok(groups)
    }

    /// Divides counters among as few runs as it can find, each of which fits one pass. A counter's
    /// inputs stay together. Those that cannot fit a pass even alone share one more run, the last.
    pub fn split(&mut self, names: &[String]) -> Result<Vec<Vec<String>>> {
        if self.fits(names)? {
            return Ok(vec![names.to_vec()]);
        }
        // `small` has each counter that fits a pass, with whether it is costly and its number of raw counters.
        let mut small = Vec::new();
        let mut oversized = Vec::new();
        for name in names {
            let alone = std::slice::from_ref(name);
            if self.fits(alone)? {
                let raw = self.resolve(0, alone)?.1;
                small.push((
                    name,
                    raw.iter().any(|raw| (self.chips[0].oracle.rules().is_costly)(raw)),
                    raw.len(),
                ));
            } else {
                oversized.push(name.clone());
            }
        }
        // What the replayed run collects anyway needs no run of its own.
        let replayed = self.resolve(0, &oversized)?.1;
        let mut apart = Vec::new();
        for counter @ (name, ..) in small {
            if self.resolve(0, std::slice::from_ref(name))?.1.is_subset(&replayed) {
                oversized.push(name.clone());
            } else {
                apart.push(counter);
            }
        }
        // First fit, largest first. Placing the cheap counters before the rest keeps them together,
        // and that packing is kept unless it takes more runs.
        apart.sort_by_key(|(_, costly, size)| (*costly, Reverse(*size)));
        let mut runs = self.first_fit(apart.iter().map(|(name, ..)| *name))?;
        if runs.len() > 2 {
            apart.sort_by_key(|(_, costly, size)| (Reverse(*size), !*costly));
            runs = std::cmp::min_by_key(
                runs,
                self.first_fit(apart.iter().map(|(name, ..)| *name))?,
                Vec::len,
            );
        }
        runs.extend((!oversized.is_empty()).then_some(oversized));
        runs.iter_mut().for_each(|run| {
            run.sort_by_key(|name| names.iter().position(|written| written == name))
        });
        Ok(runs)
    }

    /// Also collects the sum, average, minimum and maximum across instances of each raw counter that
    /// has them. They come from the same hardware counters, and need no more passes.
    pub fn add_rollups(group: &mut CounterGroup) {
        if group.by_instruction {
            return;
        }
        let bases = group.raw.iter().filter_map(|raw| is_rollup_of(raw));
        let rollups = bases.flat_map(|base| {
            Reduction::ALL.map(|reduction| format!("{base}.{}", reduction.word()))
        });
        group.raw =
            rollups.chain(group.raw.iter().cloned()).collect::<BTreeSet<_>>().into_iter().collect();
    }

    fn first_fit<'n>(
        &mut self,
        names: impl Iterator<Item = &'n String>,
    ) -> Result<Vec<Vec<String>>> {
        let mut runs: Vec<Vec<String>> = Vec::new();
        'names: for name in names {
            for run in &mut runs {
                run.push(name.clone());
                if self.fits(run)? {
                    continue 'names;
                }
                run.pop();
            }
            runs.push(vec![name.clone()]);
        }
        Ok(runs)
    }

    pub fn fits(&mut self, names: &[String]) -> Result<bool> {
        Ok(self.schedule(names)?.iter().all(|group| group.passes <= 1))
    }

    fn resolve(
        &mut self,
        chip: usize,
        names: &[String],
    ) -> Result<(Vec<Counter>, BTreeSet<String>)> {
        let mut counters = Vec::new();
        let mut raw = BTreeSet::new();
        for name in names {
            let (name, device) = split_device(name)?;
            let (counter, formula) = self.chips[chip].resolve(name)?;
            raw.extend(formula.counters().into_iter().map(String::from));
            let counter = Counter { device, ..counter };
            if !counters.contains(&counter) {
                counters.push(counter);
            }
        }
        // A counter that is wanted on every GPU need not be repeated for a single one.
        let everywhere: Vec<_> = counters
            .iter()
            .filter(|counter| counter.device.is_none())
            .map(|counter| counter.name.clone())
            .collect();
        counters.retain(|counter| counter.device.is_none() || !everywhere.contains(&counter.name));
        Ok((counters, raw))
    }

    fn passes(&mut self, chip: usize, raw: &BTreeSet<String>) -> Result<u32> {
        let key = (chip, raw.clone());
        if let Some(&passes) = self.passes.get(&key) {
            return Ok(passes);
        }
        let passes = self.chips[chip]
            .oracle
            .passes(&Vec::from_iter(raw.iter().cloned()))
            .map_err(Error::Vendor)?;
        Ok(*self.passes.entry(key).or_insert(passes))
    }
}

/// The counter of which `raw` is a plain sum, average, minimum or maximum, or a rate of one.
pub fn is_rollup_of(raw: &str) -> Option<&str> {
    let mut parts = raw.split('.');
    let base = parts.next()?;
    let rollup = parts.next()?;
    // A throughput has an average too, but only as a percentage.
    let is_counter = Reduction::from_word(rollup).is_some()
        && !base.contains("throughput")
        // A peak is a constant, which takes no counting.
        && !parts.next().is_some_and(|rate| rate.starts_with("peak_"));
    is_counter.then_some(base)
}

/// Takes `:device=N` off a name.
pub(crate) fn split_device(name: &str) -> Result<(&str, Option<u32>)> {
    let Some((counter, qualifier)) = name.split_once(':') else { return Ok((name, None)) };
    match qualifier.strip_prefix("device=").and_then(|number| number.parse().ok()) {
        Some(device) => Ok((counter, Some(device))),
        None => Err(Error::BadDefinition {
            name: name.into(),
            why: "only `:device=N` may follow a name".into(),
        }),
    }
}
