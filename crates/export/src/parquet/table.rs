//! One Parquet file. Rows are gathered into columns here, and encoded on another thread.

use std::fs::File;
use std::io;
use std::sync::Arc;

use model::Value;
use parquet::basic::{Compression, Encoding};
use parquet::data_type::{BoolType, DataType, DoubleType, Int64Type};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use timeline::Catalog;

use super::dictionary::DictionaryColumn;
use crate::background::{BackgroundWriter, Sink};
use crate::files::OutputFile;
use crate::{Destination, FinishedFile, Result};

const GROUP_ROWS: usize = 64 << 10;
const GROUP_TEXT_BYTES: usize = 8 << 20;
/// The integer columns whose values seldom repeat. They are stored as differences, and not in a dictionary.
const VARYING_COLUMNS: [&str; 4] = ["start_ns", "duration_ns", "correlation_id", "dispatch_id"];

pub struct Table<'a> {
    catalog: &'a Catalog,
    file: OutputFile,
    writer: BackgroundWriter<SerializedFileWriter<File>>,
    columns: Vec<Column>,
    /// The rows of the present group, and the bytes of its distinct texts.
    rows: usize,
    text_bytes: usize,
}

impl<'a> Table<'a> {
    /// `first_row` gives the columns' names and types. Every row must have the same types.
    pub fn create<'v>(
        catalog: &'a Catalog,
        destination: &Destination,
        name: &str,
        first_row: impl Iterator<Item = (&'v str, Value<'v>)>,
    ) -> Result<Self> {
        let (fields, columns): (Vec<_>, Vec<_>) = first_row.map(declare_column).unzip();
        let file = destination.create(name)?;
        let writer = open(file.handle()?, &fields).map_err(|cause| file.failure(cause.into()))?;
        let writer = BackgroundWriter::new(writer);
        Ok(Self { catalog, file, writer, columns, rows: 0, text_bytes: 0 })
    }

    /// Begins this many rows. Each column must then be given that many cells, with [`Self::fill_column`].
    pub fn begin_rows(&mut self, rows: usize) -> Result<()> {
        if self.rows >= GROUP_ROWS || self.text_bytes >= GROUP_TEXT_BYTES {
            self.rows = 0;
            self.text_bytes = 0;
            let group = RowGroup(self.columns.iter_mut().map(Column::take).collect());
            self.writer.write(group).map_err(|cause| self.file.failure(cause))?;
        }
        self.rows += rows;
        Ok(())
    }

    #[inline]
    pub fn fill_column<'v>(&mut self, index: usize, cells: impl Iterator<Item = Value<'v>>) {
        let column = &mut self.columns[index];
        for value in cells {
            self.text_bytes += column.push(value, self.catalog);
        }
    }

    pub fn finish(self) -> Result<FinishedFile> {
        let close = || Ok(self.writer.finish(RowGroup(self.columns))?.close()?);
        close().map_err(|cause| self.file.failure(cause))?;
        Ok(self.file.finish())
    }
}

/// Returns the column's line in the schema, and the empty column.
fn declare_column((name, first_value): (&str, Value)) -> (String, Column) {
    match first_value {
        Value::Integer(_) if VARYING_COLUMNS.contains(&name) => {
            (format!("optional int64 {name};"), Column::Integers(Cells::default()))
        }
        Value::Integer(_) | Value::Address(_) => {
            (format!("optional int64 {name};"), Column::Dictionary(Default::default()))
        }
        Value::Number(_) => (format!("optional double {name};"), Column::Reals(Cells::default())),
        Value::Flag(_) => (format!("optional boolean {name};"), Column::Flags(Cells::default())),
        Value::Text(_) | Value::Device(_) => {
            (format!("optional binary {name} (STRING);"), Column::Dictionary(Default::default()))
        }
    }
}

