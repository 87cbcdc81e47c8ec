//! `IDEMBEGIN` and `IDEMCOMMIT`.

use super::args::{Args, Span};
use super::lease::CallerToken;
use crate::error::{Error, Result};
use crate::host::{self, Ctx, Key, KeyType, Lane, Reply, Slot, Str, Wait};
use crate::operations::Counter;
use crate::patterns::idempotency::{Begin, Commit, Mismatch, Record, Status};
use crate::patterns::lease::TokenId;
use crate::patterns::time::{DAY, MINUTE};

pub fn begin(ctx: &Ctx, args: &[Str]) -> Result {
    let mut args = Args::new(args);
    let name = args.string("key")?;
    let (mut lease, mut keep, mut fingerprint, mut brought, mut at_most) = (MINUTE, DAY, &[][..], None, 0);
    while let Some(option) = args.option(&["LEASE", "KEEP", "FINGERPRINT", "TOKEN", "WAIT"])? {
        match option {
            "LEASE" => lease = args.duration(option, Span::LEASE)?,
            "KEEP" => keep = args.duration(option, Span::PERIOD)?,
            "FINGERPRINT" => fingerprint = args.label(option)?,
            "TOKEN" => brought = Some(args.label(option)?),
            _ => at_most = args.duration(option, Span::PAUSE)?,
        }
    }

    let key = Key::write(ctx, name);
    if let Some(marker) = key.string() {
        answer(ctx.reply(), Status::Done, Some(marker), None);
        return Ok(());
    }
    let mut slot = Slot::<Record>::of(key)?;
    let (lane, token, now) = (Lane::of::<Record>(), CallerToken::new(brought), host::now_ms());
    let call = Begin { token: TokenId::of(token.text()), lease, keep, fingerprint };
    let (status, effect) = slot.state().begin(&call, ctx.has_turn(name, lane), now).map_err(|Mismatch| {
        Counter::IdempotencyMismatches.add(1);
        Error::new("MISMATCH this key was first used with a different FINGERPRINT")
    })?;
    // A waiter counted as a sighting when it arrived.
    if let Some(effect) = effect.filter(|_| status != Status::Busy || ctx.waiting_since().is_none()) {
        slot.commit(&effect, c"pattern.idembegin")?;
    }
    match status {
        Status::New | Status::Takeover => answer(ctx.reply(), status, None, Some(token.text())),
        Status::Done => answer(ctx.reply(), status, Some(slot.state().result()), None),
        Status::Busy => {
            let (retry_at, token) = (slot.state().lease_end(now), brought.map(|_| call.token));
            drop(slot);
            let give_up = |reply: &Reply| answer(reply, Status::Busy, None, None);
            ctx.wait(name, &Wait { lane, at_most, retry_at, token, give_up })?;
        }
    }
    Ok(())
}

fn answer(reply: &Reply, status: Status, result: Option<&[u8]>, token: Option<&[u8]>) {
    let (word, counter) = match status {
        Status::New => ("new", Counter::IdempotencyNew),
        Status::Takeover => ("takeover", Counter::IdempotencyTakeovers),
        Status::Busy => ("busy", Counter::IdempotencyBusy),
        Status::Done => ("done", Counter::IdempotencyDone),
    };
    counter.add(1);
    reply.status_value_token(word, result, token);
}

pub fn commit(ctx: &Ctx, args: &[Str]) -> Result {
    let mut args = Args::new(args);
    let (name, token, result) = (args.string("key")?, args.label("token")?, args.bytes("result")?);

    let key = Key::write(ctx, name);
    let mut is_accepted = false;
    if key.key_type() != KeyType::String {
        let mut slot = Slot::<Record>::of(key)?;
        let commit = slot.state().commit(TokenId::of(token), result, host::now_ms());
        if let Commit::Accepted(effect) = &commit {
            slot.commit(effect, c"pattern.idemcommit")?;
        }
        is_accepted = !matches!(commit, Commit::Refused);
    }
    if is_accepted { Counter::IdempotencyCommits } else { Counter::IdempotencyCommitsRefused }.add(1);
    ctx.reply().flag(is_accepted);
    Ok(())
}
