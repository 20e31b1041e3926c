//! From ECMAScript's syntax to that of the `regex` and `fancy-regex` crates.
//!
//! The syntaxes look alike, but the same text often means something else: `\<`, `[[:alpha:]]`, `[a&&b]`, `x{,2}`. So
//! the whole pattern is parsed, and every character is written out by its code.

use super::characters::{ANY_CHARACTER, Characters, Input, LINE_ENDS, Result, WORD};

/// Parsing and compiling both recurse into groups, on whatever stack the program's thread has.
const MAX_DEPTH: usize = 50;
const NOTHING_TO_REPEAT: &str = "there is nothing to repeat before a `*`, `+`, `?` or `{`";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Linear,
    Backtracking,
}

pub struct Translation {
    pub text: String,
    /// If this is set, only the backtracking dialect's text is right.
    pub needs_backtracking: bool,
}

pub fn translate(pattern: &str, dialect: Dialect) -> Result<Translation> {
    let mut translator = Translator {
        input: Input { rest: pattern },
        dialect,
        group_names: group_names(pattern)?,
        closed_groups: Vec::new(),
        needs_backtracking: false,
    };
    let text = translator.alternatives(Scope::default())?.text;
    if !translator.input.rest.is_empty() {
        return Err("a `)` has no `(`".into());
    }
    Ok(Translation { text, needs_backtracking: translator.needs_backtracking })
}

/// The name of each capturing group, if it has one. Whether `\2` is a back-reference depends on groups that come later.
fn group_names(pattern: &str) -> Result<Vec<Option<&str>>> {
    let mut input = Input { rest: pattern };
    let mut names = Vec::new();
    while let Some(next) = input.take_char() {
        match next {
            '\\' => _ = input.take_char(),
            '[' => _ = input.class()?,
            '(' if !input.take("?") => names.push(None),
            '(' if let Some(name) = input.attempt(group_name) => {
                if names.contains(&Some(name)) {
                    return Err(format!("two groups are named `{name}`"));
                }
                names.push(Some(name));
            }
            _ => {}
        }
    }
    Ok(names)
}

/// Reads `<name>`.
fn group_name<'a>(input: &mut Input<'a>) -> Option<&'a str> {
    let is_in_name = |it: char| it.is_alphanumeric() || it == '_' || it == '$';
    let name = input.take("<").then(|| input.take_while(is_in_name))?;
    (input.take(">") && name.starts_with(|first: char| !first.is_numeric())).then_some(name)
}

/// What the enclosing groups mean for a part of the pattern.
#[derive(Clone, Copy, Default)]
struct Scope {
    depth: usize,
    dot_takes_line_ends: bool,
    anchors_take_lines: bool,
}

/// A translated part of a pattern.
#[derive(Default)]
struct Part {
    text: String,
    /// Whether the part can match any characters, unlike an anchor or an empty group.
    consumes: bool,
}

impl Part {
    fn consuming(text: String) -> Self {
        Self { text, consumes: true }
    }

    fn assertion(text: impl Into<String>) -> Self {
        Self { text: text.into(), consumes: false }
    }
}

struct Translator<'a> {
    input: Input<'a>,
    dialect: Dialect,
    group_names: Vec<Option<&'a str>>,
    /// For each capturing group that has begun so far, whether it has also ended.
    closed_groups: Vec<bool>,
    needs_backtracking: bool,
}

