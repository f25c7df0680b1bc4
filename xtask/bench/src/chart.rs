//! The rates as bars on a logarithmic axis: to the right of 1× we lead, to the left we trail.

use crate::report::{Row, Target};

const WIDTH: f64 = 860.0;
const TOP: f64 = 64.0;
const ROW: f64 = 34.0;
/// Where 1× lies, and how far a doubling goes.
const PAR: f64 = 555.0;
const DOUBLING: f64 = 68.0;
const COLORS: [&str; 2] = ["#2a6fb0", "#e08a1e"];

fn x(ratio: f64) -> f64 {
    PAR + ratio.clamp(0.125, 16.0).log2() * DOUBLING
}

fn text(x: f64, y: f64, anchor: &str, text: &str) -> String {
    format!("<text x='{x:.0}' y='{y:.0}' text-anchor='{anchor}'>{}</text>\n", text.replace('`', ""))
}

fn line([x1, y1, x2, y2]: [f64; 4], color: &str, width: f64) -> String {
    format!(
        "<line x1='{x1:.1}' y1='{y1:.1}' x2='{x2:.1}' y2='{y2:.1}' stroke='{color}' stroke-width='{width}'/>\n"
    )
}

/// Each piece of work has a bar for each of the `workloads`.
pub fn draw(rows: &[Row], workloads: [&str; 2]) -> String {
    let rows: Vec<&Row> = rows.iter().filter(|row| row.is_rate).collect();
    let groups: Vec<&Row> =
        rows.iter().copied().filter(|row| row.workload == workloads[0]).collect();
    let bottom = TOP + groups.len() as f64 * ROW;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{}' font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\n",
        bottom + 30.0
    );
    svg += &text(
        12.0,
        22.0,
        "start",
        "How many times as fast journal is: the median, its range (grey) and the target (black)",
    );
    for (index, (workload, color)) in workloads.into_iter().zip(COLORS).enumerate() {
        let left = 12.0 + index as f64 * 120.0;
        svg += &(line([left, 40.0, left + 14.0, 40.0], color, 10.0)
            + &text(left + 20.0, 44.0, "start", &format!("{workload} events")));
    }
    for ratio in [0.25, 0.5, 1.0, 2.0, 4.0, 8.0] {
        svg += &line(
            [x(ratio), TOP - 4.0, x(ratio), bottom],
            if ratio == 1.0 { "#555" } else { "#ddd" },
            1.0,
        );
        svg += &text(x(ratio), bottom + 16.0, "middle", &format!("{ratio}×"));
    }
    for (index, group) in groups.iter().enumerate() {
        let top = TOP + index as f64 * ROW;
        svg +=
            &text(12.0, top + 18.0, "start", &format!("{}, against {}", group.work, group.against));
        let members =
            rows.iter().filter(|row| (&row.work, &row.against) == (&group.work, &group.against));
        for ((row, color), y) in members.zip(COLORS).zip([top + 8.0, top + 21.0]) {
            let [low, median, high] = row.ratios.spread();
            svg += &(line([PAR, y, x(median), y], color, 11.0)
                + &line([x(low), y, x(high), y], "#888", 1.5));
            svg += &text(WIDTH - 12.0, y + 4.0, "end", &format!("{median:.2}×"));
        }
        if let Target::AtLeast(target) = group.target {
            svg += &line([x(target), top, x(target), top + 29.0], "black", 2.0);
        }
    }
    svg + "</svg>\n"
}
