//! `-S`, `-D` and `--summary-groups`, in rocprofv3's layout.

use analysis::{DomainStatistics, Statistics};
use export::scientific;
use filter::Pattern;
use job::{SummaryTables, TimeUnit};
use timeline::Catalog;

use super::printable;

/// A longer name pushes its own row along, and does not widen every other.
const WIDEST_NAME: usize = 400;

struct Domain<'a> {
    name: String,
    /// As on AMD, such as `HIP_API` for `CUDA_API`.
    other_name: String,
    statistics: DomainStatistics<'a>,
}

pub fn summary_tables(
    catalog: &Catalog,
    statistics: &Statistics,
    wanted: &SummaryTables,
    indent: &str,
) -> String {
    let domains: Vec<_> = (statistics.domains())
        .map(|statistics| Domain {
            name: catalog.domain_name(statistics.category),
            other_name: catalog.neutral_name(statistics.category).to_uppercase(),
            statistics,
        })
        .collect();
    let mut selections: Vec<Vec<&Domain>> =
        domains.iter().filter(|_| wanted.per_domain).map(|domain| vec![domain]).collect();
    selections.extend(wanted.groups.iter().map(|group| {
        let pattern = Pattern::whole(group);
        let matches =
            |domain: &&Domain| pattern.is_in(&domain.name) || pattern.is_in(&domain.other_name);
        let chosen: Vec<_> = domains.iter().filter(matches).collect();
        if chosen.is_empty() && !domains.is_empty() {
            let names: Vec<_> = domains.iter().map(|domain| domain.name.as_str()).collect();
            super::note(&format!(
                "--summary-groups: `{group}` matches none of these whole: {}",
                names.join(", ")
            ));
        }
        chosen
    }));
    let titled = selections.into_iter().map(|chosen| {
        let names: Vec<_> = chosen.iter().map(|domain| domain.name.as_str()).collect();
        (format!("ROCPROFV3 {} SUMMARY:", names.join(" + ")), chosen)
    });
    let overall =
        wanted.overall.then(|| ("ROCPROFV3 SUMMARY:".to_owned(), domains.iter().collect()));
    let tables =
        titled.chain(overall).filter(|(_, chosen)| !chosen.is_empty()).map(|(title, chosen)| {
            let lines = table(&chosen, wanted.unit.unwrap_or(TimeUnit::Nsec));
            let lines: String = lines.iter().map(|line| format!("{indent}{line}\n")).collect();
            format!("\n{indent}{title}\n\n{lines}\n")
        });
    tables.collect()
}

fn table(domains: &[&Domain], unit: TimeUnit) -> Vec<String> {
    let mut rows: Vec<_> = domains
        .iter()
        .flat_map(|domain| domain.statistics.rows.iter().map(|row| (row, &domain.name)))
        .collect();
    rows.sort_by_key(|(row, _)| std::cmp::Reverse(row.durations.total));
    let (whole, scale) =
        (rows.iter().map(|(row, _)| row.durations.total).sum(), unit.nanoseconds());
    let cells = rows.iter().map(|(row, domain)| {
        let (durations, time) =
            (row.durations, |nanoseconds: f64| (nanoseconds / scale).to_string());
        [
            // A bar would make a tenth column.
            printable(row.name).replace('|', "¦"),
            domain.to_string(),
            durations.spread.count.to_string(),
            time(durations.total as f64),
            scientific(durations.mean() / scale, 3),
            durations.percent_of(whole).map_or_else(String::new, |percent| format!("{percent:.6}")),
            time(durations.spread.min),
            time(durations.spread.max),
            scientific(durations.spread.deviation() / scale, 3),
        ]
    });
    let cells: Vec<_> = cells.collect();
    let widest = |column: usize| {
        cells
            .iter()
            .map(|row| row[column].chars().count())
            .filter(|&width| width <= WIDEST_NAME)
            .max()
            .unwrap_or(0)
    };
    let widths = [widest(0).max(40), widest(1).max(12), 15, 15, 15, 13, 15, 15, 15];
    let headings =
        "NAME,DOMAIN,CALLS,DURATION (U),AVERAGE (U),PERCENT (INC),MIN (U),MAX (U),STDDEV"
            .replace("(U)", &format!("({})", unit.name()));
    let line = |cells: Vec<String>| format!("|{}|", cells.join("|"));
    let header = line(
        headings
            .split(',')
            .zip(widths)
            .map(|(heading, width)| format!(" {heading:^width$} "))
            .collect(),
    );
    let rule = line(widths.map(|width| "-".repeat(width + 2)).into());
    let body = cells.iter().map(|row| {
        let aligned = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
            if column < 2 { format!(" {cell:<width$} ") } else { format!(" {cell:>width$} ") }
        });
        line(aligned.collect())
    });
    [header, rule].into_iter().chain(body).collect()
}
