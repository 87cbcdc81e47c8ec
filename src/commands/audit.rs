//! `AUDIT`: what uses the memory, and which settings are risky.

use super::walk::{self, DEFAULT_TOP, Glob, Inquiry};
use crate::error::{Error, Result};
use crate::executor::{Call, Outcome, Request, command};
use crate::grammar::{Count, Positive, choice};
use crate::host::{self, Ctx, Key, KeyType, OwnedStr};
use crate::patterns::audit::{Census, KeyFacts, ServerFacts};
use crate::patterns::state::Expiry;
use crate::patterns::stored::Kind;
use crate::upkeep::expiry;
use crate::upkeep::policy::{Eviction, Policy};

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
    top: usize,
    as_json: bool,
    unmeasured: Vec<Unmeasured>,
    census: Census,
}

struct Unmeasured {
    name: OwnedStr,
    has_ttl: bool,
    is_queue: bool,
}

impl Request for StartAudit<'_> {
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        if call.ctx.is_cluster() && host::is_replica() {
            return Err(Error::new(
                "ERR a cluster replica won't measure its keys for a module: run PATTERN.AUDIT on its primary",
            ));
        }
        let audit = Audit {
            top: self.top.unwrap_or(DEFAULT_TOP) as usize,
            as_json: self.as_json == Some(true),
            unmeasured: Vec::new(),
            census: Census::new(self.depth.unwrap_or(1) as usize),
        };
        walk::start(call.ctx, "AUDIT", self.pattern, Box::new(audit))
    }
}

impl Inquiry for Audit {
    fn see(&mut self, _: &Ctx, key: &Key) {
        // Under a `volatile-*` policy, locks and records have no TTL on the server, and the module ends them.
        let has_ttl = key.expiry().is_some() || expiry::of_key(key).is_some_and(|(_, expiry)| expiry != Expiry::Never);
        let is_queue = key.key_type() == KeyType::Ours(Kind::Queue);
        self.unmeasured.push(Unmeasured { name: key.name().into(), has_ttl, is_queue });
    }

    fn catch_up(&mut self, ctx: &Ctx) -> Result {
        for Unmeasured { name, has_ttl, is_queue } in self.unmeasured.drain(..) {
            let bytes = match ctx.call(c"MEMORY", &["USAGE".into(), (&*name).into()]) {
                // A cluster node refuses for a key whose slot it no longer serves.
                Err(error) if error.text().contains("non local key") => continue,
                usage => usage?.get().number().unwrap_or(0),
            };
            self.census.add(&KeyFacts { name: name.bytes(), bytes, has_ttl, is_queue });
        }
        Ok(())
    }

    fn reply(&self, ctx: &Ctx) -> Result {
        let server = ServerFacts {
            has_maxmemory: Policy::current(ctx).limit > 0.0,
            evicts_any_key: Policy::current(ctx).eviction == Eviction::AnyKey,
            has_aof: ctx.has_aof(),
            keys_calls: host::calls_of(ctx, "keys"),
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
