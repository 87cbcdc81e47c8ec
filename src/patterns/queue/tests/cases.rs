//! What the model leaves out: sizes, long backoffs, floods and counts.

use super::lookup::SCANNED_PER_PAGE;
use super::pop::{DUE_PER_POP, LAPSES_PER_POP};
use super::*;
use crate::patterns::testing::saved;
use crate::patterns::time::{DAY, HOUR, SECOND};

impl Shop {
    fn payloads(&mut self, count: usize) -> String {
        let jobs = self.pop(count, HOUR);
        jobs.iter()
            .map(|job| str::from_utf8(self.queue.state.find(job.id.as_bytes()).unwrap().payload()).unwrap())
            .collect()
    }

    fn push_all(&mut self, payloads: &str, options: JobOptions) {
        payloads.chars().for_each(|payload| _ = self.push(&payload.to_string(), options).unwrap());
    }
}

#[test]
fn a_job_fits_in_64_bytes_and_a_queue_in_256() {
    assert_eq!((size_of::<Job>(), size_of::<Queue>()), (64, 256));
}

#[test]
fn backoff_doubles_up_to_an_hour_and_twenty_tries_take_about_eight() {
    let mut shop = Shop::new();
    shop.push("job", JOB).unwrap();
    for attempt in 0..20 {
        let token = shop.pop(1, SECOND)[0].token;
        assert!(shop.release(token, Release::default()));
        let Err(Some(due)) = shop.try_pop(1, SECOND) else { break };
        let pause = HOUR.min(SECOND * (1 << attempt));
        assert!((pause..=pause + pause / 10).contains(&due.since(shop.now)));
        shop.now = due - Span(1);
        assert!(shop.pop(1, SECOND).is_empty());
        shop.now = due;
    }
    assert_eq!(shop.shown("dead"), 1);
    assert!((HOUR * 8..HOUR * 9).contains(&shop.now.since(START)));
}

#[test]
fn given_and_made_ids_never_collide() {
    let mut shop = Shop::new();
    let made = shop.push("job", JOB).unwrap()[0];
    let mut push_with = |id: String| shop.push("job", JobOptions { id: id.as_bytes(), ..JOB }).map(|seqs| seqs[0]);
    assert_eq!(push_with(made.to_string()), Err(PushRefusal::Duplicate));
    assert_eq!(push_with(format!("0{made}")), Ok(made + 1));
    assert_eq!(push_with((made + 3).to_string()), Ok(made + 2));
    assert_eq!(push_with(String::new()), Ok(made + 4));
}

#[test]
fn priority_is_exact_in_a_flood_of_due_jobs_or_lapsed_leases() {
    for (group, count) in [("", 1), ("", 300), ("g", 1), ("g", 300)] {
        let (mut shop, jobs) = (Shop::new(), 8 * DUE_PER_POP);
        for n in 0..jobs {
            let (priority, delay) = ((n % 100 * n % 7) as i64, Some(Span(1 + n as u64 % 5)));
            shop.push(&priority.to_string(), JobOptions { priority, delay, group: group.as_bytes(), ..JOB }).unwrap();
        }
        for _ in 0..2 {
            shop.now += DAY;
            let order: String = (0..jobs.div_ceil(count)).map(|_| shop.payloads(count)).collect();
            assert!(order.len() == jobs && order.bytes().rev().is_sorted(), "{order}");
        }
        assert_eq!((shop.failed, shop.dead), (jobs, 0));
        assert!(shop.queue.log.iter().all(|payload| payload.len() < 8 << 10));
    }
}

#[test]
fn groups_take_turns_in_order_of_arrival_and_keep_them_across_priorities() {
    let mut shop = Shop::new();
    for (payloads, group) in [("aaaaa", "a"), ("---", ""), ("bb", "b")] {
        shop.push_all(payloads, JobOptions { group: group.as_bytes(), ..JOB });
    }
    assert_eq!(shop.payloads(3), "a-b");
    shop.push_all("AA", JobOptions { group: b"a", priority: 1, ..JOB });
    assert_eq!(shop.payloads(1) + &shop.payloads(99), "AAa-ba-aa");
}

#[test]
fn sequences_whose_leases_all_lapse_go_on_within_a_few_pops() {
    let (mut shop, sequences) = (Shop::new(), 3 * LAPSES_PER_POP);
    for name in (0..sequences).map(|n| n.to_string()) {
        shop.push_all("12", JobOptions { sequence: name.as_bytes(), tries: 1, ..JOB });
    }
    assert_eq!(shop.payloads(9999), "1".repeat(sequences));
    shop.now += DAY;
    assert_eq!((0..3).map(|_| shop.payloads(9999)).collect::<String>(), "2".repeat(sequences));
    assert_eq!((shop.failed, shop.dead), (sequences, sequences));
}

#[test]
fn the_oldest_ready_job_counts_from_when_it_could_first_run() {
    let mut shop = Shop::new();
    shop.push_all("dd", JobOptions { delay: Some(HOUR), priority: -1, ..JOB });
    shop.now += HOUR - Span(5);
    shop.push_all("r", JOB);
    shop.now += Span(20);
    for oldest in [20, 15, 15, 0] {
        assert_eq!(shop.shown("oldest_ready_ms"), oldest);
        shop.queue.check_and_reload();
        shop.pop(1, HOUR);
    }
}

#[test]
fn a_clock_that_was_a_day_ahead_neither_stops_a_rate_nor_hides_a_backlog() {
    let mut shop = Shop::new();
    shop.configure(QueueSettings { rate_limit: 1, rate_window: SECOND, ..QueueSettings::default() });
    shop.now += DAY;
    shop.push_all("a", JOB);
    assert_eq!(shop.payloads(9), "a");
    shop.now = START;
    shop.push_all("bc", JOB);
    assert_eq!((shop.payloads(9), shop.try_pop(9, HOUR).err()), ("b".into(), Some(Some(START + SECOND))));
    shop.now += SECOND;
    assert_eq!(shop.shown("oldest_ready_ms"), 1000);
}

#[test]
fn a_page_of_a_list_looks_at_a_bounded_number_of_jobs() {
    let mut shop = Shop::new();
    shop.push_all(&"r".repeat(SCANNED_PER_PAGE), JOB);
    shop.push_all("dd", JobOptions { delay: Some(HOUR), ..JOB });
    let mut cursor = Some(0);
    for expected in [0, 1, 1] {
        let page = shop.queue.state.list(JobState::Delayed, cursor.unwrap(), 1, START);
        assert_eq!(page.0.len(), expected);
        cursor = page.1;
    }
    assert_eq!(cursor, None);
}

#[test]
fn an_effect_stays_small_however_long_the_queue() {
    let mut shop = Shop::new();
    shop.push_all(&"j".repeat(5000), JOB);
    shop.pop(1, SECOND);
    assert!(shop.queue.log.iter().all(|payload| payload.len() < 48));
    assert!(saved(&shop.queue.state).iter().all(|payload| payload.len() < 2 * BYTES_PER_EFFECT));
}
