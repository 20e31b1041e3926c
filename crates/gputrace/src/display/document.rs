//! Tables and lines, for a terminal or as Markdown.

use export::text_table::TextTable;
use job::Presentation;

use super::{printable, table};

#[derive(serde::Serialize)]
#[serde(tag = "kind", content = "content", rename_all = "camelCase")]
pub enum Block {
    /// The title of the tables that follow.
    Title(String),
    /// Tables whose columns line up with each other on a terminal.
    Tables(Vec<TextTable>),
    /// A table whose names are not C++ signatures, so a long one is simply cut.
    SourceTable(TextTable),
    Lines(Vec<String>),
    Numbered(Vec<String>),
    Paragraph(String),
    /// The one line that matters most.
    Verdict(String),
}

pub fn render(blocks: &[Block], presentation: Presentation, width: usize) -> String {
    let is_empty = |block: &&Block| match block {
        Block::Tables(tables) => tables.is_empty(),
        Block::Lines(lines) | Block::Numbered(lines) => lines.is_empty(),
        _ => false,
    };
    let blocks = blocks.iter().filter(|block| !is_empty(block));
    match presentation {
        // Where JSON goes to a file, the terminal still gets tables.
        Presentation::Table | Presentation::Json | Presentation::Html => {
            let text: String = blocks.map(|block| for_terminal(block, width)).collect();
            if text.is_empty() { text } else { format!("\n{text}") }
        }
        Presentation::Markdown => blocks.map(as_markdown).collect(),
    }
}

fn for_terminal(block: &Block, width: usize) -> String {
    match block {
        Block::Title(title) => table::shortened(&printable(title), width) + "\n",
        Block::Tables(tables) => {
            table::render(&tables.join(&vec![String::new()]), width, filter::shortened_apart) + "\n"
        }
        Block::SourceTable(rows) => table::render(rows, width, table::cut_each) + "\n",
        Block::Lines(lines) => {
            lines.iter().map(|line| wrapped(line, width, 2)).collect::<String>() + "\n"
        }
        Block::Numbered(items) => {
            numbered(items).map(|item| wrapped(&item, width, 3)).collect::<String>() + "\n"
        }
        Block::Paragraph(line) | Block::Verdict(line) => wrapped(line, width, 2) + "\n",
    }
}

fn numbered(items: &[String]) -> impl Iterator<Item = String> {
    (1..).zip(items).map(|(number, item): (u32, _)| format!("{number}. {item}"))
}

pub fn wrapped(line: &str, width: usize, indent: usize) -> String {
    let indent = " ".repeat(indent);
    let options = textwrap::Options::new(width).subsequent_indent(&indent).break_words(false);
    textwrap::fill(&printable(line), options.word_splitter(textwrap::WordSplitter::NoHyphenation))
        + "\n"
}

fn as_markdown(block: &Block) -> String {
    let text = match block {
        Block::Title(title) => code(&table::shortened(title, 2 * MARKDOWN_NAME_WIDTH)) + "\n",
        Block::Tables(tables) => {
            Vec::from_iter(tables.iter().map(|rows| markdown_table(rows, filter::shortened_apart)))
                .join("\n")
        }
        Block::SourceTable(rows) => markdown_table(rows, table::cut_each),
        Block::Lines(lines) => lines.iter().map(|line| format!("- {}\n", escaped(line))).collect(),
        Block::Numbered(items) => numbered(items).map(|item| escaped(&item) + "\n").collect(),
        Block::Paragraph(line) => escaped(line) + "\n",
        Block::Verdict(line) => format!("**{}**\n", escaped(line)),
    };
    text + "\n"
}

const MARKDOWN_NAME_WIDTH: usize = 80;

fn markdown_table(rows: &TextTable, shorten: table::Shorten) -> String {
    let names: Vec<_> = rows.iter().map(|row| row[0].trim_start_matches(' ')).collect();
    let names = shorten(&names, MARKDOWN_NAME_WIDTH);
    let mut lines = rows.iter().zip(names).enumerate().map(|(number, (row, name))| {
        let indent = row[0].bytes().take_while(|&byte| byte == b' ').count().saturating_sub(2);
        let is_words = number == 0 || row.len() == 1;
        let name = "&nbsp;".repeat(indent) + &if is_words { escaped(&name) } else { code(&name) };
        let figures = (1..rows[0].len())
            .map(|column| row.get(column).map_or_else(String::new, |cell| escaped(cell)));
        format!("| {name} |{}\n", figures.map(|cell| format!(" {cell} |")).collect::<String>())
    });
    let rule = format!("| --- |{}\n", " ---: |".repeat(rows[0].len() - 1));
    lines.next().into_iter().chain([rule]).chain(lines).collect()
}

/// Puts a name from the program in a code span, where it cannot become a link, an image, a mention or markup.
fn code(name: &str) -> String {
    let name = printable(name).replace('`', "'").replace('|', "¦");
    if name.is_empty() { name } else { format!("`{name}`") }
}

fn escaped(text: &str) -> String {
    let mut shown = String::new();
    for c in printable(text).chars() {
        match c {
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '$' | '#' => {
                shown.extend(['\\', c])
            }
            '@' => shown += "@\u{200b}",
            _ => shown.push(c),
        }
    }
    shown
}
