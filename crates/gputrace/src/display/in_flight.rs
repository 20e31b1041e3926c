//! Naming the kernels that hung or faulted.

use record::NameStyle;
use timeline::{Catalog, InFlight, Tally, Work};

use super::{count, grouped, table};

const MOST_NAMED: usize = 16;
const WIDEST_NAME: usize = 160;

pub fn lines(tally: &Tally, catalog: &Catalog) -> Vec<String> {
    let of = |process| tally.in_flight.iter().filter(move |work| work.process == process);
    let in_process = |process: u32| match &catalog.processes[..] {
        [_] => String::new(),
        several => format!(" in process {}", several[process as usize].process.pid),
    };
    let (mut lines, mut named) = (Vec::new(), Vec::new());
    for (&process, cause) in &tally.faults {
        let fault = format!("the GPU faulted{} with {cause}", in_process(process));
        lines.push(match of(process).collect::<Vec<_>>()[..] {
            [] => fault,
            // Work from a pause leaves no record, and may be what faulted.
            [only] if !catalog.processes[process as usize].windows.may_pause() => {
                named.push(process);
                format!("{fault}, in {}", describe(only, catalog))
            }
            _ => format!("{fault}, in some of the work that was still in flight"),
        });
    }
    let mut rest = tally.in_flight.iter().filter(|work| !named.contains(&work.process));
    lines.extend(rest.by_ref().take(MOST_NAMED).map(|work| {
        format!("still in flight{}: {}", in_process(work.process), describe(work, catalog))
    }));
    let more = rest.count();
    lines.extend(
        (more > 0)
            .then(|| format!("work was still in flight on {} besides", count(more, "stream"))),
    );
    lines
}

fn describe(
    InFlight { work, stream, beside, behind, ranges, .. }: &InFlight,
    catalog: &Catalog,
) -> String {
    let mut text = match *work {
        Work::Kernel(index) => table::shortened(
            catalog.kernels[index as usize].names.styled(NameStyle::Demangled),
            WIDEST_NAME,
        ),
        Work::Graph(id) => format!("graph {id}"),
        Work::Transfer => "a copy or memset".into(),
    };
    if *beside > 0 {
        text += &format!(" or {} launched with it", count(*beside, "other"));
    }
    text += &format!(" on stream {stream}");
    if !ranges.is_empty() {
        text += &format!(", launched in {}", table::shortened(&ranges.join(" > "), WIDEST_NAME));
    }
    if *behind > 0 {
        text += &format!(", with {} more waiting behind it", grouped(*behind));
    }
    text
}
