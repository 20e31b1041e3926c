//! Why gputrace stops, and with which exit status.

use std::fmt::Display;

/// Bad flags, input file or counter. The program was not started.
pub const BAD_INPUT: u8 = 2;
pub const TIMED_OUT: u8 = 124;
/// The program succeeded, and gputrace did not.
pub const TOOL_FAILED: u8 = 125;
pub const NOT_EXECUTABLE: u8 = 126;
pub const NOT_FOUND: u8 = 127;

#[derive(Debug)]
pub struct Failure {
    pub status: u8,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    pub fn bad_input(message: impl Display) -> Self {
        Self { status: BAD_INPUT, message: message.to_string() }
    }

    pub fn tool(message: impl Display) -> Self {
        Self { status: TOOL_FAILED, message: message.to_string() }
    }
}

impl From<report::Error> for Failure {
    fn from(error: report::Error) -> Self {
        Self::tool(error)
    }
}

impl From<job::Error> for Failure {
    fn from(error: job::Error) -> Self {
        Self::bad_input(error)
    }
}
