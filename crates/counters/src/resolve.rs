//! From a name in any vocabulary to a formula over one chip's native counters.

use std::borrow::Cow;
use std::collections::HashMap;

use model::{Counter, NativeCounter};

use crate::catalogue::{Entry, Meaning};
use crate::expression::{Expression, Operator, Reduction, constant};
use crate::{Catalogue, Error, Oracle, Result};

/// What a native name with no suffix gets: the first of these that it has.
const USUAL_SUFFIXES: [&str; 4] = [".sum", ".pct", ".ratio", ".avg.pct_of_peak_sustained_elapsed"];
/// Bounds an expanded formula, which doubles at each definition that uses the next one twice.
const MAX_FORMULA_BYTES: usize = 8192;
const MAX_NESTING: usize = 32;
const NO_EQUIVALENT: &str = "this GPU has no such counter, and no honest equivalent";
/// How the names of device memory's counters start. A GPU that shares the CPU's memory has none.
const DEVICE_MEMORY_PREFIX: &str = "dram__";

pub struct Resolver<'a> {
    catalogue: &'a Catalogue,
    pub(crate) oracle: Box<dyn Oracle + 'a>,
    /// Native names without suffixes, by their lower-case form. AMD has two that differ only in case.
    native: HashMap<String, Vec<String>>,
    described: HashMap<String, NativeCounter>,
    /// The definitions that are being expanded, outermost first.
    expanding: Vec<String>,
    /// Whether a built-in definition is being expanded. Inside one, the user's definitions do not hide other counters.
    in_built_in: bool,
    /// The first caveat among the definitions that have been expanded for this counter.
    caveat: Option<String>,
}

impl<'a> Resolver<'a> {
    pub fn new(catalogue: &'a Catalogue, mut oracle: Box<dyn Oracle + 'a>) -> Result<Self> {
        let mut native: HashMap<String, Vec<String>> = HashMap::new();
        for name in oracle.counters().map_err(Error::Vendor)? {
            native.entry(name.to_ascii_lowercase()).or_default().push(name);
        }
        Ok(Self {
            catalogue,
            oracle,
            native,
            described: HashMap::new(),
            expanding: Vec::new(),
            in_built_in: false,
            caveat: None,
        })
    }

    /// The counter under its proper spelling, and its formula.
    pub fn resolve(&mut self, name: &str) -> Result<(Counter, Expression)> {
        self.caveat = None;
        let (name, unit, description, formula) = match self.entry(name, false) {
            Some((name, entry)) => (
                name.clone(),
                entry.unit.clone(),
                entry.description.clone(),
                self.expand_entry(&name, &entry)?,
            ),
            None => {
                let (native, suffix) = self.native(name)?;
                let full = format!("{}{suffix}", native.name);
                // Where the vendor has a bare name, that is the one that people know.
                let is_bare = !name.contains('.') && native.suffixes.iter().any(String::is_empty);
                (
                    if is_bare { native.name.clone() } else { full.clone() },
                    native_unit(&native, &suffix),
                    native.description,
                    Expression::Name(full),
                )
            }
        };
        if formula.is_constant() {
            return Err(Error::BadDefinition { name, why: "it reads no counter".into() });
        }
        let own = self
            .entry(&name, false)
            .and_then(|(_, entry)| self.meaning(&entry).approximate.clone());
        let approximate = own.or(self.caveat.take());
        Ok((
            Counter {
                name,
                unit,
                description,
                formula: formula.to_string(),
                approximate,
                device: None,
            },
            formula,
        ))
    }

