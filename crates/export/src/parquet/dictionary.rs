//! A column in which a few values repeat, as most of ours do.
//!
//! The `parquet` crate takes a value for every row and hashes each one, which would be most of an export's
//! time. This module notices a run of equal values with one comparison, and encodes the run as a whole. The crate
//! still writes the pages' headers and the file around them.

use std::ops::Range;

use bytes::Bytes;
use foldhash::HashMap;
use parquet::basic::{Compression, Encoding, Type};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use prost::encoding::encode_varint;

/// The least and greatest text of a column go in the file's footer only if they are this short.
const LONGEST_TEXT_IN_FOOTER: usize = 64;

/// Rows that follow each other and have the same value.
struct Run {
    /// The value's number in the dictionary, or `None` for null.
    entry: Option<u32>,
    rows: u32,
}

/// The cells of one column in one row group. They must be all integers or all texts.
#[derive(Default)]
pub struct DictionaryColumn {
    /// The distinct values, in Parquet's plain encoding.
    dictionary: Vec<u8>,
    /// Each value's number, and where its bytes lie in the dictionary.
    entries: HashMap<Box<[u8]>, (u32, Range<usize>)>,
    runs: Vec<Run>,
    /// The last row's integer, or where its text lies in the dictionary. Both are `None` if it was null.
    last_integer: Option<u64>,
    last_text: Option<Range<usize>>,
}

impl DictionaryColumn {
    #[inline(always)]
    pub fn push_integer(&mut self, integer: Option<u64>) {
        match self.runs.last_mut() {
            Some(run) if integer == self.last_integer => run.rows += 1,
            _ => {
                let bytes = integer.map(u64::to_le_bytes);
                self.begin_run(bytes.as_ref().map(|bytes| &bytes[..]), Type::INT64);
                self.last_integer = integer;
            }
        }
    }

    #[inline(always)]
    pub fn push_text(&mut self, text: Option<&str>) {
        let text = text.map(str::as_bytes);
        let last_text = self.last_text.clone().map(|bytes| &self.dictionary[bytes]);
        match self.runs.last_mut() {
            Some(run) if text == last_text => run.rows += 1,
            _ => self.last_text = self.begin_run(text, Type::BYTE_ARRAY),
        }
    }

    pub fn dictionary_bytes(&self) -> usize {
        self.dictionary.len()
    }

    /// Returns where the value lies in the dictionary.
    #[inline(never)]
    fn begin_run(&mut self, value: Option<&[u8]>, value_type: Type) -> Option<Range<usize>> {
        let (entry, bytes) = value.map(|value| self.entry_of(value, value_type)).unzip();
        self.runs.push(Run { entry, rows: 1 });
        bytes
    }

    fn entry_of(&mut self, value: &[u8], value_type: Type) -> (u32, Range<usize>) {
        if let Some(known) = self.entries.get(value) {
            return known.clone();
        }
        if value_type == Type::BYTE_ARRAY {
            self.dictionary.extend((value.len() as u32).to_le_bytes());
        }
        let start = self.dictionary.len();
        self.dictionary.extend_from_slice(value);
        let entry = (self.entries.len() as u32, start..self.dictionary.len());
        self.entries.insert(value.into(), entry.clone());
        entry
    }

