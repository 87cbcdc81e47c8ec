//! `BOARDADD` and `BOARDREAD`.

use smallvec::SmallVec;

use super::args::{Args, Span};
use crate::error::{Error, Result};
use crate::host::{self, Ctx, End, Row, SortedSet, Str};
use crate::operations::Counter;
use crate::patterns::board::{Update, page_around, ranks};
use crate::patterns::time::MAX_INTEGER;

/// Stepping over this many rows costs about as much as one call to the server.
const ROWS_SKIPPED: u64 = 64;
/// So does reading this many.
const ROWS_READ: usize = 16;

type Rows = SmallVec<[Row; 16]>;

pub fn add(ctx: &Ctx, args: &[Str]) -> Result {
    let mut args = Args::new(args);
    let (key, given, member) = (args.string("key")?, args.string("score")?, args.string("member")?);
    let given = given.score().ok_or_else(|| Error::invalid("score", given.bytes(), "a number"))?;
    let (mut update, mut best, mut cap, mut ttl) = (None, End::High, None, None);
    while let Some(option) = args.option(&["BEST", "INCR", "SET", "LOWWINS", "CAP", "TTL"])? {
        match option {
            "LOWWINS" => best = End::Low,
            "CAP" => cap = Some(args.positive(option)?),
            "TTL" => ttl = Some(args.duration(option, Span::PERIOD)?),
            _ if update.is_some() => return Err(Error::new("ERR only one of BEST, INCR and SET can be given")),
            "BEST" => update = Some(Update::Best),
            "INCR" => update = Some(Update::Incr),
            _ => update = Some(Update::Set),
        }
    }
    if update == Some(Update::Incr) && cap.is_some() {
        return Err(Error::new("ERR INCR can't be given with CAP, since a member that is cut would lose its total"));
    }

    let mut board = SortedSet::write(ctx, key)?;
    let current = board.score(member);
    let score = update.unwrap_or(Update::Best).score(current, given, best == End::Low);
    let score = score.ok_or_else(|| Error::new("ERR the resulting score is not a number (NaN)"))?;
    let is_worse = |worst: Row| ((score, member.bytes()) < (worst.score, worst.member.bytes())) == (best == End::High);
    let is_cut = current.is_none()
        && cap.is_some_and(|cap| board.len() >= cap)
        && board.end(best.opposite()).is_some_and(is_worse);
    if !is_cut && current != Some(score) {
        ctx.check_room(key, || current.is_none())?;
        board.add(member, score)?;
        Counter::BoardUpdates.add(1);
    }
    let trimmed = cap.map_or(Ok(false), |cap| board.trim(best.opposite(), cap))?;
    if let Some(ttl) = ttl {
        board.expire_at(host::now_ms() + ttl);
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

pub fn read(ctx: &Ctx, args: &[Str]) -> Result {
    let mut args = Args::new(args);
    let (key, count) = (args.string("key")?, args.count("count")? as u64);
    let (mut offset, mut around, mut best) = (None, None, End::High);
    while let Some(option) = args.option(&["OFFSET", "AROUND", "LOWWINS"])? {
        match option {
            "LOWWINS" => best = End::Low,
            _ if offset.is_some() || around.is_some() => {
                return Err(Error::new("ERR OFFSET and AROUND can't be given together"));
            }
            "OFFSET" => offset = Some(args.within(option, 0..=MAX_INTEGER)?),
            _ => around = Some(args.string(option)?),
        }
    }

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
