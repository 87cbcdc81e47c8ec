//! `CONSUME`: a reliable consumer, built from the server's own consumer groups.

mod group;

use self::group::NativeGroup;
use super::topic::{MessageId, begin_batch, write_entry};
use crate::counter::counters;
use crate::error::{Error, Result};
use crate::executor::{Blocked, Call, Outcome, Request, command};
use crate::grammar::{
    Count, Counted, INSERTS, KeyName, LeaseTime, MAX_PAGE, Member, Pause, Positive, READS_AND_UPDATES, choice,
};
use crate::host::{Global, Stream};
use crate::patterns::time::{SECOND, Span, Stamp};
use crate::patterns::topic::{Finding, Group, Id, Notebook, Visit};
use crate::upkeep::lines::Line;

counters! {
    DELIVERED "messages_delivered"
    REDELIVERED "messages_redelivered"
    DEAD "messages_dead"
}

const DEFAULT_RETRY: Span = Span(30 * SECOND.0);

static NOTEBOOK: Global<Notebook> = Global::new(Notebook::new());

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
        [ACK finished as id: Counted<MessageId, 0, MAX_PAGE>]
        [SEEN seen as id: MessageId]
    }
}

impl Consume<'_> {
    fn native_group<'c>(&'c self, call: &'c Call<'c>) -> Result<NativeGroup<'c>> {
        // On every try, since the slot can begin to move during a wait.
        if let Some(dead) = self.dead {
            call.ctx.require_one_slot(self.key, std::slice::from_ref(dead))?;
            Stream::write(call.ctx, dead)?;
        }
        let (stream, name, consumer) = (Stream::write(call.ctx, self.key)?, self.group, self.consumer);
        Ok(NativeGroup { call, stream, name, consumer, dead: self.dead, buried: 0, redelivered: 0 })
    }
}

impl Request for Consume<'_> {
    fn arrive(&self, &Call { ctx, .. }: &Call) -> Result {
        ctx.require_commands(&[c"XACK", c"XCLAIM", c"XGROUP", c"XINFO", c"XPENDING", c"XREADGROUP"])?;
        let Some(dead) = self.dead else { return Ok(()) };
        if dead.bytes() == self.key.bytes() {
            return Err(Error::invalid("DEAD", self.key.bytes(), "a key other than the topic"));
        }
        ctx.require_commands(&[c"XADD"])
    }

    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        let (ctx, line) = (call.ctx, Line::of_group(self.key, self.group.bytes()));
        let mut group = self.native_group(call)?;
        if let Some(finished) = self.finished.filter(|_| call.waiting_since().is_none()) {
            group.acknowledge(
                &finished.iter().filter_map(|id| Id::parse(id.bytes())).collect::<smallvec::SmallVec<[_; 4]>>(),
            )?;
        }
        let visit = Visit {
            topic: group.stream.digest(),
            group: self.group.bytes(),
            consumer: self.consumer.bytes(),
            count: self.count.unwrap_or(1) as usize,
            retry_after: self.retry_after.unwrap_or(DEFAULT_RETRY),
            tries: self.tries,
            from_now: self.from_now == Some(true),
            seen: self.seen,
            now: call.now,
            has_turn: call.has_turn(line),
            waiting_since: call.waiting_since().map(Stamp::time),
        };
        let finding = NOTEBOOK.with(ctx, |notebook| visit.pay(&mut group, notebook))?;
        DEAD.add(group.buried);
        if group.buried > 0 || matches!(finding, Finding::News(_)) {
            group.stream.announce(c"pattern.consume");
        }
        let batch = match finding {
            Finding::News(batch) => batch,
            Finding::Nothing { retry_at } => return Ok(Outcome::Blocked(Blocked::on([line], self.wait, retry_at))),
            Finding::Destroyed => {
                return Err(Error::new("NOGROUP the consumer group was destroyed while this client waited"));
            }
        };
        let reply = call.reply();
        DELIVERED.add(batch.messages.len() as u64);
        REDELIVERED.add(group.redelivered);
        begin_batch(reply, batch.gap, batch.messages.len());
        for (entry, attempt) in &batch.messages {
            reply.array(3);
            write_entry(reply, entry);
            reply.number(*attempt);
        }
        Ok(Outcome::Answered)
    }

    fn give_up(&self, call: &Call) -> Result {
        begin_batch(call.reply(), false, 0);
        Ok(())
    }
}
