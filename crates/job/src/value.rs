//! The types of options, and how each is read from words.

use std::collections::BTreeSet;
use std::num::NonZeroU64;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use model::budget::Subject;
use model::{SamplingMethod, SamplingUnit};

use crate::{LogLevel, ReplayMode};

/// What follows a flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Nothing, or a word for yes or no.
    Switch,
    /// Nothing, or a word.
    OptionalWord,
    Word,
    Words,
    OptionalWords,
    /// Words, where each repeat of the flag adds another list.
    Lists,
}

pub type Parsed<T> = Result<T, String>;

pub trait Value: Sized {
    const SHAPE: Shape = Shape::Word;

    fn from_words(words: &[String]) -> Parsed<Self>;

    /// A repeated flag replaces the earlier value, unless the type says otherwise.
    fn from_lists(lists: &[Vec<String>]) -> Parsed<Self> {
        Self::from_words(lists.last().map_or(&[], Vec::as_slice))
    }
}

pub fn only_word(words: &[String]) -> Parsed<&str> {
    match words {
        [word] => Ok(word),
        _ => Err(format!("it takes one value, not {}", words.len())),
    }
}

pub fn boolean(word: &str) -> Option<bool> {
    match word.to_ascii_lowercase().as_str() {
        "y" | "yes" | "t" | "true" | "on" | "1" => Some(true),
        "n" | "no" | "f" | "false" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// Splits each word at spaces, commas and semicolons.
pub fn split_list(words: &[String]) -> impl Iterator<Item = &str> {
    let is_separator = |c: char| c.is_whitespace() || c == ',' || c == ';';
    words.iter().flat_map(move |word| word.split(is_separator)).filter(|part| !part.is_empty())
}

impl Value for bool {
    const SHAPE: Shape = Shape::Switch;

    fn from_words(words: &[String]) -> Parsed<Self> {
        let word = only_word(words)?;
        boolean(word).ok_or_else(|| format!("`{word}` is neither true nor false"))
    }
}

impl Value for String {
    fn from_words(words: &[String]) -> Parsed<Self> {
        only_word(words).map(str::to_owned)
    }
}

impl Value for PathBuf {
    fn from_words(words: &[String]) -> Parsed<Self> {
        match only_word(words)? {
            "" => Err("the path is empty".into()),
            path => Ok(path.into()),
        }
    }
}

impl Value for NonZeroU64 {
    fn from_words(words: &[String]) -> Parsed<Self> {
        let word = only_word(words)?;
        word.trim().parse().map_err(|_| format!("`{word}` is not a whole number above 0"))
    }
}

impl Value for u64 {
    fn from_words(words: &[String]) -> Parsed<Self> {
        let word = only_word(words)?;
        word.trim().parse().map_err(|_| format!("`{word}` is not a whole number"))
    }
}

pub fn one_of<T: Copy>(words: &[String], choices: &[(&str, T)]) -> Parsed<T> {
    let word = only_word(words)?;
    let found =
        choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(&word.replace('_', "-")));
    found.map(|choice| choice.1).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
        format!("`{word}` is not one of {}", names.join(", "))
    })
}

/// A size in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub u64);

/// Parses a size such as `500M`, `2GiB` or `40`. The letters are powers of 1,024.
pub fn bytes(word: &str) -> Option<f64> {
    let number = word.trim_end_matches(char::is_alphabetic);
    let unit = word[number.len()..].to_ascii_uppercase();
    let power = ["", "K", "M", "G", "T"].iter().position(|letter| {
        unit.strip_prefix(letter).is_some_and(|rest| ["", "B", "IB"].contains(&rest))
    })?;
    let bytes = number.trim().parse::<f64>().ok()? * 1024f64.powi(power as i32);
    (bytes.is_finite() && bytes >= 0.0).then_some(bytes)
}

