//! Reading a table of kernels' totals: rocprofv3's `kernel_stats.csv`, rocprof's `results.stats.csv` or nsys's
//! `cuda_gpu_kern_sum`, as the tool wrote it or as a spreadsheet saved it again.
//!
//! Every error here is worded to follow the file's name.

use std::path::Path;

use analysis::gate::KernelTotals;
use csv::StringRecord;
use filter::{KernelNames, Pattern};

use super::numbers;
use super::summary_rows::{self, is_close};

type Result<T> = std::result::Result<T, String>;

const DELIMITERS: [u8; 3] = *b",;\t";
/// The header may follow this many rows of titles and notes.
const MOST_ROWS_BEFORE_HEADER: usize = 50;
/// The units that may end a column's name, each with its length in nanoseconds.
const UNITS: [(&str, f64); 6] =
    [("ns", 1.0), ("us", 1e3), ("\u{b5}s", 1e3), ("\u{3bc}s", 1e3), ("ms", 1e6), ("s", 1e9)];
const NOT_KERNELS: &str = "does not hold kernels";

/// The tools give every domain's table the same columns, so only its file's name or its rows tell which it is.
const OTHER_TABLES: &str = concat!(
    r"(^|[^a-z])(api|domain|hip|hsa|roctx|marker|rccl|copy|memory_set|memory_allocation|scratch_memory)",
    r"_stats\.csv$"
);
/// The names in those tables' rows: API functions, then copies, then whole domains.
const OTHER_ROWS: [&str; 3] = [
    concat!(
        r"^(__)?(hip|cuda|cu)(Malloc|Mem|Free|Launch|Stream|Device|Event|Module|Graph|Ctx|Get|Set|Host|Library|Func|",
        r"Init$|P(ush|op)Call|Register)\w*$|^hsa_\w+$|^nccl(All[A-Za-z]+|Broadcast|Reduce(Scatter)?|Send|Recv|Comm[A-Za-z]+)$"
    ),
    r"^MEMORY_(COPY|SET|ALLOCATION)\w*$|^\[CUDA mem|^Copy(Host|Device)To(Host|Device)$",
    r"^(KERNEL_DISPATCH|(HIP|HSA|CUDA|MARKER|RCCL)_API)$",
];

pub fn read(path: &Path, text: &str) -> Result<Vec<KernelTotals>> {
    let Some(table) = DELIMITERS.into_iter().find_map(|delimiter| Table::find(text, delimiter))
    else {
        return Err("is not an output folder, a baseline or a kernel_stats.csv: \
                    no line names the columns Name, Calls and TotalDurationNs"
            .into());
    };
    let table = table?;
    if Pattern::ignoring_case(OTHER_TABLES).is_in(&path.to_string_lossy()) {
        return Err(format!("{NOT_KERNELS}, to judge by its name. Give the kernel_stats.csv"));
    }
    let other_rows = Pattern::new(&OTHER_ROWS.join("|"));
    if let Some(name) =
        table.rows.iter().map(|row| table.name(row)).find(|name| other_rows.is_in(name))
    {
        return Err(format!(
            "{NOT_KERNELS} alone: `{name}` is an API call, a copy or a domain. Give the kernels' table"
        ));
    }
    table.kernels()
}

/// A column of times, and how many nanoseconds its unit has.
#[derive(Clone, Copy)]
struct TimeColumn {
    index: usize,
    unit: f64,
}

struct Columns {
    name: usize,
    calls: usize,
    total: TimeColumn,
    deviation: Option<TimeColumn>,
}

impl Columns {
    /// Finds the columns by their titles. `None` if the row is not the header.
    fn of_header(header: &StringRecord) -> Option<Result<Self>> {
        let plain = |cell: &str| {
            String::from_iter(cell.to_lowercase().chars().filter(|it| it.is_alphanumeric()))
        };
        let titles = Vec::from_iter(header.iter().map(plain));
        let column = |names: &[&str]| titles.iter().position(|title| names.contains(&&**title));
        let time_column = |stem: &str| {
            UNITS.into_iter().find_map(|(name, unit)| {
                Some(TimeColumn { index: column(&[&format!("{stem}{name}")])?, unit })
            })
        };
        let total = time_column("totalduration").or_else(|| time_column("totaltime"))?;
        if column(&["numcalls", "operation", "range"]).is_some() {
            return Some(Err(format!("{NOT_KERNELS}. Of nsys's reports, give cuda_gpu_kern_sum")));
        }
        let in_nanoseconds = |index| TimeColumn { index, unit: 1.0 };
        let columns = Self {
            name: column(&["name", "kernelname"])?,
            calls: column(&["calls", "instances"])?,
            total,
            deviation: time_column("stddev").or(column(&["stddev"]).map(in_nanoseconds)),
        };
        let is_repeated =
            |index: usize| titles.iter().filter(|title| **title == titles[index]).count() > 1;
        // Only gputrace writes this column. Its tables are refused, since only its captures say whether a run was
        // whole.
        let is_our_own = column(&["medianns"]).is_some();
        Some(if is_our_own {
            Err("does not say whether its run was whole. Give gputrace's output folder, or a baseline".into())
        } else if let Some(index) =
            [columns.name, columns.calls, total.index].into_iter().find(|&it| is_repeated(it))
        {
            Err(format!("is ambiguous: it has two columns named `{}`", &header[index]))
        } else {
            Ok(columns)
        })
    }
}

