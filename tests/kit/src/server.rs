//! A server process with its own directory and port. Dropping it ends the process.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{env, process, thread};

use tempfile::TempDir;

use crate::{Client, Words, build_module, poll, until};

static MODULE: LazyLock<PathBuf> = LazyLock::new(|| {
    env::var_os("PATTERN_MODULE").map_or_else(|| build_module(&["--release"], "release"), PathBuf::from)
});

/// Below the range that the kernel hands out, so that no connection takes it during a restart.
fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let candidates =
        std::iter::repeat_with(|| 12_000 + ((process::id() * 701 + NEXT.fetch_add(1, Relaxed)) % 20_000) as u16);
    candidates.take(20_000).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).expect("a free port")
}

#[derive(Clone)]
pub struct Config {
    /// The server's program, after any command to run it under.
    pub command: Vec<String>,
    pub module: PathBuf,
    /// Lines for its config file.
    pub settings: Vec<String>,
    /// Files to put in its directory first.
    pub files: Vec<(PathBuf, Vec<u8>)>,
}

impl Config {
    pub fn new(settings: &[&str]) -> Self {
        let wrapper = env::var("SERVER_WRAPPER").unwrap_or_default();
        let program = env::var("REDIS_SERVER").unwrap_or("redis-server".into());
        Self {
            command: wrapper.split_whitespace().map(String::from).chain([program]).collect(),
            module: MODULE.clone(),
            settings: settings.iter().map(|&line| line.into()).collect(),
            files: Vec::new(),
        }
    }

    pub fn start(self) -> Server {
        self.try_start().unwrap_or_else(|log| panic!("the server did not start:\n{log}"))
    }

    /// The error is the server's log.
    pub fn try_start(self) -> Result<Server, String> {
        let (dir, port) = (TempDir::new().unwrap(), free_port());
        let base = [
            format!("bind 127.0.0.1\nport {port}\ncluster-port {}", free_port()),
            format!("loadmodule \"{}\"", self.module.display()),
            "save \"\"\nenable-debug-command yes\nrepl-diskless-sync-delay 0\nrepl-ping-replica-period 3600\nrepl-timeout 7200".into(),
        ];
        fs::write(dir.path().join("server.conf"), [&base[..], &self.settings].concat().join("\n")).unwrap();
        for (name, contents) in &self.files {
            let path = dir.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, contents).unwrap();
        }
        let mut server = Server { port, config: self, dir, process: None };
        server.try_launch().map(|()| server)
    }
}

pub struct Server {
    pub port: u16,
    pub config: Config,
    dir: TempDir,
    process: Option<Child>,
}

impl Server {
    pub fn start() -> Self {
        Self::with(&[])
    }

    pub fn with(settings: &[&str]) -> Self {
        Config::new(settings).start()
    }

    fn try_launch(&mut self) -> Result<(), String> {
        let log = File::options().create(true).append(true).open(self.dir().join("log")).unwrap();
        let mut command = Command::new(&self.config.command[0]);
        command.args(&self.config.command[1..]).arg("server.conf").current_dir(self.dir());
        self.preload_clock(&mut command);
        let spawned = command.stdout(log.try_clone().unwrap()).stderr(log).spawn();
        let process = self.process.insert(spawned.map_err(|error| format!("{:?}: {error}", self.config.command))?);
        // Only the log can tell that the port is this server's, before anything is sent to it.
        let started = format!("{}:", process.id());
        poll("the server is ready", || {
            let log = self.log();
            if log.lines().any(|line| line.starts_with(&started) && line.contains("Ready to accept connections")) {
                return Some(Ok(()));
            }
            self.process.as_mut()?.try_wait().unwrap().map(|_| Err(self.log()))
        })
    }

    pub fn client(&self) -> Client {
        Client::try_connect(self.port).unwrap()
    }

