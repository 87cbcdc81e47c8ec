//! `CACHEGET`, `CACHEMGET` and `CACHEPEEK`.
//!
//! The first two open their keys for reading on arrival, which the server counts as keyspace hits and
//! misses. Most calls find only sure hits, and end there. The others go on to the rule in `lookup`.

use super::check_tags;
use super::lookup::{HITS, MAX_KEYS, Page, Single};
use crate::error::Result;
use crate::executor::{Call, Decision, KeySet, Many, Names, Opening, Outcome, Request, Rule, command, execute_on};
use crate::grammar::{KeyNames, READS};
use crate::host::{Key, prefetch};
use crate::patterns::cache::{Cache, Reading};

#[inline(always)]
fn sure_hit<'e>(entry: &'e Cache, call: &Call) -> Option<Reading<'e>> {
    Some(check_tags(entry, call)).filter(Reading::is_sure_hit)
}

#[inline(always)]
fn send_hit(hit: &Reading, call: &Call) {
    HITS.add(1);
    call.reply().status_value_token("hit", hit.peek().map(|(value, _)| value), None);
}

command! {
    /// Returns a cached value, and picks one caller to load or refresh it.
    CACHEGET since "0.1.0", "may-replicate fast blocking", "O(1), plus the entry's tags";
    struct Get {
        single: Single<'static>,
    }
}

impl Request for Get<'_> {
    #[inline(always)]
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        if call.waiting_since().is_none() {
            let key = Key::read(call.ctx, self.single.key)?;
            if let Some(hit) = key.value().and_then(|entry| sure_hit(entry, call)) {
                send_hit(&hit, call);
                return Ok(Outcome::Answered);
            }
        }
        self.single.attempt(call)
    }

    fn give_up<'c>(&'c self, call: &'c Call<'c>) -> Result {
        Rule::give_up(&self.single, call)
    }
}

command! {
    /// Returns several cached values, with a token for each that the caller is to load.
    CACHEMGET since "0.2.0", "may-replicate fast blocking", "That of CACHEGET for each key";
    struct GetMany {
        page: Page<'static>,
    }
}

impl GetMany<'_> {
    /// Replies if every key is a sure hit. Each step is taken for all keys before the next, so that
    /// their waits for memory overlap.
    fn send_hits(&self, call: &Call) -> Option<()> {
        let count = self.page.keys.len();
        let (mut keys, mut entries, mut hits) =
            (Vec::with_capacity(count), Vec::with_capacity(count), Vec::with_capacity(count));
        // A repeated key can't be opened again, so it leaves the lists short.
        keys.extend(self.page.keys.iter().filter_map(|name| Key::read(call.ctx, name).ok()));
        entries.extend(keys.iter().map_while(Key::value::<Cache>).inspect(|entry| prefetch(*entry)));
        for entry in (entries.len() == count).then_some(entries)? {
            hits.push(sure_hit(entry, call)?);
            entry.held(call.now).inspect(|value| prefetch(*value));
        }
        call.reply().array(count);
        hits.iter().for_each(|hit| send_hit(hit, call));
        Some(())
    }
}

impl Request for GetMany<'_> {
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        let names = self.page.names();
        call.ctx.require_one_slot(names.first, names.rest)?;
        if call.waiting_since().is_none() && self.send_hits(call).is_some() {
            return Ok(Outcome::Answered);
        }
        execute_on(&self.page, &mut Many::open(call, names, Opening::Write)?, call)
    }

    fn give_up<'c>(&'c self, call: &'c Call<'c>) -> Result {
        Rule::give_up(&self.page, call)
    }
}

command! {
    /// Returns cached values and how long each stays fresh, and starts no load.
    CACHEPEEK since "0.2.0", "readonly fast nondeterministic_output", "That of CACHEGET for each key";
    struct Peek {
        keys as key: KeyNames<READS, MAX_KEYS>,
    }
}

impl<'c> Rule<'c> for Peek<'_> {
    type Keys = Many<'c, Cache>;
    type Answer = ();
    const OPENING: Opening = Opening::Read;

    fn names(&'c self) -> Names<'c> {
        self.keys.into()
    }

    fn decide(&'c self, _: &mut Self::Keys, _: &'c Call<'c>) -> Result<Decision<'c, ()>> {
        Ok(Decision::Answer(()))
    }

    fn reply(&'c self, (): (), entries: &Self::Keys, call: &Call) {
        let reply = call.reply();
        reply.array(self.keys.len());
        for &index in entries.indexes() {
            let Some((value, fresh)) = check_tags(&entries[index], call).peek() else {
                reply.nil();
                continue;
            };
            reply.array(2);
            reply.bytes(value);
            reply.number(fresh.0);
        }
    }
}