    /// Returns the column's pages and their description, ready to be appended to a row group.
    pub fn encode(self, column: ColumnDescPtr) -> Result<(Bytes, ColumnCloseResult)> {
        let rows = self.runs.iter().map(|run| run.rows).sum();
        let mut sink = TrackedWrite::new(Vec::new());
        let mut pages = SerializedPageWriter::new(&mut sink);
        let dictionary_page = Page::DictionaryPage {
            buf: compress(&self.dictionary)?,
            num_values: self.entries.len() as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        let first =
            pages.write_page(CompressedPage::new(dictionary_page, self.dictionary.len()))?;
        let data = self.data_page();
        let data_page = Page::DataPage {
            buf: compress(&data)?,
            num_values: rows,
            encoding: Encoding::RLE_DICTIONARY,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let second = pages.write_page(CompressedPage::new(data_page, data.len()))?;

        let statistics = self.statistics(column.physical_type());
        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(Compression::ZSTD(Default::default()))
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY])
            .set_num_values(rows.into())
            .set_dictionary_page_offset(Some(first.offset as i64))
            .set_data_page_offset(second.offset as i64)
            .set_total_compressed_size((first.compressed_size + second.compressed_size) as i64)
            .set_total_uncompressed_size(
                (first.uncompressed_size + second.uncompressed_size) as i64,
            )
            .set_statistics(statistics)
            .build()?;
        let description = ColumnCloseResult {
            bytes_written: first.bytes_written + second.bytes_written,
            rows_written: rows.into(),
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((sink.into_inner()?.into(), description))
    }

    /// Which rows have a value, and then those rows' entries. Both lists are in Parquet's run-length encoding: twice
    /// the run's length as a varint, and then its value in whole bytes.
    fn data_page(&self) -> Vec<u8> {
        let mut presence = Vec::new();
        for alike in self.runs.chunk_by(|one, next| one.entry.is_some() == next.entry.is_some()) {
            encode_varint(2 * row_count(alike), &mut presence);
            presence.push(alike[0].entry.is_some().into());
        }
        let mut page = Vec::from((presence.len() as u32).to_le_bytes());
        page.extend(presence);

        let entry_bits = self.entries.len().max(1).ilog2() as usize + 1;
        page.push(entry_bits as u8);
        for run in &self.runs {
            let Some(entry) = run.entry else { continue };
            encode_varint(2 * u64::from(run.rows), &mut page);
            page.extend(entry.to_le_bytes().into_iter().take(entry_bits.div_ceil(8)));
        }
        page
    }

    /// The column's nulls and its least and greatest value. Readers use those values to skip row groups.
    fn statistics(&self, value_type: Type) -> Statistics {
        let nulls = Some(row_count(self.runs.iter().filter(|run| run.entry.is_none())));
        let values = self.entries.keys().map(|value| &value[..]);
        if value_type == Type::INT64 {
            let integers = values.filter_map(|it| it.try_into().ok()).map(i64::from_le_bytes);
            return Statistics::int64(integers.clone().min(), integers.max(), None, nulls, false);
        }
        let bounds = values.clone().min().zip(values.max());
        let bounds = bounds.filter(|(min, max)| min.len().max(max.len()) <= LONGEST_TEXT_IN_FOOTER);
        let (min, max) = bounds.map(|(min, max)| (min.into(), max.into())).unzip();
        Statistics::byte_array(min, max, None, nulls, false)
    }
}

fn row_count<'a>(runs: impl IntoIterator<Item = &'a Run>) -> u64 {
    runs.into_iter().map(|run| u64::from(run.rows)).sum()
}

fn compress(page: &[u8]) -> Result<Bytes> {
    Ok(zstd::bulk::compress(page, 1)?.into())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parquet::file::reader::{FileReader, SerializedFileReader};
    use parquet::file::writer::SerializedFileWriter;
    use parquet::record::RowAccessor;
    use parquet::schema::parser::parse_message_type;
    use proptest::prelude::*;

    use super::*;

    fn file_of(integers: DictionaryColumn, texts: DictionaryColumn) -> SerializedFileReader<Bytes> {
        let schema = "message test { optional int64 number; optional binary text (STRING); }";
        let schema = Arc::new(parse_message_type(schema).unwrap());
        let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
        let descriptors = writer.schema_descr().columns().to_vec();
        let mut group = writer.next_row_group().unwrap();
        for (column, descriptor) in [integers, texts].into_iter().zip(descriptors) {
            let (pages, description) = column.encode(descriptor).unwrap();
            group.append_column(&pages, description).unwrap();
        }
        group.close().unwrap();
        SerializedFileReader::new(writer.into_inner().unwrap().into()).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            cases: 48,
            ..Default::default()
        })]

        /// Past 255 distinct values, an entry takes two bytes. Past 63 rows, so does a run's length.
        #[test]
        fn the_crates_reader_gets_the_rows_back(
            runs in prop::collection::vec((prop::option::of(-500..500i64), prop_oneof![9 => 1..3usize, 1 => 60..70usize]), 1..600),
        ) {
            let numbers = runs.iter().flat_map(|&(number, rows)| std::iter::repeat_n(number, rows));
            let text_of = |number: i64| number.to_string().repeat(number as usize % 3);
            let rows = Vec::from_iter(numbers.map(|number| (number, number.map(text_of))));
            let mut integers = DictionaryColumn::default();
            let mut texts = DictionaryColumn::default();
            for (number, text) in &rows {
                integers.push_integer(number.map(|number| number as u64));
                texts.push_text(text.as_deref());
            }

            let file = file_of(integers, texts);
            let read = file.get_row_iter(None).unwrap().map(|row| row.unwrap());
            let read = read.map(|row| (row.get_long(0).ok(), row.get_string(1).ok().cloned()));
            prop_assert_eq!(&Vec::from_iter(read), &rows);
            let Some(Statistics::Int64(footer)) = file.metadata().row_group(0).column(0).statistics() else {
                panic!("the column has no statistics");
            };
            let numbers = rows.iter().filter_map(|(number, _)| number.as_ref());
            prop_assert_eq!(footer.null_count_opt(), Some((rows.len() - numbers.clone().count()) as u64));
            prop_assert_eq!((footer.min_opt(), footer.max_opt()), (numbers.clone().min(), numbers.max()));
        }
    }
}
