//! The benchmarks. `docs/benchmarks.md` has the method and the figures.
//!
//! Arguments: any of the section names, words that pick jobs by name, and `publish`, which writes
//! the tables and the chart into `docs`. With no section named, all but `modes` run.

mod audit;
mod clients;
mod cpu;
mod crowds;
mod full;
mod jobs;
mod lua;
mod memory;
mod rig;
mod stalls;
mod table;
mod waiting;

use table::Table;

type Section = fn(&Options) -> Vec<Table>;

const SECTIONS: [(&str, Section); 12] = [
    ("cpu", cpu::headline),
    ("worst", cpu::worst),
    ("clients", clients::run),
    ("waiting", waiting::run),
    ("crowds", crowds::run),
    ("stalls", stalls::run),
    ("memory", memory::run),
    ("fits", full::fits),
    ("soak", full::soaks),
    ("hits", full::hits),
    ("audit", audit::run),
    ("modes", cpu::modes),
];

pub struct Options {
    /// Only the jobs whose names contain one of these run; all of them if there are none.
    jobs: Vec<String>,
    publish: bool,
}

impl Options {
    fn picks(&self, name: &str) -> bool {
        self.jobs.is_empty() || self.jobs.iter().any(|word| name.contains(word))
    }
}

fn main() {
    let mut words: Vec<_> = std::env::args().skip(1).collect();
    let mut take = |name: &str| words.extract_if(.., |word| word == name).count() > 0;
    let named: Vec<_> = SECTIONS.into_iter().filter(|(name, _)| take(name)).collect();
    let options = Options { publish: take("publish"), jobs: words };
    assert!(!options.publish || options.jobs.is_empty(), "only whole sections can be published");
    rig::pin_load();
    for (name, section) in if named.is_empty() { &SECTIONS[..SECTIONS.len() - 1] } else { &named } {
        let start = std::time::Instant::now();
        for table in section(&options) {
            println!("\n{}\n\n{table}", table.name);
            if options.publish && table.is_in_docs {
                table.publish();
            }
        }
        eprintln!("{name} took {:.0?}", start.elapsed());
    }
}
