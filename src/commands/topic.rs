//! `PUBLISH` and `REPLAY`.

use crate::counter::counters;
use crate::error::{Error, Quoted, Result};
use crate::executor::{Call, Outcome, Request, command};
use crate::grammar::{Count, KeyName, Member, Positive, READS, UPDATES, value};
use crate::host::{Arg, ENTRY_OVERHEAD, Fields, OwnedStr, Reply, Stream};
use crate::patterns::topic::{Entry, Id, Replayed, replay};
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
    fn arrive(&self, &Call { ctx, .. }: &Call) -> Result {
        ctx.require_commands(&[c"XADD", c"XINFO"])?;
        let Some(channel) = self.channel else { return Ok(()) };
        if !ctx.may_publish(channel) {
            let channel = Quoted(channel.bytes());
            return Err(Error::new(format_args!("NOPERM this user has no permission for the channel {channel}")));
        }
        ctx.require_commands(&[c"PUBLISH"])
    }

    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        let (&Self { key, cap, message, channel }, ctx) = (self, call.ctx);
        let (stream, fields) = (Stream::write(ctx, key)?, [&*OwnedStr::new(b"message"), message]);
        let growth = if stream.len() < cap { message.bytes().len() + ENTRY_OVERHEAD } else { 0 };
        TOPICS.admit(ctx, key, growth).or_else(|full| if stream.shrinks(&fields, cap) { Ok(()) } else { Err(full) })?;

        let id = stream.append(&fields, Some(cap), call.now)?.text();
        if let Some(channel) = channel {
            ctx.write(c"PUBLISH", &[channel.into(), Arg::Bytes(&[&id[..], b" ", message.bytes()].concat())])?;
        }
        PUBLISHED.add(1);
        call.reply().bytes(&id);
        Ok(Outcome::Answered)
    }
}

value! {
    pub MessageId: Id, String, |args, name| args.parsed(name, "a stream id, or 0 for none", Id::parse)
}

command! {
    /// Returns the messages after an id, and whether any were lost.
    REPLAY since "0.1.0", "readonly @stream", "O(log N + M) for N entries, of which M are returned";
    struct Replay {
        key: KeyName<READS>,
        last as lastid: MessageId,
        [COUNT count: Count]
    }
}

impl Request for Replay<'_> {
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        let Replayed { gap, entries } =
            replay(&mut Stream::read(call.ctx, self.key)?, self.last, self.count.unwrap_or(100) as usize)?;
        begin_batch(call.reply(), gap, entries.len());
        for entry in &entries {
            call.reply().array(2);
            write_entry(call.reply(), entry);
        }
        Ok(Outcome::Answered)
    }
}

/// Starts the reply `[gap, [entry, ...]]`.
pub fn begin_batch(reply: &Reply, gap: bool, entries: usize) {
    GAPS.add(gap.into());
    reply.array(2);
    reply.flag(gap);
    reply.array(entries);
}

/// Writes the id and the fields.
pub fn write_entry(reply: &Reply, entry: &Entry<Fields>) {
    reply.bytes(&entry.id.text());
    reply.array(entry.fields.len());
    entry.fields.iter().for_each(|field| reply.bytes(field.bytes()));
}
