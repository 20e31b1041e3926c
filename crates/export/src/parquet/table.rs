//! One Parquet file. Rows are gathered into columns here, and encoded on another thread.

use std::fs::File;
use std::io;
use std::sync::Arc;

use foldhash::HashMap;
use model::Value;
use parquet::basic::{Compression, Encoding};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use timeline::Catalog;

use crate::background::{BackgroundWriter, Sink};
use crate::files::OutputFile;
use crate::{Destination, FinishedFile, Result};

const GROUP_ROWS: usize = 64 << 10;
const GROUP_TEXT_BYTES: usize = 8 << 20;

/// The cells of one column in one row group. Only the list of the column's own type is used.
#[derive(Default)]
struct Column {
    /// For each row, 1 if it has a value and 0 if it is null.
    levels: Vec<i16>,
    integers: Vec<i64>,
    reals: Vec<f64>,
    flags: Vec<bool>,
    texts: Vec<ByteArray>,
    /// The rows of a group share each long name.
    known_texts: HashMap<String, ByteArray>,
}

pub struct Table<'a> {
    catalog: &'a Catalog,
    file: OutputFile,
    writer: BackgroundWriter<SerializedFileWriter<File>>,
    columns: Vec<Column>,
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
        let fields = Vec::from_iter(first_row.map(|(name, value)| match value {
            Value::Integer(_) | Value::Address(_) => format!("optional int64 {name};"),
            Value::Number(_) => format!("optional double {name};"),
            Value::Flag(_) => format!("optional boolean {name};"),
            Value::Text(_) | Value::Device(_) => format!("optional binary {name} (STRING);"),
        }));
        let file = destination.create(name)?;
        let writer = open(file.handle()?, &fields).map_err(|cause| file.failure(cause.into()))?;
        let columns = fields.iter().map(|_| Column::default()).collect();
        Ok(Self { catalog, file, writer: BackgroundWriter::new(writer), columns, text_bytes: 0 })
    }

    #[inline]
    pub fn add_row<'v>(&mut self, values: impl Iterator<Item = Value<'v>>) -> Result<()> {
        for (column, value) in self.columns.iter_mut().zip(values) {
            self.text_bytes += column.push(value, self.catalog);
        }
        if self.columns[0].levels.len() >= GROUP_ROWS || self.text_bytes >= GROUP_TEXT_BYTES {
            self.text_bytes = 0;
            let group = self.columns.iter_mut().map(std::mem::take).collect();
            self.writer.write(RowGroup(group)).map_err(|cause| self.file.failure(cause))?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<FinishedFile> {
        let close = || Ok(self.writer.finish(RowGroup(self.columns))?.close()?);
        close().map_err(|cause| self.file.failure(cause))?;
        Ok(self.file.finish())
    }
}

fn open(file: File, fields: &[String]) -> parquet::errors::Result<SerializedFileWriter<File>> {
    let schema = parse_message_type(&format!("message gputrace {{ {} }}", fields.concat()))?;
    let mut properties =
        WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
    for rising in ["start_ns", "correlation_id", "dispatch_id"] {
        properties = properties.set_column_dictionary_enabled(rising.into(), false);
        properties = properties.set_column_encoding(rising.into(), Encoding::DELTA_BINARY_PACKED);
    }
    SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties.build()))
}

impl Column {
    /// Returns how many bytes of new text the column now holds.
    #[inline]
    fn push(&mut self, value: Value, catalog: &Catalog) -> usize {
        let text = match value {
            Value::Text(text) => text,
            Value::Device(agent) => agent.and_then(|it| catalog.gpu(it)).map(|gpu| &*gpu.uuid),
            Value::Integer(number) => {
                self.levels.push(number.is_some().into());
                self.integers.extend(number.map(|number| number as i64));
                return 0;
            }
            Value::Address(address) => return self.push(Value::integer(address), catalog),
            Value::Number(number) => {
                self.levels.push(number.is_some().into());
                self.reals.extend(number.map(|number| number.to_f64()));
                return 0;
            }
            Value::Flag(flag) => {
                self.levels.push(1);
                self.flags.push(flag);
                return 0;
            }
        };
        self.levels.push(text.is_some().into());
        let Some(text) = text else { return 0 };
        if let Some(known) = self.known_texts.get(text) {
            self.texts.push(known.clone());
            return 0;
        }
        self.texts.push(self.known_texts.entry(text.to_owned()).or_insert(text.into()).clone());
        text.len()
    }
}

pub struct RowGroup(Vec<Column>);

impl Sink for SerializedFileWriter<File> {
    type Batch = RowGroup;
    const QUEUE_LENGTH: usize = 0;

    fn write_batch(&mut self, RowGroup(columns): RowGroup) -> io::Result<()> {
        if columns[0].levels.is_empty() {
            return Ok(());
        }
        let mut group = self.next_row_group()?;
        for column in columns {
            let mut writer = group.next_column()?.expect("it is in the schema");
            let levels = Some(&column.levels[..]);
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
        group.close()?;
        Ok(())
    }
}