    fn meaning<'e>(&self, entry: &'e Entry) -> &'e Meaning {
        entry.meaning(self.oracle.rules().vocabulary)
    }

    /// The catalogue's entry for a name. The chip's own counter of that name comes before a built-in entry, and a
    /// built-in entry's formula never refers to the entry itself.
    fn entry(&self, name: &str, only_built_in: bool) -> Option<(String, Cow<'a, Entry>)> {
        let is_own = self.is_native(name)
            || only_built_in && self.expanding.last().is_some_and(|outer| outer == name);
        self.catalogue
            .find_in(name, only_built_in)
            .filter(|(_, entry)| !is_own || self.catalogue.is_users(entry))
    }

    /// Whether the chip has a counter of its own by this name.
    pub fn is_native(&self, name: &str) -> bool {
        self.native.contains_key(&name.to_ascii_lowercase())
    }

    /// The chip's own spelling of a name without a suffix. Letter case matters only if the chip has two names that
    /// differ in nothing else.
    fn native_spelling(&self, name: &str) -> Option<String> {
        let spellings = self.native.get(&name.to_ascii_lowercase())?;
        spellings.iter().find(|spelling| *spelling == name).or(spellings.first()).cloned()
    }

    fn counts_device_memory(&self) -> bool {
        self.native.keys().any(|name| name.starts_with(DEVICE_MEMORY_PREFIX))
    }

    /// Every native counter of the chip.
    pub fn native_counters(&mut self) -> Result<Vec<NativeCounter>> {
        let mut names: Vec<_> = self.native.values().flatten().cloned().collect();
        names.sort();
        self.oracle.describe(&names).map_err(Error::Vendor)
    }

    fn expand_entry(&mut self, name: &str, entry: &Entry) -> Result<Expression> {
        let wrong = |why| Error::BadDefinition { name: name.to_owned(), why };
        let is_built_in = !self.catalogue.is_users(entry);
        // Built-in definitions are not circular, but may share a name with the user's.
        if !is_built_in && self.expanding.iter().any(|outer| outer == name) {
            return Err(wrong(format!(
                "it is circular ({} -> {name})",
                self.expanding.join(" -> ")
            )));
        }
        if self.expanding.len() == MAX_NESTING {
            return Err(wrong(format!("definitions are nested more than {MAX_NESTING} deep")));
        }
        let Meaning { formulas, refused, .. } = self.meaning(entry);
        let mut why = refused.clone();
        for formula in formulas {
            let formula: Expression = formula.parse().map_err(wrong)?;
            self.expanding.push(name.to_owned());
            let outer = std::mem::replace(&mut self.in_built_in, is_built_in);
            let expanded = self.expand(formula);
            self.in_built_in = outer;
            self.expanding.pop();
            match expanded {
                Ok(expanded) if expanded.to_string().len() > MAX_FORMULA_BYTES => {
                    return Err(wrong("it expands too far".into()));
                }
                // The user did not write a built-in formula, so only the cause at its root is of use.
                Err(Error::Unknown { name, .. }) if is_built_in => {
                    why.get_or_insert(format!("this GPU has no `{name}`"));
                }
                Err(Error::Unavailable { why: cause, .. }) if is_built_in => {
                    why.get_or_insert(cause);
                }
                Err(Error::Unknown { name, nearest }) => {
                    why.get_or_insert(format!(
                        "it needs `{name}`, which is unknown there. Nearest: {}",
                        nearest.join(", ")
                    ));
                }
                Err(Error::Unavailable { name, why: inner, .. }) => {
                    why.get_or_insert(format!("it needs `{name}`, and {inner}"));
                }
                other => return other,
            }
        }
        Err(Error::Unavailable {
            name: name.to_owned(),
            chip: self.oracle.chip().to_owned(),
            why: why.unwrap_or_else(|| NO_EQUIVALENT.into()),
        })
    }

    fn expand(&mut self, expression: Expression) -> Result<Expression> {
        match expression {
            Expression::Number(_) => Ok(expression),
            Expression::Binary(left, operator, right) => {
                Ok(Expression::binary(self.expand(*left)?, operator, self.expand(*right)?))
            }
            Expression::Name(name) => {
                match (constant(&name), self.entry(&name, self.in_built_in)) {
                    (Some((constant, _)), _) => Ok(Expression::Name(constant.to_string())),
                    (None, Some((name, entry))) => {
                        if !self.in_built_in && self.meaning(&entry).approximate.is_some() {
                            self.caveat.get_or_insert(format!("as {name}"));
                        }
                        self.expand_entry(&name, &entry)
                    }
                    (None, None) => self
                        .native(&name)
                        .map(|(native, suffix)| Expression::Name(native.name + &suffix)),
                }
            }
            Expression::Reduce(reduction, inner) => {
                let expanded = self.expand((*inner).clone())?;
                across_instances(&expanded, reduction).filter(|_| !inner.reduces()).ok_or_else(|| Error::BadDefinition {
                    name: self.expanding.last().cloned().unwrap_or_default(),
                    why: format!("the {} across instances cannot be taken of `{inner}`, which is `{expanded}`", reduction.word()),
                })
            }
        }
    }

    /// A native counter and the suffix that `name` asks for.
    fn native(&mut self, name: &str) -> Result<(NativeCounter, String)> {
        let lower = name.to_ascii_lowercase();
        let (base, suffix) = lower.split_at(lower.find('.').unwrap_or(lower.len()));
        let unknown = |nearest| Error::Unknown { name: name.to_owned(), nearest };
        let Some(base) = self.native_spelling(&name[..base.len()]) else {
            if base.starts_with(DEVICE_MEMORY_PREFIX) && !self.counts_device_memory() {
                return Err(Error::Unavailable {
                    name: name.to_owned(),
                    chip: self.oracle.chip().to_owned(),
                    why: format!(
                        "this GPU has no `{DEVICE_MEMORY_PREFIX}` counters for device memory"
                    ),
                });
            }
            let known =
                self.native.values().flatten().map(String::as_str).chain(self.catalogue.names());
            return Err(unknown(
                filter::nearest(base, known).into_iter().map(String::from).collect(),
            ));
        };
        if !self.described.contains_key(&base) {
            let described =
                self.oracle.describe(std::slice::from_ref(&base)).map_err(Error::Vendor)?;
            self.described
                .extend(described.into_iter().map(|native| (native.name.clone(), native)));
        }
        let native = self.described.get(&base).ok_or_else(|| unknown(Vec::new()))?.clone();
        let wanted = match suffix {
            // Sectors for each request and the like are offered as a percentage too.
            "" if base.contains("average_") || base.contains("_per_") => {
                &[".sum", ".ratio", ".pct"]
            }
            "" => &USUAL_SUFFIXES[..],
            _ => &[suffix],
        };
        match wanted.iter().find(|suffix| native.suffixes.iter().any(|offered| offered == *suffix))
        {
            Some(suffix) => Ok((native, suffix.to_string())),
            None => {
                let nearest = filter::nearest(suffix, native.suffixes.iter().map(String::as_str));
                Err(unknown(nearest.into_iter().map(|suffix| format!("{base}{suffix}")).collect()))
            }
        }
    }
}

