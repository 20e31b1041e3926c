//! A JSON or YAML document, with the position of every part.

use super::source::Position;

pub const MAX_DEPTH: usize = 32;

#[derive(Debug)]
pub struct Node {
    pub at: Position,
    pub value: Tree,
}

#[derive(Debug)]
pub enum Tree {
    Empty,
    /// A scalar is kept as it was written, since each option decides what its words mean.
    Scalar(String),
    List(Vec<Node>),
    Map(Vec<Field>),
}

#[derive(Debug)]
pub struct Field {
    pub at: Position,
    pub key: String,
    pub value: Node,
}

impl Node {
    /// A list's items. Anything else stands for a list of one.
    pub fn items(&self) -> &[Self] {
        match &self.value {
            Tree::Empty => &[],
            Tree::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }
}

impl Field {
    /// The key in lower case, with `_` for `-`.
    pub fn name(&self) -> String {
        self.key.trim().to_ascii_lowercase().replace('-', "_")
    }
}
