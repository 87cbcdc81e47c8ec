//! `LIST`: the keys of one type that most need a look.

use super::inspect::Description;
use super::walk::{self, DEFAULT_TOP, Glob, Inquiry};
use crate::error::Result;
use crate::executor::{Call, Outcome, Request, command};
use crate::grammar::{Within, choice};
use crate::host::{self, Ctx, Key, KeyType};
use crate::patterns::audit::Ranking;
use crate::patterns::stored::Kind;

choice! {
    /// A type, and the field of `INSPECT` that ranks it.
    Listed: (Kind, &'static str) {
        LOCKS => (Kind::Lock, "held_ms"),
        QUEUES => (Kind::Queue, "oldest_ready_ms"),
        LIMITS => (Kind::RateLimit, "refused"),
    }
}

command! {
    /// Lists the locks held longest, the queues with the oldest ready job, or the most refused rate limits.
    LIST since "0.2.0", "readonly blocking deny-script @keyspace nondeterministic_output",
    "O(N) for N keys, in slices of about a millisecond";
    struct List {
        kind: Listed,
        [MATCH pattern: Glob]
        [TOP top as count: Within<1, 1000>]
    }
}

struct Search {
    kind: Kind,
    ranking: Ranking,
}

impl Request for List<'_> {
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        let (kind, field) = self.kind;
        let ranking = Ranking::new(field, self.top.unwrap_or(DEFAULT_TOP) as usize);
        walk::start(call.ctx, "LIST", self.pattern, Box::new(Search { kind, ranking }))
    }
}

impl Inquiry for Search {
    fn see(&mut self, ctx: &Ctx, key: &Key) {
        if key.key_type() == KeyType::Ours(self.kind)
            && let Some(fields) = self.kind.visit(Description(ctx, key, host::now(ctx)))
        {
            self.ranking.offer(key.name().bytes(), &fields);
        }
    }

    fn reply(&self, ctx: &Ctx) -> Result {
        let (reply, rows) = (ctx.reply(), self.ranking.rows());
        reply.array(rows.len());
        for (key, fields) in rows {
            reply.array(2);
            reply.bytes(key);
            reply.fields(&fields);
        }
        Ok(())
    }
}
