//! A cluster on loopback.

use crate::{Client, Server, run, until};

const SLOTS: usize = 16_384;

/// The primaries come first, and then their replicas in the same order.
pub struct Cluster {
    pub nodes: Vec<Server>,
}

pub fn slot_of(client: &mut Client, key: &str) -> i64 {
    run!(client, "CLUSTER KEYSLOT {key}").int()
}

impl Cluster {
    pub fn start(primaries: usize, with_replicas: bool, settings: &[&str]) -> Self {
        let settings = [&["cluster-enabled yes", "cluster-allow-replica-migration no"], settings].concat();
        let count = if with_replicas { 2 * primaries } else { primaries };
        let cluster = Self { nodes: (0..count).map(|_| Server::with(&settings)).collect() };
        for (index, node) in cluster.nodes.iter().enumerate() {
            let mut client = node.client();
            run!(client, "CLUSTER SET-CONFIG-EPOCH {}", index + 1).ok();
            if index < primaries {
                run!(
                    client,
                    "CLUSTER ADDSLOTSRANGE {} {}",
                    index * SLOTS / primaries,
                    (index + 1) * SLOTS / primaries - 1
                )
                .ok();
            }
            for other in &cluster.nodes[..index] {
                let bus = other.client().run("CONFIG GET cluster-port")[1].text();
                run!(client, "CLUSTER MEET 127.0.0.1 {} {bus}", other.port).ok();
            }
        }
        for (index, replica) in cluster.nodes.iter().enumerate().skip(primaries) {
            let primary = cluster.id(index - primaries);
            until("the replica knows its primary", || {
                !run!(replica.client(), "CLUSTER REPLICATE {primary}").is_error()
            });
        }
        for (primary, replica) in cluster.nodes.iter().zip(&cluster.nodes[primaries..]) {
            primary.sync(replica);
        }
        cluster.until_settled();
        cluster
    }

    pub fn id(&self, node: usize) -> String {
        self.nodes[node].client().run("CLUSTER MYID").text()
    }

    /// Waits until every node is up and has the same view of every node's role and slots.
    pub fn until_settled(&self) {
        let view = |node: &Server| {
            let mut client = node.client();
            let nodes = client.run("CLUSTER NODES").text();
            let row = |line: &str| {
                let words: Vec<_> = line.split(' ').collect();
                format!("{} {} {}", words[0], words[3], words[8..].join(" "))
            };
            let mut rows: Vec<_> = nodes.lines().map(row).collect();
            rows.sort();
            let is_up = client.run("CLUSTER INFO").text().contains("cluster_state:ok") && !nodes.contains("fail");
            (is_up && rows.len() == self.nodes.len()).then_some(rows)
        };
        until("the cluster agrees", || {
            let first = view(&self.nodes[0]);
            first.is_some() && self.nodes[1..].iter().all(|node| view(node) == first)
        });
    }

    /// The node that serves a slot.
    pub fn owner(&self, slot: i64) -> usize {
        let ranges = self.nodes[0].client().run("CLUSTER SLOTS");
        let range = ranges.items().iter().find(|range| (range[0].int()..=range[1].int()).contains(&slot)).unwrap();
        self.nodes.iter().position(|node| i64::from(node.port) == range[2][1].int()).unwrap()
    }

    /// The first half of a move by `MIGRATE`: the keys go, and the slot stays.
    pub fn migrate_keys(&self, slot: i64, from: usize, to: usize) {
        let (mut source, mut target) = (self.nodes[from].client(), self.nodes[to].client());
        run!(target, "CLUSTER SETSLOT {slot} IMPORTING {}", self.id(from)).ok();
        run!(source, "CLUSTER SETSLOT {slot} MIGRATING {}", self.id(to)).ok();
        while let [key] = run!(source, "CLUSTER GETKEYSINSLOT {slot} 1").items() {
            let port = self.nodes[to].port.to_string();
            source.call(&[b"MIGRATE", b"127.0.0.1", port.as_bytes(), key.bytes(), b"0", b"60000", b"REPLACE"]).ok();
        }
    }

    /// The second half.
    pub fn assign_slot(&self, slot: i64, from: usize, to: usize) {
        for node in [to, from] {
            run!(self.nodes[node].client(), "CLUSTER SETSLOT {slot} NODE {}", self.id(to)).ok();
        }
        self.until_settled();
    }

    /// Moves a slot by atomic slot migration. False if the servers have none.
    pub fn migrate_atomically(&self, slot: i64, from: usize, to: usize) -> bool {
        let (source, target) = (&self.nodes[from], &self.nodes[to]);
        if source.has_command("cluster|migration") {
            run!(target.client(), "CLUSTER MIGRATION IMPORT {slot} {slot}").ok();
        } else if source.has_command("cluster|migrateslots") {
            run!(source.client(), "CLUSTER MIGRATESLOTS SLOTSRANGE {slot} {slot} NODE {}", self.id(to)).ok();
        } else {
            return false;
        }
        until("the slot has moved", || self.owner(slot) == to);
        self.until_settled();
        true
    }
}
