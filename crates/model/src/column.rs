//! The columns that a kind of record declares. Output formats build their rows from these.

use crate::{Body, Payload};

pub struct Column {
    /// In `snake_case`. A format may show it in its own style, or under a name that it released earlier.
    pub name: &'static str,
    /// Reads the column from a body of the kind that declares it.
    pub read: fn(&Body) -> Value<'_>,
}

/// One cell. A value that is not known is `None`, so the cell still says what type its column has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Integer(Option<u64>),
    Number(Option<Payload>),
    Flag(bool),
    Text(Option<&'a str>),
    /// A GPU, or the host if it is `None`.
    Device(Option<u32>),
    Address(u64),
}

impl<'a> Value<'a> {
    #[inline]
    pub fn integer(value: impl Into<u64>) -> Self {
        Self::Integer(Some(value.into()))
    }

    #[inline]
    pub fn text(value: &'a str) -> Self {
        Self::Text(Some(value))
    }
}

/// Declares columns. The pattern takes the body apart for the expressions that follow it.
macro_rules! columns {
    ($pattern:pat => { $($name:ident: $value:expr,)* }) => {
        &[$($crate::Column {
            name: stringify!($name),
            read: |body| match body {
                $pattern => $value,
                _ => unreachable!("a column is read only from its own kind"),
            },
        },)*]
    };
}
pub(crate) use columns;
