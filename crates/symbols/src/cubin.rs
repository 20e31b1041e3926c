//! Reading the line tables of a cubin, which is NVIDIA's ELF file of GPU code.
//!
//! A cubin has DWARF's line programs, but none of the debug information that usually goes with them. Each function is
//! one sequence, which starts at address 0 and is named by a relocation. Inlining is in an opcode of NVIDIA's own.

use std::collections::{BTreeSet, HashMap};
use std::io::Read;
use std::path::Path;
use std::time::SystemTime;

use capture::{LineTable, TableLocation};
use gimli::{
    AttributeValue, DebugLine, DebugLineOffset, DebugStr, DebugStrOffset, EndianSlice,
    LineInstruction, LineRow, LittleEndian, Reader,
};
use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget};

use crate::triton;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// This opcode says that the rows after it are inlined. Its operands are the call's row in the sequence, from 1, and the
/// offset of the inlined function's name in `.debug_str`. A row of 0 ends the inlining.
const INLINED_AT: gimli::DwLne = gimli::DwLne(0x90);
const ADDRESS_BYTES: u8 = 8;
/// From Volta on, an instruction has 16 bytes, and its lowest nine bits say what it does.
const INSTRUCTION_BYTES: usize = 16;
const OPERATION_BITS: u16 = 0x1ff;
const BARRIER_OPERATION: u16 = 0x11d;

pub struct Cubin {
    /// When the program loaded the module. A source file that has changed since then is not the one that it was built from.
    pub loaded_at: SystemTime,
    /// The source files whose size is no longer what the compiler saw.
    pub edited_files: BTreeSet<String>,
    /// Each function's section and its address in that section, by the function's name.
    functions: HashMap<String, (usize, u64)>,
    /// The sequences of rows in each section. Functions that are not inlined can share their caller's section.
    sequences: HashMap<usize, Vec<Vec<Row>>>,
    /// The addresses of the barrier instructions in each section.
    barriers: HashMap<usize, Vec<u64>>,
    /// The names of files and inlined functions.
    names: Interned<String>,
}

struct Row {
    address: u64,
    file: u32,
    line: u32,
    /// The index of the call's row in the same sequence, and the inlined function's name.
    inlined_at: Option<(usize, u32)>,
}

impl Cubin {
    /// `None` if the file is missing, or has no line table that can be read.
    pub fn open(path: &Path) -> Option<Self> {
        let mut file = capture::open_regular(path).ok()?;
        let mut content = Vec::new();
        file.read_to_end(&mut content).ok()?;
        let elf = object::File::parse(&*content).ok()?;
        let function = |symbol: object::Symbol| {
            Some((symbol.name().ok()?.to_owned(), (symbol.section_index()?.0, symbol.address())))
        };
        let mut cubin = Self {
            loaded_at: file.metadata().ok()?.modified().ok()?,
            edited_files: BTreeSet::new(),
            functions: elf.symbols().filter_map(function).collect(),
            sequences: HashMap::new(),
            barriers: elf
                .sections()
                .map(|section| (section.index().0, barriers_in(&section)))
                .collect(),
            names: Interned::default(),
        };
        cubin.read_line_programs(&elf)?;
        Some(cubin)
    }

