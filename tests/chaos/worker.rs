//! A client of the cluster, which records what it was told, and when.

use std::any::Any;
use std::time::Duration;

use kit::{Reply, Traffic, Words, now_ms, until_past};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use redis::cluster::{ClusterClient, ClusterConnection};
use redis::cluster_routing::{Route, RoutingInfo, SingleNodeRoutingInfo, Slot, SlotAddr};

use crate::TAGS;
use crate::history::{AnyEvent, Event};

pub struct Worker {
    connection: ClusterConnection,
    id: u64,
    pub rng: StdRng,
    traffic: Traffic,
    /// The hash tag that its calls are routed by.
    pub tag: &'static str,
    /// When the latest call was sent and answered.
    span: (i64, i64),
    pub events: Vec<AnyEvent>,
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

    /// Paces the worker, and moves it to the tag that its kind is on now, so that they contend.
    pub fn next_tag(&mut self) -> &'static str {
        until_past(now_ms() + self.rng.random_range(0..3));
        self.tag = if self.rng.random() {
            TAGS[now_ms() as usize / 50 % TAGS.len()]
        } else {
            TAGS.choose(&mut self.rng).unwrap()
        };
        self.tag
    }

    pub fn unique(&mut self) -> String {
        format!("{}-{}", self.id, self.rng.random::<u64>())
    }

    /// `None` for an error, after which the call may or may not have taken effect.
    pub fn call(&mut self, command: impl Words) -> Option<Reply> {
        let route = SingleNodeRoutingInfo::SpecificNode(Route::with_slot(Slot::for_key(self.tag), SlotAddr::Master));
        let sent = now_ms();
        let reply =
            self.connection.route_command(redis::Cmd::new().arg(command.words()), RoutingInfo::SingleNode(route));
        self.span = (sent, now_ms());
        reply.ok().map(Reply::from).filter(|reply| !reply.is_error())
    }

    /// Records what the latest call was told.
    pub fn record(&mut self, fact: impl Any + Send) {
        let (sent, answered) = self.span;
        self.events.push(Event { tag: self.tag, sent, answered, can_be_lost: true, fact: Box::new(fact) });
    }

    /// Records what the client did, which no failover can undo.
    pub fn record_deed(&mut self, fact: impl Any + Send) {
        self.record(fact);
        self.events.last_mut().unwrap().can_be_lost = false;
    }

    pub fn call_anything(&mut self) {
        (self.traffic.tag, self.traffic.wait) = (self.next_tag(), "15ms");
        for _ in 0..10 {
            let command = self.traffic.command();
            let Some(reply) = self.call(&command) else { continue };
            self.traffic.observe(&command, reply);
        }
    }
}
