//! A valid charge to one count. Nearly every effect is one, so it has a short way past the ledger's general rules.

use super::count::Count;
use super::effect::{Effect, Rate};
use super::window::CountId;
use crate::patterns::time::{MAX_INTEGER, Stamp};

pub struct SimpleCharge {
    pub now: Stamp,
    pub at: Stamp,
    id: CountId,
    cost: u64,
    limit: u64,
}

impl SimpleCharge {
    #[inline(always)]
    pub fn of(effect: &Effect) -> Option<Self> {
        let charge = match *effect {
            Effect::Spend { at, cost, algo, ref rates } => {
                let [Rate { limit, window }] = rates[..] else { return None };
                Self { now: at, at, id: CountId::plain(algo, window), cost, limit }
            }
            Effect::Charge { now, at, cost, ref counts } if at >= now => {
                let [(id, limit)] = counts[..] else { return None };
                Self { now, at, id, cost, limit }
            }
            _ => return None,
        };
        (1..=MAX_INTEGER).contains(&charge.cost).then_some(charge)
    }

    /// The count that the charge makes in an empty key.
    #[inline(always)]
    pub fn first(&self) -> Option<Count> {
        self.id.check().ok()?;
        let mut count = Count::empty(self.id);
        count.spend(self.cost, self.at, self.limit);
        Some(count)
    }

    /// Spends from `count`, on a key whose clock shows `clock`. False, with nothing changed, if it takes more than that.
    #[inline(always)]
    pub fn spend(&self, count: &mut Count, clock: Stamp) -> bool {
        let has_room = count.log().is_none_or(|log| log.check_spend(self.cost, self.at.time()).is_ok());
        let is_simple = count.id == self.id && clock <= self.now && has_room;
        if is_simple {
            if !count.is_live(self.at) {
                *count = Count::empty(self.id);
            }
            count.spend(self.cost, self.at, self.limit);
        }
        is_simple
    }
}
