//! The output formats that need a library which may be missing.

use job::{Format, Output};

use crate::display;
use crate::failure::{Failure, Result};

/// Leaves out, with a warning, a format whose library is missing. It is an error if nothing else was asked for, or if
/// the run `is_strict`.
pub fn leave_out_unavailable(output: &mut Output, is_strict: bool) -> Result<()> {
    if output.formats.contains(&Format::Otf2)
        && let Err(cause) = export::check_otf2_library()
    {
        output.formats.remove(&Format::Otf2);
        if is_strict || output.formats.is_empty() {
            return Err(Failure::bad_input(format!("cannot write otf2: {cause}")));
        }
        display::warning(&format!("the otf2 format is left out: {cause}"));
    }
    Ok(())
}