struct Table<'a> {
    text: &'a str,
    header: StringRecord,
    columns: Columns,
    /// The rows after the header that are not empty.
    rows: Vec<StringRecord>,
    delimiter: u8,
}

impl<'a> Table<'a> {
    /// `None` if no header can be read with this delimiter.
    fn find(text: &'a str, delimiter: u8) -> Option<Result<Self>> {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
        // Reading text from memory, in rows of any length, cannot fail.
        let mut rows = builder
            .from_reader(text.as_bytes())
            .into_records()
            .flatten()
            .filter(|row| width(row) > 0);
        let header_of = |row| Columns::of_header(&row).map(|columns| (row, columns));
        let (header, columns) = rows.by_ref().take(MOST_ROWS_BEFORE_HEADER).find_map(header_of)?;
        Some(columns.map(|columns| Self { text, header, columns, rows: rows.collect(), delimiter }))
    }

    fn name<'row>(&self, row: &'row StringRecord) -> &'row str {
        row.get(self.columns.name).unwrap_or_default()
    }

    /// The number of a row's line. The csv crate puts a row's position before any empty lines that precede it, so those
    /// are stepped over.
    fn line_of(&self, row: &StringRecord) -> usize {
        let start = row.position().map_or(0, |position| position.byte() as usize);
        let from_row = self.text.get(start..).unwrap_or_default().trim_start_matches(['\r', '\n']);
        1 + self.text[..self.text.len() - from_row.len()].matches('\n').count()
    }

    fn kernels(&self) -> Result<Vec<KernelTotals>> {
        let marks = self.decimal_marks()?;
        let mut kernels = Vec::new();
        let mut total_rows = Vec::new();
        for row in &self.rows {
            if summary_rows::is_surely_a_total(self.name(row)) {
                total_rows.push(row);
            } else {
                kernels.push(self.kernel(row, &marks)?);
            }
        }
        let kernels = summary_rows::remove(kernels)?;
        let whole_time: f64 = kernels.iter().map(|kernel| kernel.nanoseconds).sum();
        for row in total_rows {
            let time = self
                .number(row, self.columns.total.index, &marks)?
                .map(|time| time * self.columns.total.unit);
            if time.is_none_or(|time| is_close(time, whole_time)) {
                continue;
            }
            let line = self.line_of(row);
            if self.name(row).is_empty() {
                return Err(format!("is malformed: line {line} has a duration but no name"));
            }
            return Err(format!(
                "is ambiguous: line {line} looks like a total, but is not the sum of the other rows. If it is a total, \
                 restore the missing rows or remove it. If it is a kernel, write its name with `()`"
            ));
        }
        Ok(kernels)
    }

    /// The decimal marks with which the table can be read. There is at least one.
    fn decimal_marks(&self) -> Result<Vec<char>> {
        let cells = self.rows.iter().flat_map(|row| row.iter().enumerate());
        let cells = cells.filter(|(index, _)| *index != self.columns.name).map(|(_, cell)| cell);
        let has_commas = cells.clone().any(|cell| cell.contains(','));
        let marks = numbers::possible_marks(cells);
        match marks[..] {
            [] => {
                Err("is ambiguous: some numbers have a decimal point, and others a decimal comma"
                    .into())
            }
            // The tools write commas between cells and whole nanoseconds, so `"4,500"` there has no fraction.
            [_, _] if self.delimiter == b',' && (self.columns.total.unit == 1.0 || !has_commas) => {
                Ok(vec!['.'])
            }
            _ => Ok(marks),
        }
    }

    /// `None` if the cell holds no number.
    fn number(&self, row: &StringRecord, column: usize, marks: &[char]) -> Result<Option<f64>> {
        let cell = row.get(column).unwrap_or_default();
        let readings = marks.iter().filter_map(|&mark| numbers::parse(cell, mark));
        let readings = Vec::from_iter(
            readings.filter(|number| column != self.columns.calls || number.fract() == 0.0),
        );
        match readings[..] {
            [one, other] if one != other => Err(format!(
                "is ambiguous: `{cell}` on line {} could be {one} or {other}. Save the numbers without thousands separators",
                self.line_of(row)
            )),
            _ => Ok(readings.first().copied()),
        }
    }

    fn kernel(&self, row: &StringRecord, marks: &[char]) -> Result<KernelTotals> {
        let malformed =
            |what: &str| Err(format!("is malformed: line {} {what}", self.line_of(row)));
        if Columns::of_header(row).is_some() {
            return malformed("repeats the header. Give each run its own file");
        } else if row.len() < width(&self.header) || width(row) > self.header.len() {
            return malformed(&format!(
                "has {} cells, and the header has {}",
                row.len(),
                self.header.len()
            ));
        }
        let time_in = |TimeColumn { index, unit }| {
            Ok(self.number(row, index, marks)?.map(|time| time * unit))
        };
        let deviation: Result<_> = self.columns.deviation.map_or(Ok(None), time_in);
        let calls = self.number(row, self.columns.calls, marks)?;
        let Some((calls, nanoseconds)) = calls.zip(time_in(self.columns.total)?) else {
            return malformed("lacks a number of calls or a duration");
        };
        let name = self.name(row).trim_end_matches(".kd").trim_end_matches(" [clone .kd]");
        let name = KernelNames::new(name).demangled;
        Ok(KernelTotals {
            name,
            calls: calls as u64,
            nanoseconds,
            deviation: deviation?.unwrap_or(0.0),
        })
    }
}

