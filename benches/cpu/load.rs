//! Turns a contender's steps into calls, sends them and checks the replies.

use std::collections::HashMap;
use std::io::Write;
use std::time::{SystemTime, UNIX_EPOCH};

use kit::{Client, Reply};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::jobs::{Check, Contender, Job};

/// One contender's keys and counters.
pub struct Lane<'a> {
    job: &'a Job,
    pub contender: &'a Contender,
    pub prefix: String,
    /// Whether every fifth operation is on a key that was never used.
    pub creates: bool,
    /// Each step's text, with its script named by hash.
    steps: Vec<(String, Check)>,
    value: Vec<u8>,
    sent: usize,
    rng: StdRng,
}

struct Operation {
    number: usize,
    key: usize,
    member: usize,
    /// The reply to its previous step.
    reply: Reply,
}

/// The tokens in the reply to a lock, a lease or a pop, or the ids in a read from a group.
fn tokens(reply: &Reply) -> Vec<&[u8]> {
    let (Reply::Array(items) | Reply::Map(items)) = reply else { return Vec::new() };
    match &items[..] {
        [Reply::Bytes(token), Reply::Int(_)] | [_, _, Reply::Bytes(token), ..] => vec![token],
        [Reply::Bytes(id), Reply::Array(fields), ..] if matches!(fields[..], [Reply::Bytes(_), ..]) => vec![id],
        [Reply::Int(_) | Reply::Bytes(_), list] => tokens(list),
        [Reply::Array(_), ..] => items.iter().flat_map(tokens).collect(),
        _ => Vec::new(),
    }
}

/// One call's arguments in the protocol's form.
#[derive(Default)]
struct Call {
    count: usize,
    packed: Vec<u8>,
    word: Vec<u8>,
}

impl Call {
    fn end_word(&mut self) {
        if !self.word.is_empty() {
            write!(self.packed, "${}\r\n", self.word.len()).unwrap();
            self.packed.append(&mut self.word);
            self.packed.extend(b"\r\n");
            self.count += 1;
        }
    }

    fn text(&mut self, text: &str) {
        for (index, piece) in text.as_bytes().split(|&byte| byte == b' ').enumerate() {
            if index > 0 {
                self.end_word();
            }
            self.word.extend(piece);
        }
    }

    fn move_to(&mut self, batch: &mut Vec<u8>) {
        self.end_word();
        write!(batch, "*{}\r\n", std::mem::take(&mut self.count)).unwrap();
        batch.append(&mut self.packed);
    }
}

impl<'a> Lane<'a> {
    pub fn new(job: &'a Job, contender: &'a Contender, index: usize, scripts: &HashMap<String, String>) -> Self {
        let by_hash = |(text, check): &(String, Check)| {
            let (name, rest) = text.split_once(' ').unwrap();
            (scripts.get(name).map_or(text.clone(), |sha| format!("EVALSHA {sha} {rest}")), *check)
        };
        Self {
            job,
            contender,
            prefix: format!("user{index}:"),
            creates: false,
            steps: contender.steps.iter().map(by_hash).collect(),
            value: vec![b'v'; job.value_bytes],
            sent: 0,
            rng: StdRng::seed_from_u64(1),
        }
    }

    /// Uses the first lane's keys, in another order, so that no lane finds them in the CPU's cache.
    pub fn share_keys(&mut self, index: usize) {
        (self.prefix, self.sent) = ("user0:".into(), index * 2500);
        self.rng = StdRng::seed_from_u64(index as u64);
    }

    fn next_operation(&mut self) -> Operation {
        let (number, keys) = (self.sent, self.job.keys);
        self.sent += 1;
        // A stride with no factor in common with the number of keys visits them all, out of order.
        let key = if self.creates && number % 5 == 0 { keys + number } else { number * 7919 % keys };
        Operation { number, key, member: self.rng.random_range(0..self.job.members), reply: Reply::Nil }
    }

    /// Adds what `$` and this letter stand for.
    fn substitute(&self, letter: u8, &Operation { number, key, member, ref reply }: &Operation, call: &mut Call) {
        let (prefix, word) = (&self.prefix, &mut call.word);
        let clock = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
        match letter {
            b'k' => write!(word, "{prefix}{key}"),
            b'n' => write!(word, "{}", 200_000 + number),
            b'r' => write!(word, "{member}"),
            b'p' => write!(word, "{}", number % 5),
            b'c' => write!(word, "{number:032x}"),
            b's' => write!(word, "{}", clock().as_secs_f64()),
            b'u' => write!(word, "{}", clock().as_micros()),
            b'v' => word.write_all(&self.value),
            b't' => word.write_all(tokens(reply)[0]),
            b'e' => word.write_all(reply[5].bytes()),
            b'T' => return call.text(&String::from_utf8(tokens(reply).join(&b' ')).unwrap()),
            b'*' => return (0..1000).for_each(|feed| call.text(&format!("{{{prefix}{key}}}{feed} "))),
            _ => panic!("a step has the unknown ${}", letter as char),
        }
        .unwrap();
    }

    /// Sends one batch of operations, a step at a time.
    pub fn send(&mut self, client: &mut Client, size: usize) {
        let mut operations: Vec<_> = (0..size).map(|_| self.next_operation()).collect();
        let (mut call, mut batch) = (Call::default(), Vec::new());
        for (text, check) in &self.steps {
            let parts: Vec<_> = text.split('$').collect();
            batch.clear();
            for operation in &operations {
                call.text(parts[0]);
                for part in &parts[1..] {
                    self.substitute(part.as_bytes()[0], operation, &mut call);
                    call.text(&part[1..]);
                }
                call.move_to(&mut batch);
            }
            client.send_packed(&batch);
            for Operation { reply, .. } in &mut operations {
                *reply = client.receive();
                assert!(!reply.is_error() && check(reply), "{text} answered {reply}");
            }
        }
    }
}