    /// A client that has sent `command` and is now waiting in line.
    pub fn waiter(&self, command: impl Words) -> Client {
        let (mut observer, mut waiter) = (self.client(), self.client());
        let id = waiter.run("CLIENT ID");
        waiter.send(command);
        until("the client is blocked", || observer.run(format!("CLIENT LIST ID {id}")).text().contains(" flags=b"));
        waiter
    }

    /// `redis-cli`, from beside the server's program, aimed at this server.
    pub fn cli(&self) -> Command {
        let program = Path::new(&self.config.command[self.config.command.len() - 1]);
        let name = program.file_name().unwrap().to_string_lossy().replace("-server", "-cli");
        let mut cli = Command::new(program.with_file_name(name));
        cli.args(["-h", "127.0.0.1", "-p", &self.port.to_string()]);
        cli
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub(crate) fn is_running(&self) -> bool {
        self.process.is_some()
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().expect("a running server").id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir().join("log")).unwrap()).into_owned()
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = process.kill();
            _ = process.wait();
        }
    }

    /// Ends the server cleanly, so that its AOF is whole and a wrapper can report.
    pub fn stop(&mut self) {
        if let Some(mut process) =
            self.process.take_if(|process| process.try_wait().is_ok_and(|status| status.is_none()))
        {
            Command::new("sh").args(["-c", "kill \"$0\"", &process.id().to_string()]).status().unwrap();
            poll("the server has stopped", || process.try_wait().unwrap());
        }
    }

    /// Starts the server again on its port and its files, after a clean stop if it is running.
    pub fn restart(&mut self) {
        self.stop();
        self.try_launch().unwrap_or_else(|log| panic!("the server did not restart:\n{log}"));
    }

    /// Starts a replica and waits for its first sync.
    pub fn replica(&self, settings: &[&str]) -> Self {
        let follow = format!("replicaof 127.0.0.1 {}", self.port);
        let replica =
            Config { command: self.config.command.clone(), ..Config::new(&[settings, &[&follow]].concat()) }.start();
        self.sync(&replica);
        replica
    }

    /// Waits until `replica` has applied all that this server has written.
    pub fn sync(&self, replica: &Self) {
        let (mut ours, mut theirs) = (self.client(), replica.client());
        until("the replica has caught up", || {
            let offset = |client: &mut Client| client.try_info("replication", "master_repl_offset");
            theirs.try_info("replication", "master_link_status").as_deref() == Some("up")
                && offset(&mut ours) == offset(&mut theirs)
        });
    }

    pub fn digest(&self) -> String {
        self.client().run("DEBUG DIGEST").text()
    }

    pub fn rewrite_aof(&self) {
        let mut client = self.client();
        let is_idle = |client: &mut Client| {
            ["aof_rewrite_in_progress", "aof_rewrite_scheduled"]
                .iter()
                .all(|field| client.info("persistence", field) == 0)
        };
        until("no rewrite is running", || is_idle(&mut client));
        client.run("BGREWRITEAOF").ok();
        until("the rewrite is done", || is_idle(&mut client));
        assert_eq!(client.try_info("persistence", "aof_last_bgrewrite_status").unwrap(), "ok");
    }

    /// Whether the server has this command, or `command|subcommand`.
    pub fn has_command(&self, name: &str) -> bool {
        !self.client().run(format!("COMMAND INFO {name}"))[0].is_nil()
    }
}

/// Every test also checks that its servers logged no crash, no panic and no failed replay.
impl Drop for Server {
    fn drop(&mut self) {
        if env::var_os("SERVER_WRAPPER").is_some() && !thread::panicking() {
            self.stop();
        }
        self.kill();
        let log = self.log();
        let expects_panic = self.config.module != *MODULE;
        let signs = [
            "BUG REPORT",
            "== CRITICAL ==",
            "API misuse",
            "VALGRIND-ERROR",
            if expects_panic { "\0" } else { "caught a panic" },
        ];
        if let Some(at) = signs.iter().find_map(|sign| log.find(sign)) {
            eprintln!("{}", log[at..].lines().take(60).collect::<Vec<_>>().join("\n"));
            assert!(thread::panicking(), "the server's log shows a fault");
        }
    }
}
