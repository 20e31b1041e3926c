//! Names on an AMD chip, whose own counters come before the catalogue's translations.

use backend::Answer;
use gputrace_counters::{Catalogue, CounterRules, Oracle, Resolver};
use model::NativeCounter;

/// A chip that has just these counters.
struct Chip(&'static [&'static str]);

impl Oracle for Chip {
    fn chip(&self) -> &str {
        "gfx90a"
    }

    fn rules(&self) -> &'static CounterRules {
        sdk::probe::rules_of(self.chip())
    }

    fn counters(&mut self) -> Answer<Vec<String>> {
        Ok(self.0.iter().map(|name| name.to_string()).collect())
    }

    fn describe(&mut self, names: &[String]) -> Answer<Vec<NativeCounter>> {
        let describe = |name: &String| NativeCounter {
            name: name.clone(),
            unit: String::new(),
            description: String::new(),
            suffixes: ["", ".sum", ".avg", ".min", ".max"].map(String::from).into(),
        };
        Ok(names.iter().map(describe).collect())
    }

    fn passes(&mut self, _: &[String]) -> Answer<u32> {
        Ok(1)
    }
}

/// `name = formula`, or the refusal.
fn meaning(chip: Chip, name: &str) -> String {
    let catalogue = Catalogue::built_in();
    match Resolver::new(&catalogue, Box::new(chip)).unwrap().resolve(name) {
        Ok((counter, formula)) => format!("{} = {formula}", counter.name),
        Err(error) => error.to_string(),
    }
}

#[test]
fn counters_that_differ_only_in_letter_case_stay_apart() {
    const BOTH: &[&str] = &["LDSBankConflict", "LdsBankConflict"];
    for name in BOTH {
        assert_eq!(meaning(Chip(BOTH), name), format!("{name} = {name}.sum"));
    }
}

#[test]
fn a_name_is_the_chips_own_counter_whether_or_not_nvidia_has_an_equivalent() {
    const COUNTERS: &[&str] = &["SQ_INSTS", "SQ_WAIT_INST_LDS", "MemUnitStalled", "TA_BUSY_avr"];
    for name in COUNTERS {
        assert_eq!(meaning(Chip(COUNTERS), name), format!("{name} = {name}.sum"));
    }
}

#[test]
fn an_ending_that_the_chip_does_not_list_is_taken_across_its_instances() {
    for (name, expected) in [
        ("TCC_BUSY_sum", "TCC_BUSY_sum = TCC_BUSY_sum.sum"),
        ("TCC_BUSY_avr", "TCC_BUSY_avr = TCC_BUSY.avg"),
        ("TCC_BUSY_max", "TCC_BUSY_max = TCC_BUSY.max"),
        ("TCP_TOTAL_READ_sum", "TCP_TOTAL_READ_sum = TCP_TOTAL_READ.sum"),
        ("TCC_BUSY[1]", "`TCC_BUSY[1]` cannot be measured on gfx90a: single instances"),
    ] {
        let meaning = meaning(Chip(&["TCC_BUSY", "TCC_BUSY_sum", "TCP_TOTAL_READ"]), name);
        assert!(meaning.starts_with(expected), "{meaning}");
    }
}
