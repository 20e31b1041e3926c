//! Regular expressions that always end, since they also run inside the user's program.
//!
//! Users write ECMAScript's syntax, as rocprofv3 takes it. A pattern is translated for the `regex` crate, which
//! matches in linear time. Only one with look-around or back-references goes to a backtracking engine, under a limit.

mod characters;
mod translate;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use translate::{Dialect, translate};

const MAX_PATTERN_BYTES: usize = 256 << 10;
const MAX_COMPILED_BYTES: usize = 32 << 20;
const MAX_BACKTRACKING_STEPS: usize = 10_000_000;
/// Messages quote only this many characters of a pattern or a text.
const QUOTED_CHARACTERS: usize = 100;

static ABANDONED_MATCH: OnceLock<String> = OnceLock::new();

/// If a pattern in this process has run out of steps, the message that says so. That pattern has matched nothing
/// since, so whatever was chosen with it must not be trusted.
pub fn abandoned_match() -> Option<&'static str> {
    ABANDONED_MATCH.get().map(String::as_str)
}

/// An ECMAScript regular expression, which may match anywhere in a text.
#[derive(Clone, Debug)]
pub struct Pattern(Engine);

#[derive(Clone, Debug)]
enum Engine {
    Linear(regex::Regex),
    Backtracking(Arc<Backtracking>),
    Invalid,
}

#[derive(Debug)]
struct Backtracking {
    regex: fancy_regex::Regex,
    as_written: String,
    has_given_up: AtomicBool,
}

impl Pattern {
    pub fn check(pattern: &str) -> Result<(), String> {
        compile(pattern, "", "").map(drop)
    }

    /// A pattern that [`Self::check`] refuses matches nothing.
    pub fn new(pattern: &str) -> Self {
        Self::between("", pattern, "")
    }

    /// A pattern that must match the whole text.
    pub fn whole(pattern: &str) -> Self {
        Self::between("^(?:", pattern, ")$")
    }

    pub fn ignoring_case(pattern: &str) -> Self {
        Self::between("(?i:", pattern, ")")
    }

    fn between(before: &str, pattern: &str, after: &str) -> Self {
        Self(compile(pattern, before, after).unwrap_or(Engine::Invalid))
    }

    /// Whether the pattern matches `text`. A pattern that has run out of steps matches nothing: see
    /// [`abandoned_match`].
    pub fn is_in(&self, text: &str) -> bool {
        match &self.0 {
            Engine::Linear(regex) => regex.is_match(text),
            Engine::Backtracking(engine) => engine.is_match(text),
            Engine::Invalid => false,
        }
    }
}

impl Backtracking {
    fn is_match(&self, text: &str) -> bool {
        if self.has_given_up.load(Ordering::Relaxed) {
            return false;
        }
        self.regex.is_match(text).unwrap_or_else(|_| {
            self.has_given_up.store(true, Ordering::Relaxed);
            let _ = ABANDONED_MATCH.set(format!(
                "the pattern {} needs too many steps on {}. Simplify it, or write it without look-around and \
                 back-references, which lifts the limit",
                quoted(&self.as_written),
                quoted(text)
            ));
            false
        })
    }
}

/// `before` and `after` are put around the translation, so they are in the crates' own syntax.
fn compile(pattern: &str, before: &str, after: &str) -> Result<Engine, String> {
    let invalid = |why| format!("{} is not a regular expression: {why}", quoted(pattern));
    let too_large = || format!("the pattern {} is too large", quoted(pattern));
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(too_large());
    }
    let translation = translate(pattern, Dialect::Linear).map_err(invalid)?;
    if !translation.needs_backtracking {
        let mut builder = regex::RegexBuilder::new(&format!("{before}{}{after}", translation.text));
        let built = builder.size_limit(MAX_COMPILED_BYTES).build();
        return built.map(Engine::Linear).map_err(|_| too_large());
    }
    let translation = translate(pattern, Dialect::Backtracking).map_err(invalid)?;
    let mut builder =
        fancy_regex::RegexBuilder::new(&format!("{before}{}{after}", translation.text));
    builder.backtrack_limit(MAX_BACKTRACKING_STEPS).delegate_size_limit(MAX_COMPILED_BYTES);
    let regex = builder
        .build()
        .map_err(|why| format!("the pattern {} is not supported: {why}", quoted(pattern)))?;
    let engine = Backtracking {
        regex,
        as_written: pattern.to_owned(),
        has_given_up: AtomicBool::new(false),
    };
    Ok(Engine::Backtracking(Arc::new(engine)))
}

