//! `INSPECT`.

use crate::error::{Error, Result};
use crate::executor::{Call, Outcome, Request, command};
use crate::grammar::{KeyName, READS};
use crate::host::{Ctx, Key, KeyType};
use crate::patterns::state::{Field, Fields, Waiters};
use crate::patterns::stored::{Stored, Visitor};
use crate::patterns::time::Stamp;
use crate::upkeep::lines::Line;

command! {
    /// Describes a rate limit, a lock, a cache entry, an idempotency record or a queue.
    INSPECT since "0.1.0", "readonly fast nondeterministic_output", "O(1), plus the holders listed";
    struct Inspect {
        key: KeyName<READS>,
    }
}

/// Gives what `INSPECT` shows for a key, or `None` if its value has lapsed.
pub struct Description<'k>(pub &'k Ctx<'k>, pub &'k Key<'k>, pub Stamp);

impl<'k> Visitor for Description<'k> {
    type Output = Option<Fields<'k>>;

    fn visit<T: Stored>(self) -> Option<Fields<'k>> {
        let Self(ctx, key, now) = self;
        let waiters = Line::of(T::KIND, key.name()).len(ctx) as u64;
        let state = key.value::<T>().filter(|state| waiters > 0 || !state.expiry().has_passed(now.time()))?;
        let mut fields = vec![("type", Field::text(T::PROFILE.name))];
        fields.extend(state.describe(now));
        fields.extend((T::PROFILE.waiters != Waiters::Never).then_some(("waiters", Field::Number(waiters))));
        Some(fields)
    }
}

impl Request for Inspect<'_> {
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        let key = Key::peek(call.ctx, self.key)?;
        let fields = match key.key_type() {
            KeyType::Missing => None,
            KeyType::Ours(kind) => kind.visit(Description(call.ctx, &key, call.stamp)),
            _ => return Err(Error::wrong_type()),
        };
        fields.map_or_else(|| call.reply().nil(), |fields| call.reply().fields(&fields));
        Ok(Outcome::Answered)
    }
}
