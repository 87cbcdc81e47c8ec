//! Judges one call against all of its limits.

use smallvec::SmallVec;

use super::call::{Judge, Keys, Limit, Mode, Overflow, Verdict};
use super::effect::{Effect, Rate};
use super::finding::{Finding, whole_at};
use super::ledger::Ledger;
use super::receipt::Receipt;
use crate::patterns::time::{MAX_INTEGER, Span, Stamp, Time};

impl Judge<'_> {
    /// Judges at least one limit, stages what follows, and adds any charge to `receipt`.
    #[inline(always)]
    pub fn decide(
        self,
        limits: &[Limit],
        keys: &mut (impl Keys + ?Sized),
        receipt: Option<&mut Receipt>,
    ) -> Result<Verdict, Overflow> {
        // The same steps either way. With the length known, the compiler drops every loop from the usual call.
        if let [limit] = limits {
            let finding = self.weigh(limit, keys.value(limit.key), true)?;
            return self.conclude(&mut [finding], keys, receipt);
        }
        let may_pass = limits.iter().all(|limit| limit.cost <= limit.capacity());
        let mut findings = SmallVec::<[_; 4]>::new();
        for limit in limits {
            findings.push(self.weigh(limit, keys.value(limit.key), may_pass)?);
        }
        self.conclude(&mut findings, keys, receipt)
    }

    #[inline(always)]
    fn conclude(
        self,
        findings: &mut [Finding],
        keys: &mut (impl Keys + ?Sized),
        mut receipt: Option<&mut Receipt>,
    ) -> Result<Verdict, Overflow> {
        let verdicts = findings.iter().enumerate().map(|(index, finding)| self.verdict(finding, index));
        // Of equals, the first.
        let worst = verdicts.reduce(|worst, next| if severity(next) > severity(worst) { next } else { worst });
        let mut verdict = worst.expect("a call has a limit");
        if let (false, Mode::Reserve(longest)) = (verdict.allowed, self.mode) {
            verdict = self.book(verdict, longest, findings, keys);
        }
        for (index, first) in findings.iter().enumerate() {
            let key = first.limit.key;
            if findings[..index].iter().any(|earlier| earlier.limit.key == key) {
                continue;
            }
            let own = findings[index..].iter().filter(|finding| finding.limit.key == key);
            if !verdict.allowed {
                self.refuse(key, own, keys);
            } else if first.limit.cost > 0 {
                self.charge(first, own, keys, receipt.as_deref_mut())?;
            }
        }
        Ok(verdict)
    }

    #[inline(always)]
    fn verdict(self, finding: &Finding, index: usize) -> Verdict {
        let opens_at = finding.opens_at.map_or(Stamp(0), Time::stamp);
        Verdict {
            allowed: finding.passes,
            remaining: finding.remaining,
            wait: if finding.passes {
                Some(Span::ZERO)
            } else {
                finding.fits_at.map(|at| self.until(at.max(opens_at)))
            },
            reset_after: self.until(finding.whole_at.max(opens_at)),
            index,
        }
    }

    #[inline]
    fn until(self, moment: Stamp) -> Span {
        Span(moment.0.saturating_sub(self.now.0).div_ceil(1000).min(MAX_INTEGER))
    }

    /// Turns a refusal into a booking if its wait is short enough, by moving each finding to the booked moment.
    fn book(self, refusal: Verdict, longest: Span, findings: &mut [Finding], keys: &(impl Keys + ?Sized)) -> Verdict {
        if refusal.wait.is_none_or(|wait| wait > longest) || findings.iter().any(|finding| finding.opens_at.is_some()) {
            return refusal;
        }
        let at = findings.iter().filter_map(|finding| finding.fits_at).max().unwrap_or_default();
        findings.iter_mut().for_each(|finding| finding.at = at);
        let Finding { limit, id, .. } = findings[refusal.index];
        let whole_at =
            keys.value(limit.key).read(|ledger| whole_at(ledger.count(id, at), id, limit.cost, at, limit.limit));
        Verdict { allowed: true, remaining: 0, reset_after: self.until(whole_at.max(at)), ..refusal }
    }

    #[inline]
    fn refuse<'a>(
        self,
        key: usize,
        mut own: impl Iterator<Item = &'a Finding<'a>> + Clone,
        keys: &mut (impl Keys + ?Sized),
    ) {
        if self.mode == Mode::Peek || own.clone().all(|finding| finding.passes) {
            return;
        }
        let value = keys.value(key);
        value.note_refusal();
        let penalties = own.clone().filter(|finding| finding.starts_penalty).filter_map(|finding| finding.opens_at);
        if let Some(until) = penalties.max() {
            keys.stage(key, Effect::Shut { until });
        } else if own.any(|finding| finding.opens_at.is_some()) && value.read(|ledger| ledger.has_strayed(self.now)) {
            keys.stage(key, Effect::SetBack { now: self.now });
        }
    }

    /// Charges one key. `own` has the findings on it, from `first`.
    #[inline(always)]
    fn charge<'a>(
        self,
        first: &Finding,
        own: impl Iterator<Item = &'a Finding<'a>> + Clone,
        keys: &mut (impl Keys + ?Sized),
        receipt: Option<&mut Receipt>,
    ) -> Result<(), Overflow> {
        let (key, cost, algo) = (first.limit.key, first.limit.cost, first.id.algo);
        // The times differ only if some counts are astray, and then the key's time goes back.
        let (now, at) = own.clone().map(|finding| (finding.clock, finding.at)).min().unwrap_or_default();
        // In some years a month of 30 days is also a window of `30d`.
        let is_first = |finding: &&Finding| {
            own.clone().find(|other| other.id == finding.id).is_some_and(|other| std::ptr::eq(other, *finding))
        };
        let counts = own.clone().filter(is_first).map(|finding| (finding.id, finding.limit.limit));
        let ids = counts.clone().map(|(id, _)| id);
        let value = keys.value(key);
        if (first.is_crowded || ids.clone().count() > 1)
            && !value.read(|ledger: &Ledger| ledger.has_room(ids.clone(), now, at))
        {
            return Err(Overflow::Counts);
        }
        if self.mode == Mode::Peek {
            return Ok(());
        }
        let is_plain = at == now
            && own.clone().all(|finding| finding.id.algo == algo && finding.id.phase == 0 && !finding.is_astray);
        if let Some(receipt) = receipt {
            ids.for_each(|id| receipt.add(keys.name(key), id, at, cost));
        }
        let effect = if is_plain {
            let mut rates = SmallVec::new();
            counts.for_each(|(id, limit)| rates.push(Rate { limit, window: id.window }));
            Effect::Spend { at, cost, algo, rates }
        } else {
            Effect::Charge { now, at, cost, counts: counts.collect() }
        };
        keys.stage(key, effect);
        Ok(())
    }
}

/// Orders refusals by their wait, above admissions, which order by how little remains.
fn severity(verdict: Verdict) -> (bool, u64) {
    match verdict.allowed {
        true => (false, u64::MAX - verdict.remaining),
        false => (true, verdict.wait.map_or(u64::MAX, |wait| wait.0)),
    }
}