fn quoted(text: &str) -> String {
    match text.char_indices().nth(QUOTED_CHARACTERS) {
        Some((end, _)) => format!("`{}…`", &text[..end]),
        None => format!("`{text}`"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Compares with `regress`, an engine that follows the ECMAScript standard.
    fn assert_same_as_ecmascript(pattern: &str, texts: &[String]) {
        let Ok(standard) = regress::Regex::new(pattern) else {
            return assert!(Pattern::check(pattern).is_err(), "{pattern:?} is not valid");
        };
        assert_eq!(Pattern::check(pattern), Ok(()));
        let ours = Pattern::new(pattern);
        for text in texts {
            assert_eq!(ours.is_in(text), standard.find(text).is_some(), "{pattern:?} on {text:?}");
        }
    }

    /// Pieces of syntax, above all those that mean something else to the `regex` crate.
    const PIECES: &str = r"a b A _ é 1 - , < > & && ~ ~~ -- # : . ^ $ | * + ? *? {2} {1,} {,2} {2,1} {0,2} { } ( ( ) ) (?: (?i: (?s:
        (?m: [ [^ ] ] [] [^] [a-c] [c-a] [[:alpha:]] [\d-a] [a-] [\b] [^\W] \d \D \w \W \s \S \b \B \< \> \A \z \p{L} \h \e \a
        \- \. \n \v \0 \7 \8 \141 \x61 \u0061 \u{e9} \cJ \c \k \\ \/";
    /// These go with the pieces above, but only in whole groups.
    const BACKTRACKING_PIECES: &str =
        r"(?=a) (?!b) (?=\w*1) (?=a)* (?!a)+ (?<=a) (?<!\d) (?<=a|bb) (?<!^a+) (?<=\w*_) (?<=\ba)";

    fn any_text() -> impl Strategy<Value = String> {
        let characters =
            Vec::from_iter("aaabbA_é1 -<>&:[]{},2pLzhk\\\n\r\u{8}\u{a0}\u{85}".chars());
        prop::collection::vec(prop::sample::select(characters), 0..7).prop_map(String::from_iter)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            cases: 3000,
            ..Default::default()
        })]

        #[test]
        fn random_patterns_keep_their_ecmascript_meaning(
            pieces in prop::collection::vec(
                prop::sample::select(Vec::from_iter(PIECES.split_whitespace().chain(BACKTRACKING_PIECES.split(' ')))),
                1..6,
            ),
            texts in prop::collection::vec(any_text(), 24),
        ) {
            assert_same_as_ecmascript(&pieces.concat(), &texts);
        }
    }

    #[test]
    fn back_references_and_escapes_keep_their_ecmascript_meaning() {
        let texts = [
            "", "a", "aa", "ab", "b", "bb", "abab", "a_a", "a_b", "f<1>", "\u{2}", "😀", "aA", "x",
        ];
        for pattern in r"(a)\1 ^(a)?\1b$ ^\1(a)$ ^(a\1)$ (\w)_\1 (?<x>a|b)\k<x> \k<x>(?<x>a) (?<x>a)\k<y> (?<x>a)(?<x>b) (a)\2
            ^(?:(a)|b)\1$ ^(?=(a+))\1$ (a)\1{2} f\<1\> \ud83d\ude00 [\ud800-\udfff] \ud83d (?<1>a) (?P<x>a) (?i)a
            (?-i:a) (?ii:a) (?:)* (|a)+$ a** a{2}{2} \x"
            .split_whitespace()
        {
            assert_same_as_ecmascript(pattern, &texts.map(String::from));
        }
    }

    #[test]
    fn nested_repetition_ends() {
        let name = "ampere_sgemv_".repeat(1000);
        assert!(!Pattern::new(r"(\w+_?)+gemm").is_in(&name));
        assert!(Pattern::new(r"(\w+_?)+gemv").is_in(&name));
    }

    #[test]
    fn backtracking_gives_up_and_says_so() {
        assert!(!Pattern::new(r"(\w+_?)+\1!").is_in(&"ab".repeat(40)));
        assert!(
            abandoned_match()
                .unwrap()
                .starts_with(r"the pattern `(\w+_?)+\1!` needs too many steps")
        );
    }

    #[test]
    fn patterns_past_the_limits_are_refused() {
        let nested = |depth| format!("{}a{}", "(".repeat(depth), ")*".repeat(depth));
        assert!(Pattern::new(&nested(50)).is_in("a"));
        assert!(Pattern::check(&nested(20_000)).unwrap_err().ends_with("more than 50 deep"));
        assert!(Pattern::check("((a{1000}){1000}){1000}").unwrap_err().ends_with("is too large"));
    }
}
