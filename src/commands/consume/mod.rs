//! `CONSUME`: a reliable consumer, built from the server's own consumer-group commands.
//!
//! Gaps are found from ids, since the group's `entries-read` is unreliable on replicas of Redis 7.

use super::args::{Args, Span};
use super::topic::{begin_batch, has_lost_entries, write_entry};
use crate::error::{Error, Result};
use crate::host::{self, Answer, Arg, Ctx, Entry, Global, Lane, Str, Stream, StreamId, Wait};
use crate::operations::Counter;
use crate::patterns::time::{Millis, SECOND};

/// How many pending entries one call looks at beyond its `COUNT`.
const LOOKAHEAD: usize = 256;
/// How soon a waiter goes on with a search of the pending list that was cut short.
const SEARCH_PAUSE: Millis = 10;

type GroupName = (i32, Vec<u8>, Vec<u8>);
/// Where each search that was cut short goes on. Only a hint, so the table is cleared when full.
static BOOKMARKS: Global<std::collections::BTreeMap<GroupName, StreamId>> =
    Global::new(std::collections::BTreeMap::new());
const MAX_BOOKMARKS: usize = 1024;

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

/// What a search of the pending list found.
#[derive(Default)]
struct Overdue {
    /// With the times that each has been delivered.
    retry: Vec<(StreamId, u64)>,
    dead: Vec<StreamId>,
    /// Pending, but no longer in the stream.
    lost: Vec<StreamId>,
    /// How long until another entry is overdue.
    next_in: Option<Millis>,
}

