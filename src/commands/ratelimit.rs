//! `RATELIMIT`, `RATELIMITALL` and `REFUND`.

use std::ffi::CStr;

use smallvec::SmallVec;

use super::args::{Args, Span};
use crate::error::{Error, Quoted, Result};
use crate::host::{self, Ctx, Slot, Str};
use crate::operations::Counter;
use crate::patterns::ratelimit::{
    Algo, Judgement, Limit, Limits, MAX_COUNTS, MAX_LOG_ENTRIES, RateLimit, Request, TooManyCounts,
};
use crate::patterns::time::MAX_INTEGER;

const MAX_KEYS: u64 = 64;
const EVENT: &CStr = c"pattern.ratelimit";
const ALGOS: [(&str, Algo); 4] =
    [("SLIDING", Algo::Sliding), ("FIXED", Algo::Fixed), ("APPROX", Algo::Approx), ("GCRA", Algo::Gcra)];

pub fn one(ctx: &Ctx, args: &[Str]) -> Result {
    let mut args = Args::new(args);
    let key = args.string("key")?;
    let mut limits = Limits::new();
    // An option starts with a letter, and a limit doesn't.
    while limits.is_empty()
        || args.rest().first().is_some_and(|next| !next.bytes().first().is_some_and(u8::is_ascii_alphabetic))
    {
        let limit = limit(&mut args)?;
        if limits.iter().any(|other| other.window == limit.window) {
            return Err(repeated_window(key, limit));
        }
        if limits.len() == MAX_COUNTS {
            return Err(too_many_counts(TooManyCounts));
        }
        limits.push(limit);
    }
    let request = request(&mut args, &limits)?;

    let mut slot = Slot::<RateLimit>::open(ctx, key)?;
    let state = slot.state();
    let judgement = request.judge(limits.iter().map(|&limit| (state, limit)), host::now());
    if let Some(effect) = judgement.effect(state, limits.iter().copied().enumerate()).map_err(too_many_counts)? {
        slot.commit(&effect, EVENT)?;
    }
    reply(ctx, &judgement, request);
    Ok(())
}

pub fn all(ctx: &Ctx, args: &[Str]) -> Result {
    let mut args = Args::new(args);
    let keys = args.keys(MAX_KEYS)?;
    let limits = keys.iter().map(|_| limit(&mut args)).collect::<Result<Limits>>()?;
    let request = request(&mut args, &limits)?;

    ctx.require_one_slot(&keys[0], &keys[1..])?;

    // A key that repeats is opened once. `slot_of` has the slot for each limit.
    let mut slots: SmallVec<[Slot<RateLimit>; 3]> = SmallVec::new();
    let mut slot_of: SmallVec<[usize; 3]> = SmallVec::new();
    for (key, &limit) in keys.iter().zip(&limits) {
        let mut slot = slots.len();
        for ((other, other_limit), &other_slot) in keys.iter().zip(&limits).zip(&slot_of) {
            if other.bytes() == key.bytes() {
                if other_limit.window == limit.window {
                    return Err(repeated_window(key, limit));
                }
                slot = other_slot;
            }
        }
        if slot == slots.len() {
            slots.push(Slot::open(ctx, key)?);
        }
        slot_of.push(slot);
    }
    let checks = slot_of.iter().zip(&limits).map(|(&slot, &limit)| (slots[slot].state(), limit));
    let judgement = request.judge(checks, host::now());

    // Everything that can fail comes before the first commit.
    let mut effects: SmallVec<[_; 3]> = SmallVec::new();
    for (index, slot) in slots.iter().enumerate() {
        let own = limits.iter().copied().enumerate().filter(|&(position, _)| slot_of[position] == index);
        if let Some(effect) = judgement.effect(slot.state(), own).map_err(too_many_counts)? {
            slot.admit()?;
            effects.push((index, effect));
        }
    }
    for (index, effect) in &effects {
        slots[*index].commit_admitted(effect, EVENT)?;
    }
    reply(ctx, &judgement, request);
    Ok(())
}

pub fn refund(ctx: &Ctx, args: &[Str]) -> Result {
    let mut args = Args::new(args);
    let (key, units) = (args.string("key")?, args.positive("n")?);
    let mut slot = Slot::<RateLimit>::open(ctx, key)?;
    let refund = slot.state().refund(units, host::now());
    if let Some((_, effect)) = &refund {
        slot.commit(effect, c"pattern.refund")?;
    }
    ctx.reply().number(refund.map_or(0, |(given, _)| given));
    Ok(())
}

fn limit(args: &mut Args) -> Result<Limit> {
    Ok(Limit { limit: args.within("limit", 0..=MAX_INTEGER)?, window: args.duration("window", Span::PERIOD)? })
}

fn request(args: &mut Args, limits: &[Limit]) -> Result<Request> {
    let mut request = Request { algo: Algo::Sliding, burst: None, cost: 1, penalty: None, peek: false };
    while let Some(option) = args.option(&["ALGO", "BURST", "COST", "PENALTY", "PEEK"])? {
        match option {
            "ALGO" => request.algo = args.choice(option, &ALGOS)?,
            "BURST" => request.burst = Some(args.positive(option)?),
            "COST" => request.cost = args.positive(option)?,
            "PENALTY" => request.penalty = Some(args.duration(option, Span::PERIOD)?),
            _ => request.peek = true,
        }
    }
    if request.burst.is_some() && (request.algo != Algo::Gcra || limits.len() > 1) {
        return Err(Error::new("ERR BURST needs ALGO GCRA and exactly one limit and window"));
    }
    if request.algo == Algo::Sliding && limits.iter().any(|limit| limit.limit.min(limit.window) > MAX_LOG_ENTRIES) {
        return Err(Error::new(format_args!(
            "ERR SLIDING can't log a limit above {MAX_LOG_ENTRIES} over a window above {MAX_LOG_ENTRIES} ms: use ALGO APPROX or ALGO GCRA"
        )));
    }
    Ok(request)
}

fn repeated_window(key: &Str, limit: Limit) -> Error {
    let (window, key) = (limit.window, Quoted(key.bytes()));
    Error::new(format_args!(
        "ERR the window of {window} ms is given twice for the key {key}: expected one limit per window"
    ))
}

fn too_many_counts(_: TooManyCounts) -> Error {
    Error::new(format_args!(
        "ERR too many windows: a key keeps at most {MAX_COUNTS} live counts, one per algorithm and window"
    ))
}

fn reply(ctx: &Ctx, judgement: &Judgement, request: Request) {
    let (reply, verdict) = (ctx.reply(), judgement.verdict);
    if !request.peek {
        if verdict.allowed { Counter::RatelimitAllowed } else { Counter::RatelimitRefused }.add(1);
    }
    reply.array(5);
    reply.flag(verdict.allowed);
    reply.number(verdict.remaining);
    reply.integer(verdict.retry_after.map_or(-1, u64::cast_signed));
    reply.number(verdict.reset_after);
    reply.number(verdict.index as u64);
}
