//! One Parquet file, filled a cell at a time.

use std::fs::File;
use std::io;
use std::sync::Arc;

use foldhash::HashMap;
use parquet::basic::{Compression, Encoding};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::files::OutputFile;
use crate::{Destination, FinishedFile, Result};

const GROUP_ROWS: usize = 64 << 10;
const GROUP_TEXT_BYTES: usize = 8 << 20;

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Integer(Option<u64>),
    Real(Option<f64>),
    Flag(bool),
    Text(Option<&'a str>),
}

/// Only the list of its own type is used.
#[derive(Default)]
struct Column {
    /// 0 for a null.
    levels: Vec<i16>,
    integers: Vec<i64>,
    reals: Vec<f64>,
    flags: Vec<bool>,
    texts: Vec<ByteArray>,
}

pub struct Table {
    file: OutputFile,
    writer: SerializedFileWriter<File>,
    columns: Vec<Column>,
    /// So that the rows of a group share each long name.
    texts: HashMap<String, ByteArray>,
    text_bytes: usize,
}

impl Table {
    /// `first` gives the names and types. Every row must have the same.
    pub fn create(destination: &Destination, name: &str, first: &[(&str, Cell)]) -> Result<Self> {
        let fields = first.iter().map(|(name, cell)| match cell {
            Cell::Integer(_) => format!("optional int64 {name};"),
            Cell::Real(_) => format!("optional double {name};"),
            Cell::Flag(_) => format!("optional boolean {name};"),
            Cell::Text(_) => format!("optional binary {name} (STRING);"),
        });
        let file = destination.create(name)?;
        let open = || {
            let schema = parse_message_type(&format!(
                "message gputrace {{ {} }}",
                fields.collect::<String>()
            ))?;
            let mut properties =
                WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
            for rising in ["start_ns", "correlation_id", "dispatch_id"] {
                properties = properties.set_column_dictionary_enabled(rising.into(), false);
                properties =
                    properties.set_column_encoding(rising.into(), Encoding::DELTA_BINARY_PACKED);
            }
            SerializedFileWriter::new(
                file.as_file().try_clone()?,
                Arc::new(schema),
                Arc::new(properties.build()),
            )
        };
        let writer = open().map_err(failed(&file))?;
        let columns = first.iter().map(|_| Column::default()).collect();
        Ok(Self { file, writer, columns, texts: HashMap::default(), text_bytes: 0 })
    }

    pub fn add(&mut self, row: &[(&str, Cell)]) -> Result<()> {
        for (column, (_, cell)) in self.columns.iter_mut().zip(row) {
            let is_null = matches!(cell, Cell::Integer(None) | Cell::Real(None) | Cell::Text(None));
            column.levels.push((!is_null).into());
            match *cell {
                Cell::Integer(value) => column.integers.extend(value.map(|value| value as i64)),
                Cell::Real(value) => column.reals.extend(value),
                Cell::Flag(value) => column.flags.push(value),
                Cell::Text(None) => {}
                Cell::Text(Some(text)) => column.texts.push(match self.texts.get(text) {
                    Some(known) => known.clone(),
                    None => {
                        self.text_bytes += text.len();
                        self.texts.entry(text.to_owned()).or_insert(text.into()).clone()
                    }
                }),
            }
        }
        if self.columns[0].levels.len() >= GROUP_ROWS || self.text_bytes >= GROUP_TEXT_BYTES {
            self.write_group().map_err(failed(&self.file))?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<FinishedFile> {
        self.write_group().and_then(|()| self.writer.finish()).map_err(failed(&self.file))?;
        Ok(self.file.finish())
    }

    fn write_group(&mut self) -> parquet::errors::Result<()> {
        if self.columns[0].levels.is_empty() {
            return Ok(());
        }
        let mut group = self.writer.next_row_group()?;
        for column in self.columns.iter_mut().map(std::mem::take) {
            let (mut writer, levels) =
                (group.next_column()?.expect("it is in the schema"), Some(&column.levels[..]));
            match writer.untyped() {
                ColumnWriter::Int64ColumnWriter(it) => {
                    it.write_batch(&column.integers, levels, None)
                }
                ColumnWriter::DoubleColumnWriter(it) => it.write_batch(&column.reals, levels, None),
                ColumnWriter::BoolColumnWriter(it) => it.write_batch(&column.flags, levels, None),
                ColumnWriter::ByteArrayColumnWriter(it) => {
                    it.write_batch(&column.texts, levels, None)
                }
                _ => unreachable!("the schema has no other type"),
            }?;
            writer.close()?;
        }
        (self.texts, self.text_bytes) = Default::default();
        group.close().map(drop)
    }
}

fn failed(file: &OutputFile) -> impl Fn(ParquetError) -> crate::Error + '_ {
    |cause| file.failure(io::Error::other(cause))
}