fn native_unit(native: &NativeCounter, suffix: &str) -> String {
    match suffix.rsplit('.').next().unwrap_or_default() {
        last if last.starts_with("pct") => "%".into(),
        "per_second" => format!("{}/s", native.unit),
        last if last.starts_with("per_cycle") => format!("{}/cycle", native.unit),
        _ => native.unit.clone(),
    }
}

/// The library gives no values for single instances, only their sum, average, minimum and maximum.
/// So a reduction is possible only where it passes through the arithmetic to the counters.
fn across_instances(expression: &Expression, reduction: Reduction) -> Option<Expression> {
    let is_scale = |side: &Expression| {
        matches!(side, Expression::Number(_) | Expression::Name(_)) && side.is_constant()
    };
    let inner = |side| across_instances(side, reduction);
    // A counter that is defined by its maximum is already its own maximum, whatever the arithmetic.
    let is_reduced = |name: &&str| name.split('.').nth(1) == Some(reduction.word());
    if reduction == Reduction::Maximum
        && expression.counters().iter().all(is_reduced)
        && !expression.is_constant()
    {
        return Some(expression.clone());
    }
    match expression {
        Expression::Name(name) => {
            let mut parts: Vec<_> = name.split('.').collect();
            let rollup = parts.get_mut(1).filter(|part| Reduction::from_word(part).is_some())?;
            *rollup = reduction.word();
            Some(Expression::Name(parts.join(".")))
        }
        Expression::Binary(left, operator, right) => {
            let (left, right) = match operator {
                Operator::Add | Operator::Subtract
                    if matches!(reduction, Reduction::Sum | Reduction::Average) =>
                {
                    (inner(left)?, inner(right)?)
                }
                Operator::Multiply | Operator::Divide if is_scale(right) => {
                    (inner(left)?, (**right).clone())
                }
                Operator::Multiply if is_scale(left) => ((**left).clone(), inner(right)?),
                _ => return None,
            };
            Some(Expression::binary(left, *operator, right))
        }
        _ => None,
    }
}
