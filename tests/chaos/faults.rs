//! The faults. Each leaves the cluster whole again.

use kit::{Cluster, Server, now_ms, run, slot_of, until, until_past};
use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};

use crate::TAGS;
use crate::history::LossWindow;

/// A shard's nodes, and a slot of it that has traffic.
#[derive(Clone, Copy)]
pub struct Shard {
    primary: usize,
    replica: usize,
    slot: i64,
}

type Fault = fn(&mut Faults, Shard);

pub const FAULTS: [(&str, Fault); 6] = [
    ("a slot moves by MIGRATE", |faults, shard| faults.move_slot(shard, false)),
    ("a slot moves atomically, if the server can", |faults, shard| faults.move_slot(shard, true)),
    ("a failover by command", Faults::fail_over),
    ("a primary is killed", Faults::kill),
    ("a full resync from disk", |faults, shard| faults.resync(shard, "no", "disabled")),
    ("a diskless full resync", |faults, shard| faults.resync(shard, "yes", "swapdb")),
];

pub struct Faults {
    cluster: Cluster,
    pub rng: StdRng,
    pub loss_windows: Vec<LossWindow>,
}

fn role(node: &Server) -> String {
    node.client().run("ROLE")[0].text()
}

fn offset(node: &Server) -> i64 {
    node.client().info("replication", "master_repl_offset")
}

impl Faults {
    pub fn new(cluster: Cluster, rng: StdRng) -> Self {
        Self { cluster, rng, loss_windows: Vec::new() }
    }

    pub fn ports(&self) -> Vec<u16> {
        self.cluster.nodes.iter().map(|node| node.port).collect()
    }

    fn slot(&self, tag: &str) -> i64 {
        slot_of(&mut self.cluster.nodes[0].client(), tag)
    }

    /// Nodes `n` and `n + 3` are always a pair, whichever leads.
    fn partner(node: usize) -> usize {
        (node + 3) % 6
    }

    fn primaries(&self) -> Vec<usize> {
        (0..6).filter(|&node| role(&self.cluster.nodes[node]) == "master").collect()
    }

    pub fn inject(&mut self, name: &str, fault: Fault) {
        until_past(now_ms() + self.rng.random_range(200..700));
        // Now, since a resync would hide a replica that had diverged.
        self.assert_replicas_match();
        let tag = TAGS.choose(&mut self.rng).unwrap();
        let slot = self.slot(tag);
        let primary = self.cluster.owner(slot);
        println!("{name}: node {primary}, which has {tag}");
        fault(self, Shard { primary, replica: Self::partner(primary), slot });
        self.cluster.until_settled();
        until_past(now_ms() + 300);
    }

    pub fn assert_replicas_match(&self) {
        for node in self.primaries() {
            let (primary, replica) = (&self.cluster.nodes[node], &self.cluster.nodes[Self::partner(node)]);
            self.until_replicated(node);
            primary.client().run("CLIENT PAUSE 100000 WRITE");
            primary.sync(replica);
            // A server drops the keys of a slot that has left in the background.
            let deadline = now_ms() + 2000;
            until("the digests can be compared", || primary.digest() == replica.digest() || now_ms() > deadline);
            let digests = [primary, replica].map(Server::digest);
            primary.client().run("CLIENT UNPAUSE");
            assert_eq!(digests[0], digests[1], "node {node}");
            assert_eq!([primary, replica].map(|server| server.client().counter("panics")), [0, 0]);
        }
    }

    /// Waits until the replica has everything that the primary has answered so far.
    fn until_replicated(&self, primary: usize) {
        let (written, replica) = (offset(&self.cluster.nodes[primary]), &self.cluster.nodes[Self::partner(primary)]);
        let is_linked = || replica.client().try_info("replication", "master_link_status").as_deref() == Some("up");
        until("the replica has caught up", || is_linked() && offset(replica) >= written);
    }

    fn move_slot(&mut self, Shard { primary, slot, .. }: Shard, atomically: bool) {
        let others: Vec<_> = self.primaries().into_iter().filter(|&node| node != primary).collect();
        let target = *others.choose(&mut self.rng).unwrap();
        if !(atomically && self.cluster.migrate_atomically(slot, primary, target)) {
            self.cluster.migrate_keys(slot, primary, target);
            until_past(now_ms() + 200);
            self.cluster.assign_slot(slot, primary, target);
        }
    }

    fn fail_over(&mut self, Shard { primary, replica, .. }: Shard) {
        let nodes = &self.cluster.nodes;
        nodes[replica].client().run("CLUSTER FAILOVER").ok();
        until("the roles have swapped", || role(&nodes[replica]) == "master" && role(&nodes[primary]) == "slave");
    }

    /// Cuts the replica off first, so that the failover really loses writes.
    fn kill(&mut self, Shard { primary, replica, .. }: Shard) {
        let tags = TAGS.into_iter().filter(|tag| self.cluster.owner(self.slot(tag)) == primary).collect();
        let from = now_ms();
        self.until_replicated(primary);
        let nodes = &mut self.cluster.nodes;
        nodes[replica].client().run("CONFIG SET masterauth wrong").ok();
        nodes[primary].client().run("CLIENT KILL TYPE replica").ok();
        until_past(now_ms() + 100);
        nodes[primary].kill();
        self.loss_windows.push(LossWindow { tags, from, to: now_ms() });
        until("the replica has taken over", || role(&nodes[replica]) == "master");
        nodes[replica].client().run("CONFIG SET masterauth \"\"").ok();
        nodes[primary].restart();
        until("the old primary follows the new", || role(&nodes[primary]) == "slave");
    }

    fn resync(&mut self, Shard { primary, replica, .. }: Shard, diskless_sync: &str, diskless_load: &str) {
        let mut client = self.cluster.nodes[primary].client();
        let full_syncs = client.info("stats", "sync_full");
        run!(self.cluster.nodes[replica].client(), "CONFIG SET repl-diskless-load {diskless_load}").ok();
        run!(client, "CONFIG SET repl-diskless-sync {diskless_sync}").ok();
        client.all(["DEBUG CHANGE-REPL-ID", "CLIENT KILL TYPE replica"]);
        until("a full sync starts", || client.info("stats", "sync_full") > full_syncs);
        self.until_replicated(primary);
    }
}
