//! Decides what a refund gives back.

use smallvec::SmallVec;

use super::count::Source;
use super::effect::Effect;
use super::receipt::Receipt;
use super::value::RateLimit;
use super::view::View;
use crate::patterns::time::Stamp;

/// The units that a refund gives back, with its effect. `None` if there are none.
pub type Refund = Option<(u64, Effect)>;

impl RateLimit {
    /// Takes the newest spending off every count.
    pub fn refund(&self, units: u64, now: Stamp) -> Refund {
        self.read(|view| {
            let at = refund_time(view, now)?;
            let mut counts = view.live_counts(now, at);
            let given = counts.clone().map(|count| count.spent(at)).max()?.min(units);
            let has_order = counts.any(|count| count.has_order(units, at));
            (given > 0).then_some((
                given,
                if has_order { Effect::RefundNewest { at, units } } else { Effect::Refund { at, units } },
            ))
        })
    }

    /// Takes only from the charge that `receipt` names. `name` is the key's.
    pub fn refund_charge(&self, units: u64, receipt: &Receipt, name: &[u8], now: Stamp) -> Refund {
        self.read(|view| {
            let at = refund_time(view, now)?;
            let (mut given, mut charge, mut counts) = (0, None, SmallVec::new());
            for count in view.live_counts(now, at) {
                // One call charges all of a key's counts at one time and cost.
                if let Some(named) = receipt.charge(name, count.id) {
                    let &mut (charged, cost) = charge.get_or_insert(named);
                    given = given.max(count.refundable(Source::Charge { at: charged, cost }, at).min(units));
                    counts.push(count.id);
                }
            }
            let (charged, cost) = charge?;
            (given > 0).then_some((given, Effect::RefundCharge { at, units, charged, cost, counts }))
        })
    }
}

/// `None` while there are bookings: their times are promised, and the counts stand at the last of them.
fn refund_time(view: View, now: Stamp) -> Option<Stamp> {
    Some(now.max(view.clock)).filter(|&at| view.booked <= at)
}
