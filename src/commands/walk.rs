//! Walks a database in small steps for `AUDIT` and `LIST`, with only the caller blocked.

use std::collections::VecDeque;

use crate::error::{Error, Result};
use crate::executor::Outcome;
use crate::grammar::{Label, value};
use crate::host::{self, BlockedClient, Chore, Ctx, Global, Key, Next, OwnedStr, Scan};
use crate::patterns::audit::glob_matches;

/// Buckets of the keyspace visited in one step.
const BUCKETS: usize = 64;
pub const DEFAULT_TOP: u64 = 20;

value! { pub Glob: &'a [u8], Pattern, |args, name| <Label as crate::grammar::Syntax>::parse(args, name) }

/// What a command does with the keys that match its pattern and that its caller may read.
pub trait Inquiry {
    /// May get a key twice, and can't open one or make a call.
    fn see(&mut self, ctx: &Ctx, key: &Key);

    /// Runs after every few keys, when calls are allowed.
    fn catch_up(&mut self, _: &Ctx) -> Result {
        Ok(())
    }

    fn reply(&self, ctx: &Ctx) -> Result;
}

struct Walk {
    caller: BlockedClient,
    user: OwnedStr,
    db: i32,
    pattern: Option<Vec<u8>>,
    scan: Scan,
    inquiry: Box<dyn Inquiry>,
}

/// Walks take turns, so that many at once stall the server no longer than one.
static WALKS: Global<VecDeque<Walk>> = Global::new(VecDeque::new());
static WALKING: Chore = Chore::new();

pub fn start<'c>(ctx: &Ctx, command: &str, pattern: Option<&[u8]>, inquiry: Box<dyn Inquiry>) -> Result<Outcome<'c>> {
    if !ctx.may_block() {
        return Err(Error::new(format_args!(
            "ERR PATTERN.{command} can't run inside MULTI or a script, where it would stall the server"
        )));
    }
    let walk = Walk {
        user: ctx.user_name(),
        caller: BlockedClient::new(ctx, []).ok_or_else(Error::internal)?,
        db: ctx.db(),
        pattern: pattern.map(Vec::from),
        scan: Scan::new(),
        inquiry,
    };
    WALKS.with(ctx, |walks| walks.push_back(walk));
    WALKING.define(take_turn);
    WALKING.wake(ctx);
    Ok(Outcome::Answered)
}

fn take_turn(ctx: &Ctx) -> Next {
    let Some(mut walk) = WALKS.with(ctx, VecDeque::pop_front) else { return Next::Done };
    if !walk.caller.is_gone(ctx) {
        match host::guarded(|| walk.step(ctx)).unwrap_or_else(|| Err(Error::internal())) {
            Ok(true) => WALKS.with(ctx, |walks| walks.push_back(walk)),
            end => _ = walk.caller.serve(ctx, |ctx| ctx.answer_with(|| end.and_then(|_| walk.inquiry.reply(ctx)))),
        }
    }
    Next::More
}

impl Walk {
    /// False once the walk is over.
    fn step(&mut self, ctx: &Ctx) -> Result<bool> {
        let user = ctx.user(&self.user).ok_or_else(|| Error::new("ERR the caller's user was deleted"))?;
        ctx.select(self.db);
        for _ in 0..BUCKETS {
            let has_more = self.scan.step(ctx, |key| {
                let matches = self.pattern.as_ref().is_none_or(|pattern| glob_matches(pattern, key.name().bytes()));
                if matches && user.may_read(key.name()) {
                    self.inquiry.see(ctx, key);
                }
            });
            self.inquiry.catch_up(ctx)?;
            if !has_more {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