impl Translator<'_> {
    /// Reads up to a `)` or the end.
    fn alternatives(&mut self, scope: Scope) -> Result<Part> {
        let mut all = Part::default();
        while !self.input.rest.is_empty() && !self.input.rest.starts_with(')') {
            let part = if self.input.take("|") { Part::assertion("|") } else { self.term(scope)? };
            all.text += &part.text;
            all.consumes |= part.consumes;
        }
        Ok(all)
    }

    /// Reads an atom, and its quantifier if it has one.
    fn term(&mut self, scope: Scope) -> Result<Part> {
        let can_repeat =
            !["^", "$", "(?<=", "(?<!"].iter().any(|it| self.input.rest.starts_with(it));
        if self.input.attempt(quantifier).is_some() {
            return Err(NOTHING_TO_REPEAT.into());
        }
        let atom = self.atom(scope)?;
        let Some((least, most)) = self.input.attempt(quantifier) else { return Ok(atom) };
        let laziness = if self.input.take("?") { "?" } else { "" };
        if !can_repeat {
            return Err(NOTHING_TO_REPEAT.into());
        } else if most.is_some_and(|most| most < least) {
            return Err("the numbers in a `{}` run backwards".into());
        }
        let most = most.map(|most| most.to_string()).unwrap_or_default();
        Ok(match (atom.consumes, least) {
            (true, _) => Part::consuming(format!("{}{{{least},{most}}}{laziness}", atom.text)),
            // `fancy-regex` refuses to repeat an assertion. Asserting once is the same as asserting many times, but the
            // assertion cannot be dropped, since its groups must stay.
            (false, 0) => Part::assertion(format!("(?:|{})", atom.text)),
            (false, _) => atom,
        })
    }

    fn atom(&mut self, scope: Scope) -> Result<Part> {
        Ok(match self.input.take_char().ok_or("it ends too soon")? {
            '^' if scope.anchors_take_lines => self.look_around(format!("(?<![^{LINE_ENDS}])")),
            '$' if scope.anchors_take_lines => self.look_around(format!("(?![^{LINE_ENDS}])")),
            '^' => Part::assertion("^"),
            '$' => Part::assertion("$"),
            '.' if scope.dot_takes_line_ends => Part::consuming(ANY_CHARACTER.into()),
            '.' => Part::consuming(format!("[^{LINE_ENDS}]")),
            '[' => Part::consuming(self.input.class()?),
            '(' => self.group(Scope { depth: scope.depth + 1, ..scope })?,
            '\\' => self.escape()?,
            plain => Part::consuming(Characters::One(plain.into()).text()),
        })
    }

    fn look_around(&mut self, text: String) -> Part {
        self.needs_backtracking = true;
        Part::assertion(text)
    }

    /// Reads what follows a `(`.
    fn group(&mut self, mut scope: Scope) -> Result<Part> {
        if scope.depth > MAX_DEPTH {
            return Err(format!("its groups are nested more than {MAX_DEPTH} deep"));
        }
        if let Some(opening) = ["?=", "?!", "?<=", "?<!"].into_iter().find(|it| self.input.take(it))
        {
            let content = self.group_content(scope)?;
            return Ok(self.look_around(format!("({opening}{})", content.text)));
        }
        if self.input.take("?") && self.input.attempt(group_name).is_none() {
            let case_flag =
                self.modifiers(&mut scope).ok_or("a `(?` begins no known kind of group")?;
            let content = self.group_content(scope)?;
            return Ok(Part { text: format!("(?{case_flag}:{})", content.text), ..content });
        }
        let index = self.closed_groups.len();
        self.closed_groups.push(false);
        let content = self.group_content(scope)?;
        self.closed_groups[index] = true;
        Ok(Part { text: format!("({})", content.text), ..content })
    }

    fn group_content(&mut self, scope: Scope) -> Result<Part> {
        let content = self.alternatives(scope)?;
        if self.input.take(")") { Ok(content) } else { Err("a `(` is not closed".into()) }
    }

    /// Reads the flags in `(?is-m:`, if there are any. Returns the crates' flag for letter case, and applies the rest.
    fn modifiers(&mut self, scope: &mut Scope) -> Option<&'static str> {
        let flags = self.input.take_while(|flag| "ims-".contains(flag));
        let has_repeats = flags.chars().any(|flag| flags.matches(flag).count() > 1);
        if !self.input.take(":") || has_repeats || flags == "-" {
            return None;
        }
        let (on, _) = flags.split_once('-').unwrap_or((flags, ""));
        let setting = |flag| flags.contains(flag).then(|| on.contains(flag));
        scope.dot_takes_line_ends = setting('s').unwrap_or(scope.dot_takes_line_ends);
        scope.anchors_take_lines = setting('m').unwrap_or(scope.anchors_take_lines);
        Some(setting('i').map_or("", |ignores_case| if ignores_case { "i" } else { "-i" }))
    }

    /// Reads what follows a backslash outside brackets.
    fn escape(&mut self) -> Result<Part> {
        if let Some(letter) = self.input.take_if(|letter| letter == 'b' || letter == 'B') {
            return Ok(Part::assertion(self.word_boundary(letter)));
        }
        let group_number = |input: &mut Input| {
            let digits = input.take_while(|digit| digit.is_ascii_digit());
            digits
                .parse()
                .ok()
                .filter(|&number| !digits.starts_with('0') && number <= self.group_names.len())
        };
        if let Some(number) = self.input.attempt(group_number) {
            return Ok(self.back_reference(number));
        }
        if self.group_names.iter().any(Option::is_some) && self.input.take("k") {
            let name = group_name(&mut self.input);
            let index = self.group_names.iter().position(|known| name.is_some() && *known == name);
            return Ok(self.back_reference(1 + index.ok_or(r"a `\k` names no group")?));
        }
        Ok(Part::consuming(self.input.escape(false)?.text()))
    }

    /// ECMAScript's words are ASCII, and `fancy-regex` has no such boundary of its own.
    fn word_boundary(&self, letter: char) -> String {
        let [after_word, after_other] = if letter == 'b' { ['!', '='] } else { ['=', '!'] };
        match self.dialect {
            Dialect::Linear => format!(r"(?-u:\{letter})"),
            Dialect::Backtracking => {
                format!(
                    "(?:(?<=[{WORD}])(?{after_word}[{WORD}])|(?<![{WORD}])(?{after_other}[{WORD}]))"
                )
            }
        }
    }

    /// In ECMAScript, a reference to a group that has not matched takes nothing, where other engines fail.
    fn back_reference(&mut self, number: usize) -> Part {
        if self.closed_groups.get(number - 1) != Some(&true) {
            return Part::assertion("");
        }
        self.needs_backtracking = true;
        Part::consuming(format!(r"(?:(?({number})\k<{number}>|))"))
    }
}

/// The least and the most repetitions. A brace that begins no quantifier is an ordinary character.
fn quantifier(input: &mut Input) -> Option<(u32, Option<u32>)> {
    let number = |input: &mut Input| {
        let digits = input.take_while(|digit| digit.is_ascii_digit());
        (!digits.is_empty()).then(|| digits.parse().unwrap_or(u32::MAX))
    };
    match input.take_char()? {
        '*' => Some((0, None)),
        '+' => Some((1, None)),
        '?' => Some((0, Some(1))),
        '{' => {
            let least = number(input)?;
            let most = if input.take(",") { number(input) } else { Some(least) };
            input.take("}").then_some((least, most))
        }
        _ => None,
    }
}
