//! Reading rocprofv3's `kernel_stats.csv`.

use std::path::Path;

use analysis::gate::KernelTotals;
use filter::KernelNames;

const COLUMNS: [&str; 4] = ["Name", "Calls", "TotalDurationNs", "StdDev"];

/// An error follows the file's name.
pub fn read(path: &Path, text: &str) -> Result<Vec<KernelTotals>, String> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut reader = csv::ReaderBuilder::new().trim(csv::Trim::All).from_reader(text.as_bytes());
    let header = reader.headers().cloned().unwrap_or_default();
    let [Some(kernel), Some(calls), Some(total), deviation] =
        COLUMNS.map(|column| header.iter().position(|found| found == column))
    else {
        return Err("is not an output folder, a baseline or a kernel_stats.csv".into());
    };
    // Every domain's statistics have these columns.
    let others =
        ["api", "domain", "memory_copy", "memory_set", "memory_allocation", "scratch_memory"];
    if others.iter().any(|stem| name.ends_with(&format!("{stem}_stats.csv"))) {
        return Err("does not hold kernels. Give the kernel_stats.csv".into());
    }
    if header.iter().any(|column| column == "MedianNs") {
        return Err(
            "does not say whether its run was whole. Give gputrace's output folder, or a baseline"
                .into(),
        );
    }
    let row = |record: csv::Result<csv::StringRecord>| {
        let record = record.map_err(|error| format!("is malformed: {error}"))?;
        let number = |column: usize| {
            record[column].parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
        };
        let (Ok(calls), Some(nanoseconds)) = (record[calls].parse(), number(total)) else {
            let line = record.position().map_or(0, csv::Position::line);
            return Err(format!("is malformed: line {line} lacks a number of calls or a duration"));
        };
        let name = KernelNames::new(
            record[kernel].trim_end_matches(".kd").trim_end_matches(" [clone .kd]"),
        )
        .demangled;
        Ok(KernelTotals {
            name,
            calls,
            nanoseconds,
            deviation: deviation.and_then(number).unwrap_or(0.0),
        })
    };
    reader.records().map(row).collect()
}
