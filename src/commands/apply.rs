//! `APPLY`, which carries effects to replicas and the AOF.

use super::args::Args;
use crate::error::Result;
use crate::host::{Ctx, Slot, Str};
use crate::patterns::{codec, with_state};

pub fn apply(ctx: &Ctx, args: &[Str]) -> Result {
    let mut args = Args::new(args);
    let (key, payload) = (args.string("key")?, args.bytes("payload")?);
    #[cfg(feature = "panic-on-request")]
    assert!(payload != b"panic", "a test asked for this");
    let envelope = codec::open(payload)?;
    if let Some(kind) = envelope.kind {
        with_state!(kind, T => Slot::<T>::open(ctx, key)?.replay(&envelope.message::<T>()?, c"pattern.apply"))?;
    }
    ctx.reply().line("OK");
    Ok(())
}
