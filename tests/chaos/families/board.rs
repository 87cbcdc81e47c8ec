//! A board with no cap keeps every member that scored.

use kit::{now_ms, poll, until_past};

use super::Family;
use crate::delivery::{Delivery, lost};
use crate::history::History;
use crate::worker::Worker;

pub const FAMILY: Family = Family { workers: &[add], drain, check };

#[derive(Debug, PartialEq, Eq, Hash)]
struct Player(String);

fn add(worker: &mut Worker) {
    until_past(now_ms() + 10);
    let (tag, member) = (worker.next_tag(), worker.unique());
    if worker.call(format!("PATTERN.BOARDADD {tag}scores 1 {member} FIRSTWINS")).is_some() {
        worker.record(Delivery::Sent(Player(member)));
    }
}

fn drain(worker: &mut Worker) {
    let members = poll("the board is read", || worker.call(format!("ZRANGE {}scores 0 -1", worker.tag)));
    members.items().iter().for_each(|member| worker.record_deed(Delivery::Handled(Player(member.text()))));
}

fn check(history: &History) {
    history.assert_kept("no lost player", lost::<Player>);
}
