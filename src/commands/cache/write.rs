//! `CACHESET`, `CACHEDEL` and `CACHEDELTAG`.

use std::ffi::CStr;

use super::check_tags;
use crate::counter::counters;
use crate::error::Result;
use crate::executor::{Call, Decision, Many, Names, One, Rule, command};
use crate::grammar::{Bytes, DELETES, KeyName, KeyNames, Label, Period, PeriodOrZero, UPDATES, Within};
use crate::patterns::cache::{Cache, Fill, Occasion, Outcome, Tag, jittered};
use crate::patterns::time::{SECOND, Stamp};
use crate::upkeep::{fence, room};

const MAX_TAGS: u64 = 32;

counters! {
    FILLS "cache_fills"
    FILLS_VOID "cache_fills_void"
    FILLS_DROPPED "cache_fills_dropped"
    INVALIDATIONS "cache_invalidations"
    TAG_INVALIDATIONS "cache_tag_invalidations"
}

command! {
    /// Stores a cached value, unless it was invalidated since the token was granted.
    CACHESET since "0.1.0", "write fast", "O(1), plus the tags";
    struct Set {
        key: KeyName<UPDATES>,
        value: Bytes,
        ttl: Period,
        [TOKEN token: Label]
        [STALE stale as duration: PeriodOrZero]
        [JITTER jitter as percent: Within<0, 100>]
        [FALLBACK fallback as duration: PeriodOrZero]
        [TAGS tags as tagkey: KeyNames<UPDATES, MAX_TAGS>]
    }
}

impl<'c> Rule<'c> for Set<'_> {
    type Keys = (One<'c, Cache>, Many<'c, Tag>);
    type Answer = Outcome;
    const EVENT: &'static CStr = c"pattern.cacheset";

    fn names(&'c self) -> Names<'c> {
        Names { first: self.key, rest: self.tags.unwrap_or_default() }
    }

    fn decide(&'c self, (entry, tags): &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, Outcome>> {
        let fill = Fill {
            value: self.value,
            ttl: jittered(self.ttl, self.jitter.unwrap_or(10), rand::random()),
            stale: self.stale.unwrap_or_default(),
            fallback: self.fallback.unwrap_or_default(),
            token: self.token,
        };
        let named: Vec<_> = tags.iter().map(|tag| (tag.name().bytes(), &**tag)).collect();
        // A tag's name is stored in the entry, and as a key.
        let bytes = self.value.len() + named.iter().map(|(name, _)| 2 * name.len()).sum::<usize>();
        let occasion = Occasion {
            now: call.now,
            serial: Stamp(fence::next(call.stamp)?),
            random: rand::random(),
            has_room: room::fits_in_cache(call.ctx, self.key, bytes),
        };
        let filling = entry.fill(&fill, &named, &occasion);
        filling.entry.into_iter().for_each(|effect| entry.stage_regardless(effect));
        for (tag, effect) in tags.iter_mut().zip(filling.tags) {
            effect.into_iter().for_each(|effect| tag.stage_regardless(effect));
        }
        Ok(Decision::Answer(filling.outcome))
    }

    fn reply(&'c self, outcome: Outcome, (entry, _): &Self::Keys, call: &Call) {
        let (counter, waiters_before) = match outcome {
            // A value this brief could lapse before the last waiter has read it.
            Outcome::Stored => (&FILLS, (self.ttl < SECOND).then_some(u64::MAX)),
            Outcome::Void => (&FILLS_VOID, None),
            Outcome::Overtaken(Stamp(serial)) => (&FILLS_VOID, Some(serial)),
            Outcome::Dropped => (&FILLS_DROPPED, Some(u64::MAX)),
        };
        waiters_before.inspect(|&serial| entry.line().hand_out(call.ctx, self.value, serial));
        counter.add(1);
        call.reply().flag(outcome == Outcome::Stored);
    }
}

command! {
    /// Invalidates a cached value and voids the loads in progress.
    CACHEDEL since "0.1.0", "write fast", "O(1), plus the entry's tags";
    struct Del {
        key: KeyName<DELETES>,
        [STALE stale as duration: PeriodOrZero]
    }
}

impl<'c> Rule<'c> for Del<'_> {
    type Keys = One<'c, Cache>;
    type Answer = bool;
    const EVENT: &'static CStr = c"pattern.cachedel";

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    fn decide(&'c self, entry: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, bool>> {
        let reading = check_tags(entry, call);
        let (was_in_use, effect) = (reading.is_in_use(), reading.invalidate(self.stale.unwrap_or_default()));
        effect.into_iter().for_each(|effect| entry.stage_regardless(effect));
        Ok(Decision::Answer(was_in_use))
    }

    fn reply(&'c self, was_in_use: bool, _: &Self::Keys, call: &Call) {
        INVALIDATIONS.add(was_in_use.into());
        call.reply().flag(was_in_use);
    }
}

command! {
    /// Invalidates every cached value that was stored with a tag, and the loads in progress that will be.
    CACHEDELTAG since "0.2.0", "write fast", "O(1)";
    struct DelTag {
        tag as tagkey: KeyName<UPDATES>,
    }
}

impl<'c> Rule<'c> for DelTag<'_> {
    type Keys = One<'c, Tag>;
    type Answer = ();
    const EVENT: &'static CStr = c"pattern.cachedeltag";

    fn names(&'c self) -> Names<'c> {
        self.tag.into()
    }

    fn decide(&'c self, tag: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, ()>> {
        let effect = tag.invalidate(call.now, Stamp(fence::next(call.stamp)?), rand::random());
        tag.stage_regardless(effect);
        Ok(Decision::Answer(()))
    }

    fn reply(&'c self, (): (), _: &Self::Keys, call: &Call) {
        TAG_INVALIDATIONS.add(1);
        call.reply().line("OK");
    }
}
