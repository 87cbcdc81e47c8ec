//! `LOCK`.

use serde_bytes::Bytes;

use super::args::{Args, Span};
use super::lease::CallerToken;
use crate::error::{Error, Result};
use crate::host::{self, Ctx, Key, KeyType, Lane, Reply, Slot, Str, Wait};
use crate::operations::Counter;
use crate::patterns::lease::{Lease, MAX_LABEL, TokenId};
use crate::patterns::lock::{ANY_NUMBER, Decision, Effect, Lock};
use crate::patterns::time::{millis, next_stamp};

pub fn lock(ctx: &Ctx, args: &[Str]) -> Result {
    let mut args = Args::new(args);
    let (name, ttl) = (args.string("key")?, args.duration("ttl", Span::LEASE)?);
    let (mut at_most, mut brought, mut owner, mut tolerates) = (0, None, &[][..], None);
    while let Some(option) = args.option(&["WAIT", "TOKEN", "OWNER", "SHARED", "PERMITS"])? {
        match option {
            "WAIT" => at_most = args.duration(option, Span::PAUSE)?,
            "TOKEN" => brought = Some(args.label(option)?),
            "OWNER" => {
                let expected = format_args!("at most {MAX_LABEL} bytes");
                owner = args.parsed(option, expected, |text| Some(text).filter(|text| text.len() <= MAX_LABEL))?;
            }
            _ if tolerates.is_some() => return Err(Error::new("ERR SHARED and PERMITS can't be given together")),
            "SHARED" => tolerates = Some(ANY_NUMBER),
            _ => tolerates = Some(args.positive(option)?),
        }
    }
    let tolerates = tolerates.unwrap_or(1);

    let key = Key::write(ctx, name);
    if key.key_type() == KeyType::String {
        refuse(ctx.reply());
        return Ok(());
    }
    let mut slot = Slot::<Lock>::of(key)?;
    let (lane, token, clock) = (Lane::of::<Lock>(), CallerToken::new(brought), host::now());
    let now = millis(clock);
    let lease = Lease { until: now + ttl, token: TokenId::of(token.text()) };
    let (fence, effect) = match slot.state().acquire(lease.token, tolerates, ctx.has_turn(name, lane), now) {
        Decision::Renew { fence } => (fence, Effect::Extend(lease)),
        Decision::Grant => {
            let fence = next_stamp(clock, host::highest_fence())
                .ok_or_else(|| Error::new("ERR no fence is left below 2^53"))?;
            (fence, Effect::Grant { now, lease, fence, tolerates, owner: Bytes::new(owner) })
        }
        Decision::Held { retry_at } => {
            drop(slot);
            let token = brought.map(|_| lease.token);
            return ctx.wait(name, &Wait { lane, at_most, retry_at, token, give_up: refuse });
        }
    };
    slot.commit(&effect, c"pattern.lock")?;
    Counter::LocksGranted.add(1);
    ctx.reply().array(2);
    ctx.reply().bytes(token.text());
    ctx.reply().number(fence);
    Ok(())
}

fn refuse(reply: &Reply) {
    Counter::LocksRefused.add(1);
    reply.nil();
}
