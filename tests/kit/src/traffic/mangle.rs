//! Turns a valid command into one that a careless client might send.

use rand::RngExt;

use super::{Command, Traffic};

const ODD: [&str; 24] = [
    "",
    "0",
    "-1",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551616",
    "9007199254740991",
    "nan",
    "inf",
    "1e308",
    "3650d",
    "1ms",
    "1mo",
    "10000",
    "\0",
    "COUNT",
    "DEAD",
    "ACK",
    "* * 31 2 *",
    "lock:1",
    "feed:1",
    "topic:1",
    "queue:1",
    "tag:1",
];

impl Traffic {
    /// Never changes the time after `WAIT`, since a long one would hold up the pipeline.
    pub(super) fn mangle(&mut self, command: &mut Command) {
        let at = self.rng.random_range(1..command.len());
        match self.rng.random_range(0..8) {
            _ if command[at - 1] == b"WAIT" || command[at] == b"WAIT" => command.truncate(at),
            0 => command.truncate(at),
            1 => _ = command.remove(at),
            2 => command.insert(at, self.pick(&ODD)),
            3 => command[at] = vec![self.rng.random(); self.rng.random_range(1020..1030)],
            _ => command[at] = self.pick(&ODD),
        }
    }
}
