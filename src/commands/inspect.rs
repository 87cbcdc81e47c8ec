//! `INSPECT`.

use super::cache::check_tags;
use crate::error::{Error, Result};
use crate::executor::{Call, Outcome, Request, command};
use crate::grammar::{KeyName, READS};
use crate::host::{Ctx, Key, KeyType};
use crate::patterns::state::{Field, Fields, Waiters};
use crate::patterns::stored::{Kind, Stored, Visitor};
use crate::patterns::time::Stamp;
use crate::upkeep::lines::Line;

command! {
    /// Describes a rate limit, a lock, a cache entry or tag, an idempotency record or a queue.
    INSPECT since "0.1.0", "readonly fast nondeterministic_output", "O(1), plus the holders listed";
    struct Inspect {
        key: KeyName<READS>,
    }
}

/// Gives what `INSPECT` shows for a key, or `None` if its value has lapsed.
pub struct Description<'k>(pub &'k Ctx<'k>, pub &'k Key<'k>, pub Stamp);

impl<'k> Description<'k> {
    fn with<T: Stored>(self, describe: impl FnOnce(&'k T) -> Fields<'k>) -> Option<Fields<'k>> {
        let Self(ctx, key, now) = self;
        let waiters = Line::of(T::KIND, key.name()).len(ctx) as u64;
        let state = key.value::<T>().filter(|state| waiters > 0 || !state.expiry().has_passed(now.time()))?;
        let mut fields = vec![("type", Field::text(T::PROFILE.name))];
        fields.extend(describe(state));
        fields.extend((T::PROFILE.waiters != Waiters::Never).then_some(("waiters", Field::Number(waiters))));
        Some(fields)
    }
}

impl<'k> Visitor for Description<'k> {
    type Output = Option<Fields<'k>>;

    fn visit<T: Stored>(self) -> Option<Fields<'k>> {
        let now = self.2;
        self.with(|state: &T| state.describe(now))
    }
}

impl Request for Inspect<'_> {
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        let key = Key::peek(call.ctx, self.key)?;
        let description = Description(call.ctx, &key, call.stamp);
        let fields = match key.key_type() {
            KeyType::Missing => None,
            KeyType::Ours(Kind::Cache) => description.with(|entry| check_tags(entry, call).describe()),
            KeyType::Ours(kind) => kind.visit(description),
            _ => return Err(Error::wrong_type()),
        };
        fields.map_or_else(|| call.reply().nil(), |fields| call.reply().fields(&fields));
        Ok(Outcome::Answered)
    }
}
