//! `CONSUME`: a reliable consumer, built from the server's own consumer-group commands.
//!
//! Gaps are found from ids, since the group's `entries-read` is unreliable on replicas of Redis 7.

mod pending;

use self::pending::{Overdue, find_overdue};
use super::args::{Args, Span};
use super::topic::{begin_batch, has_lost_entries, write_entry};
use crate::error::{Error, Result};
use crate::host::{Answer, Arg, Ctx, Entry, Lane, OwnedStr, Str, Stream, StreamId, Wait};
use crate::operations::Counter;
use crate::patterns::time::{MAX_INTEGER, Millis, SECOND};

struct Consumer<'a> {
    ctx: &'a Ctx<'a>,
    key: &'a Str,
    group: &'a Str,
    name: &'a Str,
    count: usize,
    at_most: Millis,
    retry_after: Millis,
    /// `TRIES` and `DEAD`.
    dead: Option<(u64, &'a Str)>,
    from_now: bool,
}

pub fn consume(ctx: &Ctx, args: &[Str]) -> Result {
    let consumer = Consumer::parse(ctx, args)?;
    let Consumer { key, group, count, at_most, .. } = consumer;
    let lane = Lane::group(group.bytes());
    let wait = |retry_at| {
        ctx.wait(key, &Wait { lane, at_most, retry_at, token: None, give_up: |reply| begin_batch(reply, false, 0) })
    };

    if let Some((_, dead)) = consumer.dead {
        ctx.require_one_slot(key, std::slice::from_ref(dead))?;
        Stream::read(ctx, dead)?;
    }
    let (exists, first) = Stream::read(ctx, key).map(|mut stream| (stream.exists(), stream.first_id()))?;
    // A waiter doesn't bring back a stream that was deleted under it.
    let is_waiter = ctx.waiting_since().is_some();
    if !exists && !is_waiter {
        ctx.check_room(key, || true)?;
        consumer.create_group()?;
    }
    if !ctx.has_turn(key, lane) || (!exists && is_waiter) {
        return wait(None);
    }
    ctx.admit_waiter(key)?;

    let mut overdue = match find_overdue(&consumer, first) {
        Err(error) if error.code() == "NOGROUP" => consumer.create_group().map(|()| Overdue::default())?,
        found => found?,
    };
    let has_buried = consumer.bury(&mut overdue)?;
    let mut batch = consumer.claim(&mut overdue)?;
    consumer.acknowledge(&overdue.lost)?;
    Counter::MessagesRedelivered.add(batch.len() as u64);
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
    Counter::MessagesDelivered.add(batch.len() as u64);
    begin_batch(ctx.reply(), gap, batch.len());
    for (entry, attempt) in &batch {
        ctx.reply().array(3);
        write_entry(ctx.reply(), entry);
        ctx.reply().number(*attempt);
    }
    Ok(())
}

fn id_of(item: Answer) -> Option<StreamId> {
    StreamId::parse(item.item(0)?.bytes())
}

impl<'a> Consumer<'a> {
    fn parse(ctx: &'a Ctx<'a>, args: &'a [Str]) -> Result<Self> {
        let mut args = Args::new(args);
        let (key, group, name) = (args.string("key")?, args.string("group")?, args.string("consumer")?);
        let mut this =
            Self { ctx, key, group, name, count: 1, at_most: 0, retry_after: 30 * SECOND, dead: None, from_now: false };
        let (mut tries, mut dead) = (None, None);
        while let Some(option) = args.option(&["COUNT", "WAIT", "RETRYAFTER", "TRIES", "DEAD", "FROM"])? {
            match option {
                "COUNT" => this.count = args.count(option)?,
                "WAIT" => this.at_most = args.duration(option, Span::PAUSE)?,
                "RETRYAFTER" => this.retry_after = args.duration(option, Span::LEASE)?,
                "TRIES" => tries = Some(args.positive(option)?),
                "DEAD" => dead = Some(args.string(option)?),
                _ => this.from_now = args.choice(option, &[("START", false), ("NOW", true)])?,
            }
        }
        if tries.is_some() != dead.is_some() {
            return Err(Error::new("ERR TRIES and DEAD must be given together"));
        }
        if dead.is_some_and(|dead| dead.bytes() == key.bytes()) {
            return Err(Error::invalid("DEAD", key.bytes(), "a key other than the topic"));
        }
        this.dead = tries.zip(dead);
        Ok(this)
    }

    fn create_group(&self) -> Result {
        // For a waiter whose stream was replaced, "now" is when it began to wait.
        let since =
            self.ctx.waiting_since().map(|since| StreamId { ms: since.saturating_sub(1), seq: u64::MAX }.text());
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
        let has_room = |dead| !overdue.dead.is_empty() && self.ctx.check_room(dead, || true).is_ok();
        let Some((_, dead)) = self.dead.filter(|&(_, dead)| has_room(dead)) else { return Ok(false) };
        for &id in &overdue.dead {
            let Some(entry) = self.fetch(id, &mut overdue.lost)? else { continue };
            let fields = entry.fields.iter().map(|field| Arg::Str(field));
            self.ctx.write(c"XADD", &[dead.into(), "*".into()].into_iter().chain(fields).collect::<Vec<_>>())?;
            self.acknowledge(&[id])?;
            Counter::MessagesDead.add(1);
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
