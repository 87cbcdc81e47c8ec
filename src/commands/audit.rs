//! `AUDIT`: a scan in slices, with only its caller parked.

use std::collections::VecDeque;

use crate::error::{Error, Result};
use crate::executor::{Call, Outcome, Request, command};
use crate::grammar::{Count, Label, Positive, choice, value};
use crate::host::{self, Arg, BlockedClient, Chore, Ctx, Global, KeyType, Next, OwnedStr, Scan};
use crate::patterns::audit::{Census, KeyFacts, ServerFacts, glob_matches};
use crate::patterns::stored::Kind;
use crate::upkeep::policy::{Eviction, Policy};

/// Buckets of the keyspace visited in one step.
const BUCKETS: usize = 64;

value! { Glob: &'a [u8], Pattern, |args, name| <Label as crate::grammar::Syntax>::parse(args, name) }
choice! { IsJson: bool { TEXT => false, JSON => true } }

command! {
    /// Reports memory per key prefix, and risky settings, without stalling the server.
    AUDIT since "0.1.0", "readonly blocking deny-script @keyspace nondeterministic_output",
    "O(N) for N keys, in slices of about a millisecond";
    struct StartAudit {
        [MATCH pattern: Glob]
        [DEPTH depth: Positive]
        [TOP top as count: Count]
        [FORMAT as_json as format: IsJson]
    }
}

struct Audit {
    caller: BlockedClient,
    user: OwnedStr,
    db: i32,
    pattern: Option<Vec<u8>>,
    top: usize,
    as_json: bool,
    scan: Scan,
    census: Census,
}

/// Audits take turns, so that many at once stall the server no longer than one.
static RUNNING: Global<VecDeque<Audit>> = Global::new(VecDeque::new());

static AUDITING: Chore = Chore::new();

impl Request for StartAudit<'_> {
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        let ctx = call.ctx;
        if ctx.is_cluster() && host::is_replica() {
            return Err(Error::new(
                "ERR a cluster replica won't measure its keys for a module: run PATTERN.AUDIT on its primary",
            ));
        }
        if !ctx.may_block() {
            return Err(Error::new(
                "ERR PATTERN.AUDIT can't run inside MULTI or a script, where it would stall the server",
            ));
        }
        let audit = Audit {
            user: ctx.user_name(),
            caller: BlockedClient::new(ctx, []).ok_or_else(Error::internal)?,
            db: ctx.db(),
            pattern: self.pattern.map(Vec::from),
            top: self.top.unwrap_or(20) as usize,
            as_json: self.as_json == Some(true),
            scan: Scan::new(),
            census: Census::new(self.depth.unwrap_or(1) as usize),
        };
        RUNNING.with(ctx, |running| running.push_back(audit));
        AUDITING.define(take_turn);
        AUDITING.wake(ctx);
        Ok(Outcome::Answered)
    }
}

fn take_turn(ctx: &Ctx) -> Next {
    let Some(mut audit) = RUNNING.with(ctx, VecDeque::pop_front) else { return Next::Done };
    if !audit.caller.is_gone(ctx) {
        match host::guarded(|| audit.slice(ctx)).unwrap_or_else(|| Err(Error::internal())) {
            Ok(true) => RUNNING.with(ctx, |running| running.push_back(audit)),
            outcome => _ = audit.caller.serve(ctx, |ctx| ctx.answer_with(|| outcome.and_then(|_| audit.finish(ctx)))),
        }
    }
    Next::More
}

impl Audit {
    /// False once the scan is over.
    fn slice(&mut self, ctx: &Ctx) -> Result<bool> {
        let user = ctx.user(&self.user).ok_or_else(|| Error::new("ERR the caller's user was deleted"))?;
        ctx.select(self.db);
        let mut found = Vec::new();
        for _ in 0..BUCKETS {
            let more = self.scan.step(ctx, |key| {
                let name = key.name();
                if self.pattern.as_ref().is_none_or(|pattern| glob_matches(pattern, name.bytes()))
                    && user.may_read(name)
                {
                    found.push((OwnedStr::from(name), key.expiry().is_some(), key.key_type()));
                }
            });
            for (name, has_ttl, key_type) in found.drain(..) {
                // A cluster node refuses for a key whose slot it no longer serves.
                let usage = ctx.call(c"MEMORY", &["USAGE".into(), (&*name).into()]);
                let bytes = match usage {
                    Err(error) if error.text().contains("non local key") => continue,
                    usage => usage?.get().number().unwrap_or(0),
                };
                let is_queue = key_type == KeyType::Ours(Kind::Queue);
                self.census.add(&KeyFacts { name: name.bytes(), bytes, has_ttl, is_queue });
            }
            if !more {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn finish(&self, ctx: &Ctx) -> Result {
        let keys_stats = host::info(ctx, c"commandstats", c"cmdstat_keys").unwrap_or_default();
        let server = ServerFacts {
            has_maxmemory: Policy::current(ctx).limit > 0.0,
            evicts: Policy::current(ctx).eviction != Eviction::None,
            has_aof: ctx.has_aof(),
            default_may_replay: ctx
                .call(c"ACL", &["DRYRUN", "default", "PATTERN.APPLY", "k", "p"].map(Arg::from))
                .ok()
                .is_none_or(|answer| answer.get().bytes() == b"OK"),
            keys_calls: keys_stats.split(',').find_map(|stat| stat.strip_prefix("calls=")?.parse().ok()).unwrap_or(0),
        };
        let report = self.census.report(self.top, &server);
        if self.as_json {
            ctx.reply().bytes(&serde_json::to_vec(&report).map_err(|error| Error::new(format_args!("ERR {error}")))?);
        } else {
            let lines = report.lines();
            ctx.reply().array(lines.len());
            lines.iter().for_each(|line| ctx.reply().line(line));
        }
        Ok(())
    }
}