/// The number of cells up to the last one that is not empty.
fn width(row: &StringRecord) -> usize {
    row.len() - row.iter().rev().take_while(|cell| cell.is_empty()).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn totals(text: &str) -> Result<Vec<(String, u64, f64)>> {
        let kernels = read(Path::new("table.csv"), text)?;
        Ok(kernels.into_iter().map(|it| (it.name, it.calls, it.nanoseconds)).collect())
    }

    #[test]
    fn a_table_reads_the_same_however_it_was_saved() {
        let expected =
            vec![("scale(float*, int)".into(), 3000, 4_500_000.0), ("sum".into(), 2, 1250.0)];
        for text in [
            "\"Name\",\"Calls\",\"TotalDurationNs\"\n\"scale(float*, int)\",3000,4500000\n\"sum\",2,1250\n",
            "NAME;CALLS;TotalDurationNs;;\r\nscale(float*, int);3.000;4.500.000;;\r\n;;;;\r\nsum;2;1.250;;\r\n",
            "Run of May, second try\n\nname\tcalls\ttotal_duration_ns\nscale(float*, int)\t3000\t4,5E+06\nsum\t2\t1250,0\n",
            "Name,Calls,TotalDurationNs\nTOTAL,,\"4,501,250\"\n\"scale(float*, int)\",\"3,000\",4500000\nsum,2,1250\n",
            "Name;Calls;TotalDurationNs\nscale(float*, int);3000;4500000\nsum;2;1250\nSumme;3002;4501250\n",
            "Name;Calls;TotalDurationNs\nscale(float*, int);3000;4500000\nsum;2;1250\nTotal (2 kernels);3002;4501250\n",
            "Name;Calls;TotalDurationNs\nscale(float*, int);3000;4500000\nsum;2;1250\nAll;0;4501250\nAverage;1501;2250625\n",
            "Time (%),Total Time (\u{b5}s),Instances,Name\n99.9,4500.0,3000,\"scale(float*, int)\"\n0.1,1.25,2,sum\n",
        ] {
            assert_eq!(totals(text).as_ref(), Ok(&expected), "{text}");
        }
    }

    #[test]
    fn what_is_ambiguous_or_is_not_kernels_is_refused_with_its_cause() {
        for (rows, cause) in [
            ("k;1;1.234", "`1.234` on line 2 could be 1.234 or 1234"),
            ("k;1;1.5\nj;1;2,5", "some numbers have a decimal point, and others a decimal comma"),
            ("k;1;100\nTotal;5;900", "line 3 looks like a total"),
            ("k;1;100\n;5;900", "line 3 has a duration but no name"),
            ("k;1;100\nj;2;200\nYhteensä;3;300", "`Yhteensä` is the sum of the other rows"),
            ("k;1;100\nYhteensä;1;100", "is the sum of the other rows"),
            ("k();1;100\nk();1;100", "`k()` has two rows that are alike"),
            ("k;1;100\n\r\n\nj;1", "line 5 has 2 cells"),
            ("ncclAllReduce;4;800", "`ncclAllReduce` is an API call"),
            ("k;1;100\nName;Calls;TotalDurationNs", "line 3 repeats the header"),
            ("k;1;100\nj;1", "line 3 has 2 cells"),
            ("hipMemcpy;4;800", "`hipMemcpy` is an API call"),
            ("k;1;100\n[CUDA memcpy Host-to-Device];4;800", "does not hold kernels alone"),
        ] {
            let error = totals(&format!("Name;Calls;TotalDurationNs\n{rows}")).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
        let error = totals("Name,Calls,Total Time (ms)\nk(),100,\"10,125\"").unwrap_err();
        assert!(error.contains("could be 10125 or 10.125"), "{error}");
    }
}
