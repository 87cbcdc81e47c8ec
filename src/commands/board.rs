//! `BOARDADD` and `BOARDREAD`.

use smallvec::SmallVec;

use crate::counter::counters;
use crate::error::{Error, Result};
use crate::executor::{Call, Outcome, Request, command};
use crate::grammar::{Count, Flag, KeyName, Member, Period, Positive, READS, READS_AND_UPDATES, Within, value};
use crate::host::{End, Row, SortedSet};
use crate::patterns::board::{Update, page_around, ranks};
use crate::patterns::time::MAX_INTEGER;
use crate::upkeep::room::Tab;

counters! { UPDATES "board_updates" }

static BOARDS: Tab = Tab::new("board");

/// Stepping over this many rows costs about as much as one call to the server.
const ROWS_SKIPPED: u64 = 64;
/// So does reading this many.
const ROWS_READ: usize = 16;

type Rows = SmallVec<[Row; 16]>;

value! {
    Score: f64, Double, |args, name| {
        let given = args.string(name)?;
        given.score().ok_or_else(|| Error::invalid(name, given.bytes(), "a number"))
    }
}

command! {
    /// Records a score on a leaderboard, and returns the rank.
    BOARDADD since "0.1.0", "write fast @sortedset", "O(log N) for N members";
    struct Add {
        key: KeyName<READS_AND_UPDATES>,
        score: Score,
        member: Member,
        [BEST best: Flag | INCR incr: Flag | SET set: Flag]
        [LOWWINS low_wins: Flag]
        [CAP cap as size: Positive]
        [TTL ttl as duration: Period]
    }
}

impl Request for Add<'_> {
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        self.run(call).map(|()| Outcome::Answered)
    }
}

impl Add<'_> {
    fn run(&self, call: &Call) -> Result {
        let (&Self { key, score: given, member, cap, ttl, .. }, ctx) = (self, call.ctx);
        let best = if self.low_wins { End::Low } else { End::High };
        let update = if self.incr {
            Update::Incr
        } else if self.set {
            Update::Set
        } else {
            Update::Best
        };
        if update == Update::Incr && cap.is_some() {
            return Err(Error::new(
                "ERR INCR can't be given with CAP, since a member that is cut would lose its total",
            ));
        }

        let mut board = SortedSet::write(ctx, key)?;
        let current = board.score(member);
        let score = update.score(current, given, best == End::Low);
        let score = score.ok_or_else(|| Error::new("ERR the resulting score is not a number (NaN)"))?;
        let is_worse =
            |worst: Row| ((score, member.bytes()) < (worst.score, worst.member.bytes())) == (best == End::High);
        let is_cut = current.is_none()
            && cap.is_some_and(|cap| board.len() >= cap)
            && board.end(best.opposite()).is_some_and(is_worse);
        if !is_cut && current != Some(score) {
            if current.is_none() {
                BOARDS.admit(ctx, key, member.bytes().len() + 100)?;
            }
            board.add(member, score)?;
            UPDATES.add(1);
        }
        let trimmed = cap.map_or(Ok(false), |cap| board.trim(best.opposite(), cap))?;
        if let Some(ttl) = ttl {
            board.expire_at(call.now + ttl);
        }
        let is_on_board = !is_cut && (!trimmed || board.score(member).is_some());
        let (size, reply) = (board.len(), ctx.reply());
        let ahead = is_on_board.then(|| board.count_beyond(best, score)).transpose()?;

        reply.array(3);
        ahead.map_or_else(|| reply.nil(), |ahead| reply.number(ahead + 1));
        reply.score(score);
        reply.number(size);
        Ok(())
    }
}

command! {
    /// Returns a page of a leaderboard, with ranks that ties share.
    BOARDREAD since "0.1.0", "readonly @sortedset", "O(log N + M) for N members and a page of M";
    struct Read {
        key: KeyName<READS>,
        count: Count,
        [OFFSET offset: Within<0, MAX_INTEGER> | AROUND around as member: Member]
        [LOWWINS low_wins: Flag]
    }
}

impl Request for Read<'_> {
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        self.run(call).map(|()| Outcome::Answered)
    }
}

impl Read<'_> {
    fn run(&self, call: &Call) -> Result {
        let (&Self { key, count, offset, around, .. }, ctx) = (self, call.ctx);
        let best = if self.low_wins { End::Low } else { End::High };
        let mut board = SortedSet::read(ctx, key)?;
        let size = board.len();
        let offset = match around {
            Some(member) => board.position(best, member)?.map_or(size, |position| page_around(position, count, size)),
            None => offset.unwrap_or(0),
        };
        let (rows, ahead) = page(&mut board, best, offset, count)?;

        let reply = ctx.reply();
        reply.array(rows.len());
        for (row, rank) in rows.iter().zip(ranks(rows.iter().map(|row| row.score), offset, ahead + 1)) {
            reply.array(3);
            reply.number(rank);
            reply.bytes(row.member.bytes());
            reply.score(row.score);
        }
        Ok(())
    }
}

/// The rows from `offset`, and how many members score better than the first of them.
///
/// The module API can walk from a score but knows no ranks, so this asks the server as little as it can.
fn page(board: &mut SortedSet, best: End, offset: u64, count: u64) -> Result<(Rows, u64)> {
    let walk = |board: &mut SortedSet, start, skipped| -> Rows {
        board.walk(best, start).skip(skipped as usize).take(count as usize).collect()
    };
    if offset == 0 {
        return Ok((walk(board, best.limit(), 0), 0));
    }
    if offset <= ROWS_SKIPPED {
        let mut from_the_best = board.walk(best, best.limit());
        let before = from_the_best.nth(offset as usize - 1).map(|row| row.score);
        let rows: Rows = from_the_best.take(count as usize).collect();
        let tied = rows.first().map(|first| first.score).filter(|&score| Some(score) == before);
        return Ok((rows, tied.map_or(Ok(offset), |score| board.count_beyond(best, score))?));
    }
    let Some(first) = board.rows_at(best, offset, 1)?.pop() else { return Ok((Rows::new(), 0)) };

    let mut from_its_score = board.walk(best, first.score);
    if let Some(ties) =
        from_its_score.by_ref().take(ROWS_READ).position(|row| row.member.bytes() == first.member.bytes())
    {
        return Ok(([first].into_iter().chain(from_its_score).take(count as usize).collect(), offset - ties as u64));
    }
    let ahead = board.count_beyond(best, first.score)?;
    match offset.saturating_sub(ahead) {
        ties @ ..=ROWS_SKIPPED => Ok((walk(board, first.score, ties), ahead)),
        _ => Ok((board.rows_at(best, offset, count)?.into(), ahead)),
    }
}
