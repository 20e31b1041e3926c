//! Arithmetic over counters and device constants.

use std::fmt::{self, Display};

use model::Device;

#[derive(Clone, Debug, PartialEq)]
pub enum Expression {
    Number(f64),
    /// A counter or a device constant.
    Name(String),
    Binary(Box<Self>, Operator, Box<Self>),
    /// A counter taken across its hardware instances. Resolving removes these.
    Reduce(Reduction, Box<Self>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Average,
    Minimum,
    Maximum,
}

impl Reduction {
    pub const ALL: [Self; 4] = [Self::Sum, Self::Average, Self::Minimum, Self::Maximum];

    pub fn word(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Average => "avg",
            Self::Minimum => "min",
            Self::Maximum => "max",
        }
    }

    pub fn from_word(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|reduction| reduction.word() == word)
    }
}

type Constant = (&'static str, fn(&Device) -> f64);

/// The device constants, under the names that rocprofv3's expressions use, where rocprofv3 has one.
const CONSTANTS: [Constant; 9] = [
    ("CU_NUM", |device| device.compute_units.into()),
    ("SM_COUNT", |device| device.compute_units.into()),
    ("SIMD_NUM", |device| f64::from(device.compute_units) * f64::from(device.simds_per_unit)),
    ("MAX_WAVE_SIZE", |device| device.wave_size.into()),
    ("WARP_SIZE", |device| device.wave_size.into()),
    ("MAX_WAVES_PER_CU", |device| device.max_waves_per_unit.into()),
    ("PEAK_CLOCK_HZ", |device| f64::from(device.clock_khz) * 1000.0),
    ("PEAK_DRAM_BYTES_PER_SECOND", |device| device.memory_bytes_per_second as f64),
    ("L2_BYTES", |device| device.l2_bytes as f64),
];

pub fn constant(name: &str) -> Option<&'static Constant> {
    CONSTANTS.iter().find(|(constant, _)| constant.eq_ignore_ascii_case(name))
}

impl Expression {
    pub fn binary(left: Self, operator: Operator, right: Self) -> Self {
        Self::Binary(Box::new(left), operator, Box::new(right))
    }

    /// The counters that the expression reads, each once.
    pub fn counters(&self) -> Vec<&str> {
        match self {
            Self::Name(name) if constant(name).is_none() => vec![name],
            Self::Name(_) | Self::Number(_) => Vec::new(),
            Self::Reduce(_, inner) => inner.counters(),
            Self::Binary(left, _, right) => {
                let mut names = left.counters();
                let more: Vec<_> =
                    right.counters().into_iter().filter(|name| !names.contains(name)).collect();
                names.extend(more);
                names
            }
        }
    }

    /// Whether the expression reads no counter.
    pub(crate) fn is_constant(&self) -> bool {
        self.counters().is_empty()
    }

    /// `None` if the value is undefined: a division by zero, or a counter that was not measured.
    pub fn evaluate(&self, device: &Device, counter: &impl Fn(&str) -> Option<f64>) -> Option<f64> {
        let value = match self {
            Self::Number(number) => *number,
            Self::Name(name) => {
                constant(name).map(|(_, of)| of(device)).or_else(|| counter(name))?
            }
            Self::Reduce(..) => return None,
            Self::Binary(left, operator, right) => {
                let left = left.evaluate(device, counter)?;
                let right = right.evaluate(device, counter)?;
                match operator {
                    Operator::Add => left + right,
                    Operator::Subtract => left - right,
                    Operator::Multiply => left * right,
                    Operator::Divide => left / right,
                }
            }
        };
        value.is_finite().then_some(value)
    }

    /// Whether the expression contains a reduction across instances.
    pub fn reduces(&self) -> bool {
        match self {
            Self::Reduce(..) => true,
            Self::Binary(left, _, right) => left.reduces() || right.reduces(),
            Self::Name(_) | Self::Number(_) => false,
        }
    }

    /// Whether the expression is a weighted sum of plain counts.
    pub fn is_additive(&self) -> bool {
        match self {
            Self::Name(name) => name
                .split_once('.')
                .is_some_and(|(_, suffix)| Reduction::from_word(suffix).is_some()),
            Self::Binary(left, Operator::Add | Operator::Subtract, right) => {
                left.is_additive() && right.is_additive()
            }
            Self::Binary(left, Operator::Multiply, right) if left.is_constant() => {
                right.is_additive()
            }
            Self::Binary(left, _, right) => left.is_additive() && right.is_constant(),
            Self::Number(_) | Self::Reduce(..) => false,
        }
    }

    fn precedence(&self) -> u8 {
        match self {
            Self::Binary(_, Operator::Add | Operator::Subtract, _) => 1,
            Self::Binary(..) => 2,
            _ => 3,
        }
    }
}

impl Display for Expression {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => write!(formatter, "{number}"),
            Self::Name(name) => formatter.write_str(name),
            Self::Reduce(reduction, inner) => write!(formatter, "{}({inner})", reduction.word()),
            Self::Binary(left, operator, right) => {
                let side = |side: &Self, bracket| {
                    if bracket { format!("({side})") } else { side.to_string() }
                };
                let symbol = ['+', '-', '*', '/'][*operator as usize];
                let left = side(left, left.precedence() < self.precedence());
                let right = side(right, right.precedence() <= self.precedence());
                write!(formatter, "{left} {symbol} {right}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str) -> Option<f64> {
        let device = Device { compute_units: 132, ..Device::default() };
        let counter = |name: &str| {
            [("a.sum", 6.0), ("zero", 0.0), ("nan", f64::NAN)]
                .iter()
                .find(|c| c.0 == name)
                .map(|c| c.1)
        };
        let expression: Expression = text.parse().unwrap();
        assert_eq!(
            expression.to_string().parse(),
            Ok(expression.clone()),
            "printing must not change it"
        );
        expression.evaluate(&device, &counter)
    }

    #[test]
    fn follows_the_rules_of_arithmetic() {
        assert_eq!(value("1 + 2 * a.sum - 4 - 3"), Some(6.0));
        assert_eq!(value("a.sum / (4 / 2) / 3"), Some(1.0));
        assert_eq!(value("-(1 - 3) * CU_NUM + 1.5e-1*20"), Some(267.0));
    }

    #[test]
    fn an_undefined_value_is_never_zero() {
        for text in ["zero / zero", "1 / zero", "1 / (1 / zero)", "0 * nan", "0 * missing"] {
            assert_eq!(value(text), None, "{text}");
        }
    }
}
