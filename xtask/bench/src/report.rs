//! Repeating, interleaving, and printing medians, spread and ratios as Markdown.

use std::time::Instant;

use anyhow::Result;

/// One measurement for each repeat.
#[derive(Clone, Debug)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    /// The lowest, the median and the highest.
    pub fn spread(&self) -> [f64; 3] {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        [0, sorted.len() / 2, sorted.len() - 1].map(|index| sorted[index])
    }

    pub fn median(&self) -> f64 {
        self.spread()[1]
    }

    /// From seconds to so much a second.
    pub fn rate(&self, amount: f64) -> Self {
        Self(self.0.iter().map(|seconds| amount / seconds).collect())
    }
}

pub fn time<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let start = Instant::now();
    std::hint::black_box(work()?);
    Ok(start.elapsed().as_secs_f64())
}

/// Runs each contender once in every repeat, starting with another each time, so that all meet the
/// same moods of the machine.
pub fn interleave<const N: usize>(
    repeats: usize,
    mut run: impl FnMut(usize) -> Result<f64>,
) -> Result<[Samples; N]> {
    let mut samples = [(); N].map(|()| Samples(Vec::new()));
    for repeat in 0..repeats {
        for contender in (0..N).map(|index| (index + repeat) % N) {
            samples[contender].0.push(run(contender)?);
        }
    }
    Ok(samples)
}

#[derive(Clone, Copy, Debug)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    None,
}

#[derive(Debug)]
pub struct Row {
    pub work: String,
    pub against: String,
    /// Ours over theirs, repeat by repeat.
    pub ratios: Samples,
    pub target: Target,
    /// Whether the figures are rates, so that more is better.
    pub is_rate: bool,
    pub workload: &'static str,
}

pub struct Report {
    pub rows: Vec<Row>,
    facts: Vec<String>,
}

fn figure(value: f64, unit: &str) -> String {
    match unit {
        "ms" => format!("{:.1} ms", value * 1e3),
        _ => format!("{value:.0} {unit}"),
    }
}

impl Report {
    pub fn new() -> Self {
        println!(
            "\n| Work | Events | journal | Against | Its figure | Ratio (lowest to highest) | Target |"
        );
        println!("|---|---|--:|---|--:|---|---|");
        Self { rows: Vec::new(), facts: Vec::new() }
    }

    /// Prints a row. With the unit `ms` the samples are seconds; one that ends in `/s` is a rate.
    pub fn compare(
        &mut self,
        (work, workload, unit): (&str, &'static str, &str),
        ours: &Samples,
        against: &str,
        theirs: &Samples,
        target: Target,
    ) {
        let ratios =
            Samples(ours.0.iter().zip(&theirs.0).map(|(ours, theirs)| ours / theirs).collect());
        let [low, median, high] = ratios.spread();
        let verdict = |met: bool| if met { "met" } else { "**missed**" };
        let goal = match target {
            Target::AtLeast(goal) => format!("≥ {goal}: {}", verdict(median >= goal)),
            Target::AtMost(goal) => format!("≤ {goal}: {}", verdict(median <= goal)),
            Target::None => String::new(),
        };
        let (ours, theirs) = (figure(ours.median(), unit), figure(theirs.median(), unit));
        println!(
            "| {work} | {workload} | {ours} | {against} | {theirs} | **{median:.2}** ({low:.2} to {high:.2}) | {goal} |"
        );
        self.rows.push(Row {
            work: work.to_owned(),
            against: against.to_owned(),
            ratios,
            target,
            is_rate: unit.ends_with("/s"),
            workload,
        });
    }

    /// Notes a measurement that is not a ratio.
    pub fn fact(&mut self, what: &str, value: String) {
        self.facts.push(format!("| {what} | {value} |"));
    }

    pub fn finish(&self) {
        if !self.facts.is_empty() {
            println!("\n| Measured | Result |\n|---|---|\n{}", self.facts.join("\n"));
        }
    }
}
