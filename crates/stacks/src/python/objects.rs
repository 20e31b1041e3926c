//! Reading CPython's strings, bytes and code objects, without calling it or touching a reference count.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;

use model::Frame;

use super::layout::Layout;
use super::lines;
use crate::memory::Memory;

/// The sampler can meet an object that has just been freed, so no length is trusted beyond these.
const MAX_TEXT_BYTES: usize = 16 << 10;
const MAX_LINE_TABLE_BYTES: usize = 16 << 20;

/// Where a string's characters lie.
struct Characters {
    addresses: Range<usize>,
    /// The bytes for each character: 1, 2 or 4.
    width: usize,
}

impl Layout {
    pub fn describe(&self, memory: &mut impl Memory, code: usize, offset: u32) -> Option<Frame> {
        let table = self.line_table(memory, code).and_then(|table| copy(memory, table))?;
        let first_line = memory.u32(code + self.code.first_line)? as i32;
        Some(Frame::Python {
            file: self.text_in_field(memory, code + self.code.file_name)?,
            function: self.text_in_field(memory, code + self.code.name)?,
            line: lines::line_at(self.minor_version, &table, first_line.into(), offset)
                .unwrap_or(0),
        })
    }

    /// A number that differs between code objects that have had the same address, unless they give the same frames.
    #[inline(always)]
    pub fn identity(&self, memory: &mut impl Memory, code: usize) -> Option<u64> {
        match self.code.version.map(|version| memory.u32(code + version)) {
            // Python gives out 0 once its numbers have run out.
            None | Some(Some(0)) => self.hash_of_contents(memory, code),
            Some(version) => version.map(u64::from),
        }
    }

    /// Hashes a code object's file name, name and lines. The addresses of the strings would not do, since they are
    /// freed and used again together with the code's.
    fn hash_of_contents(&self, memory: &mut impl Memory, code: usize) -> Option<u64> {
        /// Only the end of a longer name or table is hashed, with its length.
        const HASHED_BYTES: usize = 256;
        let mut hasher = foldhash::fast::FixedState::default().build_hasher();
        let mut buffer = [0; HASHED_BYTES];
        hasher.write_u32(memory.u32(code + self.code.first_line)?);
        for addresses in [
            self.characters(memory, code + self.code.file_name)?.addresses,
            self.characters(memory, code + self.code.name)?.addresses,
            self.line_table(memory, code)?,
        ] {
            let end = &mut buffer[..addresses.len().min(HASHED_BYTES)];
            memory.read(addresses.end - end.len(), end)?;
            hasher.write_usize(addresses.len());
            hasher.write(end);
        }
        Some(hasher.finish())
    }

    /// Whether the name of a code object ends with an ASCII text.
    #[inline]
    pub fn name_ends_with<const LENGTH: usize>(
        &self,
        memory: &mut impl Memory,
        code: usize,
        ending: &[u8; LENGTH],
    ) -> bool {
        self.characters(memory, code + self.code.name).is_some_and(
            |Characters { addresses, .. }| {
                addresses.len() >= LENGTH
                    && memory.array(addresses.end - LENGTH).as_ref() == Some(ending)
            },
        )
    }

    /// Whether a code object is that of a generator, a coroutine or an asynchronous generator.
    pub fn can_be_suspended(&self, memory: &mut impl Memory, code: usize) -> Option<bool> {
        const GENERATOR_FLAGS: u32 = 0x20 | 0x80 | 0x200;
        memory.u32(code + self.code.flags).map(|flags| flags & GENERATOR_FLAGS != 0)
    }

    /// The name of an object's class.
    pub fn class_name(&self, memory: &mut impl Memory, object: usize) -> Option<String> {
        let class = memory.pointer(object + self.object_type())?;
        let name = memory.pointer(class + 24 + self.extra_header)?;
        c_string(memory, name)
    }

    fn line_table(&self, memory: &mut impl Memory, code: usize) -> Option<Range<usize>> {
        let bytes = memory.pointer(code + self.code.line_table)?;
        let length = memory.word(bytes + self.object_length())?;
        let start = bytes + self.bytes_content();
        (length <= MAX_LINE_TABLE_BYTES).then(|| start..start + length)
    }

    /// `field` is the address of a pointer to the string.
    #[inline]
    fn characters(&self, memory: &mut impl Memory, field: usize) -> Option<Characters> {
        let string = memory.pointer(field)?;
        let state = memory.u32(string + self.text.state)? >> self.text.kind_shift;
        let width = Some(state as usize & 7).filter(|width| [1, 2, 4].contains(width))?;
        let is_compact = state & 8 != 0;
        let is_ascii = state & 16 != 0;
        let start = match (is_compact, is_ascii) {
            (true, true) => string + self.text.ascii_characters,
            (true, false) => string + self.text.other_characters,
            (false, _) => memory.pointer(string + self.text.other_characters)?,
        };
        let length = memory.word(string + self.object_length())?;
        let bytes = length.saturating_mul(width).min(MAX_TEXT_BYTES);
        Some(Characters { addresses: start..start + bytes, width })
    }

    fn text_in_field(&self, memory: &mut impl Memory, field: usize) -> Option<String> {
        let Characters { addresses, width } = self.characters(memory, field)?;
        let character = |bytes: &[u8]| {
            let code_point = bytes.iter().rev().fold(0, |high, &byte| high << 8 | u32::from(byte));
            char::from_u32(code_point).unwrap_or(char::REPLACEMENT_CHARACTER)
        };
        Some(copy(memory, addresses)?.chunks(width).map(character).collect())
    }
}

pub fn c_string(memory: &mut impl Memory, start: usize) -> Option<String> {
    let bytes = (start..start + MAX_TEXT_BYTES).map(|address| memory.byte(address));
    let bytes: Vec<u8> = bytes.take_while(|&byte| byte != Some(0)).collect::<Option<_>>()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn copy(memory: &mut impl Memory, addresses: Range<usize>) -> Option<Vec<u8>> {
    let mut bytes = vec![0; addresses.len()];
    memory.read(addresses.start, &mut bytes).map(|()| bytes)
}
