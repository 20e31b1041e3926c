//! Telling kernels from the totals and averages that people add to a table of them.
//!
//! A total that passed for a kernel would double the base, and so hide a regression.

use std::collections::HashSet;

use analysis::gate::KernelTotals;

/// No kernel is called any of these. A total's row may also have no name, with its label in another column.
const TOTAL_LABELS: [&str; 5] = ["", "total", "totals", "grand", "subtotal"];
/// A kernel could have one of these names, so the row's numbers decide.
const SUM_LABELS: [&str; 8] =
    ["sum", "all", "overall", "gesamt", "summe", "somme", "totale", "合计"];
const MEAN_LABELS: [&str; 3] = ["average", "avg", "mean"];

/// A row's first word in lower case, as `total` is of `Total (2 kernels):`.
fn label(name: &str) -> String {
    name.split_whitespace().next().unwrap_or_default().trim_end_matches(':').to_lowercase()
}

pub fn is_surely_a_total(name: &str) -> bool {
    TOTAL_LABELS.contains(&&*label(name))
}

/// Whether two times agree to 0.1%. They need not be equal, since a spreadsheet may have rounded each cell.
pub fn is_close(one: f64, other: f64) -> bool {
    (one - other).abs() <= 1e-3 * one.max(other)
}

/// Takes out the rows whose label and numbers both say that they are an average or a sum. Fails if the numbers alone
/// say so, or if a row is there twice.
pub fn remove(mut rows: Vec<KernelTotals>) -> Result<Vec<KernelTotals>, String> {
    let has_label = |row: &KernelTotals, labels: &[&str]| labels.contains(&&*label(&row.name));
    let averages = Vec::from_iter(rows.extract_if(.., |row| has_label(row, &MEAN_LABELS)));
    let all = Sum::of(&rows);
    let total = rows.iter().rposition(|row| has_label(row, &SUM_LABELS) && all.is_twice(row));
    if let Some(index) = total {
        rows.remove(index);
    }
    let mean_time = Sum::of(&rows).nanoseconds / rows.len() as f64;
    rows.extend(averages.into_iter().filter(|row| !is_close(row.nanoseconds, mean_time)));

    let all = Sum::of(&rows);
    let mut seen = HashSet::new();
    for row in rows.iter().rev() {
        let name = &row.name;
        if !seen.insert((name, row.calls, row.nanoseconds.to_bits())) {
            return Err(format!("is ambiguous: `{name}` has two rows that are alike. Remove one"));
        }
        // Two kernels may well take about the same time, so of two rows only an exact copy is in doubt.
        let is_no_coincidence = rows.len() > 2 || 2.0 * row.nanoseconds == all.nanoseconds;
        if all.is_twice(row) && is_no_coincidence && !name.ends_with(')') {
            return Err(format!(
                "is ambiguous: `{name}` is the sum of the other rows. If it is a total, name it `Total`. \
                 If it is a kernel, write its name with `()`"
            ));
        }
    }
    Ok(rows)
}

struct Sum {
    calls: u128,
    nanoseconds: f64,
}

impl Sum {
    fn of(rows: &[KernelTotals]) -> Self {
        Self {
            calls: rows.iter().map(|row| u128::from(row.calls)).sum(),
            nanoseconds: rows.iter().map(|row| row.nanoseconds).sum(),
        }
    }

    /// Whether one of the summed rows equals all the others together. Such a row may leave its calls at 0.
    fn is_twice(&self, row: &KernelTotals) -> bool {
        let calls_fit = row.calls == 0 || 2 * u128::from(row.calls) == self.calls;
        calls_fit && row.nanoseconds > 0.0 && is_close(2.0 * row.nanoseconds, self.nanoseconds)
    }
}
