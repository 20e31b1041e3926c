//! rocprofv3's dialect of CSV: text is always quoted, and numbers never are.

use std::io::Write;

use model::{Payload, Value};
use timeline::Catalog;

use crate::background::{BackgroundWriter, LargeFile};
use crate::files::OutputFile;
use crate::numbers::{append_decimal, scientific};
use crate::row::{Field, Row};
use crate::{Destination, FinishedFile, Result, Style, agents};

pub struct Table {
    file: OutputFile,
    writer: BackgroundWriter<LargeFile>,
    pending: Vec<u8>,
    /// How many lines have been ended, including the header.
    lines: u64,
}

impl Table {
    /// `header` holds the column names, separated by commas.
    pub fn create(destination: &Destination, name: &str, header: &str) -> Result<Self> {
        let file = destination.create(name)?;
        let writer = BackgroundWriter::new(LargeFile::new(file.handle()?));
        let mut table = Self { file, writer, pending: Vec::new(), lines: 0 };
        table.cells(header.split(',').map(str::trim)).end_row()?;
        Ok(table)
    }

    /// Adds a cell for each of these fields of an event.
    #[inline]
    pub fn fields(&mut self, fields: &[Field], row: &Row) -> &mut Self {
        for field in fields {
            match field.read(row) {
                Value::Integer(number) => self.cell(number),
                Value::Number(number) => self.cell(number),
                Value::Flag(flag) => self.cell(u32::from(flag)),
                Value::Text(text) => self.cell(text),
                Value::Device(device) => {
                    self.cell(AgentId(device.unwrap_or(Catalog::CPU_AGENT), row.run.style))
                }
                Value::Address(address) => self.cell(Address(address)),
            };
        }
        self
    }

    #[inline]
    pub fn cell(&mut self, value: impl Cell) -> &mut Self {
        value.write(&mut self.pending);
        self.pending.push(b',');
        self
    }

    #[inline(always)]
    pub fn cells<C: Cell>(&mut self, values: impl IntoIterator<Item = C>) -> &mut Self {
        for value in values {
            self.cell(value);
        }
        self
    }

    #[inline]
    pub fn end_row(&mut self) -> Result<()> {
        self.lines += 1;
        self.pending.pop();
        self.pending.push(b'\n');
        self.writer.write_if_full(&mut self.pending).map_err(|cause| self.file.failure(cause))
    }

    pub fn rows(&self) -> u64 {
        self.lines - 1
    }

    pub fn finish(self) -> Result<FinishedFile> {
        let written = self.writer.finish(self.pending).map_err(|cause| self.file.failure(cause))?;
        Ok(self.file.finish_with(written.seal()))
    }
}

pub trait Cell {
    fn write(self, out: &mut Vec<u8>);
}

impl Cell for &str {
    #[inline]
    fn write(self, out: &mut Vec<u8>) {
        out.push(b'"');
        // A spreadsheet would run this as a formula. The apostrophe makes it text there.
        if self.starts_with(['=', '+', '-', '@', '\t', '\r']) {
            out.push(b'\'');
        }
        // This is a fold and not `any`, because without an early exit the compiler can test many bytes at once.
        if self.bytes().fold(false, |found, byte| found | (byte == b'"')) {
            out.extend_from_slice(self.replace('"', "\"\"").as_bytes());
        } else {
            out.extend_from_slice(self.as_bytes());
        }
        out.push(b'"');
    }
}

macro_rules! integer_cells {
    ($($type:ty),*) => {
        $(impl Cell for $type {
            #[inline]
            fn write(self, out: &mut Vec<u8>) {
                match u64::try_from(self) {
                    Ok(value) => append_decimal(value, out),
                    Err(_) => out.extend_from_slice(self.to_string().as_bytes()),
                }
            }
        })*
    };
}
integer_cells!(u32, u64, u128, i64);

/// A value that is not known is an empty cell, never 0.
impl<C: Cell> Cell for Option<C> {
    #[inline]
    fn write(self, out: &mut Vec<u8>) {
        if let Some(value) = self {
            value.write(out);
        }
    }
}

impl Cell for Payload {
    fn write(self, out: &mut Vec<u8>) {
        match self {
            Self::Unsigned(value) => value.write(out),
            Self::Signed(value) => value.write(out),
            Self::Float(value) => Decimal::Shortest(value).write(out),
        }
    }
}

pub struct Address(pub u64);

impl Cell for Address {
    fn write(self, out: &mut Vec<u8>) {
        let _ = write!(out, "\"{:#018x}\"", self.0);
    }
}

pub struct AgentId(pub u32, pub Style);

impl Cell for AgentId {
    #[inline]
    fn write(self, out: &mut Vec<u8>) {
        let (kind, number) = match agents::by_type(self.0) {
            by_type if self.1.agents_by_type => by_type,
            _ => ("Agent", self.0),
        };
        [b"\"", kind.as_bytes(), b" "].into_iter().for_each(|bytes| out.extend_from_slice(bytes));
        number.write(out);
        out.push(b'"');
    }
}

/// A fraction in one of rocprofv3's formats.
#[derive(Clone, Copy)]
pub enum Decimal {
    Counter(f64),
    Statistic(f64),
    Percentage(f64),
    Shortest(f64),
}

impl Cell for Decimal {
    fn write(self, out: &mut Vec<u8>) {
        let _ = match self {
            Self::Counter(value) if value.abs() >= 1.0 => write!(out, "{value:.6}"),
            Self::Statistic(value) if value > 0.01 => write!(out, "{value:.6}"),
            Self::Counter(value) | Self::Statistic(value) => {
                write!(out, "{}", scientific(value, 8))
            }
            Self::Percentage(value) if value >= 1.0 => write!(out, "{value:.2}"),
            Self::Percentage(value) if value > 0.01 => write!(out, "{value:.4}"),
            Self::Percentage(value) => write!(out, "{}", scientific(value, 3)),
            Self::Shortest(value) => write!(out, "{value}"),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(cell: impl Cell) -> String {
        let mut out = Vec::new();
        cell.write(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn numbers_are_printed_as_rocprofv3_prints_them() {
        assert_eq!(text(Decimal::Counter(16384.0)), "16384.000000");
        assert_eq!(text(Decimal::Counter(0.25)), "2.50000000e-01");
        assert_eq!(text(Decimal::Statistic(0.0)), "0.00000000e+00");
        assert_eq!(
            [85.149, 0.12345, 0.00123].map(|value| text(Decimal::Percentage(value))),
            ["85.15", "0.1235", "1.230e-03"]
        );
    }

    #[test]
    fn text_stays_text() {
        assert_eq!(text("say \"hi\", twice"), r#""say ""hi"", twice""#);
        assert_eq!(text("=cmd()"), "\"'=cmd()\"");
    }
}
