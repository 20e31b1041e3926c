//! Postcard's encodings of numbers and texts, written and read directly.
//!
//! Going through serde costs a function call for each number. That matters for the few kinds that make up nearly
//! all of a capture, so those use these cursors. Tests hold them to the same bytes as postcard.

/// Writes into a slice that is known to be long enough.
pub struct WriteCursor<'a> {
    pub out: &'a mut [u8],
    pub at: usize,
}

impl WriteCursor<'_> {
    #[inline(always)]
    pub fn unsigned(&mut self, mut value: u64) -> &mut Self {
        while value >= 0x80 {
            self.bytes(&[value as u8 | 0x80]);
            value >>= 7;
        }
        self.bytes(&[value as u8])
    }

    #[inline(always)]
    pub fn signed(&mut self, value: i64) -> &mut Self {
        self.unsigned(((value << 1) ^ (value >> 63)) as u64)
    }

    #[inline(always)]
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.unsigned(text.len() as u64);
        if text.is_empty() { self } else { self.bytes(text.as_bytes()) }
    }

    #[inline(always)]
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.out[self.at..][..bytes.len()].copy_from_slice(bytes);
        self.at += bytes.len();
        self
    }
}

/// Each method returns `None` if the bytes run out, or do not hold a value of its type.
pub struct ReadCursor<'a> {
    pub rest: &'a [u8],
}

impl<'a> ReadCursor<'a> {
    #[inline(always)]
    pub fn byte(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    #[inline(always)]
    pub fn unsigned(&mut self) -> Option<u64> {
        let mut byte = self.byte()?;
        let mut value = u64::from(byte & 0x7f);
        let mut shift = 0;
        while byte >= 0x80 {
            shift += 7;
            byte = self.byte()?;
            // The tenth byte has room for only one more bit.
            if shift == 63 && byte > 1 {
                return None;
            }
            value |= u64::from(byte & 0x7f) << shift;
        }
        Some(value)
    }

    #[inline(always)]
    pub fn unsigned_32(&mut self) -> Option<u32> {
        self.unsigned()?.try_into().ok()
    }

    #[inline(always)]
    pub fn signed(&mut self) -> Option<i64> {
        let zigzag = self.unsigned()?;
        Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// Bytes that follow their own length.
    #[inline(always)]
    pub fn counted_bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.unsigned()?.try_into().ok()?;
        self.rest.split_off(..length)
    }

    #[inline(always)]
    pub fn text(&mut self) -> Option<&'a str> {
        match self.counted_bytes()? {
            [] => Some(""),
            bytes => str::from_utf8(bytes).ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_length_are_read_as_postcard_wrote_them() {
        for number in (0..64).flat_map(|shift| [u64::MAX >> shift, 1 << shift]) {
            let bytes = postcard::to_stdvec(&(number, number as i64, !number as i64)).unwrap();
            let mut cursor = ReadCursor { rest: &bytes };
            assert_eq!(cursor.unsigned(), Some(number));
            assert_eq!(cursor.signed(), Some(number as i64));
            assert_eq!(cursor.signed(), Some(!number as i64));
            assert_eq!(cursor.byte(), None);
        }
    }

    #[test]
    fn a_number_that_is_cut_or_too_large_is_refused() {
        assert_eq!(ReadCursor { rest: &[0x80] }.unsigned(), None);
        assert_eq!(ReadCursor { rest: &[0xff; 20] }.unsigned(), None);
        assert_eq!(ReadCursor { rest: &[0x80, 0x80, 0x80, 0x80, 0x10] }.unsigned_32(), None);
    }
}
