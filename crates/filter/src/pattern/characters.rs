//! ECMAScript's escapes and bracketed classes, each of which stands for one character.

use std::ops::RangeInclusive;

pub type Result<T> = std::result::Result<T, String>;

pub const WORD: &str = "0-9A-Za-z_";
pub const LINE_ENDS: &str = r"\n\r\x{2028}\x{2029}";
const DIGITS: &str = "0-9";
const SPACES: &str = r"\x{9}-\x{d}\x{20}\x{a0}\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}";
pub const ANY_CHARACTER: &str = r"[\x{0}-\x{10ffff}]";
const NO_CHARACTER: &str = r"[^\x{0}-\x{10ffff}]";
/// A pattern can name these code points, but no text holds them.
const SURROGATES: RangeInclusive<u32> = 0xd800..=0xdfff;

pub enum Characters {
    One(u32),
    /// A class such as `\d`, already in the crates' syntax. The crates' own `\d` would match all of Unicode's digits.
    Class(String),
}

impl Characters {
    /// The translation, which means the same inside and outside brackets.
    pub fn text(self) -> String {
        match self {
            Self::One(code) if SURROGATES.contains(&code) => NO_CHARACTER.into(),
            Self::One(code) => format!(r"\x{{{code:x}}}"),
            Self::Class(class) => class,
        }
    }
}

/// The part of a pattern that has yet to be read.
pub struct Input<'a> {
    pub rest: &'a str,
}

impl<'a> Input<'a> {
    pub fn take(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    pub fn take_char(&mut self) -> Option<char> {
        self.take_if(|_| true)
    }

    pub fn take_if(&mut self, is_wanted: impl Fn(char) -> bool) -> Option<char> {
        let next = self.rest.chars().next().filter(|&next| is_wanted(next))?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    pub fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest.trim_start_matches(is_wanted);
        let taken = &self.rest[..self.rest.len() - rest.len()];
        self.rest = rest;
        taken
    }

    /// Reads nothing unless `read` succeeds.
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut trial = Self { rest: self.rest };
        read(&mut trial).inspect(|_| self.rest = trial.rest)
    }

    /// Reads what follows a backslash. Any character that has no meaning there, such as `<`, stands for itself.
    pub fn escape(&mut self, is_in_class: bool) -> Result<Characters> {
        let is_control_name = |name: char| {
            name.is_ascii_alphabetic() || is_in_class && (name.is_ascii_digit() || name == '_')
        };
        if self.rest.starts_with('c') {
            let name =
                self.attempt(|input| input.take("c").then(|| input.take_if(is_control_name))?);
            // With no name after it, the backslash stands for itself.
            return Ok(Characters::One(name.map_or('\\'.into(), |name| u32::from(name) % 32)));
        }
        let letter = self.take_char().ok_or("it ends with a backslash")?;
        let class = |members| {
            let negation = if letter.is_uppercase() { "^" } else { "" };
            Ok(Characters::Class(format!("[{negation}{members}]")))
        };
        Ok(Characters::One(match letter {
            'd' | 'D' => return class(DIGITS),
            's' | 'S' => return class(SPACES),
            'w' | 'W' => return class(WORD),
            'b' => 0x8,
            't' => 0x9,
            'n' => 0xa,
            'v' => 0xb,
            'f' => 0xc,
            'r' => 0xd,
            'x' => self.hexadecimal(2).unwrap_or(letter.into()),
            'u' => self.unicode_escape().unwrap_or(letter.into()),
            '0'..='7' => self.octal(letter),
            _ => letter.into(),
        }))
    }

    fn hexadecimal(&mut self, digits: usize) -> Option<u32> {
        self.attempt(|input| {
            let mut digit = || input.take_char()?.to_digit(16);
            (0..digits).try_fold(0, |value, _| Some(16 * value + digit()?))
        })
    }

    /// Reads the rest of `\u{1f600}`, `\u00e9`, or two of the second form that make a surrogate pair.
    fn unicode_escape(&mut self) -> Option<u32> {
        let braced = |input: &mut Self| {
            let digits = input.take("{").then(|| input.take_while(|it| it.is_ascii_hexdigit()))?;
            u32::from_str_radix(digits, 16)
                .ok()
                .filter(|&code| input.take("}") && code <= char::MAX.into())
        };
        let pair = |input: &mut Self| {
            let high = input
                .hexadecimal(4)
                .filter(|high| SURROGATES.contains(high) && input.take(r"\u"))?;
            let units = [high as u16, input.hexadecimal(4)? as u16];
            char::decode_utf16(units).next()?.ok().map(u32::from)
        };
        self.attempt(braced).or_else(|| self.attempt(pair)).or_else(|| self.hexadecimal(4))
    }

    /// Reads an octal escape, which has up to three digits as long as the value fits a byte.
    fn octal(&mut self, first_digit: char) -> u32 {
        let most_further_digits = if first_digit <= '3' { 2 } else { 1 };
        let further = std::iter::from_fn(|| self.take_if(|digit| digit.is_digit(8)));
        let digits = [first_digit].into_iter().chain(further.take(most_further_digits));
        digits.filter_map(|digit| digit.to_digit(8)).fold(0, |value, digit| 8 * value + digit)
    }

    /// Reads what follows a `[`, and returns the whole class translated.
    pub fn class(&mut self) -> Result<String> {
        let is_negated = self.take("^");
        let mut members = String::new();
        while !self.take("]") {
            let first = self.class_member()?;
            if self.rest.starts_with("-]") || !self.take("-") {
                members += &first.text();
                continue;
            }
            members += &match (first, self.class_member()?) {
                (Characters::One(low), Characters::One(high)) => range(low, high)?,
                // Beside a class such as `\d`, the hyphen is only a hyphen.
                (first, second) => format!(r"{}\-{}", first.text(), second.text()),
            };
        }
        Ok(match (members.is_empty(), is_negated) {
            (true, true) => ANY_CHARACTER.into(),
            (true, false) => NO_CHARACTER.into(),
            (false, true) => format!("[^{members}]"),
            (false, false) => format!("[{members}]"),
        })
    }

    fn class_member(&mut self) -> Result<Characters> {
        match self.take_char().ok_or("a `[` is not closed")? {
            '\\' => self.escape(true),
            plain => Ok(Characters::One(plain.into())),
        }
    }
}

fn range(low: u32, high: u32) -> Result<String> {
    if low > high {
        return Err("a range of characters runs backwards".into());
    }
    let low = if SURROGATES.contains(&low) { SURROGATES.end() + 1 } else { low };
    let high = if SURROGATES.contains(&high) { SURROGATES.start() - 1 } else { high };
    Ok(if low <= high { format!(r"\x{{{low:x}}}-\x{{{high:x}}}") } else { String::new() })
}