impl Value for Size {
    fn from_words(words: &[String]) -> Parsed<Self> {
        let word = only_word(words)?;
        (bytes(word).filter(|&bytes| bytes >= 4096.0).map(|bytes| Self(bytes as u64)))
            .ok_or_else(|| format!("`{word}` is not a size of at least 4K, such as 500M or 2G"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GraphTrace {
    Node,
    Graph,
}

impl Value for GraphTrace {
    fn from_words(words: &[String]) -> Parsed<Self> {
        one_of(words, &[("node", Self::Node), ("graph", Self::Graph)])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BufferPolicy {
    Lossless,
    Discard,
}

impl Value for BufferPolicy {
    fn from_words(words: &[String]) -> Parsed<Self> {
        one_of(words, &[("lossless", Self::Lossless), ("discard", Self::Discard)])
    }
}

impl Value for SamplingMethod {
    fn from_words(words: &[String]) -> Parsed<Self> {
        one_of(words, &[("stochastic", Self::Stochastic), ("host-trap", Self::HostTrap)])
    }
}

impl Value for SamplingUnit {
    fn from_words(words: &[String]) -> Parsed<Self> {
        one_of(
            words,
            &[("cycles", Self::Cycles), ("time", Self::Time), ("instructions", Self::Instructions)],
        )
    }
}

impl Value for ReplayMode {
    fn from_words(words: &[String]) -> Parsed<Self> {
        one_of(words, &[("application", Self::Application), ("kernel", Self::Kernel)])
    }
}

impl Value for LogLevel {
    fn from_words(words: &[String]) -> Parsed<Self> {
        let less = [("fatal", Self::Error), ("error", Self::Error), ("warning", Self::Warning)];
        let more = [
            ("env", Self::Env),
            ("config", Self::Config),
            ("info", Self::Info),
            ("trace", Self::Info),
        ];
        one_of(words, &[&less[..], &more].concat())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Libraries(pub Vec<String>);

impl Value for Libraries {
    const SHAPE: Shape = Shape::OptionalWords;

    fn from_words(words: &[String]) -> Parsed<Self> {
        let names = words.iter().flat_map(|word| word.split(':')).filter(|name| !name.is_empty());
        Ok(Self(names.map(String::from).collect()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Patterns(pub Vec<String>);

impl Value for Patterns {
    const SHAPE: Shape = Shape::Words;

    fn from_words(words: &[String]) -> Parsed<Self> {
        words
            .iter()
            .try_for_each(|word| filter::Pattern::check(word))
            .map(|()| Self(words.to_vec()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Words(pub Vec<String>);

impl Value for Words {
    const SHAPE: Shape = Shape::Words;

    fn from_words(words: &[String]) -> Parsed<Self> {
        let words: Vec<_> = split_list(words).map(str::to_owned).collect();
        if words.is_empty() { Err("it is empty".into()) } else { Ok(Self(words)) }
    }
}

/// The kinds of row from stacks that the gate is to have.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Breakdowns(pub BTreeSet<Subject>);

impl Value for Breakdowns {
    const SHAPE: Shape = Shape::Words;

    fn from_words(words: &[String]) -> Parsed<Self> {
        let subject = |word: String| one_of(&[word], &Subject::FROM_STACKS);
        Words::from_words(words)?.0.into_iter().map(subject).collect::<Parsed<_>>().map(Self)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Devices(pub Vec<u32>);

impl Value for Devices {
    const SHAPE: Shape = Shape::Words;

    fn from_words(words: &[String]) -> Parsed<Self> {
        let number = |word: &String| {
            word.parse().map_err(|_| format!("`{word}` is not the number of a GPU"))
        };
        Words::from_words(words)?.0.iter().map(number).collect::<Parsed<_>>().map(Self)
    }
}

/// A regular expression. An empty one is the same as none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Regex(pub Option<String>);

impl Value for Regex {
    fn from_words(words: &[String]) -> Parsed<Self> {
        let pattern = if words.is_empty() { "" } else { only_word(words)? };
        filter::Pattern::check(pattern)?;
        Ok(Self((!pattern.is_empty()).then(|| pattern.to_owned())))
    }
}

/// The pattern of the counters to list, if they are to be listed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing(pub Option<String>);

impl Value for Listing {
    const SHAPE: Shape = Shape::OptionalWord;

    /// In rocprofv3 `-L` is a switch, so true and false are not patterns.
    fn from_words(words: &[String]) -> Parsed<Self> {
        Ok(Self(match only_word(words)? {
            word if word.eq_ignore_ascii_case("true") => Some(String::new()),
            word if word.eq_ignore_ascii_case("false") => None,
            pattern => filter::Pattern::check(pattern).map(|()| Some(pattern.to_owned()))?,
        }))
    }
}

/// Ranges of launches, such as `[1, 3, [8-12]]`. The brackets mean nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ranges(pub Vec<RangeInclusive<u64>>);

impl Value for Ranges {
    const SHAPE: Shape = Shape::Words;

    fn from_words(words: &[String]) -> Parsed<Self> {
        ranges(words, 1).map(Self).map_err(|piece| {
            format!("`{piece}` is not a launch or a range of them such as 8-12. They count from 1")
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ranks(pub Vec<RangeInclusive<u64>>);

impl Value for Ranks {
    const SHAPE: Shape = Shape::Words;

    fn from_words(words: &[String]) -> Parsed<Self> {
        (ranges(words, 0).map(Self))
            .map_err(|piece| format!("`{piece}` is not a rank or a range of them such as 0-3"))
    }
}

/// The error is the piece that is not a range.
fn ranges(words: &[String], least: u64) -> Parsed<Vec<RangeInclusive<u64>>> {
    let range = |piece: &str| {
        let (first, last) = piece.split_once('-').unwrap_or((piece, piece));
        match (first.parse(), last.parse()) {
            (Ok(first), Ok(last)) if least <= first && first <= last => Ok(first..=last),
            _ => Err(piece.to_owned()),
        }
    };
    split_list(&[words.join(" ").replace(['[', ']'], " ")]).map(range).collect()
}

/// Lists of counter names, each without repeats.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CounterLists(pub Vec<Vec<String>>);

impl Value for CounterLists {
    const SHAPE: Shape = Shape::Lists;

    fn from_words(words: &[String]) -> Parsed<Self> {
        Self::from_lists(&[words.to_vec()])
    }

    fn from_lists(lists: &[Vec<String>]) -> Parsed<Self> {
        let names = |words: &Vec<String>| {
            let mut seen = std::collections::HashSet::new();
            // These are rocprofv3's separators, less two. Native names hold dots, and a hyphen is likely a typing slip.
            let pieces = split_list(words)
                .flat_map(|word| word.split(|c| "!@$%&()*+/<>?{}^`~|".contains(c)));
            let names: Vec<_> = pieces
                .filter(|name| !name.is_empty() && seen.insert(*name))
                .map(str::to_owned)
                .collect();
            if names.is_empty() { Err("it names no counter".to_owned()) } else { Ok(names) }
        };
        lists.iter().map(names).collect::<Parsed<_>>().map(Self)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelNames(pub Vec<String>);

impl Value for KernelNames {
    const SHAPE: Shape = Shape::Words;

    /// A demangled name has commas and spaces of its own, which do not separate.
    fn from_words(words: &[String]) -> Parsed<Self> {
        let mut names = Vec::new();
        for piece in words.iter().flat_map(|word| split_outside_brackets(word)) {
            if piece.contains('(') {
                names.push(piece.trim().to_owned());
            } else {
                names.extend(piece.split_whitespace().map(str::to_owned));
            }
        }
        if names.is_empty() { Err("it names no kernel".into()) } else { Ok(Self(names)) }
    }
}

fn split_outside_brackets(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    text.split(move |c| {
        depth += i32::from("(<[{".contains(c)) - i32::from(")>]}".contains(c));
        c == ',' && depth <= 0
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernel_names_split_but_signatures_stay_whole() {
        let words = ["a,b c", "void k<int, 2>(float*, int),d"].map(String::from);
        assert_eq!(
            KernelNames::from_words(&words).unwrap().0,
            ["a", "b", "c", "void k<int, 2>(float*, int)", "d"]
        );
    }
}
