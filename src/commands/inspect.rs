//! `INSPECT`.

use super::args::Args;
use crate::error::{Error, Result};
use crate::host::{self, Ctx, Key, KeyType, Str};
use crate::patterns::state::{Field, Kind, State};
use crate::patterns::with_state;

pub fn inspect(ctx: &Ctx, args: &[Str]) -> Result {
    let name = Args::new(args).string("key")?;
    let key = Key::peek(ctx, name);
    match key.key_type() {
        KeyType::Missing => ctx.reply().nil(),
        KeyType::Ours(kind) => {
            let mut fields = vec![("type", Field::text(kind.name()))];
            fields.extend(
                with_state!(kind, T => key.value::<T>().map(|state| state.describe(host::now()))).unwrap_or_default(),
            );
            if kind != Kind::RateLimit {
                fields.push(("waiters", Field::Number(host::waiters_on(ctx, name) as u64)));
            }
            ctx.reply().fields(&fields);
        }
        _ => return Err(Error::wrong_type()),
    }
    Ok(())
}
