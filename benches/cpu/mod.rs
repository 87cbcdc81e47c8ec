//! Server CPU per operation, and the tables that show it.

mod chart;
mod load;
mod measure;

use std::fs;

use self::measure::{Bench, Cost, Costs, Mode, PIPELINED};
use crate::Options;
use crate::jobs::{self, Goal, Job, Role};
use crate::table::Table;

const MODES: [Mode; 6] = [
    PIPELINED,
    Mode { name: "RESP3", resp3: true, ..PIPELINED },
    Mode { name: "AOF and replica", aof: true, replica: true, ..PIPELINED },
    Mode { name: "cluster", cluster: true, ..PIPELINED },
    Mode { name: "10x sizes", scale: 10, ..PIPELINED },
    Mode { name: "unpipelined", batch: 1, operations: 100, ..PIPELINED },
];

fn chosen(options: &Options, scale: usize) -> impl Iterator<Item = Job> {
    jobs::all(scale).into_iter().filter(|job| options.picks(&job.name))
}

fn micros(cost: &Cost) -> String {
    let micros = cost.micros();
    format!("{micros:.*}", [100.0, 10.0].iter().filter(|&&bound| micros < bound).count())
}

fn ratio(costs: &Costs, role: Role) -> String {
    costs.against(role).map_or("-".into(), |ratio| format!("{ratio:.2}"))
}

/// Adds a row for each contender that the module was timed beside.
fn compare(table: &mut Table, case: &str, costs: &Costs) {
    let mut lead = format!("{case} | {}", micros(costs.module()));
    if costs.0.len() == 1 {
        table.row(format!("{lead} | | | |"));
    }
    for other in &costs.0[1..] {
        let ratio = costs.module().times(other);
        let shown =
            if other.role == Role::Rival { format!("{:.2}x less", 1.0 / ratio) } else { format!("{ratio:.2}x") };
        let verdict = |is_met| if is_met { "met" } else { "**missed**" };
        let goal = other.goal.map_or(String::new(), |goal| match goal {
            Goal::AtMost(goal) => format!("{goal}x at most: {}", verdict(ratio <= goal)),
            Goal::TimesLess(goal) => format!("{goal}x less: {}", verdict(1.0 / ratio >= goal)),
        });
        let lead = std::mem::replace(&mut lead, "|".into());
        table.row(format!("{lead} | {} | {} | {shown} | {goal}", other.name, micros(other)));
    }
}

/// Every contender with its goal, and then a row for each job, for the docs.
pub fn headline(options: &Options) -> Vec<Table> {
    const ROUNDS: usize = 21;
    let (mut plain, mut logged) = (Bench::new(PIPELINED), Bench::new(Mode { aof: true, ..PIPELINED }));
    let mut goals = Table::unpublished("goals", "Job | Module, µs | Beside | µs | Module's cost | Goal");
    let mut summary = Table::new(
        "cpu",
        "Job | µs | × native | × rival | × module floor | µs, a fifth new | µs, AOF | × module floor, AOF",
    );
    let mut results = Vec::new();
    for job in chosen(options, 1) {
        let mut time_on = |bench: &mut Bench, setting: &str| {
            let mut lanes = bench.prepare(&job);
            let warm = bench.time(&job, &mut lanes, ROUNDS);
            compare(&mut goals, &format!("{}{setting}", job.name), &warm);
            lanes.iter_mut().for_each(|lane| lane.creates = true);
            let mixed = job.creates.then(|| bench.time(&job, &mut lanes, ROUNDS));
            mixed.iter().for_each(|mixed| compare(&mut goals, &format!("{}, a fifth new{setting}", job.name), mixed));
            (warm, mixed)
        };
        let (warm, mixed) = time_on(&mut plain, "");
        let is_logged = (job.creates || warm.cheapest(Role::Bare).is_some()) && !job.has_a_million();
        let with_aof = is_logged.then(|| time_on(&mut logged, ", AOF")).map(|(warm, mixed)| mixed.unwrap_or(warm));
        let cells = [
            micros(warm.module()),
            warm.against(Role::Plainer).map_or_else(|| ratio(&warm, Role::Floor), |ratio| format!("{ratio:.2}†")),
            ratio(&warm, Role::Rival),
            ratio(&warm, Role::Bare),
            mixed.map_or("-".into(), |costs| micros(costs.module())),
            with_aof
                .map_or("- | -".into(), |costs| format!("{} | {}", micros(costs.module()), ratio(&costs, Role::Bare))),
        ];
        summary.row(format!("{} | {}", job.name, cells.join(" | ")));
        results.push((job.name, warm));
    }
    if options.publish {
        fs::write(kit::project_root().join("docs/cpu.svg"), chart::draw(&results)).unwrap();
    }
    vec![goals, summary]
}

/// In each other mode, the job that does worst against native commands, and the one against its rival.
pub fn worst(options: &Options) -> Vec<Table> {
    const ROLES: [Role; 2] = [Role::Floor, Role::Rival];
    let mut table = Table::new("worst", "Mode | Worst job | × native | Worst job | × rival");
    for &mode in &MODES[1..] {
        let mut bench = Bench::new(Mode { operations: mode.operations / 2, ..mode });
        let mut worst = ROLES.map(|_| (String::new(), 0.0));
        for job in chosen(options, mode.scale).filter(|job| !job.has_a_million()) {
            let mut lanes = bench.prepare(&job);
            let mut time = |rounds| {
                let costs = bench.time(&job, &mut lanes, rounds);
                ROLES.map(|role| costs.against(role).unwrap_or_default())
            };
            // A glance rules most jobs out. The rest are timed properly, so that noise doesn't pick the worst.
            if time(3).iter().zip(&worst).any(|(ratio, (_, highest))| ratio > highest) {
                let worse = time(11).into_iter().zip(&mut worst).filter(|(ratio, (_, highest))| ratio > highest);
                worse.for_each(|(ratio, worst)| *worst = (job.name.clone(), ratio));
            }
        }
        table.row(format!("{} | {}", mode.name, worst.map(|(job, ratio)| format!("{job} | {ratio:.2}")).join(" | ")));
    }
    vec![table]
}

/// A cell is the module's cost, then that as a multiple of the cheapest floor and of the cheapest rival.
pub fn modes(options: &Options) -> Vec<Table> {
    let mut rows: Vec<_> = chosen(options, 1).map(|job| job.name).collect();
    for mode in MODES {
        let mut bench = Bench::new(mode);
        for (row, job) in rows.iter_mut().zip(chosen(options, mode.scale)) {
            let mut lanes = bench.prepare(&job);
            let costs = bench.time(&job, &mut lanes, 11);
            *row += &format!(
                " | {} ({}, {})",
                micros(costs.module()),
                ratio(&costs, Role::Floor),
                ratio(&costs, Role::Rival)
            );
        }
        eprintln!("{}: done", mode.name);
    }
    let name = format!("modes on {}", std::env::var("REDIS_SERVER").unwrap_or("redis-server".into()));
    let mut table = Table::unpublished(&name, &format!("Job | {}", MODES.map(|mode| mode.name).join(" | ")));
    rows.into_iter().for_each(|row| table.row(row));
    vec![table]
}
