//! The plan, as `--dry-run` prints it.

use job::{Job, Output};
use model::{CounterGroup, CounterRequest};

use crate::display::{self, count};

pub fn describe(runs: &[Job]) -> String {
    let mut lines = vec![format!("{} of the program", count(runs.len(), "run"))];
    for (number, run) in (1..).zip(runs) {
        lines.push(String::new());
        lines.push(format!(
            "run {number}: folder {}",
            display::path(
                &run.directory.join(&run.folder).components().collect::<std::path::PathBuf>()
            )
        ));
        if !run.request.domains.is_empty() {
            let name =
                |domain| serde_json::json!(domain).as_str().unwrap_or_default().replace('_', " ");
            lines.push(format!(
                "  traces: {}",
                run.request.domains.iter().map(name).collect::<Vec<_>>().join(", ")
            ));
        }
        lines.extend(
            run.request
                .sampling
                .map(|_| "  samples: program counters, with stall reasons".to_owned()),
        );
        let filters = run.request.filter.flags();
        lines.extend((!filters.is_empty()).then(|| format!("  kernels: {}", filters.join(" "))));
        if run.output.formats != Output::default().formats || run.output.prefix.is_some() {
            let formats = run.output.formats.iter().map(|format| format!(", {}", format.name()));
            let names = run.output.prefix.iter().map(|prefix| format!(", named {prefix}_*"));
            lines
                .push(format!("  writes: the capture{}", formats.chain(names).collect::<String>()));
        }
        if let Some(CounterRequest { groups, interval }) = &run.request.counters {
            for group in groups {
                let rotates = groups.iter().filter(|other| other.chip == group.chip).count() > 1;
                lines.extend(describe_group(group, rotates.then_some(*interval)));
            }
        }
    }
    lines.iter().map(|line| display::printable(line) + "\n").collect()
}

fn describe_group(group: &CounterGroup, turn: Option<u64>) -> Vec<String> {
    let replay = match group {
        CounterGroup { by_instruction: true, .. } => ", with patched kernels",
        CounterGroup { replay: true, .. } => ", with kernel replay",
        _ => "",
    };
    let turn = turn.map_or_else(String::new, |interval| {
        format!(", in turns of {}", count(interval, "dispatch"))
    });
    let mut lines =
        vec![format!("  on {}: {}{replay}{turn}", group.chip, count(group.passes, "pass"))];
    for counter in &group.counters {
        let formula = if counter.formula == counter.name {
            String::new()
        } else {
            format!(" = {}", counter.formula)
        };
        let unit =
            if counter.unit.is_empty() { String::new() } else { format!(" [{}]", counter.unit) };
        let device =
            counter.device.map_or_else(String::new, |device| format!(", on GPU {device} only"));
        let approximate = counter
            .approximate
            .as_ref()
            .map_or_else(String::new, |why| format!(" (approximate: {why})"));
        lines.push(format!("    {}{unit}{formula}{device}{approximate}", counter.name));
    }
    lines.push(format!("    raw counters: {}", group.raw.join(" ")));
    lines
}
