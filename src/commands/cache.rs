//! `CACHEGET`, `CACHESET` and `CACHEDEL`.

use super::args::{Args, Span};
use crate::error::{Error, Result};
use crate::host::{self, Ctx, Lane, Reply, Slot, Str, Wait};
use crate::operations::{Counter, sweep};
use crate::patterns::cache::{Cache, Fill, Status, jittered};
use crate::patterns::lease::{Lease, Token, TokenId};
use crate::patterns::time::SECOND;

pub fn get(ctx: &Ctx, args: &[Str]) -> Result {
    let mut args = Args::new(args);
    let key = args.string("key")?;
    let (mut lease, mut at_most) = (10 * SECOND, 0);
    while let Some(option) = args.option(&["LEASE", "WAIT"])? {
        match option {
            "LEASE" => lease = args.duration(option, Span::LEASE)?,
            _ => at_most = args.duration(option, Span::PAUSE)?,
        }
    }

    let mut slot = Slot::<Cache>::open(ctx, key)?;
    let (lane, now) = (Lane::of::<Cache>(), host::now_ms());
    // A waiter was promised the value as a hit.
    let draw = || ctx.waiting_since().is_none().then(rand::random);
    let status = slot.state().get(|| ctx.has_turn(key, lane), now, draw);
    let token = match status {
        Status::Hit | Status::Stale => None,
        Status::Miss if !slot.exists() && !sweep::has_room_for_load() => {
            return Err(Error::new("OOM memory is nearly full of cache loads in progress, so no new one is started"));
        }
        Status::Refresh | Status::Miss => {
            let token = Token::new(rand::random());
            slot.commit(&Cache::grant(Lease { until: now + lease, token: token.id() }, now), c"pattern.cacheget")?;
            Some(token)
        }
        Status::Busy => {
            let retry_at = slot.state().lease(now).map(|lease| lease.until);
            drop(slot);
            let give_up = |reply: &Reply| answer(reply, Status::Busy, None, None);
            return ctx.wait(key, &Wait { lane, at_most, retry_at, token: None, give_up });
        }
    };
    answer(ctx.reply(), status, slot.state().value(now), token.as_ref().map(Token::text));
    Ok(())
}

fn answer(reply: &Reply, status: Status, value: Option<&[u8]>, token: Option<&[u8]>) {
    let (word, counter) = match status {
        Status::Hit => ("hit", Counter::CacheHits),
        Status::Refresh => ("refresh", Counter::CacheRefreshes),
        Status::Stale => ("stale", Counter::CacheStale),
        Status::Miss => ("miss", Counter::CacheMisses),
        Status::Busy => ("busy", Counter::CacheBusy),
    };
    counter.add(1);
    reply.status_value_token(word, value, token);
}

pub fn set(ctx: &Ctx, args: &[Str]) -> Result {
    let mut args = Args::new(args);
    let (key, value, ttl) = (args.string("key")?, args.bytes("value")?, args.duration("ttl", Span::PERIOD)?);
    let (mut token, mut stale, mut jitter) = (None, 0, 10);
    while let Some(option) = args.option(&["TOKEN", "STALE", "JITTER"])? {
        match option {
            "TOKEN" => token = Some(TokenId::of(args.label(option)?)),
            "STALE" => stale = args.duration(option, Span::PERIOD_OR_ZERO)?,
            _ => jitter = args.within(option, 0..=100)?,
        }
    }

    let mut slot = Slot::<Cache>::open(ctx, key)?;
    let (fill, now) = (Fill { value, ttl: jittered(ttl, jitter, rand::random()), stale, token }, host::now_ms());
    let counter = match slot.state().fill(&fill, now) {
        None => Counter::CacheFillsVoid,
        Some(store) if sweep::has_room_for_cache() => {
            slot.commit(&store, c"pattern.cacheset")?;
            Counter::CacheFills
        }
        // The old value must go, since the caller has just said that it is out of date.
        Some(_) => {
            if let Some(invalidate) = slot.state().invalidate(0, now) {
                slot.commit(&invalidate, c"pattern.cachedel")?;
            }
            Counter::CacheFillsDropped
        }
    };
    counter.add(1);
    ctx.reply().flag(counter == Counter::CacheFills);
    Ok(())
}

pub fn del(ctx: &Ctx, args: &[Str]) -> Result {
    let mut args = Args::new(args);
    let (key, mut stale) = (args.string("key")?, 0);
    while let Some(option) = args.option(&["STALE"])? {
        stale = args.duration(option, Span::PERIOD_OR_ZERO)?;
    }

    let mut slot = Slot::<Cache>::open(ctx, key)?;
    let effect = slot.state().invalidate(stale, host::now_ms());
    if let Some(effect) = &effect {
        slot.commit(effect, c"pattern.cachedel")?;
        Counter::CacheInvalidations.add(1);
    }
    ctx.reply().flag(effect.is_some());
    Ok(())
}
