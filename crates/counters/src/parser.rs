//! Reading an expression.

use std::str::FromStr;

use crate::expression::{Expression, Operator, Reduction};

/// Bounds the depth of every recursion over an expression.
const MAX_TERMS: usize = 256;

type Parsed = Result<Expression, String>;

impl FromStr for Expression {
    type Err = String;

    fn from_str(text: &str) -> Parsed {
        let mut parser = Parser { text, rest: text, terms: 0 };
        let expression = parser.sum()?;
        if parser.rest.trim().is_empty() {
            Ok(expression)
        } else {
            Err(parser.expected("an operator"))
        }
    }
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    terms: usize,
}

impl<'a> Parser<'a> {
    fn sum(&mut self) -> Parsed {
        self.chain([('+', Operator::Add), ('-', Operator::Subtract)], Self::product)
    }

    fn product(&mut self) -> Parsed {
        self.chain([('*', Operator::Multiply), ('/', Operator::Divide)], Self::term)
    }

    fn chain(
        &mut self,
        operators: [(char, Operator); 2],
        operand: fn(&mut Self) -> Parsed,
    ) -> Parsed {
        let mut left = operand(self)?;
        while let Some((_, operator)) = operators.into_iter().find(|(symbol, _)| self.take(*symbol))
        {
            left = Expression::binary(left, operator, operand(self)?);
        }
        Ok(left)
    }

    fn term(&mut self) -> Parsed {
        self.terms += 1;
        if self.terms > MAX_TERMS {
            return Err(format!("it has more than {MAX_TERMS} terms"));
        }
        if self.take('-') {
            return Ok(Expression::binary(
                Expression::Number(0.0),
                Operator::Subtract,
                self.term()?,
            ));
        }
        if self.take('(') {
            let inner = self.sum()?;
            return self.require(')').map(|()| inner);
        }
        match self.word() {
            "" => Err(self.expected("a counter, a number or `(`")),
            word if word.starts_with(|c: char| c.is_ascii_digit() || c == '.') => {
                let number = word.parse().ok().filter(|number: &f64| number.is_finite());
                number.map(Expression::Number).ok_or_else(|| format!("`{word}` is not a number"))
            }
            word if self.take('(') => self.call(word),
            word => Ok(Expression::Name(word.to_owned())),
        }
    }

    /// Reads the rest of `sum(X)` and the like, or rocprofv3's `reduce(X, sum)`.
    fn call(&mut self, function: &str) -> Parsed {
        let inner = self.sum()?;
        let word =
            if function == "reduce" { self.require(',').map(|()| self.word())? } else { function };
        let word = if word == "avr" { "avg" } else { word };
        let reduction = Reduction::from_word(word)
            .ok_or_else(|| format!("`{word}` is not supported; use sum, avg, min or max"))?;
        self.require(')').map(|()| Expression::Reduce(reduction, Box::new(inner)))
    }

    fn word(&mut self) -> &'a str {
        self.rest = self.rest.trim_start();
        let is_number = self.rest.starts_with(|c: char| c.is_ascii_digit());
        let continues = |(at, c): &(usize, char)| {
            let is_exponent_sign =
                is_number && "+-".contains(*c) && self.rest[..*at].ends_with(['e', 'E']);
            c.is_ascii_alphanumeric() || "_.".contains(*c) || is_exponent_sign
        };
        let word;
        (word, self.rest) =
            self.rest.split_at(self.rest.char_indices().take_while(continues).count());
        word
    }

    fn take(&mut self, symbol: char) -> bool {
        self.rest.trim_start().strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn require(&mut self, symbol: char) -> Result<(), String> {
        if self.take(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    fn expected(&self, what: &str) -> String {
        format!(
            "expected {what} at character {} of `{}`",
            self.text.len() - self.rest.trim_start().len() + 1,
            self.text
        )
    }
}