fn open(file: File, fields: &[String]) -> parquet::errors::Result<SerializedFileWriter<File>> {
    let schema = parse_message_type(&format!("message gputrace {{ {} }}", fields.concat()))?;
    // A row group is so small that an index of its pages would save a reader nothing.
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(Default::default()))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    for name in VARYING_COLUMNS {
        properties = properties.set_column_dictionary_enabled(name.into(), false);
        properties = properties.set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
    }
    SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties.build()))
}

/// The cells of one column in one row group.
enum Column {
    Dictionary(DictionaryColumn),
    Integers(Cells<i64>),
    Reals(Cells<f64>),
    Flags(Cells<bool>),
}

impl Column {
    /// Returns how many bytes of new text the column now holds.
    #[inline(always)]
    fn push(&mut self, value: Value, catalog: &Catalog) -> usize {
        let push_text = |column: &mut DictionaryColumn, text| {
            let bytes_before = column.dictionary_bytes();
            column.push_text(text);
            column.dictionary_bytes() - bytes_before
        };
        match (self, value) {
            (Self::Dictionary(column), Value::Text(text)) => return push_text(column, text),
            (Self::Dictionary(column), Value::Device(device)) => {
                let gpu = device.and_then(|device| catalog.gpu(device));
                return push_text(column, gpu.map(|gpu| &*gpu.uuid));
            }
            (Self::Dictionary(column), Value::Integer(number)) => column.push_integer(number),
            (Self::Dictionary(column), Value::Address(at)) => column.push_integer(Some(at)),
            (Self::Integers(cells), Value::Integer(number)) => {
                cells.push(number.map(|it| it as i64))
            }
            (Self::Reals(cells), Value::Number(number)) => cells.push(number.map(|it| it.to_f64())),
            (Self::Flags(cells), Value::Flag(flag)) => cells.push(Some(flag)),
            _ => unreachable!("every row has the types of the first"),
        }
        0
    }

    /// Leaves an empty column of the same type.
    fn take(&mut self) -> Self {
        match self {
            Self::Dictionary(column) => Self::Dictionary(std::mem::take(column)),
            Self::Integers(cells) => Self::Integers(std::mem::take(cells)),
            Self::Reals(cells) => Self::Reals(std::mem::take(cells)),
            Self::Flags(cells) => Self::Flags(std::mem::take(cells)),
        }
    }
}

/// Cells in the form in which the `parquet` crate takes them.
#[derive(Default)]
struct Cells<T> {
    /// For each row, 1 if it has a value and 0 if it is null.
    levels: Vec<i16>,
    values: Vec<T>,
}

impl<T> Cells<T> {
    #[inline(always)]
    fn push(&mut self, value: Option<T>) {
        self.levels.push(value.is_some().into());
        if let Some(value) = value {
            self.values.push(value);
        }
    }

    fn write<Stored: DataType<T = T>>(
        self,
        group: &mut SerializedRowGroupWriter<File>,
    ) -> parquet::errors::Result<()> {
        let mut writer = group.next_column()?.expect("it is in the schema");
        writer.typed::<Stored>().write_batch(&self.values, Some(&self.levels), None)?;
        writer.close()
    }
}

pub struct RowGroup(Vec<Column>);

impl Sink for SerializedFileWriter<File> {
    type Batch = RowGroup;
    const QUEUE_LENGTH: usize = 1;

    fn write_batch(&mut self, RowGroup(columns): RowGroup) -> io::Result<()> {
        let descriptors = self.schema_descr().columns().to_vec();
        let mut group = self.next_row_group()?;
        for (column, descriptor) in columns.into_iter().zip(descriptors) {
            match column {
                Column::Dictionary(column) => {
                    let (pages, description) = column.encode(descriptor)?;
                    group.append_column(&pages, description)
                }
                Column::Integers(cells) => cells.write::<Int64Type>(&mut group),
                Column::Reals(cells) => cells.write::<DoubleType>(&mut group),
                Column::Flags(cells) => cells.write::<BoolType>(&mut group),
            }?;
        }
        group.close()?;
        Ok(())
    }
}
