//! Completing the line tables of Triton's kernels from their source text.
//!
//! The Triton that comes with PyTorch 2.11 inlines `tl.sum` and the like, and records only their own lines. The call is
//! then looked for in the kernel's text: it is the one line, between the kernel's lines before and after that code, that
//! calls the function by name. If there are several, nothing is guessed.
//!
//! Later releases record the calls, but give every inlined function the kernel's name.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::SystemTime;

use capture::{LineTable, TableLocation};

use crate::text::all_lines;

/// Leaves alone a table whose source is not Python.
pub fn complete(
    table: &mut LineTable,
    edited_files: &BTreeSet<String>,
    unchanged_since: SystemTime,
) {
    if !table.names.first().is_some_and(|file| file.ends_with(".py")) {
        return;
    }
    let files = BTreeSet::from_iter(table.locations.iter().map(|location| location.file));
    let text_of = |(index, name): (u32, &String)| match files.contains(&index)
        && !edited_files.contains(name)
    {
        true => all_lines(Path::new(name), None, unchanged_since),
        false => Vec::new(),
    };
    let texts = Vec::from_iter((0..).zip(&table.names).map(text_of));
    if table.locations.iter().any(|location| location.caller.is_some()) {
        name_inlined_functions(table, &texts);
    } else {
        add_callers(table, &texts);
    }
}

/// A function whose text cannot be read gets an empty name.
fn name_inlined_functions(table: &mut LineTable, texts: &[Vec<String>]) {
    for location in table.locations.iter_mut().filter(|location| location.function.is_some()) {
        let name =
            enclosing_function(&texts[location.file as usize], location.line).unwrap_or_default();
        location.function = Some(index_of_name(&mut table.names, name));
    }
}

fn index_of_name(names: &mut Vec<String>, name: &str) -> u32 {
    let known = names.iter().position(|known| known == name);
    known.unwrap_or_else(|| {
        names.push(name.to_owned());
        names.len() - 1
    }) as u32
}

/// What the kernel's text says about the call behind a line of a library.
#[derive(Clone, Copy, PartialEq)]
enum Call<'a> {
    /// The kernel never names the line's function. That is usual for a helper such as `_sum_combine`.
    Unnamed,
    Ambiguous,
    At {
        line: u32,
        function: &'a str,
    },
}

/// `texts` has the lines of each of the table's files, by its index. The first is the kernel's own.
fn add_callers(table: &mut LineTable, texts: &[Vec<String>]) {
    let rows =
        Vec::from_iter(table.rows.iter().map(|&(_, location)| table.locations[location as usize]));
    let calls = calls_behind(&rows, texts);
    let mut new_locations = HashMap::new();
    for (index, (location, call)) in rows.into_iter().zip(calls).enumerate() {
        let Call::At { line, function } = call else { continue };
        table.rows[index].1 = *new_locations.entry((location, line)).or_insert_with(|| {
            table.locations.push(TableLocation { file: 0, line, function: None, caller: None });
            let function = Some(index_of_name(&mut table.names, function));
            let caller = Some(table.locations.len() as u32 - 1);
            table.locations.push(TableLocation { function, caller, ..location });
            table.locations.len() as u32 - 1
        });
    }
}

/// The call behind each of the rows. The kernel's own rows have none, and are [`Call::Unnamed`].
fn calls_behind<'a>(rows: &[TableLocation], texts: &'a [Vec<String>]) -> Vec<Call<'a>> {
    let is_in_kernel = |row: &TableLocation| row.file == 0;
    let kernel_lines =
        rows.iter().filter(|row| is_in_kernel(row) && row.line > 0).map(|row| row.line);
    let whole_kernel = kernel_lines.clone().min().unwrap_or(0)..=kernel_lines.max().unwrap_or(0);
    let named_call = |row: &TableLocation, nearby: &RangeInclusive<u32>| {
        let Some(function) = enclosing_function(&texts[row.file as usize], row.line) else {
            return Call::Unnamed;
        };
        let lines =
            Vec::from_iter(whole_kernel.clone().filter(|&line| calls(&texts[0], line, function)));
        let nearby_lines =
            Vec::from_iter(lines.iter().copied().filter(|line| nearby.contains(line)));
        match (&lines[..], &nearby_lines[..]) {
            ([], _) => Call::Unnamed,
            (&[line], _) | (_, &[line]) => Call::At { line, function },
            _ => Call::Ambiguous,
        }
    };

    let mut found = Vec::new();
    for run in rows.chunk_by(|one, next| is_in_kernel(one) == is_in_kernel(next)) {
        let Some(before) = rows[..found.len()].last().filter(|_| !is_in_kernel(&run[0])) else {
            found.extend(run.iter().map(|_| Call::Unnamed));
            continue;
        };
        let after = rows.get(found.len() + run.len()).unwrap_or(before);
        let nearby = before.line.min(after.line)..=before.line.max(after.line);
        let named = Vec::from_iter(run.iter().map(|row| named_call(row, &nearby)));
        // A helper belongs to the call whose code is around it.
        let mut latest =
            named.iter().copied().find(|&call| call != Call::Unnamed).unwrap_or(Call::Unnamed);
        for call in named {
            latest = if call == Call::Unnamed { latest } else { call };
            found.push(latest);
        }
    }

    // The compiler can move a helper's code far from the rest. If the kernel makes one call in all, that must be it.
    let mut named = found.iter().copied().filter(|&call| call != Call::Unnamed);
    if let Some(only) = named.next().filter(|&first| named.all(|call| call == first)) {
        let of_library = rows.iter().zip(&mut found).filter(|(row, _)| !is_in_kernel(row));
        of_library.for_each(|(_, call)| *call = only);
    }
    found
}

