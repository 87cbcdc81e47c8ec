//! `CONSUME`: a reliable consumer, built from the server's own consumer-group commands.
//!
//! Gaps are found from ids, since the group's `entries-read` is unreliable on replicas of Redis 7.

mod pending;

use self::pending::{Overdue, find_overdue};
use super::topic::{TOPICS, begin_batch, has_lost_entries, write_entry};
use crate::counter::counters;
use crate::error::{Error, Result};
use crate::executor::{Blocked, Call, Outcome, Request, command};
use crate::grammar::{Count, INSERTS, KeyName, LeaseTime, Member, Pause, Positive, READS_AND_UPDATES, choice};
use crate::host::{Answer, Arg, Ctx, Entry, OwnedStr, Str, Stream, StreamId};
use crate::patterns::time::{MAX_INTEGER, SECOND, Stamp, Time};
use crate::patterns::untyped::Millis;
use crate::upkeep::lines::Line;

counters! {
    DELIVERED "messages_delivered"
    REDELIVERED "messages_redelivered"
    DEAD "messages_dead"
}

choice! { FromNow: bool { START => false, NOW => true } }

command! {
    /// Delivers overdue and new messages to a member of a consumer group.
    CONSUME since "0.1.0", "write blocking @stream", "O(M log N) for N entries, of which M are returned";
    struct Consume {
        key: KeyName<READS_AND_UPDATES>,
        group: Member,
        consumer: Member,
        [COUNT count: Count]
        [WAIT wait as duration: Pause]
        [RETRYAFTER retry_after as duration: LeaseTime]
        [TRIES tries: Positive, DEAD dead as key: KeyName<INSERTS>]
        [FROM from_now as from: FromNow]
    }
}

struct Consumer<'a> {
    ctx: &'a Ctx<'a>,
    key: &'a Str,
    group: &'a Str,
    name: &'a Str,
    count: usize,
    since: Option<Stamp>,
    retry_after: Millis,
    /// `TRIES` and `DEAD`.
    dead: Option<(u64, &'a Str)>,
    from_now: bool,
}

impl Request for Consume<'_> {
    fn arrive(&self, _: &Call) -> Result {
        if self.dead.is_some_and(|dead| dead.bytes() == self.key.bytes()) {
            return Err(Error::invalid("DEAD", self.key.bytes(), "a key other than the topic"));
        }
        Ok(())
    }

    fn give_up(&self, call: &Call) -> Result {
        begin_batch(call.reply(), false, 0);
        Ok(())
    }

    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        let (&Self { key, group, consumer: name, .. }, ctx) = (self, call.ctx);
        let (count, retry_after) = (self.count.unwrap_or(1) as usize, self.retry_after.unwrap_or(SECOND * 30).0);
        let (dead, from_now, since) = (self.tries.zip(self.dead), self.from_now == Some(true), call.waiting_since());
        let consumer = Consumer { ctx, key, group, name, count, since, retry_after, dead, from_now };
        let line = Line::of_group(key, group.bytes());
        let wait = |retry_at: Option<Millis>| Ok(Outcome::Blocked(Blocked::on([line], self.wait, retry_at.map(Time))));

        if let Some((_, dead)) = consumer.dead {
            ctx.require_one_slot(key, std::slice::from_ref(dead))?;
            Stream::read(ctx, dead)?;
        }
        let (exists, first) = Stream::read(ctx, key).map(|mut stream| (stream.exists(), stream.first_id()))?;
        // A waiter doesn't bring back a stream that was deleted under it.
        let is_waiter = since.is_some();
        if !exists && !is_waiter {
            TOPICS.admit(ctx, key, 500)?;
            consumer.create_group()?;
        }
        if !call.has_turn(line) || (!exists && is_waiter) {
            return wait(None);
        }
        call.may_write(key)?;

        let mut overdue = match find_overdue(&consumer, first) {
            Err(error) if error.code() == "NOGROUP" => consumer.create_group().map(|()| Overdue::default())?,
            found => found?,
        };
        let has_buried = consumer.bury(&mut overdue)?;
        let mut batch = consumer.claim(&mut overdue)?;
        consumer.acknowledge(&overdue.lost)?;
        REDELIVERED.add(batch.len() as u64);
        let new = consumer.read_new(count - batch.len())?;
        // A group whose next entry is the stream's first was either at its very edge or beyond it.
        let skipped = new.first().is_some_and(|entry| Some(entry.id) == first) && has_lost_entries(ctx, key)?;
        batch.extend(new.into_iter().map(|entry| (entry, 1)));

        let gap = skipped || !overdue.lost.is_empty();
        let has_news = gap || !batch.is_empty();
        if has_news || has_buried {
            ctx.notify_stream(key, c"pattern.consume");
        }
        if !has_news {
            return wait(overdue.next_search);
        }
        DELIVERED.add(batch.len() as u64);
        begin_batch(ctx.reply(), gap, batch.len());
        for (entry, attempt) in &batch {
            ctx.reply().array(3);
            write_entry(ctx.reply(), entry);
            ctx.reply().number(*attempt);
        }
        Ok(Outcome::Answered)
    }
}

