//! A primary, two replicas and three Sentinels, through a death and a planned failover.

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use kit::{Client, Server, poll, run, until};

struct Sentinel {
    process: Child,
    port: u16,
}

impl Sentinel {
    /// Returns once it knows both replicas.
    fn watch(primary: &Server, down_after_ms: u32) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let [config, log] = ["conf", "log"].map(|ending| primary.dir().join(format!("sentinel-{port}.{ending}")));
        let settings = format!(
            "bind 127.0.0.1\nport {port}\nsentinel monitor main 127.0.0.1 {} 2\n\
             sentinel down-after-milliseconds main {down_after_ms}\nsentinel failover-timeout main 5000\n",
            primary.port
        );
        fs::write(&config, settings).unwrap();
        let mut command = Command::new(primary.config.command.last().unwrap());
        command.arg(config).arg("--sentinel").current_dir(primary.dir()).stdout(File::create(&log).unwrap());
        let sentinel = Self { process: command.spawn().unwrap(), port };
        until("a Sentinel knows the replicas", || fs::read_to_string(&log).unwrap().matches("+slave").count() == 2);
        sentinel
    }

    fn client(&self) -> Client {
        Client::try_connect(self.port).unwrap()
    }

    fn primary_port(&self) -> u16 {
        self.client().run("SENTINEL GET-MASTER-ADDR-BY-NAME main")[1].text().parse().unwrap()
    }
}

impl Drop for Sentinel {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

struct Deployment {
    sentinels: [Sentinel; 3],
    old: Server,
    replicas: [Server; 2],
}

impl Deployment {
    fn start(down_after_ms: u32) -> Self {
        let old = Server::with(&["appendonly yes"]);
        let replicas = [(); 2].map(|()| old.replica(&["appendonly yes"]));
        let sentinels = [(); 3].map(|()| Sentinel::watch(&old, down_after_ms));
        for sentinel in &sentinels {
            let mut c = sentinel.client();
            until("the Sentinels have met", || c.run("SENTINEL SENTINELS main").items().len() == 2);
        }
        Self { sentinels, old, replicas }
    }

    fn fail_over(&self) {
        let mut c = self.sentinels[0].client();
        until("Sentinel has a replica to promote", || c.run("SENTINEL FAILOVER main") == "OK");
    }

    fn promoted(&self) -> &Server {
        poll("a replica is promoted", || {
            let port = self.sentinels[0].primary_port();
            self.replicas.iter().find(|replica| replica.port == port)
        })
    }

