//! Options that are lengths of time.

use model::Period;
use serde::{Deserialize, Serialize};

use crate::value::{Parsed, Shape, Value, one_of, only_word, split_list};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeUnit {
    Hour,
    Min,
    Sec,
    Msec,
    Usec,
    Nsec,
}

impl TimeUnit {
    const NAMED: [(&str, Self); 6] = [
        ("hour", Self::Hour),
        ("min", Self::Min),
        ("sec", Self::Sec),
        ("msec", Self::Msec),
        ("usec", Self::Usec),
        ("nsec", Self::Nsec),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }

    pub fn nanoseconds(self) -> f64 {
        [3600e9, 60e9, 1e9, 1e6, 1e3, 1.0][self as usize]
    }

    fn times(self, amount: f64) -> u64 {
        (amount * self.nanoseconds()).round() as u64
    }
}

impl Value for TimeUnit {
    fn from_words(words: &[String]) -> Parsed<Self> {
        one_of(words, &Self::NAMED)
    }
}

fn amount(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|amount: &f64| amount.is_finite() && *amount >= 0.0)
}

/// A length of time in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Time(pub u64);

impl Value for Time {
    fn from_words(words: &[String]) -> Parsed<Self> {
        let word = only_word(words)?;
        let number = word.trim_end_matches(char::is_alphabetic);
        let unit = match &word[number.len()..] {
            "h" | "hour" => Some(TimeUnit::Hour),
            "m" | "min" => Some(TimeUnit::Min),
            "" | "s" | "sec" => Some(TimeUnit::Sec),
            "ms" | "msec" => Some(TimeUnit::Msec),
            "us" | "µs" | "usec" => Some(TimeUnit::Usec),
            "ns" | "nsec" => Some(TimeUnit::Nsec),
            _ => None,
        };
        (unit.zip(amount(number)).map(|(unit, amount)| Self(unit.times(amount))))
            .ok_or_else(|| format!("`{word}` is not a time such as 1.5s, 200ms, 30us or 2min"))
    }
}

/// Delay, duration and repeats, in a unit that another option gives.
#[derive(Clone, Debug, PartialEq)]
pub struct Periods(Vec<(f64, f64, u64)>);

impl Periods {
    pub fn in_unit(&self, unit: TimeUnit) -> Vec<Period> {
        let period = |&(delay, duration, repeat)| Period {
            delay: unit.times(delay),
            duration: unit.times(duration).max(1),
            repeat,
        };
        self.0.iter().map(period).collect()
    }
}

impl Value for Periods {
    const SHAPE: Shape = Shape::Words;

    fn from_words(words: &[String]) -> Parsed<Self> {
        let period = |word: &str| {
            let [delay, duration, repeat] = word.split(':').collect::<Vec<_>>()[..] else {
                return None;
            };
            Some((
                amount(delay)?,
                amount(duration).filter(|&length| length > 0.0)?,
                repeat.parse().ok()?,
            ))
        };
        let periods = split_list(words).map(|word| {
            period(word).ok_or_else(|| {
                format!("`{word}` is not DELAY:DURATION:REPEAT with a duration above 0, such as 10:0.5:1")
            })
        });
        let periods = periods.collect::<Parsed<Vec<_>>>()?;
        match periods.split_last() {
            None => Err("it is empty".into()),
            Some((_, earlier)) if earlier.iter().any(|period| period.2 == 0) => {
                Err("a period that repeats for ever must be the last".into())
            }
            Some(_) => Ok(Self(periods)),
        }
    }
}