    /// A cubin that was linked from several has a program for each.
    fn read_line_programs(&mut self, elf: &object::File) -> Option<()> {
        let section = elf.section_by_name(".debug_line")?;
        let content = section.data().ok()?;
        let strings = elf.section_by_name(".debug_str").and_then(|section| section.data().ok());
        let mut relocations = Vec::from_iter(section.relocations());
        relocations.sort_by_key(|(offset, _)| *offset);
        // The only relocations are those of the sequences' start addresses, so they pair up in order.
        let mut starts = relocations.into_iter().map(|(_, relocation)| {
            let RelocationTarget::Symbol(index) = relocation.target() else { return None };
            let symbol = elf.symbol_by_index(index).ok()?;
            Some((
                symbol.section_index()?.0,
                symbol.address().wrapping_add_signed(relocation.addend()),
            ))
        });
        let mut offset = 0;
        while offset < content.len() {
            let programs = DebugLine::new(content, LittleEndian);
            let program =
                programs.program(DebugLineOffset(offset), ADDRESS_BYTES, None, None).ok()?;
            let header = program.header();
            let end =
                offset + usize::from(header.format().initial_length_size()) + header.unit_length();
            // With inlining, the header ends with the offset at which the program's own names begin in `.debug_str`.
            let header_bytes = &content[..end - header.raw_program_buf().len()];
            let first_name =
                header_bytes.last_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes));
            // nvlink joins the programs' names, but leaves each offset at 0. Only the first program can then find its own.
            let knows_its_names = offset == 0 || first_name != 0;
            let names = strings
                .filter(|_| knows_its_names)
                .and_then(|strings| strings.get(first_name as usize..))
                .unwrap_or_default();
            self.read_sequences(program, DebugStr::new(names, LittleEndian), &mut starts).ok()?;
            offset = end;
        }
        Some(())
    }

    /// `starts` gives the section and the address of each sequence in turn.
    fn read_sequences(
        &mut self,
        mut program: gimli::IncompleteLineProgram<Bytes>,
        function_names: DebugStr<Bytes>,
        starts: &mut impl Iterator<Item = Option<(usize, u64)>>,
    ) -> gimli::Result<()> {
        let header = program.header().clone();
        let mut files = HashMap::new();
        let mut instructions = header.instructions();
        let mut state = LineRow::new(&header);
        let mut start = None;
        let mut inlined_at = None;
        let mut rows = Vec::new();
        while let Some(instruction) = instructions.next_instruction(&header)? {
            match instruction {
                LineInstruction::SetAddress(_) => start = starts.next().flatten(),
                LineInstruction::UnknownExtended(INLINED_AT, mut operands) => {
                    let call_row = (operands.read_uleb128()? as usize).checked_sub(1);
                    let name =
                        function_names.get_str(DebugStrOffset(operands.read_uleb128()? as usize));
                    let name =
                        name.map(|name| name.to_string_lossy().into_owned()).unwrap_or_default();
                    inlined_at = call_row.map(|row| (row, self.names.index_of(name)));
                }
                _ => {}
            }
            if !state.execute(instruction, &mut program)? {
                continue;
            }
            if state.end_sequence() {
                let sequence = std::mem::take(&mut rows);
                if let Some((section, _)) = start.take() {
                    self.sequences.entry(section).or_default().push(sequence);
                }
                inlined_at = None;
            } else {
                let file = *files
                    .entry(state.file_index())
                    .or_insert_with(|| self.add_file(&header, &state));
                rows.push(Row {
                    address: start.map_or(0, |(_, address)| address).wrapping_add(state.address()),
                    file,
                    line: state.line().map_or(0, |line| line.get() as u32),
                    inlined_at,
                });
            }
            state.reset(&header);
        }
        Ok(())
    }

    fn add_file(&mut self, header: &gimli::LineProgramHeader<Bytes>, row: &LineRow) -> u32 {
        let text = |value: AttributeValue<Bytes>| match value {
            AttributeValue::String(text) => text.to_string_lossy().into_owned(),
            _ => String::new(),
        };
        let Some(file) = row.file(header) else { return self.names.index_of(String::new()) };
        let folder = file.directory(header).map(text).unwrap_or_default();
        let path = Path::new(&folder).join(text(file.path_name()));
        let name = path.to_string_lossy().into_owned();
        // The cubin also has the time of the last change, but that is no guide, since copying a source tree moves it.
        if file.size() != 0 && path.metadata().is_ok_and(|about| about.len() != file.size()) {
            self.edited_files.insert(name.clone());
        }
        self.names.index_of(name)
    }

    /// `None` if the function has no lines.
    pub fn line_table(&self, mangled_name: &str) -> Option<LineTable> {
        let (section, function_start) = self.functions.get(mangled_name)?;
        let offset_of = |address: u64| u32::try_from(address.checked_sub(*function_start)?).ok();
        let mut names = Interned::default();
        let mut locations = Interned::default();
        let mut rows = Vec::new();
        for sequence in self.sequences.get(section)? {
            // The location of each of the sequence's rows so far.
            let mut row_locations = Vec::new();
            for row in sequence {
                let mut own_name =
                    |name: u32| names.index_of(self.names.items[name as usize].clone());
                let location = locations.index_of(TableLocation {
                    file: own_name(row.file),
                    line: row.line,
                    function: row.inlined_at.map(|(_, name)| own_name(name)),
                    caller: row
                        .inlined_at
                        .and_then(|(call_row, _)| row_locations.get(call_row).copied()),
                });
                row_locations.push(location);
                rows.extend(offset_of(row.address).map(|offset| (offset, location)));
            }
        }
        // Several rows can share an address. The last of them is the innermost, and so is the one to keep.
        rows.reverse();
        rows.sort_by_key(|(offset, _)| *offset);
        rows.dedup_by_key(|(offset, _)| *offset);
        rows.dedup_by_key(|(_, location)| *location);
        let barriers =
            self.barriers.get(section)?.iter().filter_map(|&address| offset_of(address)).collect();
        let mut table =
            LineTable { names: names.items, locations: locations.items, rows, barriers };
        triton::complete(&mut table, &self.edited_files, self.loaded_at);
        (!table.rows.is_empty()).then_some(table)
    }
}

fn barriers_in(section: &object::Section) -> Vec<u64> {
    let code = section
        .data()
        .ok()
        .filter(|_| section.kind() == object::SectionKind::Text)
        .unwrap_or_default();
    let instructions = (0..).step_by(INSTRUCTION_BYTES).zip(code.chunks_exact(INSTRUCTION_BYTES));
    let is_barrier = |bytes: &[u8]| {
        u16::from_le_bytes([bytes[0], bytes[1]]) & OPERATION_BITS == BARRIER_OPERATION
    };
    instructions.filter(|(_, bytes)| is_barrier(bytes)).map(|(address, _)| address).collect()
}

/// A list in which each item comes once.
struct Interned<T> {
    items: Vec<T>,
    indices: HashMap<T, u32>,
}

impl<T> Default for Interned<T> {
    fn default() -> Self {
        Self { items: Vec::new(), indices: HashMap::new() }
    }
}

impl<T: Clone + Eq + std::hash::Hash> Interned<T> {
    fn index_of(&mut self, item: T) -> u32 {
        *self.indices.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() as u32 - 1
        })
    }
}
