//! The README's chart.

use super::measure::Costs;
use crate::jobs::Role;

const JOBS: [&str; 7] = [
    "sliding window",
    "GCRA",
    "lock and release",
    "cache hit",
    "begin and commit",
    "push to a full feed",
    "push, pop and ack",
];
const BARS: [(Role, &str); 3] = [(Role::Module, "#d1392b"), (Role::Floor, "#9aa3ad"), (Role::Rival, "#3d5a80")];

/// For each headline job: the module, its cheapest floor and its cheapest rival.
pub fn draw(results: &[(String, Costs)]) -> String {
    let cheapest = |costs: &Costs, role| costs.cheapest(role).map(|cost| (cost.micros(), cost.name));
    let shown: Vec<_> = results.iter().filter(|(name, _)| JOBS.contains(&&name[..])).collect();
    let longest =
        shown.iter().filter_map(|(_, costs)| cheapest(costs, Role::Rival)).map(|(cpu, _)| cpu).fold(0.0, f64::max);
    let mut body = String::from(
        r#"<text x="12" y="22" font-weight="bold">Server CPU per operation, in microseconds (less is better)</text>"#,
    );
    for (row, (name, costs)) in shown.iter().enumerate() {
        let top = 40 + 58 * row;
        body += &format!("\n<text x=\"142\" y=\"{}\" text-anchor=\"end\">{name}</text>", top + 27);
        for (bar, (role, colour)) in BARS.into_iter().enumerate() {
            let Some((cpu, label)) = cheapest(costs, role) else { continue };
            let (y, width) = (top + 16 * bar, 440.0 * cpu / longest);
            body += &format!("\n<rect x=\"150\" y=\"{y}\" width=\"{width:.0}\" height=\"14\" fill=\"{colour}\"/>");
            body += &format!("<text x=\"{:.0}\" y=\"{}\">{cpu:.1} {label}</text>", 156.0 + width, y + 11);
        }
    }
    let size = format!(r#"width="700" height="{}""#, 44 + 58 * shown.len());
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" {size} font-family=\"sans-serif\" font-size=\"12\">\n<rect {size} fill=\"white\"/>\n{body}\n</svg>\n"
    )
}
