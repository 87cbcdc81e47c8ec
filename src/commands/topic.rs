//! `PUBLISH` and `REPLAY`.

use crate::counter::counters;
use crate::error::{Error, Quoted, Result};
use crate::executor::{Call, Outcome, Request, command};
use crate::grammar::{Count, KeyName, Member, Positive, READS, UPDATES, value};
use crate::host::{Answer, Arg, Ctx, Entry, OwnedStr, Reply, Str, Stream, StreamId};
use crate::upkeep::room::Tab;

counters! {
    PUBLISHED "messages_published"
    GAPS "topic_gaps"
}

pub static TOPICS: Tab = Tab::new("topic");

command! {
    /// Appends a message to a capped topic, and can send it to live subscribers.
    PUBLISH since "0.1.0", "write fast @stream", "O(1), plus the entries dropped and the subscribers";
    struct Publish {
        key: KeyName<UPDATES>,
        cap: Positive,
        message: Member,
        [CHANNEL channel: Member]
    }
}

impl Request for Publish<'_> {
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        self.run(call).map(|()| Outcome::Answered)
    }
}

impl Publish<'_> {
    fn run(&self, call: &Call) -> Result {
        let (&Self { key, cap, message, channel }, ctx) = (self, call.ctx);
        TOPICS.admit(ctx, key, message.bytes().len() + 20)?;
        if let Some(channel) = channel.filter(|channel| !ctx.may_publish(channel)) {
            return Err(Error::new(format_args!(
                "NOPERM this user has no permission for the channel {}",
                Quoted(channel.bytes())
            )));
        }

        let id = Stream::write(ctx, key)?.append(cap, &OwnedStr::new(b"message"), message)?;
        if let Some(channel) = channel {
            ctx.write(c"PUBLISH", &[channel.into(), Arg::Bytes(&[&id[..], b" ", message.bytes()].concat())])?;
        }
        PUBLISHED.add(1);
        ctx.reply().bytes(&id);
        Ok(())
    }
}

value! {
    LastId: StreamId, String, |args, name| args.parsed(name, "a stream id, or 0 for the start", StreamId::parse)
}

command! {
    /// Returns the messages after an id, and whether any may have been lost.
    REPLAY since "0.1.0", "readonly @stream", "O(log N + M) for N entries, of which M are returned";
    struct Replay {
        key: KeyName<READS>,
        last as lastid: LastId,
        [COUNT count: Count]
    }
}

impl Request for Replay<'_> {
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        self.run(call).map(|()| Outcome::Answered)
    }
}

impl Replay<'_> {
    fn run(&self, call: &Call) -> Result {
        let (ctx, key, last, count) = (call.ctx, self.key, self.last, self.count.unwrap_or(100) as usize);
        let mut stream = Stream::read(ctx, key)?;
        let entries = last.next().map(|from| stream.entries(from, count)).unwrap_or_default();
        let (exists, first) = (stream.exists(), stream.first_id());
        drop(stream);
        // A reader got `last` from this stream, so if the stream no longer reaches back to it, more may be gone.
        let gap = match first {
            Some(first) if first <= last => false,
            _ if last != StreamId::default() => true,
            _ => exists && has_lost_entries(ctx, key)?,
        };

        begin_batch(ctx.reply(), gap, entries.len());
        for entry in &entries {
            ctx.reply().array(2);
            write_entry(ctx.reply(), entry);
        }
        Ok(())
    }
}

/// Whether any entry was ever removed from the stream, which must exist.
pub fn has_lost_entries(ctx: &Ctx, key: &Str) -> Result<bool> {
    let info = ctx.call(c"XINFO", &["STREAM".into(), key.into()])?;
    let number = |name| info.get().field(name).and_then(Answer::number);
    Ok(number("entries-added") > number("length"))
}

/// Starts the reply `[gap, [entry, ...]]`.
pub fn begin_batch(reply: &Reply, gap: bool, entries: usize) {
    GAPS.add(gap.into());
    reply.array(2);
    reply.flag(gap);
    reply.array(entries);
}

/// Writes the id and the fields.
pub fn write_entry(reply: &Reply, entry: &Entry) {
    reply.bytes(&entry.id.text());
    reply.array(entry.fields.len());
    entry.fields.iter().for_each(|field| reply.bytes(field.bytes()));
}
