//! Searches a group's pending list for overdue entries, a bounded amount per call.
//!
//! The list is in order of id, not of delivery, so only a whole lap shows that nothing is overdue.
//! Every call looks at the head. A longer list is walked a page per call, and then left alone until
//! something in it can be due.

use std::collections::BTreeMap;

use super::{Consumer, id_of};
use crate::error::Result;
use crate::host::{self, Answer, Arg, Global, StreamId};
use crate::patterns::untyped::Millis;

/// How many entries a page has beyond the call's `COUNT`.
const LOOKAHEAD: usize = 256;
/// How soon a waiter goes on with a lap.
const PAGE_PAUSE: Millis = 10;
/// How long a lap is trusted, since `XNACK` and `XCLAIM` can make an entry overdue at any time.
const LAP_TRUSTED: Millis = 250;
const MAX_LAPS: usize = 4096;

#[derive(Clone, Copy)]
enum Lap {
    /// The search goes on from `next`.
    Running { next: StreamId, oldest: Millis },
    /// Nothing that is pending was delivered before `oldest`.
    Finished { at: Millis, oldest: Millis },
}

/// By database, key and group. Losing one only restarts a lap, so the table is cleared when full.
type Laps = BTreeMap<(i32, Vec<u8>, Vec<u8>), Lap>;
static LAPS: Global<Laps> = Global::new(BTreeMap::new());

#[derive(Default)]
pub struct Overdue {
    /// With the times that each has been delivered.
    pub retry: Vec<(StreamId, u64)>,
    pub dead: Vec<StreamId>,
    /// Pending, but no longer in the stream.
    pub lost: Vec<StreamId>,
    /// When to search again, if nothing else happens.
    pub next_search: Option<Millis>,
}

struct Search<'a> {
    consumer: &'a Consumer<'a>,
    /// The first id in the stream.
    first: Option<StreamId>,
    now: Millis,
    found: Overdue,
    /// The earliest delivery of an entry that is not overdue.
    oldest: Option<Millis>,
}

pub fn find_overdue(consumer: &Consumer, first: Option<StreamId>) -> Result<Overdue> {
    let mut search =
        Search { consumer, first, now: host::now(consumer.ctx).time().0, found: Overdue::default(), oldest: None };
    let search_again = match search.page(StreamId::default(), consumer.count)? {
        Some(after_head) if search.found.retry.len() < consumer.count => search.lap(after_head)?,
        _ => None,
    };
    let due = search.oldest.map(|oldest| oldest + consumer.retry_after);
    Ok(Overdue { next_search: due.into_iter().chain(search_again).min(), ..search.found })
}

impl Search<'_> {
    /// Takes the lap one page further if that can find anything, and returns when to come back.
    fn lap(&mut self, after_head: StreamId) -> Result<Option<Millis>> {
        let &Consumer { ctx, key, group, count, retry_after, .. } = self.consumer;
        let name = (ctx.db(), key.bytes().to_vec(), group.bytes().to_vec());
        let (from, oldest) = match LAPS.with(ctx, |laps| laps.get(&name).copied()) {
            Some(Lap::Running { next, oldest }) => (next.max(after_head), oldest),
            Some(Lap::Finished { at, oldest }) => match (at + LAP_TRUSTED).min(oldest + retry_after) {
                until if (at..until).contains(&self.now) => return Ok(Some(until)),
                _ => (after_head, self.now),
            },
            None => (after_head, self.now),
        };
        let rest = self.page(from, count + LOOKAHEAD)?;
        let oldest = self.oldest.map_or(oldest, |seen| seen.min(oldest));
        let (lap, again) = match rest {
            Some(next) => (Lap::Running { next, oldest }, self.now + PAGE_PAUSE),
            None => (Lap::Finished { at: self.now, oldest }, oldest + retry_after),
        };
        LAPS.with(ctx, |laps| {
            if laps.len() == MAX_LAPS {
                laps.clear();
            }
            laps.insert(name, lap);
        });
        Ok(Some(again))
    }

    /// Sorts up to `size` pending entries. Returns where to go on, unless the list has ended.
    fn page(&mut self, from: StreamId, size: usize) -> Result<Option<StreamId>> {
        let &Consumer { ctx, key, group, count, retry_after, dead, .. } = self.consumer;
        let page = ctx.call(
            c"XPENDING",
            &[key.into(), group.into(), Arg::Bytes(&from.text()), "+".into(), (size as u64).into()],
        )?;
        let (mut seen, mut next) = (0, None);
        for row in page.get().items() {
            let number = |index| row.item(index).and_then(Answer::number);
            // An entry that was given back with XNACK has an idle time of -1.
            let (id, idle, deliveries) =
                (id_of(row).unwrap_or_default(), number(2).unwrap_or(Millis::MAX), number(3).unwrap_or(0));
            if self.first.is_none_or(|first| id < first) {
                self.found.lost.push(id);
            } else if idle < retry_after {
                self.oldest = Some(self.oldest.unwrap_or(Millis::MAX).min(self.now.saturating_sub(idle)));
            } else if dead.is_some_and(|(tries, _)| deliveries >= tries) {
                self.found.dead.push(id);
            } else if self.found.retry.len() < count {
                self.found.retry.push((id, deliveries));
            } else {
                return Ok(Some(id));
            }
            (seen, next) = (seen + 1, id.next());
        }
        Ok(next.filter(|_| seen == size))
    }
}
