//! Judges one call against all of its limits.
//!
//! The way to a charge is inlined and has plain loops, which the compiler drops for a call with one limit.

use smallvec::SmallVec;

use super::call::{Judge, Keys, Limit, Mode, Overflow, Verdict};
use super::count::Count;
use super::effect::{Effect, Rate};
use super::finding::{Finding, whole_at};
use super::receipt::Receipt;
use super::value::RateLimit;
use crate::patterns::time::{MAX_INTEGER, Span, Stamp, Time};

/// 16 MB, which no limit that `SLIDING` takes can fill. Only forced charges get there.
const MAX_FORCED_PAGES: usize = 32_768;

impl Judge<'_> {
    /// Judges at least one limit, stages what follows, and adds any charge to `receipt`.
    #[inline(always)]
    pub fn decide(
        self,
        limits: &[Limit],
        keys: &mut (impl Keys + ?Sized),
        receipt: Option<&mut Receipt>,
    ) -> Result<Verdict, Overflow> {
        let [limit] = limits else { return self.decide_several(limits, keys, receipt) };
        let finding = keys.value(limit.key).read(
            #[inline(always)]
            |key| self.weigh(limit, key, true),
        );
        self.conclude(&mut [finding], keys, receipt)
    }

    #[inline(never)]
    fn decide_several(
        self,
        limits: &[Limit],
        keys: &mut (impl Keys + ?Sized),
        receipt: Option<&mut Receipt>,
    ) -> Result<Verdict, Overflow> {
        let may_pass = limits.iter().all(|limit| limit.cost <= limit.capacity());
        let mut findings = SmallVec::<[Finding; 4]>::new();
        for limit in limits {
            let mut finding = keys.value(limit.key).read(|key| self.weigh(limit, key, may_pass));
            finding.is_repeat = findings.iter().any(|other| other.limit.key == limit.key && other.id == finding.id);
            findings.push(finding);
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
        let mut index = 0;
        for other in 1..findings.len() {
            if self.severity(&findings[other]) > self.severity(&findings[index]) {
                index = other;
            }
        }
        let worst = &findings[index];
        let mut verdict = Verdict {
            allowed: worst.passes,
            remaining: worst.remaining,
            wait: self.wait(worst),
            reset_after: self.until(worst.whole_at.max(worst.opens_at.map_or(Stamp(0), Time::stamp))),
            index,
        };
        if let (false, Mode::Reserve(longest)) = (verdict.allowed, self.mode) {
            self.book(&mut verdict, longest, findings, keys);
        }
        for index in 0..findings.len() {
            let (earlier, from_first) = findings.split_at(index);
            let Limit { key, cost, .. } = *from_first[0].limit;
            if index > 0 && earlier.iter().any(|finding| finding.limit.key == key) {
                continue;
            }
            if !verdict.allowed {
                self.refuse(key, from_first, keys);
            } else if cost > 0 {
                self.charge(from_first, keys, receipt.as_deref_mut())?;
            }
        }
        Ok(verdict)
    }

    /// Orders refusals by their wait, above admissions, which order by how little remains.
    fn severity(self, finding: &Finding) -> (bool, u64) {
        match finding.passes {
            true => (false, u64::MAX - finding.remaining),
            false => (true, self.wait(finding).map_or(u64::MAX, |wait| wait.0)),
        }
    }

    #[inline(always)]
    fn wait(self, finding: &Finding) -> Option<Span> {
        if finding.passes {
            return Some(Span::ZERO);
        }
        Some(self.until(finding.fits_at?.max(finding.opens_at.map_or(Stamp(0), Time::stamp))))
    }

    #[inline(always)]
    fn until(self, moment: Stamp) -> Span {
        Span(moment.0.saturating_sub(self.now.0).div_ceil(1000).min(MAX_INTEGER))
    }

    /// Turns a refusal into a booking if its wait is short enough, by moving each finding to the booked moment.
    #[inline(always)]
    fn book(self, verdict: &mut Verdict, longest: Span, findings: &mut [Finding], keys: &(impl Keys + ?Sized)) {
        let Finding { limit, id, opens_at, .. } = findings[verdict.index];
        if verdict.wait.is_none_or(|wait| wait > longest) || opens_at.is_some() {
            return;
        }
        let mut at = Stamp(0);
        for finding in &*findings {
            at = at.max(finding.fits_at.unwrap_or_default());
        }
        for finding in findings {
            finding.at = at;
        }
        let whole_at = keys.value(limit.key).read(|key| whole_at(key.count(id, at), id, limit.cost, at, limit.limit));
        *verdict = Verdict { allowed: true, remaining: 0, reset_after: self.until(whole_at.max(at)), ..*verdict };
    }

    #[inline(always)]
    fn refuse(self, key: usize, findings: &[Finding], keys: &mut (impl Keys + ?Sized)) {
        let (mut has_refused, mut is_shut, mut new_penalty) = (false, false, None);
        for finding in findings {
            if finding.limit.key == key {
                has_refused |= !finding.passes;
                is_shut |= finding.opens_at.is_some();
                new_penalty = new_penalty.max(finding.opens_at.filter(|_| finding.starts_penalty));
            }
        }
        if !has_refused || self.mode == Mode::Peek {
            return;
        }
        keys.value(key).note_refusal();
        if let Some(until) = new_penalty {
            keys.stage(key, Effect::Shut { until });
        } else if is_shut && keys.value(key).read(|key| key.has_strayed(self.now)) {
            keys.stage(key, Effect::SetBack { now: self.now });
        }
    }

    /// Charges the key of the first finding.
    #[inline(always)]
    fn charge(
        self,
        findings: &[Finding],
        keys: &mut (impl Keys + ?Sized),
        mut receipt: Option<&mut Receipt>,
    ) -> Result<(), Overflow> {
        let first = &findings[0];
        let (key, cost, algo) = (first.limit.key, first.limit.cost, first.id.algo);
        let is_own = |finding: &Finding| finding.limit.key == key && !finding.is_repeat;
        let (mut now, mut at, mut is_plain, mut own) = (first.clock, first.at, true, 0);
        for finding in findings {
            if is_own(finding) {
                // The times differ only if some counts are astray, and then the key's time goes back.
                (now, at, own) = (now.min(finding.clock), at.min(finding.at), own + 1);
                is_plain &= finding.id.algo == algo && finding.id.phase == 0 && !finding.is_astray;
                if self.mode == Mode::Force {
                    check_force(keys.value(key), *finding)?;
                }
            }
        }
        if own > 1 || first.is_crowded {
            let ids = findings.iter().filter(|finding| is_own(finding)).map(|finding| finding.id);
            keys.value(key).read(|key| key.has_room(ids, now, at)).then_some(()).ok_or(Overflow::Counts)?;
        }
        if self.mode == Mode::Peek {
            return Ok(());
        }
        let mut effect = match is_plain && at == now {
            true => Effect::Spend { at, cost, algo, rates: SmallVec::new() },
            false => Effect::Charge { now, at, cost, counts: SmallVec::new() },
        };
        for finding in findings {
            let (id, limit) = (finding.id, finding.limit.limit);
            match &mut effect {
                Effect::Spend { rates, .. } if is_own(finding) => rates.push(Rate { limit, window: id.window }),
                Effect::Charge { counts, .. } if is_own(finding) => counts.push((id, limit)),
                _ => continue,
            }
            if let Some(receipt) = &mut receipt {
                receipt.add(keys.name(key), id, at, cost);
            }
        }
        keys.stage(key, effect);
        Ok(())
    }
}

/// A limit bounds every other charge. These bounds stand in for it.
#[inline(never)]
fn check_force(key: &RateLimit, Finding { limit, id, at, used, .. }: Finding) -> Result<(), Overflow> {
    if used.saturating_add(limit.cost) > MAX_INTEGER {
        return Err(Overflow::Units);
    }
    let pages = key.read(|key| key.count(id, at).and_then(Count::log).map_or(0, |log| log.pages()));
    if pages > MAX_FORCED_PAGES { Err(Overflow::Log) } else { Ok(()) }
}
