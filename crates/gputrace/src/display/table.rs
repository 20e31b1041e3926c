//! Tables that fit the terminal.

use std::os::fd::AsFd;

pub use analysis::words::shortened;
use comfy_table::{CellAlignment, Table, presets};
use unicode_width::UnicodeWidthStr;

const GAP: usize = 2;
/// Columns are dropped from the right before names get narrower than this.
const ROOMY_NAME: usize = 36;
const USUAL_INDENT: usize = 2;
const NARROWEST_NAME: usize = 8;
const COLUMNS_ALWAYS_SHOWN: usize = 3;

pub fn terminal_width(stream: &impl AsFd) -> usize {
    const WITHOUT_TERMINAL: usize = 120;
    let measured = terminal_size::terminal_size_of(stream).map(|(width, _)| usize::from(width.0));
    measured
        .or_else(|| std::env::var("COLUMNS").ok()?.parse().ok())
        .filter(|&width| width > 0)
        .unwrap_or(WITHOUT_TERMINAL)
}

/// A way to shorten names so that each fits a width.
pub type Shorten = fn(&[&str], usize) -> Vec<String>;

pub fn cut_each(names: &[&str], width: usize) -> Vec<String> {
    names.iter().map(|name| shortened(name, width)).collect()
}

/// Each row is a name and then figures, the least important last. The name is shortened to fit.
pub fn render(rows: &[Vec<String>], width: usize, shorten: Shorten) -> String {
    let names: Vec<_> =
        rows.iter().map(|row| super::printable(row.first().map_or("", String::as_str))).collect();
    let widest = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max().unwrap_or(0)
    };
    let name_room = |columns: usize| {
        width.saturating_sub((1..columns).map(|column| widest(column) + GAP).sum())
    };
    let wanted = names.iter().map(|name| name.width()).max().unwrap_or(0).min(ROOMY_NAME);
    let all = rows.iter().map(Vec::len).max().unwrap_or(0);
    let columns = (COLUMNS_ALWAYS_SHOWN..=all)
        .rev()
        .find(|&columns| name_room(columns) >= wanted)
        .unwrap_or(COLUMNS_ALWAYS_SHOWN);

    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    let room = name_room(columns).max(NARROWEST_NAME);
    let bare: Vec<_> = names.iter().map(|name| name.trim_start_matches(' ')).collect();
    let apart = shorten(&bare, room - USUAL_INDENT);
    for (((name, bare), apart), row) in names.iter().zip(&bare).zip(apart).zip(rows) {
        let indent = &name[..name.len() - bare.len()];
        let name = if name.width() <= room {
            name.clone()
        } else {
            shortened(&format!("{indent}{apart}"), room)
        };
        table.add_row(
            [name].into_iter().chain(row.iter().take(columns).skip(1).cloned()).collect::<Vec<_>>(),
        );
    }
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding(if index == 0 { (0, 0) } else { (GAP as u16, 0) });
        column.set_cell_alignment(if index == 0 {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    table.trim_fmt() + "\n"
}

/// Left-aligned columns, in which nothing is shortened and a long cell just pushes the rest along.
pub fn columns<const N: usize>(rows: &[[String; N]]) -> String {
    const WIDEST: usize = 48;
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].width()).max().unwrap_or(0).min(WIDEST)
    });
    let line = |row: &[String; N]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{:width$}  ", super::printable(cell)));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
