//! What every record has, whatever its kind.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use crate::{Body, Payload, Span};

/// Something that happened in a profiled process. Its ids are the process's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub span: Span,
    /// The operating system's thread id, or 0 where only the issuing call knows the thread.
    pub thread: u32,
    /// The id that a call shares with the work that it issued, or 0 if there is none. On a start or end
    /// marker, it is the range's id.
    pub correlation: u64,
    /// The stack from which a call was made, if one was taken.
    pub stack: Option<StackId>,
    pub attributes: Attributes,
    pub body: Body,
}

impl Record {
    /// A record with no stack and no attributes.
    #[inline]
    pub fn new(span: Span, thread: u32, correlation: u64, body: Body) -> Self {
        Self { span, thread, correlation, stack: None, attributes: Attributes::default(), body }
    }
}

/// The number that a process gave to one interned call stack.
pub type StackId = NonZeroU32;

/// A named value that no column is declared for, such as an argument in another tool's trace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attribute {
    pub name: String,
    pub value: Scalar,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Scalar {
    Number(Payload),
    Text(String),
}

/// A record's free-form attributes. Most records have none, so the list takes up only one word.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[expect(clippy::box_collection, reason = "a bare vector would take three words")]
pub struct Attributes(Option<Box<Vec<Attribute>>>);

impl Attributes {
    /// The memory that the attributes hold.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        let of_one = |Attribute { name, value }: &Attribute| {
            let of_value = if let Scalar::Text(text) = value { text.len() } else { 0 };
            size_of::<Attribute>() + name.len() + of_value
        };
        self.iter().map(of_one).sum()
    }
}

impl From<Vec<Attribute>> for Attributes {
    fn from(attributes: Vec<Attribute>) -> Self {
        Self((!attributes.is_empty()).then(|| Box::new(attributes)))
    }
}

impl std::ops::Deref for Attributes {
    type Target = [Attribute];

    #[inline]
    fn deref(&self) -> &[Attribute] {
        self.0.as_deref().map_or(&[], Vec::as_slice)
    }
}
