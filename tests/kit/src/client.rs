//! One connection. Error replies are replies; a broken connection panics, except in `try_` methods.

use std::io::{self, BufReader, Write};
use std::net::{Shutdown, TcpStream};

use crate::{PATIENCE, Reply, until};

/// A command: a line to split at spaces, where `""` is an empty argument, or the arguments themselves.
pub trait Words {
    fn words(&self) -> Vec<&[u8]>;

    fn packed(&self) -> Vec<u8> {
        redis::Cmd::new().arg(self.words()).get_packed_command()
    }
}

impl Words for str {
    fn words(&self) -> Vec<&[u8]> {
        self.split_ascii_whitespace().map(|word| if word == "\"\"" { &[][..] } else { word.as_bytes() }).collect()
    }
}

impl Words for String {
    fn words(&self) -> Vec<&[u8]> {
        self.as_str().words()
    }
}

impl<T: AsRef<[u8]>> Words for Vec<T> {
    fn words(&self) -> Vec<&[u8]> {
        self.iter().map(T::as_ref).collect()
    }
}

impl Words for [&[u8]] {
    fn words(&self) -> Vec<&[u8]> {
        self.to_vec()
    }
}

impl<T: Words + ?Sized> Words for &T {
    fn words(&self) -> Vec<&[u8]> {
        (**self).words()
    }
}

pub struct Client {
    socket: BufReader<TcpStream>,
}

impl Drop for Client {
    /// Closing alone would not disconnect while another test is starting a program, since the child
    /// holds a copy of every socket until its `exec`.
    fn drop(&mut self) {
        _ = self.socket.get_ref().shutdown(Shutdown::Both);
    }
}

impl Client {
    /// Returns once the server has accepted the connection.
    pub fn try_connect(port: u16) -> io::Result<Self> {
        let socket = TcpStream::connect(("127.0.0.1", port))?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let mut client = Self { socket: BufReader::with_capacity(1 << 15, socket) };
        client.try_run("PING")?;
        Ok(client)
    }

    /// A new connection to the same server.
    pub fn another(&self) -> Self {
        Self::try_connect(self.socket.get_ref().peer_addr().unwrap().port()).unwrap()
    }

    /// Whether a reply has begun to arrive.
    pub fn has_reply(&self) -> bool {
        self.socket.get_ref().set_nonblocking(true).unwrap();
        let has_bytes = self.socket.get_ref().peek(&mut [0]).is_ok();
        self.socket.get_ref().set_nonblocking(false).unwrap();
        has_bytes || !self.socket.buffer().is_empty()
    }

    pub fn resp3(mut self) -> Self {
        self.run("HELLO 3").ok();
        self
    }

    pub fn try_run(&mut self, command: impl Words) -> io::Result<Reply> {
        self.socket.get_mut().write_all(&command.packed())?;
        self.try_receive()
    }

    pub fn try_receive(&mut self) -> io::Result<Reply> {
        Reply::read(&mut self.socket)
    }

    #[track_caller]
    pub fn run(&mut self, command: impl Words) -> Reply {
        self.try_run(command).unwrap()
    }

    /// Runs a command whose arguments are any bytes.
    #[track_caller]
    pub fn call(&mut self, command: &[&[u8]]) -> Reply {
        self.run(command)
    }

    #[track_caller]
    pub fn send(&mut self, command: impl Words) {
        self.send_packed(&command.packed());
    }

    #[track_caller]
    pub fn send_packed(&mut self, commands: &[u8]) {
        self.socket.get_mut().write_all(commands).unwrap();
    }

    #[track_caller]
    pub fn receive(&mut self) -> Reply {
        self.try_receive().unwrap()
    }

    /// Sends the commands a thousand at a time.
    #[track_caller]
    pub fn pipeline<W: Words>(&mut self, commands: impl IntoIterator<Item = W>) -> Vec<Reply> {
        let (mut commands, mut replies) = (commands.into_iter().peekable(), Vec::new());
        while commands.peek().is_some() {
            let batch: Vec<_> = commands.by_ref().take(1000).map(|command| command.packed()).collect();
            self.send_packed(&batch.concat());
            replies.extend(batch.iter().map(|_| self.receive()));
        }
        replies
    }

    /// A pipeline in which nothing may fail.
    #[track_caller]
    pub fn all<W: Words>(&mut self, commands: impl IntoIterator<Item = W>) -> Vec<Reply> {
        self.pipeline(commands).into_iter().map(Reply::ok).collect()
    }

    #[track_caller]
    pub fn transaction<W: Words>(&mut self, commands: impl IntoIterator<Item = W>) -> Reply {
        self.run("MULTI").ok();
        self.all(commands);
        self.run("EXEC")
    }

    /// A field of `INFO`, from the given section.
    pub fn try_info(&mut self, section: &str, field: &str) -> Option<String> {
        let Reply::Bytes(info) = self.try_run(format!("INFO {section}")).ok()? else { return None };
        String::from_utf8_lossy(&info)
            .lines()
            .find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.to_owned()))
    }

    #[track_caller]
    pub fn info(&mut self, section: &str, field: &str) -> i64 {
        let Some(value) = self.try_info(section, field) else { panic!("no {field} in INFO {section}") };
        value.parse().unwrap()
    }

    /// A field of `INFO pattern`, without its prefix.
    #[track_caller]
    pub fn counter(&mut self, name: &str) -> i64 {
        self.info("pattern", &format!("pattern_{name}"))
    }

    /// How often the server has run a command.
    pub fn calls(&mut self, command: &str) -> i64 {
        let stats = self.try_info("commandstats", &format!("cmdstat_{command}")).unwrap_or_default();
        stats.split(',').find_map(|stat| stat.strip_prefix("calls=")?.parse().ok()).unwrap_or(0)
    }

    pub fn used_memory(&mut self) -> i64 {
        self.info("memory", "used_memory")
    }

    #[track_caller]
    pub fn until_reply(&mut self, command: &str, expected: &str) {
        until(&format!("{command} answers {expected}"), || self.run(command) == expected);
    }

    #[track_caller]
    pub fn until_waiters(&mut self, count: i64) {
        until(&format!("{count} clients wait"), || self.counter("waiters") == count);
    }

    /// Runs `action`, and checks that it wrote nothing and trips no `WATCH` on `key`.
    #[track_caller]
    pub fn assert_no_write(&mut self, key: &str, action: impl FnOnce(&mut Self)) {
        let changes = self.info("persistence", "rdb_changes_since_last_save");
        self.run(format!("WATCH {key}")).ok();
        action(self);
        assert_eq!(self.transaction(["PING"]), "[PONG]", "WATCH was tripped");
        assert_eq!(self.info("persistence", "rdb_changes_since_last_save"), changes, "something was written");
    }
}
