//! `AUDIT`: a scan in slices, with only its caller parked.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::args::Args;
use crate::error::{Error, Result};
use crate::host::{self, Arg, Ctx, Eviction, Global, KeyType, OwnedStr, Parked, Scan, Str, soon};
use crate::patterns::audit::{Census, KeyFacts, ServerFacts, glob_matches};
use crate::patterns::state::Kind;
use crate::patterns::time::Millis;

const SLICE: Duration = Duration::from_millis(1);
/// A key this close to expiring is left out. Looking it up could delete it, and deletes from
/// several slots in one timer would replicate as one transaction, which a cluster can't take.
const EXPIRING: Millis = 10;

struct Audit {
    caller: Parked,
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

pub fn audit(ctx: &Ctx, args: &[Str]) -> Result {
    let mut args = Args::new(args);
    let (mut pattern, mut depth, mut top, mut as_json) = (None, 1, 20, false);
    while let Some(option) = args.option(&["MATCH", "DEPTH", "TOP", "FORMAT"])? {
        match option {
            "MATCH" => pattern = Some(args.label(option)?.to_vec()),
            "DEPTH" => depth = args.positive(option)? as usize,
            "TOP" => top = args.count(option)?,
            _ => as_json = args.choice(option, &[("TEXT", false), ("JSON", true)])?,
        }
    }
    if !ctx.may_block() {
        return Err(Error::new(
            "ERR PATTERN.AUDIT can't run inside MULTI or a script, where it would stall the server",
        ));
    }
    if ctx.is_cluster() && !ctx.is_primary() {
        return Err(Error::new(
            "ERR a cluster replica won't measure its keys for a module: run PATTERN.AUDIT on its primary",
        ));
    }
    let (user, db, scan, census) = (ctx.user_name(), ctx.db(), Scan::new(), Census::new(depth));
    enqueue(Audit { caller: Parked::new(ctx), user, db, pattern, top, as_json, scan, census });
    Ok(())
}

fn enqueue(audit: Audit) {
    RUNNING.with(|running| {
        if running.is_empty() {
            soon(take_turn);
        }
        running.push_back(audit);
    });
}

fn take_turn(ctx: &Ctx) {
    let (audit, more) = RUNNING.with(|running| (running.pop_front(), !running.is_empty()));
    if more {
        soon(take_turn);
    }
    let Some(mut audit) = audit.filter(|audit| !audit.caller.is_gone()) else { return };
    match host::guarded(|| audit.slice(ctx)).unwrap_or_else(|| Err(Error::internal())) {
        Ok(true) => enqueue(audit),
        Ok(false) => audit.finish(ctx),
        Err(error) => audit.caller.answer(ctx, |_| Err(error)),
    }
}

impl Audit {
    /// False once the scan is over.
    fn slice(&mut self, ctx: &Ctx) -> Result<bool> {
        let (start, horizon) = (Instant::now(), host::now_ms() + EXPIRING);
        let user = ctx.user(&self.user).ok_or_else(|| Error::new("ERR the caller's user was deleted"))?;
        ctx.select(self.db);
        let mut found = Vec::new();
        while start.elapsed() < SLICE {
            let more = self.scan.step(ctx, |key| {
                let name = key.name();
                if self.pattern.as_ref().is_none_or(|pattern| glob_matches(pattern, name.bytes()))
                    && user.may_read(name)
                {
                    let expiry = key.expiry();
                    if expiry.is_none_or(|at| at > horizon) {
                        found.push((OwnedStr::new(name.bytes()), expiry.is_some(), key.key_type()));
                    }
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

    fn finish(self, ctx: &Ctx) {
        self.caller.answer(ctx, |ctx| {
            let keys_stats = host::info(c"commandstats", c"cmdstat_keys").unwrap_or_default();
            let server = ServerFacts {
                has_maxmemory: host::info(c"memory", c"maxmemory").is_some_and(|limit| limit != "0"),
                evicts: Eviction::current() != Eviction::None,
                has_aof: ctx.has_aof(),
                default_may_replay: ctx
                    .call(c"ACL", &["DRYRUN", "default", "PATTERN.APPLY", "k", "p"].map(Arg::from))
                    .ok()
                    .is_none_or(|answer| answer.get().bytes() == b"OK"),
                keys_calls: keys_stats
                    .split(',')
                    .find_map(|stat| stat.strip_prefix("calls=")?.parse().ok())
                    .unwrap_or(0),
            };
            let report = self.census.report(self.top, &server);
            if self.as_json {
                ctx.reply()
                    .bytes(&serde_json::to_vec(&report).map_err(|error| Error::new(format_args!("ERR {error}")))?);
            } else {
                let lines = report.lines();
                ctx.reply().array(lines.len());
                lines.iter().for_each(|line| ctx.reply().line(line));
            }
            Ok(())
        });
    }
}
