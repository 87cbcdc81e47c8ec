use std::cmp::Reverse;

use rand::{RngExt, rngs::StdRng};

use super::decide::DUE_PER_POP;
use super::schedule::Census;
use super::*;
use crate::patterns::lease::{Release, Token};
use crate::patterns::testing::{Replicated, fuzz, pick, saved, seeds};
use crate::patterns::time::Time;
use crate::patterns::untyped::START;
use crate::patterns::untyped::{HOUR, SECOND, micros};

const JOB: Push =
    Push { payload: b"job", id: b"", priority: 0, delay: 0, tries: 20, backoff: SECOND, max_len: 1_000_000 };

impl Replicated<Queue> {
    fn push(&mut self, push: &Push, now: Millis) -> Result<Seq, Refusal> {
        let (seq, effect) = self.state.push(push, micros(START) + self.log.len() as u64, micros(now))?;
        self.commit(&effect);
        Ok(seq)
    }

    fn pop(&mut self, count: usize, lease: Millis, now: Millis) -> Vec<(Seq, Token)> {
        let mut pop = self.state.pop(count, now);
        let tokens: Vec<_> = pop.taken.iter().map(|&seq| token_for(seq, self.log.len() as u64)).collect();
        if !tokens.is_empty() {
            self.commit(&pop.effect(&tokens, now + lease));
        }
        pop.taken.into_iter().zip(tokens).collect()
    }
}

#[test]
fn a_job_fits_in_64_bytes() {
    assert_eq!(size_of::<Job>(), 64);
}

#[test]
fn backoff_doubles_up_to_an_hour_and_twenty_tries_take_about_eight() {
    let (mut queue, mut now) = (Replicated::<Queue>::default(), START);
    queue.push(&JOB, now).unwrap();
    for attempt in 0..20 {
        let [(_, token)] = queue.pop(1, SECOND, now)[..] else { panic!("attempt {attempt}") };
        assert!(queue.commit_any(queue.state.release(token.text(), &Release::default(), Time(now))));
        let Some(due) = queue.state.next_due() else { break };
        let pause = HOUR.min(SECOND << attempt);
        assert!((pause..=pause + pause / 10).contains(&(due - now)));
        assert!(queue.pop(1, SECOND, due - 1).is_empty());
        now = due;
    }
    assert_eq!(queue.state.dead(10, now).len(), 1);
    assert!((8 * HOUR..9 * HOUR).contains(&(now - START)));
}

#[test]
fn given_and_made_ids_never_collide() {
    let mut queue = Replicated::<Queue>::default();
    let made = queue.push(&JOB, START).unwrap();
    let mut push_with = |id: String| queue.push(&Push { id: id.as_bytes(), ..JOB }, START);
    assert_eq!(push_with(made.to_string()), Err(Refusal::Duplicate));
    assert_eq!(push_with(format!("0{made}")), Ok(made + 1));
    assert_eq!(push_with((made + 3).to_string()), Ok(made + 2));
    assert_eq!(queue.push(&JOB, START), Ok(made + 4));
}

#[test]
fn a_flood_of_due_jobs_is_sorted_in_over_a_few_pops() {
    let mut queue = Replicated::<Queue>::default();
    (0..3 * DUE_PER_POP).for_each(|_| _ = queue.push(&Push { delay: 5, ..JOB }, START));
    let urgent = queue.push(&Push { delay: 5, priority: 1, ..JOB }, START).unwrap();
    let order: Vec<_> = (0..4).map(|_| queue.pop(1, HOUR, START + 5)[0].0).collect();
    assert_eq!(order[3], urgent);
    queue.check_and_reload();
}

struct Naive {
    seq: Seq,
    id: Vec<u8>,
    priority: i64,
    tries: u32,
    attempts: u32,
    token: Option<Token>,
    leased_until: Millis,
    due: Millis,
}

impl Naive {
    fn is_dead(&self, now: Millis) -> bool {
        self.attempts == self.tries && self.leased_until <= now
    }

    fn is_ready(&self, now: Millis) -> bool {
        self.attempts < self.tries && self.due <= now
    }
}

