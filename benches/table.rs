//! Results as Markdown.

use std::fmt::{self, Display};
use std::fs;

pub struct Table {
    pub name: String,
    pub is_in_docs: bool,
    rows: Vec<String>,
}

impl Table {
    /// `header` and each row are cells joined by ` | `.
    pub fn new(name: &str, header: &str) -> Self {
        Self {
            name: name.into(),
            is_in_docs: true,
            rows: vec![header.into(), vec!["---"; header.split(" | ").count()].join(" | ")],
        }
    }

    /// A table that is only printed.
    pub fn unpublished(name: &str, header: &str) -> Self {
        Self { is_in_docs: false, ..Self::new(name, header) }
    }

    pub fn row(&mut self, row: String) {
        eprintln!("{row}");
        self.rows.push(row);
    }

    /// Replaces the table that follows `<!-- name -->` in the docs.
    pub fn publish(&self) {
        let path = kit::project_root().join("docs/benchmarks.md");
        let (page, marker) = (fs::read_to_string(&path).unwrap(), format!("<!-- {} -->\n", self.name));
        let (before, after) = page.split_once(&marker).unwrap_or_else(|| panic!("the docs have no {marker}"));
        let rest: String = after.split_inclusive('\n').skip_while(|line| line.starts_with('|')).collect();
        let compact = self.to_string().replace("| ", "|").replace(" |", "|");
        fs::write(path, format!("{before}{marker}{compact}{rest}")).unwrap();
    }
}

impl Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.rows.iter().try_for_each(|row| writeln!(out, "| {row} |"))
    }
}

/// The value that a share `rank` of the samples is at or below.
pub fn percentile(samples: &[f64], rank: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() as f64 * rank).ceil() as usize).max(1) - 1]
}

pub fn median(samples: &[f64]) -> f64 {
    percentile(samples, 0.5)
}
