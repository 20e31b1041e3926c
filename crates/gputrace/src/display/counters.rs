//! Counter statistics, and `--explain`.

use std::collections::BTreeSet;

use analysis::words::{has_scaled_unit, number, quantity};
use analysis::{CounterStatistics, KernelCounters};
use counters::Expression;
use export::text_table::headings;
use model::Counter;
use timeline::Catalog;

use super::document::Block;
use super::{count, printable, table};

const KERNELS_SHOWN: usize = 10;
const KERNELS_SHOWN_IF_SHORT: usize = 3;

pub fn statistics(statistics: &CounterStatistics, is_short: bool) -> Vec<Block> {
    let kernels = statistics.kernels();
    let most_kernels = if is_short { KERNELS_SHOWN_IF_SHORT } else { KERNELS_SHOWN };
    let mut blocks = Vec::new();
    let several_gpus = kernels.iter().any(|kernel| kernel.agent != kernels[0].agent);
    for kernel in kernels.iter().take(most_kernels) {
        let ideal_of = |counter: &Counter| analysis::ideal_of(kernel, &counter.name);
        let has_ideals = kernel.counters.iter().any(|(counter, _)| ideal_of(counter).is_some());
        let ideal_heading = if has_ideals { "Ideal," } else { "" };
        let mut rows =
            vec![headings(&format!("  Counter,Mean,{ideal_heading}Unit,Min,Max,StdDev"))];
        for (counter, spread) in &kernel.counters {
            let figure =
                |value: f64| spread.mean().map_or("-".into(), |_| quantity(value, &counter.unit));
            let unit = if has_scaled_unit(&counter.unit) { "" } else { &counter.unit };
            let mut row = vec![format!("  {}", counter.name), figure(spread.mean().unwrap_or(0.0))];
            row.extend(has_ideals.then(|| ideal_of(counter).map(figure).unwrap_or_default()));
            row.push(printable(unit));
            row.extend([spread.min, spread.max, spread.deviation()].map(figure));
            rows.push(row);
        }
        let on = if several_gpus { format!(" on Agent {}", kernel.agent) } else { String::new() };
        blocks.push(Block::Title(format!(
            "{}{on}: {}",
            count(kernel.dispatches, "dispatch"),
            kernel.name
        )));
        blocks.push(Block::Tables(vec![rows]));
    }
    if kernels.len() > most_kernels {
        let more = count(kernels.len() - most_kernels, "more kernel");
        let file = if is_short { "counter_collection.csv" } else { "counter_stats.csv" };
        blocks.push(Block::Lines(vec![format!("and {more} in {file}")]));
    }
    blocks
}

pub fn explanation(catalog: &Catalog, statistics: &CounterStatistics, folder: &str) -> String {
    statistics.kernels().iter().map(|kernel| explain_kernel(catalog, kernel, folder)).collect()
}

fn explain_kernel(catalog: &Catalog, kernel: &KernelCounters, folder: &str) -> String {
    let Some(gpu) = catalog.gpu(kernel.agent) else { return String::new() };
    let mean = |name: &str| kernel.raw.get(name)?.mean();
    let formulas: Vec<_> = kernel
        .counters
        .iter()
        .filter_map(|(counter, _)| Some((counter, counter.formula.parse::<Expression>().ok()?)))
        .collect();
    let read: BTreeSet<_> = formulas.iter().flat_map(|(_, formula)| formula.counters()).collect();

    let mut rows = vec![headings("  Raw counter,Total,Instances,Min,Average,Max")];
    for base in read.iter().filter_map(|raw| counters::is_rollup_of(raw)).collect::<BTreeSet<_>>() {
        let [sum, min, average, max] =
            ["sum", "min", "avg", "max"].map(|rollup| mean(&format!("{base}.{rollup}")));
        let instances = sum
            .zip(average)
            .map(|(sum, average)| (sum / average).round())
            .filter(|instances| instances.is_finite());
        rows.push(
            [format!("  {base}")]
                .into_iter()
                .chain([sum, instances, min, average, max].map(number))
                .collect(),
        );
    }
    let pass = if folder.is_empty() { String::new() } else { format!("{folder}: ") };
    let [major, minor] = gpu.capability;
    let heading = [
        format!("{pass}{}", kernel.name),
        format!(
            "  {}, compute capability {major}.{minor}; the mean of {}",
            gpu.product,
            count(kernel.dispatches, "dispatch")
        ),
    ];
    let mut text: String = heading.iter().map(|line| printable(line) + "\n").collect();
    if rows.len() > 1 {
        text += &table::render(&rows, usize::MAX, table::cut_each);
    }
    for (counter, formula) in formulas {
        let working =
            if counter.formula == counter.name { String::new() } else { format!(" = {formula}") };
        let approximate = counter
            .approximate
            .as_ref()
            .map_or_else(String::new, |why| format!(" (approximate: {why})"));
        let line = format!(
            "  {}{working} = {} {}{approximate}",
            counter.name,
            number(formula.evaluate(gpu, &mean)),
            counter.unit
        );
        text += &(printable(line.trim_end()) + "\n");
    }
    text + "\n"
}