fn agree_with_a_list(seed: u64, rng: &mut StdRng) -> Replicated<Queue> {
    let (mut queue, mut model, mut now) = (Replicated::<Queue>::default(), Vec::<Naive>::new(), START);
    let (mut tokens, max_len) = (vec![token_for(1, 1)], pick(rng, &[3, 30, 400]));
    for step in 0..1500 {
        now += pick(rng, &[0, 0, 1, 9]);
        let token = tokens[rng.random_range(tokens.len().saturating_sub(12)..tokens.len())];
        let owner = model.iter().position(|job| job.token.is_some_and(|own| own.text() == token.text()));
        let holder = owner.filter(|&owner| now < model[owner].leased_until);
        // The backoff has its own test, so the model takes it from the job.
        let end_lease = |job: &mut Naive, queue: &Replicated<Queue>, end| {
            (job.leased_until, job.due) = (end, queue.state.job(job.seq).unwrap().return_time(end));
        };
        match rng.random_range(0..14) {
            0..6 => {
                let id =
                    if rng.random_bool(0.3) { rng.random_range(0..40).to_string().into_bytes() } else { Vec::new() };
                let (priority, delay, tries) =
                    (rng.random_range(-2..3), pick(rng, &[0, 0, 30]), rng.random_range(1..4));
                let pushed = queue
                    .push(&Push { id: &id, priority, delay, tries, backoff: pick(rng, &[0, 20]), max_len, ..JOB }, now);
                if !id.is_empty() && model.iter().any(|job| job.id == id) {
                    assert_eq!(pushed, Err(Refusal::Duplicate), "seed {seed}");
                } else if model.len() as u64 == max_len {
                    assert_eq!(pushed, Err(Refusal::Full), "seed {seed}");
                } else {
                    let (seq, due) = (pushed.unwrap(), now + delay);
                    model.push(Naive { seq, id, priority, tries, attempts: 0, token: None, leased_until: 0, due });
                }
            }
            6..9 => {
                let (count, lease) = (rng.random_range(1..4), rng.random_range(1..60));
                let mut ready: Vec<_> = model.iter_mut().filter(|job| job.is_ready(now)).collect();
                ready.sort_by_key(|job| Reverse(job.priority));
                let popped = queue.pop(count, lease, now);
                assert_eq!(popped.len(), ready.len().min(count), "seed {seed}");
                for (job, (seq, token)) in ready.into_iter().zip(popped) {
                    assert_eq!(job.seq, seq, "seed {seed}");
                    (job.attempts, job.token) = (job.attempts + 1, Some(token));
                    end_lease(job, &queue, now + lease);
                    tokens.push(token);
                }
            }
            9 | 10 => {
                let finished = queue.state.acknowledged([token.text(), token.text()].into_iter());
                assert_eq!(finished[..], Vec::from_iter(owner.map(|owner| model.remove(owner).seq)), "seed {seed}");
                queue.commit(&Effect::Remove(finished));
            }
            11 | 12 => {
                let end = now + pick(rng, &[0, 25]);
                let effect = if end == now {
                    queue.state.release(token.text(), &Release::default(), Time(now))
                } else {
                    queue.state.extend(token.text(), Time(now), Time(end))
                };
                assert_eq!(queue.commit_any(effect), holder.is_some(), "seed {seed}");
                holder.inspect(|&holder| end_lease(&mut model[holder], &queue, end));
            }
            _ => {
                let mut dead: Vec<_> = model.iter_mut().filter(|job| job.is_dead(now)).collect();
                dead.sort_by_key(|job| job.leased_until);
                dead.truncate(2);
                let listed = queue.state.dead(2, now);
                assert_eq!(listed[..], Vec::from_iter(dead.iter().map(|job| job.seq)), "seed {seed}");
                if rng.random() {
                    dead.into_iter().for_each(|job| (job.attempts, job.due) = (0, 0));
                    queue.commit(&Effect::Retry(listed));
                } else {
                    model.retain(|job| !listed.contains(&job.seq));
                    queue.commit(&Effect::Remove(listed));
                }
            }
        }
        let count = |test: &dyn Fn(&Naive) -> bool| model.iter().filter(|job| test(job)).count();
        let (ready, leased, dead) =
            (count(&|job| job.is_ready(now)), count(&|job| now < job.leased_until), count(&|job| job.is_dead(now)));
        let delayed = model.len() - ready - leased - dead;
        assert_eq!(queue.state.schedule.census(now), Census { ready, delayed, leased, dead }, "seed {seed}");
        if step % 301 == 0 {
            queue.check_and_reload();
        }
    }
    queue
}

#[test]
fn the_queue_agrees_with_a_naive_model() {
    seeds(40).for_each(|(seed, mut rng)| _ = agree_with_a_list(seed, &mut rng));
}

#[test]
fn an_effect_stays_small_however_long_the_queue() {
    let mut queue = Replicated::<Queue>::default();
    (0..5000).for_each(|_| _ = queue.push(&JOB, START));
    queue.pop(1, SECOND, START);
    assert!(queue.log.iter().all(|payload| payload.len() < 48));
    assert!(saved(&queue.state).iter().all(|payload| payload.len() < 2 * BYTES_PER_EFFECT));
}

#[test]
fn the_decoder_survives_fuzzing() {
    let corpus: Vec<_> = seeds(1).flat_map(|(seed, mut rng)| agree_with_a_list(seed, &mut rng).log).collect();
    fuzz::<Queue>(&corpus, |queue, Time(now)| {
        _ = queue.push(&Push { id: b"7", ..JOB }, 0, micros(now));
        assert!(queue.pop(5, now).taken.iter().chain(&queue.dead(5, now)).all(|&seq| queue.job(seq).is_some()));
    });
}