/// The name of the function that a line of Python belongs to.
fn enclosing_function(text: &[String], line: u32) -> Option<&str> {
    let signature = text
        .get(..line as usize)?
        .iter()
        .rev()
        .find_map(|line| line.trim_start().strip_prefix("def "))?;
    Some(signature.split_once('(')?.0.trim())
}

fn calls(text: &[String], line: u32, function: &str) -> bool {
    let Some(line) = line.checked_sub(1).and_then(|index| text.get(index as usize)) else {
        return false;
    };
    let code = line.split('#').next().unwrap_or_default();
    let is_part_of_a_name = |character: char| character.is_alphanumeric() || character == '_';
    !code.trim_start().starts_with("def ")
        && code
            .match_indices(&format!("{function}("))
            .any(|(at, _)| !code[..at].ends_with(is_part_of_a_name))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIBRARY: &str = "def _sum_combine(a, b):\n  return a + b\ndef sum(x):\n  return reduce(x)\ndef max(x):\n  return reduce(x)";

    /// The kernel's line that each row is charged to. `rows` has each one's file and line.
    fn charged_lines(kernel: &str, rows: &[(u32, u32)]) -> Vec<Option<u32>> {
        let location = |&(file, line)| TableLocation { file, line, ..TableLocation::default() };
        let mut table = LineTable {
            names: vec!["kernel.py".into(), "standard.py".into()],
            locations: rows.iter().map(location).collect(),
            rows: (0..rows.len() as u32).map(|row| (16 * row, row)).collect(),
            barriers: Vec::new(),
        };
        add_callers(
            &mut table,
            &[kernel, LIBRARY].map(|text| text.lines().map(String::from).collect()),
        );
        let charged = |&(_, location): &(u32, u32)| {
            let location = table.locations[location as usize];
            let outermost =
                location.caller.map_or(location, |caller| table.locations[caller as usize]);
            (outermost.file == 0).then_some(outermost.line)
        };
        table.rows.iter().map(charged).collect()
    }

    #[test]
    fn library_code_and_its_helpers_go_to_the_line_that_calls_them() {
        let kernel = "x = load()\nm = tl.max(x)  # not sum(x)\ns = tl.sum(x)\nstore(cumsum(s))";
        let rows = [(0, 1), (1, 6), (1, 4), (1, 2), (0, 4)];
        assert_eq!(charged_lines(kernel, &rows), [1, 2, 3, 3, 4].map(Some));
    }

    #[test]
    fn a_stray_helper_goes_to_the_only_call() {
        let rows = [(0, 1), (1, 2), (0, 1), (1, 4), (0, 3)];
        assert_eq!(
            charged_lines("x = load()\ns = tl.sum(x)\nstore(s)", &rows),
            [1, 2, 1, 2, 3].map(Some)
        );
    }

    #[test]
    fn of_two_calls_the_neighbouring_lines_decide_or_nothing_does() {
        let kernel = "x = load()\na = tl.sum(x)\nx -= a\nb = tl.sum(x)\nstore(b)";
        assert_eq!(
            charged_lines(kernel, &[(0, 1), (1, 2), (1, 4), (0, 3), (1, 4), (0, 5)]),
            [1, 2, 2, 3, 4, 5].map(Some)
        );
        assert_eq!(
            charged_lines(kernel, &[(0, 1), (1, 4), (1, 2), (0, 5)]),
            [Some(1), None, None, Some(5)]
        );
    }
}
