//! `gputrace top` on a terminal.

use std::time::Instant;

use analysis::words::{grouped, printable};
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Style, Stylize};
use ratatui::text::Text;
use ratatui::widgets::{Block, Borders, LineGauge, Paragraph, Table};
use ratatui::{DefaultTerminal, Frame};

use super::figures::{Figures, Row};
use crate::failure::{Failure, Result};

/// The terminal is put back as it was when this is dropped.
pub struct Screen(DefaultTerminal);

impl Screen {
    pub fn open() -> Result<Self> {
        ratatui::try_init().map(Self).map_err(failed)
    }

    /// Returns false if the user has asked to end.
    pub fn show_until(&mut self, title: &str, figures: &Figures, until: Instant) -> Result<bool> {
        loop {
            self.0.draw(|frame| draw(frame, title, figures)).map_err(failed)?;
            if !event::poll(until.saturating_duration_since(Instant::now())).map_err(failed)? {
                return Ok(true);
            }
            // Any other event, such as a new size of the terminal, only has the screen drawn again.
            if let Event::Key(KeyEvent { code, modifiers, .. }) = event::read().map_err(failed)?
                && (matches!(code, KeyCode::Char('q') | KeyCode::Esc)
                    || (code, modifiers) == (KeyCode::Char('c'), KeyModifiers::CONTROL))
            {
                return Ok(false);
            }
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        ratatui::restore();
    }
}

fn failed(error: std::io::Error) -> Failure {
    Failure::tool(format!(
        "cannot use the terminal: {error}. `gputrace top | cat` prints plain lines"
    ))
}

fn draw(frame: &mut Frame, title: &str, figures: &Figures) {
    let heights = [
        Constraint::Length(3),
        Constraint::Length(figures.gpus.len() as u16 + 1),
        Constraint::Fill(1),
        Constraint::Fill(u16::from(!figures.lines.is_empty())),
    ];
    let [heading, gpus, kernels, lines] = Layout::vertical(heights).areas(frame.area());
    let title = format!("gputrace top (q ends it): {}", printable(title)).dim();
    frame.render_widget(
        Paragraph::new(vec![title.into(), figures.headline.as_str().bold().into()]),
        heading,
    );
    for ((name, busy), area) in figures.gpus.iter().zip(gpus.rows()) {
        let label = format!("{name} {:5.1}% busy", 100.0 * busy);
        let gauge = LineGauge::default()
            .ratio(*busy)
            .label(label)
            .filled_symbol("█")
            .filled_style(Style::new().green());
        frame.render_widget(gauge, area);
    }
    for (heading, rows, area) in
        [("KERNEL", &figures.kernels, kernels), ("SOURCE LINE", &figures.lines, lines)]
    {
        if !rows.is_empty() {
            frame.render_widget(table(heading, rows), area);
        }
    }
}

fn table<'a>(heading: &'a str, rows: &'a [Row]) -> Table<'a> {
    let cells = |share: String, rate: String, name: &'a str| {
        ratatui::widgets::Row::new([
            Text::from(share).right_aligned(),
            Text::from(rate).right_aligned(),
            Text::from(name),
        ])
    };
    let body = rows.iter().map(|row| {
        cells(
            format!("{:.1}%", 100.0 * row.share),
            grouped(row.launches_per_second.round() as u64),
            &row.name,
        )
    });
    Table::new(body, [Constraint::Length(8), Constraint::Length(10), Constraint::Fill(1)])
        .header(cells("GPU time".into(), "Launches/s".into(), heading).bold())
        .column_spacing(2)
        .block(Block::new().borders(Borders::TOP))
}
