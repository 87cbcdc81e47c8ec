//! Whole jobs through real libraries. Each client package has its own benchmark, which prints a table.

use std::process::{Command, Stdio};

use kit::project_root;

use crate::Options;
use crate::table::Table;

const HEADER: &str = "Job | Measure | Beside | Theirs | Ours | Gain";

pub fn run(options: &Options) -> Vec<Table> {
    let mut table = Table::new("whole jobs", HEADER);
    for package in ["clients/node", "clients/python"].into_iter().filter(|package| options.picks(package)) {
        // They start their own servers, so they get both cores back.
        let mut make = Command::new("taskset");
        make.args(["--cpu-list", "0,1", "make", "--silent", "--no-print-directory", "-C", package, "bench"]);
        let output = make.current_dir(project_root()).stderr(Stdio::inherit()).output().unwrap();
        assert!(output.status.success(), "the benchmark of {package} failed");
        let printed = String::from_utf8(output.stdout).unwrap();
        let mut rows = printed.lines().filter(|line| line.starts_with('|')).map(|line| line.trim_matches(['|', ' ']));
        assert_eq!(rows.next(), Some(HEADER));
        rows.skip(1).for_each(|row| table.row(row.into()));
    }
    vec![table]
}
