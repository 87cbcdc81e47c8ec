//! The clients. Each records what it was told, and when.

use std::time::Duration;

use kit::{Reply, Traffic, Words, now_ms, until, until_past};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use redis::cluster::{ClusterClient, ClusterConnection};
use redis::cluster_routing::{Route, RoutingInfo, SingleNodeRoutingInfo, Slot, SlotAddr};

use crate::TAGS;
use crate::history::{Event, Fact, LIMIT, WINDOW};

const LEASE: i64 = 200;

pub const WORKERS: [fn(&mut Worker); 13] = [
    Worker::lock,
    Worker::lock,
    Worker::lock,
    Worker::spend,
    Worker::spend,
    Worker::process_once,
    Worker::process_once,
    Worker::process_once,
    Worker::produce,
    Worker::work,
    Worker::work,
    Worker::consume,
    Worker::anything,
];

pub struct Worker {
    connection: ClusterConnection,
    id: u64,
    rng: StdRng,
    traffic: Traffic,
    tag: &'static str,
    /// When the latest call was sent and answered.
    span: (i64, i64),
    events: Vec<Event>,
}

impl Worker {
    pub fn new(ports: &[u16], id: u64) -> Self {
        let nodes = ports.iter().map(|&port| ("127.0.0.1", port));
        let client = ClusterClient::builder(nodes)
            .retries(4)
            .min_retry_wait(5)
            .max_retry_wait(30)
            .response_timeout(Duration::from_secs(10));
        let (connection, traffic) =
            (client.build().unwrap().get_connection().unwrap(), Traffic::new(id, &["20ms", "2", "1h"]));
        Self { connection, id, rng: StdRng::seed_from_u64(id), traffic, tag: TAGS[0], span: (0, 0), events: Vec::new() }
    }

    pub fn finish(self) -> Vec<Event> {
        self.events
    }

    /// Paces the worker, and moves it to the tag that its kind is on now, so that they contend.
    fn next_tag(&mut self) -> &'static str {
        until_past(now_ms() + self.rng.random_range(0..3));
        self.tag = if self.rng.random() {
            TAGS[now_ms() as usize / 50 % TAGS.len()]
        } else {
            TAGS.choose(&mut self.rng).unwrap()
        };
        self.tag
    }

    fn unique(&mut self) -> String {
        format!("{}-{}", self.id, self.rng.random::<u64>())
    }

    /// `None` for an error, after which the call may or may not have taken effect.
    fn call(&mut self, command: impl Words) -> Option<Reply> {
        let route = SingleNodeRoutingInfo::SpecificNode(Route::with_slot(Slot::for_key(self.tag), SlotAddr::Master));
        let sent = now_ms();
        let reply =
            self.connection.route_command(redis::Cmd::new().arg(command.words()), RoutingInfo::SingleNode(route));
        self.span = (sent, now_ms());
        reply.ok().map(Reply::from).filter(|reply| !reply.is_error())
    }

    fn record(&mut self, fact: Fact) {
        self.events.push(Event { tag: self.tag, sent: self.span.0, answered: self.span.1, fact });
    }

    fn lock(&mut self) {
        let (tag, token) = (self.next_tag(), self.unique());
        let Some(Reply::Array(grant)) = self.call(format!("PATTERN.LOCK {tag}lock {LEASE}ms WAIT 300ms TOKEN {token}"))
        else {
            return;
        };
        let (fence, abandons) = (grant[1].int(), self.rng.random_bool(0.02));
        until_past(now_ms() + 2);
        let until = (fence / 1000 + LEASE).min(if abandons { i64::MAX } else { now_ms() });
        self.record(Fact::Held { fence, until });
        if !abandons {
            self.call(format!("PATTERN.RELEASE {tag}lock {token}"));
        }
    }

    fn spend(&mut self) {
        let tag = self.next_tag();
        if self
            .call(format!("PATTERN.RATELIMIT {tag}limit {LIMIT} {WINDOW}ms"))
            .is_some_and(|verdict| verdict[0] == "1")
        {
            self.record(Fact::Admitted);
        }
    }

    fn process_once(&mut self) {
        let (tag, token, request) = (self.next_tag(), self.unique(), now_ms() / 300 - self.rng.random_range(0..3));
        let Some(begun) = self.call(format!("PATTERN.IDEMBEGIN {tag}once:{request} LEASE 8ms WAIT 20ms TOKEN {token}"))
        else {
            return;
        };
        if begun[0] == "done" {
            self.record(Fact::Result { request, result: begun[1].text() });
        } else if begun[0] != "busy" {
            until_past(now_ms() + self.rng.random_range(0..16));
            if self
                .call(format!("PATTERN.IDEMCOMMIT {tag}once:{request} {token} {token}"))
                .is_some_and(|accepted| accepted == "1")
            {
                self.record(Fact::Result { request, result: token });
            }
        }
    }

    fn produce(&mut self) {
        let (tag, payload) = (self.next_tag(), self.unique());
        let push = if self.rng.random() {
            format!("QUEUEPUSH {tag}jobs {payload} BACKOFF 1ms TRIES 999")
        } else {
            format!("PUBLISH {tag}events 9999999 {payload}")
        };
        if self.call(format!("PATTERN.{push}")).is_some() {
            self.record(Fact::Sent(payload));
        }
    }

    fn work(&mut self) {
        self.next_tag();
        self.take_jobs(0.9);
    }

    fn consume(&mut self) {
        self.next_tag();
        self.take_messages(0.9);
    }

    /// Finishes each job with this probability, and forgets the rest.
    fn take_jobs(&mut self, diligence: f64) {
        let tag = self.tag;
        let Some(jobs) = self.call(format!("PATTERN.QUEUEPOP {tag}jobs COUNT 20 LEASE {LEASE}ms WAIT 10ms")) else {
            return;
        };
        for job in jobs.items() {
            if self.rng.random_bool(diligence) {
                self.record(Fact::Handled(job[1].text()));
                self.call(format!("PATTERN.QUEUEACK {tag}jobs {}", job[2]));
            }
        }
    }

    fn take_messages(&mut self, diligence: f64) {
        let tag = self.tag;
        let Some(batch) = self.call(format!("PATTERN.CONSUME {tag}events g c COUNT 20 RETRYAFTER {LEASE}ms WAIT 10ms"))
        else {
            return;
        };
        assert_eq!(batch[0], "0");
        for entry in batch[1].items() {
            if self.rng.random_bool(diligence) {
                self.record(Fact::Handled(entry[1][1].text()));
                self.call(format!("XACK {tag}events g {}", entry[0]));
            }
        }
    }

    /// Every command, on keys of their own. The replicas' digests are the check.
    fn anything(&mut self) {
        self.traffic.tag = self.next_tag();
        for _ in 0..10 {
            let command = self.traffic.command();
            let Some(reply) = self.call(&command) else { continue };
            self.traffic.observe(&command, reply);
        }
    }

    /// Handles all that is left in the queues and topics.
    pub fn drain(mut self) -> Vec<Event> {
        for tag in TAGS {
            self.tag = tag;
            until("the queue and the topic are empty", || {
                let handled = self.events.len();
                self.take_jobs(1.0);
                self.take_messages(1.0);
                self.events.len() == handled
                    && self.call(format!("EXISTS {tag}jobs")).is_some_and(|exists| exists == "0")
                    && self.call(format!("XPENDING {tag}events g")).is_some_and(|pending| pending[0] == "0")
            });
        }
        self.events
    }
}
