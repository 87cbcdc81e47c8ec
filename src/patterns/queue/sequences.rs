//! Sequences: the unfinished jobs of each stand in order of ticket, and all but the first are held.

use super::effect::{JobPhase, Seq};
use super::job::{Job, NameHash};
use crate::patterns::sorted::Sorted;

/// A sequence and a ticket in it.
pub type Seat = (NameHash, u64);

#[derive(Clone, Default)]
pub struct Sequences(pub Sorted<(Seat, Seq)>);

impl Sequences {
    pub fn first(&self, sequence: NameHash) -> Option<Seq> {
        self.first_from(((sequence, 0), 0))
    }

    fn first_from(&self, from: (Seat, Seq)) -> Option<Seq> {
        self.0.iter_from(from).next().filter(|(seat, _)| seat.0 == from.0.0).map(|&(_, seq)| seq)
    }

    /// Seats a job that is not seated, at its ticket or else at the end. A dead letter gets no seat.
    /// Returns the job that it displaces as the first, which happens only while a queue is loaded.
    pub fn join(&mut self, job: &mut Job) -> Option<Seq> {
        let (seq, is_dead) = (job.seq, job.phase == JobPhase::Dead);
        let tied = job.tied_mut()?;
        let Some(sequence) = tied.sequence.filter(|_| !is_dead) else {
            tied.ticket = 0;
            job.set_held(false);
            return None;
        };
        let is_new = tied.ticket == 0;
        let wanted = if is_new { ((sequence, u64::MAX), Seq::MAX) } else { ((sequence, tied.ticket), seq) };
        let ahead = self.0.last_through(wanted).filter(|(seat, _)| seat.0 == sequence).map(|(seat, _)| seat.1);
        if is_new {
            tied.ticket = ahead.unwrap_or(0).saturating_add(1);
        }
        let displaced = if is_new || ahead.is_some() { None } else { self.first_from(wanted) };
        self.0.insert(((sequence, tied.ticket), seq));
        job.set_held(ahead.is_some());
        displaced
    }

    pub fn leave(&mut self, seat: Seat, seq: Seq) {
        self.0.remove((seat, seq)).expect("a job with a ticket is seated");
    }
}
