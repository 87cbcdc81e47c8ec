//! `PUBLISH` and `REPLAY`.

use super::args::Args;
use crate::error::{Error, Quoted, Result};
use crate::host::{Answer, Arg, Ctx, Entry, OwnedStr, Reply, Str, Stream, StreamId};
use crate::operations::Counter;

pub fn publish(ctx: &Ctx, args: &[Str]) -> Result {
    let mut args = Args::new(args);
    let (key, cap, message) = (args.string("key")?, args.positive("cap")?, args.string("message")?);

    let mut channel = None;
    while let Some(option) = args.option(&["CHANNEL"])? {
        channel = Some(args.string(option)?);
    }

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
    Counter::MessagesPublished.add(1);
    ctx.reply().bytes(&id);
    Ok(())
}

pub fn replay(ctx: &Ctx, args: &[Str]) -> Result {
    let mut args = Args::new(args);
    let (key, last) = (args.string("key")?, args.parsed("lastid", "a stream id, or 0 for the start", StreamId::parse)?);
    let mut count = 100;
    while let Some(option) = args.option(&["COUNT"])? {
        count = args.count(option)?;
    }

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

/// Whether any entry was ever removed from the stream, which must exist.
pub fn has_lost_entries(ctx: &Ctx, key: &Str) -> Result<bool> {
    let info = ctx.call(c"XINFO", &["STREAM".into(), key.into()])?;
    let number = |name| info.get().field(name).and_then(Answer::number);
    Ok(number("entries-added") > number("length"))
}

/// Starts the reply `[gap, [entry, ...]]`.
pub fn begin_batch(reply: &Reply, gap: bool, entries: usize) {
    Counter::TopicGaps.add(gap.into());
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
