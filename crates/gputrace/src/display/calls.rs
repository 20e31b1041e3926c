//! `--calls`: a row for each call that issued GPU work. Widths are fixed, since rows are not kept.

use model::NameStyle;
use timeline::{Catalog, IssuingCall, Merge};
use unicode_width::UnicodeWidthStr;

use super::{Console, printable, table};

const HEADINGS: [&str; 5] = ["Start (ms)", "Host (µs)", "GPU (µs)", "Bytes", "Direction"];
const FIGURES_WIDTH: usize = 71;
const NARROWEST_NAME: usize = 24;
const BATCH_BYTES: usize = 64 << 10;

pub fn print(
    catalog: &Catalog,
    mut calls: Merge<IssuingCall>,
    origin: u64,
    names: NameStyle,
    console: Console,
) -> timeline::Result<()> {
    let width = console.width().saturating_sub(FIGURES_WIDTH).max(NARROWEST_NAME);
    let cuts_names = console.is_terminal();
    let line = |name: &str, [start, host, gpu, bytes, direction]: [&str; 5]| {
        let name = table::shortened(&printable(name), if cuts_names { width } else { usize::MAX });
        let padding = " ".repeat(width.saturating_sub(name.width()));
        format!("{name}{padding} {start:>14} {host:>12} {gpu:>12} {bytes:>11}  {direction}\n")
    };
    let mut text = String::new();
    let mut headings = Some(line("Name", HEADINGS));
    while let Some(issuing) = calls.pop()? {
        let IssuingCall { call, first_work, pieces, gpu_time, bytes, directions, .. } = issuing;
        text.extend(headings.take());
        let is_launch = pieces == 1
            && first_work.kernel().is_some_and(|kernel| kernel.placement.graph.is_none());
        let microseconds = |time: Option<u64>| time.map(|time| format!("{:.3}", time as f64 / 1e3));
        let cells = [
            Some(format!("{:.6}", call.span.start.saturating_sub(origin) as f64 / 1e6)),
            microseconds(call.duration()),
            microseconds(gpu_time),
            bytes.map(|bytes| bytes.to_string()),
            match &directions[..] {
                [] => None,
                [only] => Some(only.clone()),
                _ => Some("MIXED".into()),
            },
        ];
        let name = catalog.name(if is_launch { &first_work } else { &call }, names);
        text += &line(&name, cells.each_ref().map(|cell| cell.as_deref().unwrap_or("-")));
        if text.len() >= BATCH_BYTES {
            console.print(&std::mem::take(&mut text));
        }
    }
    console.print(&text);
    Ok(())
}
