//! Appending a value to a vector in postcard's encoding.

use postcard::ser_flavors::Flavor;
use serde::Serialize;

/// Postcard's own writers call `memcpy` for every number, which takes most of their time.
struct Appender<'a>(&'a mut Vec<u8>);

impl Flavor for Appender<'_> {
    type Output = ();

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        const LONGEST_NUMBER: usize = 10;
        match bytes {
            [byte] => self.0.push(*byte),
            _ if bytes.len() <= LONGEST_NUMBER => bytes.iter().for_each(|byte| self.0.push(*byte)),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

#[inline]
pub fn append_postcard(value: &impl Serialize, out: &mut Vec<u8>) {
    postcard::serialize_with_flavor(value, Appender(out)).expect("writing to memory cannot fail");
}
