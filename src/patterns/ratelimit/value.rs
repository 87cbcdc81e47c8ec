//! The stored type: a ledger in its smallest form, and a count of refusals.

use std::cell::Cell;

use super::count::Count;
use super::effect::Effect;
use super::ledger::Ledger;
use super::log::Log;
use super::lone::Lone;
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
    pub(super) fn read<R>(&self, read: impl FnOnce(&Ledger) -> R) -> R {
        let unpacked;
        read(match &self.0 {
            Form::Full { ledger, .. } => ledger,
            _ => {
                unpacked = self.unpack();
                &unpacked
            }
        })
    }

    /// The ledger of a value that is not in its full form.
    #[inline(always)]
    fn unpack(&self) -> Ledger {
        match &self.0 {
            Form::Lone(lone) => lone.unpack(),
            _ => Ledger::default(),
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
        let refused = self.refusals().map_or(0, Cell::get);
        if let Form::Full { ledger, .. } = &mut self.0 {
            ledger.apply(effect)?;
            if let Some(lone) = Lone::pack(ledger, refused) {
                self.0 = Form::Lone(lone);
            }
        } else {
            let mut ledger = self.unpack();
            ledger.apply(effect)?;
            self.0 = match Lone::pack(&ledger, refused) {
                Some(lone) => Form::Lone(lone),
                None => Form::Full { ledger: Box::new(ledger), refused: Cell::new(refused) },
            };
        }
        Ok(())
    }

    fn snapshot(&self, emit: &mut dyn FnMut(&Effect)) {
        self.read(|ledger| ledger.snapshot(emit));
    }

    fn expiry(&self) -> Expiry {
        match &self.0 {
            Form::Empty => Expiry::Empty,
            Form::Lone(lone) => Expiry::At(lone.count().expires()),
            Form::Full { ledger, .. } => ledger.expiry(),
        }
    }

    fn describe(&self, now: Stamp) -> Fields<'_> {
        let mut fields = self.read(|ledger| ledger.describe(now));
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
        self.0 = match std::mem::take(&mut self.0) {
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