pub fn consume(ctx: &Ctx, args: &[Str]) -> Result {
    let consumer = Consumer::parse(ctx, args)?;
    let Consumer { key, group, count, at_most, .. } = consumer;
    let lane = Lane::group(group.bytes());
    let wait = |retry_at| {
        ctx.wait(key, &Wait { lane, at_most, retry_at, token: None, give_up: |reply| begin_batch(reply, false, 0) })
    };

    let (exists, first) = Stream::read(ctx, key).map(|mut stream| (stream.exists(), stream.first_id()))?;
    if let Some((_, dead)) = consumer.dead {
        Stream::read(ctx, dead)?;
    }
    // A waiter doesn't bring back a stream that was deleted under it.
    if !ctx.has_turn(key, lane) || (!exists && ctx.waiting_since().is_some()) {
        return wait(None);
    }
    if ctx.waiting_since().is_some() {
        ctx.check_writable(key)?;
    }
    ctx.check_room(key, || !exists)?;

    let mut overdue = match consumer.find_overdue(first) {
        Err(error) if error.code() == "NOGROUP" => consumer.create_group().map(|()| Overdue::default())?,
        found => found?,
    };
    consumer.bury(&mut overdue)?;
    let mut batch = consumer.claim(&mut overdue)?;
    consumer.acknowledge(&overdue.lost)?;
    Counter::MessagesRedelivered.add(batch.len() as u64);
    let new = consumer.read_new(count - batch.len())?;
    // A group whose next entry is the stream's first was either at its very edge or beyond it.
    let skipped = new.first().is_some_and(|entry| Some(entry.id) == first) && has_lost_entries(ctx, key)?;
    batch.extend(new.into_iter().map(|entry| (entry, 1)));

    let gap = skipped || !overdue.lost.is_empty();
    if batch.is_empty() && !gap {
        return wait(overdue.next_in.map(|span| host::now_ms() + span));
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

    /// Searches the head of the pending list, and if that settles nothing, one page further on.
    fn find_overdue(&self, first: Option<StreamId>) -> Result<Overdue> {
        let mut overdue = Overdue::default();
        let Some(after_head) = self.search(StreamId::default(), self.count, first, &mut overdue)? else {
            return Ok(overdue);
        };
        if overdue.retry.len() == self.count {
            return Ok(overdue);
        }
        let name = (self.ctx.db(), self.key.bytes().to_vec(), self.group.bytes().to_vec());
        let bookmark = BOOKMARKS.with(|bookmarks| bookmarks.remove(&name)).filter(|&bookmark| bookmark > after_head);
        let rest = self.search(bookmark.unwrap_or(after_head), self.count + LOOKAHEAD, first, &mut overdue)?;
        if rest.is_some() || bookmark.is_some() {
            overdue.next_in = Some(overdue.next_in.unwrap_or(SEARCH_PAUSE).min(SEARCH_PAUSE));
        }
        BOOKMARKS.with(|bookmarks| {
            if bookmarks.len() == MAX_BOOKMARKS {
                bookmarks.clear();
            }
            bookmarks.extend(rest.map(|rest| (name, rest)));
        });
        Ok(overdue)
    }

    /// Sorts up to `size` pending entries into `overdue`. Returns where to go on, unless nothing
    /// further can be overdue.
    fn search(
        &self,
        from: StreamId,
        size: usize,
        first: Option<StreamId>,
        overdue: &mut Overdue,
    ) -> Result<Option<StreamId>> {
        let from = from.text();
        let args = [self.key.into(), self.group.into(), Arg::Bytes(&from), "+".into(), (size as u64).into()];
        let page = self.ctx.call(c"XPENDING", &args)?;
        let (mut seen, mut next) = (0, None);
        for row in page.get().items() {
            let number = |index| row.item(index).and_then(Answer::number).unwrap_or(0);
            let (id, idle, deliveries) = (id_of(row).unwrap_or_default(), number(2), number(3));
            if first.is_none_or(|first| id < first) {
                overdue.lost.push(id);
            } else if idle < self.retry_after {
                overdue.next_in = Some(overdue.next_in.unwrap_or(Millis::MAX).min(self.retry_after - idle));
                // Every later entry was first delivered after this one was.
                if deliveries == 1 {
                    return Ok(None);
                }
            } else if self.dead.is_some_and(|(tries, _)| deliveries >= tries) {
                overdue.dead.push(id);
            } else if overdue.retry.len() < self.count {
                overdue.retry.push((id, deliveries));
            } else {
                return Ok(Some(id));
            }
            (seen, next) = (seen + 1, id.next());
        }
        Ok(next.filter(|_| seen == size))
    }

    /// The entry with this id, or `None` with the id counted as lost.
    fn fetch(&self, id: StreamId, lost: &mut Vec<StreamId>) -> Result<Option<Entry>> {
        let entry = Stream::read(self.ctx, self.key)?.entries(id, 1).pop().filter(|entry| entry.id == id);
        lost.extend(entry.is_none().then_some(id));
        Ok(entry)
    }

    /// Each entry is acknowledged only once it is in the dead stream.
    fn bury(&self, overdue: &mut Overdue) -> Result {
        let Some((_, dead)) = self.dead else { return Ok(()) };
        for &id in &overdue.dead {
            let Some(entry) = self.fetch(id, &mut overdue.lost)? else { continue };
            let fields = entry.fields.iter().map(|field| Arg::Str(field));
            self.ctx.write(c"XADD", &[dead.into(), "*".into()].into_iter().chain(fields).collect::<Vec<_>>())?;
            self.acknowledge(&[id])?;
            Counter::MessagesDead.add(1);
        }
        Ok(())
    }

    /// Takes over the entries to retry, and returns them with their attempt.
    fn claim(&self, overdue: &mut Overdue) -> Result<Vec<(Entry, u64)>> {
        let mut claimed = Vec::new();
        for &(id, deliveries) in &overdue.retry {
            let Some(entry) = self.fetch(id, &mut overdue.lost)? else { continue };
            let (id, attempt) = (id.text(), deliveries.saturating_add(1));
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
            let fields = item.item(1)?.items().map(|field| host::OwnedStr::new(field.bytes())).collect();
            Some(Entry { id: id_of(item)?, fields })
        };
        Ok(entries.filter_map(entry).collect())
    }
}