    fn assert_all_follow(&self, new: &Server) {
        // Sentinel closes every connection to a server that it reconfigures, so any question can be cut off.
        let ask =
            |server: &Server, question| Some(Client::try_connect(server.port).ok()?.try_run(question).ok()?.text());
        let link = format!("master_port:{}\r\nmaster_link_status:up", new.port);
        for server in self.replicas.iter().chain([&self.old]).filter(|server| server.port != new.port) {
            until("a server follows the new primary", || {
                ask(server, "INFO replication").is_some_and(|info| info.contains(&link))
            });
            until("it has the same data", || {
                ask(server, "DEBUG DIGEST").is_some_and(|digest| Some(digest) == ask(new, "DEBUG DIGEST"))
            });
        }
    }
}

/// Pushes jobs on one connection until a push is not accepted, as a pool that never asks Sentinel would.
fn push_until_refused(mut c: Client, accepted: &AtomicUsize, confirm: bool) {
    while c.try_run("PATTERN.QUEUEPUSH jobs j").is_ok_and(|id| !id.is_error())
        && (!confirm || c.try_run("WAIT 2 0").is_ok_and(|replicas| replicas == "2"))
    {
        accepted.fetch_add(1, Relaxed);
    }
}

fn ready_jobs(server: &Server) -> usize {
    server.client().run("PATTERN.INSPECT jobs")["ready"].int() as usize
}

#[test]
fn what_the_replicas_confirmed_outlives_a_killed_primary() {
    let mut deployment = Deployment::start(2000);
    let mut c = deployment.old.client();
    let fence = c.run("PATTERN.LOCK k 1h TOKEN a")[1].int();
    c.all(["PATTERN.RATELIMIT limit 1 1h", "PATTERN.IDEMBEGIN once TOKEN t", "PATTERN.IDEMCOMMIT once t result"]);
    let mut waiter = deployment.old.waiter("PATTERN.LOCK k 1h WAIT 1h");
    let accepted = AtomicUsize::new(0);
    thread::scope(|scope| {
        scope.spawn(|| push_until_refused(c, &accepted, true));
        until("jobs are flowing", || accepted.load(Relaxed) > 100);
        deployment.old.kill();
    });
    assert!(waiter.try_receive().is_err());

    let new = deployment.promoted();
    let mut c = new.client();
    assert!((0..=1).any(|unconfirmed| ready_jobs(new) == accepted.load(Relaxed) + unconfirmed));
    assert_eq!(c.run("PATTERN.RATELIMIT limit 1 1h")[0], "0");
    assert_eq!(c.run("PATTERN.IDEMBEGIN once")[1], "result");
    let mut waiter = new.waiter("PATTERN.LOCK k 1h WAIT 1h");
    assert_eq!(c.run("PATTERN.RELEASE k a"), "1");
    assert!(waiter.receive()[1].int() > fence);

    deployment.old.restart();
    deployment.assert_all_follow(deployment.promoted());
}

/// The steps of "A planned failover under Sentinel" in docs/durability.md.
#[test]
fn the_manuals_planned_failover_loses_nothing_and_grants_nothing_twice() {
    let deployment = Deployment::start(30_000);
    let (old, accepted) = (&deployment.old, AtomicUsize::new(0));
    let (mut operator, mut pooled) = (old.client(), old.client());
    let pusher = old.client();
    let new = thread::scope(|scope| {
        scope.spawn(|| push_until_refused(pusher, &accepted, false));
        until("jobs are flowing", || accepted.load(Relaxed) > 100);
        pooled.run("PATTERN.LOCK lapsing 1h TOKEN a").ok();
        let mut waiter = old.waiter("PATTERN.LOCK lapsing 1h WAIT 1h");
        pooled.run("PATTERN.EXTEND lapsing a 500ms").ok();

        operator.run("CLIENT PAUSE 600000 WRITE").ok();
        deployment.replicas.iter().for_each(|replica| old.sync(replica));
        deployment.fail_over();
        let new = deployment.promoted();

        assert!(!new.client().run("PATTERN.LOCK k 1h").ok().is_nil());
        let on_new = new.client().run("PATTERN.LOCK lapsing 1h WAIT 2s").ok();
        pooled.send("PATTERN.LOCK k 1h");

        run!(operator, "REPLICAOF 127.0.0.1 {}", new.port).ok();
        operator.all(["CONFIG REWRITE", "CLIENT KILL TYPE normal", "CLIENT UNPAUSE"]);

        let is_granted = |c: &mut Client| c.try_receive().is_ok_and(|reply| !reply.is_error());
        assert!(!is_granted(&mut pooled));
        // The waiter wins only if the lease ran out before the pause.
        assert_eq!(is_granted(&mut waiter), on_new.is_nil());
        new
    });
    // The last push may have been applied, and its answer cut off.
    assert!((0..=1).any(|unanswered| ready_jobs(new) == accepted.load(Relaxed) + unanswered));
    deployment.assert_all_follow(new);
}

#[test]
fn sentinel_failover_alone_leaves_two_primaries() {
    let deployment = Deployment::start(30_000);
    let mut pooled = deployment.old.client();
    deployment.fail_over();
    for c in [&mut deployment.promoted().client(), &mut pooled] {
        assert!(!c.run("PATTERN.LOCK k 1h").ok().is_nil());
    }
}
