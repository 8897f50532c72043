//! Text for people: what may be printed, and how it lines up.

use std::fmt::{self, Display};
use std::io::IsTerminal;

use indicatif::HumanCount;

/// Whether it is a terminal, and NO_COLOR doesn't object.
pub fn takes_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Someone else's text. What is invisible, isn't UTF-8 or would steer a terminal is spelled as redis-cli spells it.
pub fn printable(text: impl AsRef<[u8]>) -> String {
    let mut shown = String::with_capacity(text.as_ref().len());
    for chunk in text.as_ref().utf8_chunks() {
        for letter in chunk.valid().chars() {
            if letter.is_ascii_graphic() || letter.is_alphanumeric() || letter.escape_debug().len() == 1 {
                shown.push(letter);
            } else {
                shown.extend(letter.encode_utf8(&mut [0; 4]).as_bytes().escape_ascii().map(char::from));
            }
        }
        shown.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    shown
}

/// A table's cell: `1,234`, or a dash for none.
pub fn count(count: impl Into<Option<u64>>) -> String {
    count.into().map_or("-".into(), |count| HumanCount(count).to_string())
}

/// Each column is as wide as its widest cell. A row of one cell is a remark, which runs across them.
pub struct Table {
    /// So many columns hold text, and are aligned on the left. The others hold figures.
    text_columns: usize,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(text_columns: usize, headings: &[&str]) -> Self {
        Self { text_columns, rows: vec![headings.iter().map(printable).collect()] }
    }

    pub fn row(&mut self, name: &str, cells: impl IntoIterator<Item = String>) {
        self.rows.push([printable(name)].into_iter().chain(cells.into_iter().map(printable)).collect());
    }
}

impl Display for Table {
    /// Headings with no row under them aren't shown.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cells_in = |column| self.rows.iter().filter(|row| row.len() > 1).filter_map(move |row| row.get(column));
        let width = |column: usize| cells_in(column).map(|cell: &String| cell.chars().count()).max().unwrap_or(0);
        let widths = Vec::from_iter((0..self.rows[0].len()).map(width));
        for row in self.rows.iter().filter(|_| self.rows.len() > 1) {
            let cells = row.iter().enumerate().map(|(column, cell)| {
                let gap = " ".repeat(widths[column].saturating_sub(cell.chars().count()));
                if column < self.text_columns { format!("{cell}{gap}") } else { gap + cell }
            });
            writeln!(f, "{}", Vec::from_iter(cells).join("  ").trim_end())?;
        }
        Ok(())
    }
}
