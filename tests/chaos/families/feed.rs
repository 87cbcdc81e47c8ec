//! A feed keeps every member that was pushed within its cap.

use kit::{now_ms, poll, until_past};

use super::Family;
use crate::delivery::{Delivery, lost};
use crate::history::History;
use crate::worker::Worker;

pub const FAMILY: Family = Family { workers: &[add], drain, check };

#[derive(Debug, PartialEq, Eq, Hash)]
struct Post(String);

fn add(worker: &mut Worker) {
    until_past(now_ms() + 10);
    let (tag, member) = (worker.next_tag(), worker.unique());
    if worker.call(format!("PATTERN.FEEDPUSH {tag}posts 9999999 {member}")).is_some() {
        worker.record(Delivery::Sent(Post(member)));
    }
}

fn drain(worker: &mut Worker) {
    let members = poll("the feed is read", || worker.call(format!("ZRANGE {}posts 0 -1", worker.tag)));
    members.items().iter().for_each(|member| worker.record_deed(Delivery::Handled(Post(member.text()))));
}

fn check(history: &History) {
    history.assert_kept("no lost post", lost::<Post>);
}
