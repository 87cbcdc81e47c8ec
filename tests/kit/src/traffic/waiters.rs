//! Connections that really wait, beside the pipeline. They are served, time out or are cut off.

use rand::RngExt;

use super::values::keys;
use super::{Command, Traffic};
use crate::{Client, run};

const CONNECTIONS: usize = 12;

struct Waiter {
    client: Client,
    id: i64,
    /// The call that has not been answered yet.
    call: Option<Command>,
}

#[derive(Default)]
pub struct Waiters(Vec<Waiter>);

impl Waiter {
    /// The server closes the connection, so that nothing of it can run after this returns.
    fn disconnect(self, main: &mut Client) {
        run!(main, "CLIENT KILL ID {}", self.id).ok();
    }
}

impl Waiters {
    pub fn disconnect_all(self, main: &mut Client) {
        self.0.into_iter().for_each(|waiter| waiter.disconnect(main));
    }
}

impl Traffic {
    /// Takes the replies that have come, and gives each free connection a call that may wait.
    pub(super) fn tend(&mut self, Waiters(waiters): &mut Waiters, main: &mut Client) {
        if !self.never_waited().is_empty() {
            let clients = main.run("CLIENT LIST TYPE normal").text();
            let blocked = clients.lines().filter(|line| line.contains(" flags=b"));
            let commands = blocked.filter_map(|line| line.split(' ').find_map(|field| field.strip_prefix("cmd=")));
            self.waited.extend(commands.map(str::to_uppercase));
        }
        if !waiters.is_empty() && self.rng.random_bool(0.3) {
            waiters.swap_remove(self.rng.random_range(0..waiters.len())).disconnect(main);
        }
        waiters.resize_with(CONNECTIONS, || {
            let mut client = main.another();
            Waiter { id: client.run("CLIENT ID").int(), client, call: None }
        });
        for waiter in waiters.iter_mut() {
            if let Some(call) = waiter.call.take_if(|_| waiter.client.has_reply()) {
                self.observe(&call, waiter.client.receive());
            }
        }
        for waiter in waiters.iter_mut().filter(|waiter| waiter.call.is_none()).take(2) {
            let (mut call, at) = self.command_with_wait();
            // Otherwise nobody would wait once every record is done. It also removes keys from under waiters.
            if self.rng.random_bool(0.15) {
                main.all(keys(&call).map(|key| vec![&b"DEL"[..], key]));
            }
            // The same call goes first with no wait, to take the lock, the lease or the jobs.
            self.observe(&call, main.run(&call));
            call[at] = self.pick(&["2ms", "20ms", "1h"]);
            waiter.client.send(&call);
            waiter.call = Some(call);
        }
    }

    /// A command with `WAIT`, and the place of the time that follows that word.
    fn command_with_wait(&mut self) -> (Command, usize) {
        loop {
            let command = self.valid_command();
            if let Some(at) = command.iter().position(|word| word == b"WAIT") {
                return (command, at + 1);
            }
        }
    }
}