fn id_of(item: Answer) -> Option<StreamId> {
    StreamId::parse(item.item(0)?.bytes())
}

impl<'a> Consumer<'a> {
    fn create_group(&self) -> Result {
        // For a waiter whose stream was replaced, "now" is when it began to wait.
        let since = self.since.map(|since| StreamId { ms: since.time().0.saturating_sub(1), seq: u64::MAX }.text());
        let start = match &since {
            _ if !self.from_now => "0".into(),
            Some(since) => Arg::Bytes(since),
            None => "$".into(),
        };
        self.ctx
            .write(c"XGROUP", &["CREATE".into(), self.key.into(), self.group.into(), start, "MKSTREAM".into()])
            .map(drop)
    }

    /// The entry with this id, or `None` with the id counted as lost.
    fn fetch(&self, id: StreamId, lost: &mut Vec<StreamId>) -> Result<Option<Entry>> {
        let entry = Stream::read(self.ctx, self.key)?.entries(id, 1).pop().filter(|entry| entry.id == id);
        lost.extend(entry.is_none().then_some(id));
        Ok(entry)
    }

    /// Each entry is acknowledged only once it is in the dead stream. Out of memory, it stays pending.
    /// False if there was nothing to move, or no room.
    fn bury(&self, overdue: &mut Overdue) -> Result<bool> {
        let has_room = |dead| !overdue.dead.is_empty() && TOPICS.admit(self.ctx, dead, 100).is_ok();
        let Some((_, dead)) = self.dead.filter(|&(_, dead)| has_room(dead)) else { return Ok(false) };
        for &id in &overdue.dead {
            let Some(entry) = self.fetch(id, &mut overdue.lost)? else { continue };
            let fields = entry.fields.iter().map(|field| Arg::Str(field));
            self.ctx.write(c"XADD", &[dead.into(), "*".into()].into_iter().chain(fields).collect::<Vec<_>>())?;
            self.acknowledge(&[id])?;
            DEAD.add(1);
        }
        Ok(true)
    }

    /// Takes over the entries to retry, and returns them with their attempt.
    fn claim(&self, overdue: &mut Overdue) -> Result<Vec<(Entry, u64)>> {
        let mut claimed = Vec::new();
        for &(id, deliveries) in &overdue.retry {
            let Some(entry) = self.fetch(id, &mut overdue.lost)? else { continue };
            let (id, attempt) = (id.text(), deliveries.saturating_add(1).min(MAX_INTEGER));
            let args = [self.key.into(), self.group.into(), self.name.into(), "0".into(), Arg::Bytes(&id)];
            self.ctx
                .write(c"XCLAIM", &[&args[..], &["RETRYCOUNT".into(), attempt.into(), "JUSTID".into()]].concat())?;
            claimed.push((entry, attempt));
        }
        Ok(claimed)
    }

    fn acknowledge(&self, ids: &[StreamId]) -> Result {
        if ids.is_empty() {
            return Ok(());
        }
        let ids: Vec<_> = ids.iter().map(|id| id.text()).collect();
        let args = [self.key.into(), self.group.into()].into_iter().chain(ids.iter().map(|id| Arg::Bytes(id)));
        self.ctx.write(c"XACK", &args.collect::<Vec<_>>()).map(drop)
    }

    fn read_new(&self, count: usize) -> Result<Vec<Entry>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        let (group, name, count) = (self.group.into(), self.name.into(), (count as u64).into());
        let args = ["GROUP".into(), group, name, "COUNT".into(), count, "STREAMS".into(), self.key.into(), ">".into()];
        let answer = self.ctx.write(c"XREADGROUP", &args)?;
        let entries = answer.get().item(0).and_then(|stream| stream.item(1)).into_iter().flat_map(Answer::items);
        let entry = |item: Answer| {
            let fields = item.item(1)?.items().map(|field| OwnedStr::new(field.bytes())).collect();
            Some(Entry { id: id_of(item)?, fields })
        };
        Ok(entries.filter_map(entry).collect())
    }
}
