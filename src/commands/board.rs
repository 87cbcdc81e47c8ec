//! `BOARDADD` and `BOARDREAD`.

use crate::counter::counters;
use crate::error::{Error, Result};
use crate::executor::{Call, Outcome, Request, command};
use crate::grammar::{
    Count, Counted, Flag, KeyName, MAX_PAGE, Member, Period, Positive, READS, READS_AND_UPDATES, Within, value,
};
use crate::host::{ROW_OVERHEAD, Reply, SortedSet, Str};
use crate::patterns::board::{Add, Order, Ranked, Refusal, Selection, Update};
use crate::patterns::scored::{End, Scored};
use crate::patterns::time::MAX_INTEGER;
use crate::upkeep::room::Tab;

counters! { UPDATES "board_updates" }

static BOARDS: Tab = Tab::new("board");

value! {
    Score: f64, Double, |args, name| {
        let given = args.string(name)?;
        given.score().ok_or_else(|| Error::invalid(name, given.bytes(), "a number"))
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NotANumber => Self::new("ERR the resulting score is not a number (NaN)"),
            Refusal::NotWhole(score) => Self::new(format_args!(
                "ERR with FIRSTWINS a score is a whole number from -2^32 to 2^32, not {score:?}"
            )),
        }
    }
}

fn order(low_wins: bool, first_wins: bool) -> Order {
    Order { best: if low_wins { End::Low } else { End::High }, first_wins }
}

command! {
    /// Records a score on a leaderboard, and returns the rank.
    BOARDADD since "0.1.0", "write fast @sortedset", "O(log N) for N members";
    struct Record {
        key: KeyName<READS_AND_UPDATES>,
        score: Score,
        member: Member,
        [BEST best: Flag | INCR incr: Flag | SET set: Flag]
        [LOWWINS low_wins: Flag]
        [FIRSTWINS first_wins: Flag]
        [CAP cap as size: Positive]
        [TTL ttl as duration: Period]
    }
}

impl Request for Record<'_> {
    fn arrive(&self, &Call { ctx, .. }: &Call) -> Result {
        if self.incr && self.cap.is_some() {
            return Err(Error::new(
                "ERR INCR can't be given with CAP, since a member that is cut would lose its total",
            ));
        }
        let rank = if self.low_wins { c"ZRANK" } else { c"ZREVRANK" };
        ctx.require_commands(&[c"ZADD", if self.first_wins { rank } else { c"ZCOUNT" }])?;
        self.cap.map_or(Ok(()), |_| ctx.require_commands(&[c"ZREM", c"ZREMRANGEBYRANK"]))?;
        self.ttl.map_or(Ok(()), |_| ctx.require_commands(&[c"PEXPIREAT"]))
    }

    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        let (&Self { key, score: given, member, cap, .. }, order) = (self, order(self.low_wins, self.first_wins));
        let updates = [(self.best, Update::Best), (self.incr, Update::Incr), (self.set, Update::Set)];
        let update = updates.into_iter().find(|&(is_given, _)| is_given).map_or(Update::Best, |(_, update)| update);
        let (mut board, worst) = (SortedSet::write(call.ctx, key)?, order.best.opposite());
        let plan = Add { member, given, update, order, cap }.plan(&mut board)?;

        if plan.writes {
            let grows = cap.is_none_or(|cap| board.len() < cap);
            if plan.is_new
                && let Err(full) =
                    BOARDS.admit(call.ctx, key, if grows { member.bytes().len() + ROW_OVERHEAD } else { 0 })
                && !cap.is_some_and(|cap| board.shrinks(worst, cap, member))
            {
                return Err(full);
            }
            board.add(member, plan.stored)?;
            UPDATES.add(1);
        }
        let trimmed = cap.map_or(Ok(false), |cap| board.trim(worst, cap))?;
        self.ttl.inspect(|&ttl| _ = board.expire_at(call.now + ttl));
        let is_on_board = (plan.writes || !plan.is_new) && (!trimmed || board.score(member).is_some());
        let rank = is_on_board.then(|| order.rank(&mut board, member, plan.stored)).transpose()?;

        let reply = call.reply();
        reply.array(3);
        rank.map_or_else(|| reply.nil(), |rank| reply.number(rank));
        reply.score(order.shown(plan.stored));
        reply.number(board.len());
        Ok(Outcome::Answered)
    }
}

command! {
    /// Returns a page of a leaderboard, with ranks.
    BOARDREAD since "0.1.0", "readonly @sortedset", "O(log N + M) for N members and a page of M, or O(M log N) with MEMBERS";
    struct Read {
        key: KeyName<READS>,
        count: Count,
        [OFFSET offset: Within<0, MAX_INTEGER> | AROUND around as member: Member | MEMBERS members as member: Counted<Member, 0, MAX_PAGE>]
        [LOWWINS low_wins: Flag]
        [FIRSTWINS first_wins: Flag]
    }
}

impl Request for Read<'_> {
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        let (mut board, order) = (SortedSet::read(call.ctx, self.key)?, order(self.low_wins, self.first_wins));
        if let Some(members) = self.members {
            answer(&order.among(&mut board, members.iter(), self.count as usize)?, call.reply());
        } else {
            let selection = self.around.map_or(Selection::Offset(self.offset.unwrap_or(0)), Selection::Around);
            answer(&order.page(&mut board, &selection, self.count)?, call.reply());
        }
        Ok(Outcome::Answered)
    }
}

fn answer(rows: &[Ranked<impl std::ops::Deref<Target = Str>>], reply: &Reply) {
    reply.array(rows.len());
    for row in rows {
        reply.array(3);
        reply.number(row.rank);
        reply.bytes(row.member.bytes());
        reply.score(row.score);
    }
}
