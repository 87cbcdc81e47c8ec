//! The stored type: a ledger in its smallest form, and a count of refusals.

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::slice;

use super::count::Count;
use super::effect::Effect;
use super::ledger::Ledger;
use super::log::Log;
use super::lone::Lone;
use super::simple::SimpleCharge;
use super::view::View;
use crate::patterns::state::{
    Expiry, Field, Fields, Invalid, Leases, Loss, Mover, Profile, State, Waiters, spilled_bytes,
};
use crate::patterns::time::Stamp;

/// 32 bytes. One more would cost every key the allocator's next size class.
#[derive(Clone, Default)]
pub struct RateLimit(Form);

#[derive(Clone, Default)]
enum Form {
    #[default]
    Empty,
    Lone(Lone),
    Full {
        ledger: Box<Ledger>,
        refused: Cell<u32>,
    },
}

impl RateLimit {
    #[inline(always)]
    pub(super) fn read<R>(&self, read: impl FnOnce(View) -> R) -> R {
        let count;
        read(match &self.0 {
            Form::Empty => View::default(),
            Form::Lone(lone) => {
                // It owns no memory, so this only saves the check for any.
                count = ManuallyDrop::new(lone.count());
                View { clock: lone.clock, counts: slice::from_ref(&count), ..View::default() }
            }
            Form::Full { ledger, .. } => ledger.view(),
        })
    }

    /// False, with nothing changed, if the charge needs the general rules or a change of form.
    #[inline(always)]
    fn take_simply(&mut self, charge: &SimpleCharge) -> bool {
        let refused = self.refusals().map_or(0, Cell::get);
        let packed = |count: &Count| {
            let view = View { clock: charge.now, booked: charge.at, counts: slice::from_ref(count), ..View::default() };
            Lone::pack(view, refused)
        };
        let lone = match &mut self.0 {
            Form::Empty => charge.first().and_then(|count| packed(&count)),
            Form::Lone(lone) => {
                let mut count = lone.count();
                if charge.spend(&mut count, lone.clock) { packed(&count) } else { None }
            }
            Form::Full { ledger, .. } => {
                let is_taken = ledger.take_simply(charge);
                if is_taken && ledger.counts[0].log().is_none_or(|log| log.only_entry().is_some()) {
                    self.shrink();
                }
                return is_taken;
            }
        };
        lone.map(|lone| self.0 = Form::Lone(lone)).is_some()
    }

    #[inline(never)]
    fn apply_in_full(&mut self, effect: &Effect) -> Result<(), Invalid> {
        let mut ledger = match &mut self.0 {
            Form::Empty => Ledger::default(),
            Form::Lone(lone) => Ledger::of(lone.clock, lone.count()),
            Form::Full { ledger, .. } => return ledger.apply(effect).map(|()| self.shrink()),
        };
        ledger.apply(effect)?;
        let refused = self.refusals().map_or(0, Cell::get);
        self.0 = match Lone::pack(ledger.view(), refused) {
            Some(lone) => Form::Lone(lone),
            None => Form::Full { ledger: Box::new(ledger), refused: Cell::new(refused) },
        };
        Ok(())
    }

    #[inline(never)]
    fn shrink(&mut self) {
        if let Form::Full { ledger, refused } = &self.0
            && let Some(lone) = Lone::pack(ledger.view(), refused.get())
        {
            self.0 = Form::Lone(lone);
        }
    }

    #[inline]
    fn refusals(&self) -> Option<&Cell<u32>> {
        match &self.0 {
            Form::Empty => None,
            Form::Lone(Lone { refused, .. }) | Form::Full { refused, .. } => Some(refused),
        }
    }

    /// How many calls this key has refused on this server.
    pub fn refused(&self) -> u64 {
        self.refusals().map_or(0, Cell::get).into()
    }

    /// The one change that is not an effect, so that a flood of refusals writes nothing.
    pub(super) fn note_refusal(&self) {
        self.refusals().inspect(|refused| refused.set(refused.get().saturating_add(1)));
    }

    fn logs(&self) -> impl Iterator<Item = &Log> {
        let counts = if let Form::Full { ledger, .. } = &self.0 { ledger.counts.as_slice() } else { &[] };
        counts.iter().filter_map(Count::log)
    }
}

impl State for RateLimit {
    const PROFILE: Profile = Profile {
        number: 1,
        type_name: c"pat-limit",
        name: "ratelimit",
        loss: Loss::Tolerable,
        waiters: Waiters::Never,
    };
    const LEASES: Option<Leases<Self>> = None;
    type Effect<'a> = Effect;

    #[inline]
    fn version(effect: &Effect) -> u8 {
        effect.version()
    }

    fn apply(&mut self, effect: &Effect) -> Result<(), Invalid> {
        match SimpleCharge::of(effect) {
            Some(charge) if self.take_simply(&charge) => Ok(()),
            _ => self.apply_in_full(effect),
        }
    }

    fn snapshot(&self, emit: &mut dyn FnMut(&Effect)) {
        self.read(|view| view.snapshot(emit));
    }

    fn expiry(&self) -> Expiry {
        match &self.0 {
            Form::Empty => Expiry::Empty,
            Form::Lone(lone) => Expiry::At(ManuallyDrop::new(lone.count()).expires()),
            Form::Full { ledger, .. } => ledger.view().expiry(),
        }
    }

    fn describe(&self, now: Stamp) -> Fields<'_> {
        let mut fields = self.read(|view| view.describe(now));
        fields.push(("refused", Field::Number(self.refused())));
        fields
    }

    fn heap_bytes(&self) -> usize {
        let Form::Full { ledger, .. } = &self.0 else { return 0 };
        size_of::<Ledger>() + spilled_bytes(&ledger.counts) + self.logs().map(Log::heap_bytes).sum::<usize>()
    }

    fn allocations(&self) -> usize {
        1 + self.logs().map(Log::pages).sum::<usize>()
    }

    fn relocate(&mut self, mover: &mut impl Mover, from: usize) -> Option<usize> {
        self.0 = match mem::take(&mut self.0) {
            Form::Full { ledger, refused } => Form::Full { ledger: mover.boxed(ledger), refused },
            small => small,
        };
        let pages = self.logs().map(Log::pages).max().unwrap_or(0);
        let Form::Full { ledger, .. } = &mut self.0 else { return None };
        mover.small(&mut ledger.counts);
        mover.in_steps(from..pages, |mover, page| {
            ledger.counts.iter_mut().filter_map(Count::log_mut).for_each(|log| log.relocate_page(mover, page));
        })
    }
}
