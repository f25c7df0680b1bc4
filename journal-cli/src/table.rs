//! Columns that line up.

use unicode_width::UnicodeWidthStr;

/// What stands between two columns.
pub const GAP: &str = "  ";

/// The side of its column that a cell keeps to.
#[derive(Clone, Copy, Debug)]
pub enum Align {
    Left,
    Right,
}

/// Pads every cell with spaces to the width of its column.
pub fn align<const N: usize>(rows: &mut [[String; N]], sides: [Align; N]) {
    for (column, side) in sides.into_iter().enumerate() {
        let width = rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
        for cell in rows.iter_mut().map(|row| &mut row[column]) {
            let spaces = " ".repeat(width - cell.width());
            match side {
                Align::Left => cell.push_str(&spaces),
                Align::Right => cell.insert_str(0, &spaces),
            }
        }
    }
}
