//! `-S`, `-D` and `--summary-groups`, in rocprofv3's layout.

use analysis::words::printable;
use analysis::{CategoryStatistics, Row, Statistics};
use filter::Pattern;
use timeline::Catalog;

use crate::names::{domain_name, neutral_name};
use crate::numbers::scientific;

/// A name that is longer than this shifts the cells of its own row, instead of widening the column for every row.
const WIDEST_NAME: usize = 400;

/// Which tables are wanted.
pub struct SummaryTables<'a> {
    pub overall: bool,
    pub per_domain: bool,
    /// Regular expressions. Each gets one table, of the domains whose whole names it matches.
    pub groups: &'a [String],
    pub unit_name: &'a str,
    pub unit_nanoseconds: f64,
}

/// A category's statistics, with its names as a domain, which is what rocprofv3 calls a category.
struct NamedCategory<'a> {
    name: String,
    /// The name on AMD, such as `HIP_API` for `CUDA_API`.
    neutral_name: String,
    statistics: CategoryStatistics<'a>,
}

fn named_categories<'a>(catalog: &Catalog, statistics: &'a Statistics) -> Vec<NamedCategory<'a>> {
    let named = |statistics: CategoryStatistics<'a>| NamedCategory {
        name: domain_name(catalog, statistics.category),
        neutral_name: neutral_name(catalog, statistics.category).to_uppercase(),
        statistics,
    };
    statistics.categories().map(named).collect()
}

fn matching<'a>(group: &str, all: &'a [NamedCategory<'a>]) -> Vec<&'a NamedCategory<'a>> {
    let pattern = Pattern::whole(group);
    all.iter().filter(|it| pattern.is_in(&it.name) || pattern.is_in(&it.neutral_name)).collect()
}

impl SummaryTables<'_> {
    /// The groups that match no domain, and so have no table.
    pub fn unmatched_groups(&self, catalog: &Catalog, statistics: &Statistics) -> Vec<&String> {
        let all = named_categories(catalog, statistics);
        self.groups.iter().filter(|group| matching(group, &all).is_empty()).collect()
    }

    pub fn render(&self, catalog: &Catalog, statistics: &Statistics, indent: &str) -> String {
        let all = named_categories(catalog, statistics);
        let singles = all.iter().filter(|_| self.per_domain).map(|category| vec![category]);
        let groups = self.groups.iter().map(|group| matching(group, &all));
        let mut tables = Vec::from_iter(singles.chain(groups).map(|chosen| {
            let names = Vec::from_iter(chosen.iter().map(|category| category.name.as_str()));
            (format!("ROCPROFV3 {} SUMMARY:", names.join(" + ")), chosen)
        }));
        if self.overall {
            tables.push(("ROCPROFV3 SUMMARY:".into(), all.iter().collect()));
        }
        let mut text = String::new();
        for (title, chosen) in tables.iter().filter(|(_, chosen)| !chosen.is_empty()) {
            text += &format!("\n{indent}{title}\n\n");
            text.extend(self.lines(chosen).iter().map(|line| format!("{indent}{line}\n")));
            text += "\n";
        }
        text
    }

    fn lines(&self, categories: &[&NamedCategory]) -> Vec<String> {
        let mut rows = Vec::new();
        for category in categories {
            rows.extend(category.statistics.rows.iter().map(|row| (row, category.name.as_str())));
        }
        rows.sort_by_key(|(row, _)| std::cmp::Reverse(row.durations.total));
        let whole = rows.iter().map(|(row, _)| row.durations.total).sum();
        let cells = Vec::from_iter(rows.iter().map(|(row, domain)| self.cells(row, domain, whole)));
        let widest = |column: usize| {
            let widths = cells.iter().map(|row| row[column].chars().count());
            widths.filter(|&width| width <= WIDEST_NAME).max().unwrap_or(0)
        };
        let widths = [widest(0).max(40), widest(1).max(12), 15, 15, 15, 13, 15, 15, 15];

        let headings =
            "NAME,DOMAIN,CALLS,DURATION (U),AVERAGE (U),PERCENT (INC),MIN (U),MAX (U),STDDEV"
                .replace("(U)", &format!("({})", self.unit_name));
        let centred =
            headings.split(',').zip(widths).map(|(text, width)| format!(" {text:^width$} "));
        let line = |cells: Vec<String>| format!("|{}|", cells.join("|"));
        let rule = line(widths.map(|width| "-".repeat(width + 2)).into());
        let body = cells.iter().map(|row| {
            let aligned = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
                if column < 2 { format!(" {cell:<width$} ") } else { format!(" {cell:>width$} ") }
            });
            line(aligned.collect())
        });
        [line(centred.collect()), rule].into_iter().chain(body).collect()
    }

    fn cells(&self, row: &Row, domain: &str, whole: u128) -> [String; 9] {
        let durations = row.durations;
        let in_unit = |nanoseconds: f64| nanoseconds / self.unit_nanoseconds;
        [
            // A bar in a name would read as the start of another column.
            printable(row.name).replace('|', "¦"),
            domain.to_owned(),
            durations.count.to_string(),
            in_unit(durations.total as f64).to_string(),
            scientific(in_unit(durations.mean()), 3),
            durations.percent_of(whole).map_or_else(String::new, |percent| format!("{percent:.6}")),
            in_unit(durations.min as f64).to_string(),
            in_unit(durations.max as f64).to_string(),
            scientific(in_unit(durations.deviation()), 3),
        ]
    }
}
