//! The commands. Each parses, lets the rules decide, commits the effect and replies.

mod apply;
mod args;
mod audit;
mod board;
mod cache;
mod consume;
mod feed;
mod idempotency;
mod inspect;
mod lease;
mod lock;
mod queue;
mod ratelimit;
mod topic;

use crate::host::Handler;

pub const ALL: &[(&str, Handler)] = &[
    ("PATTERN.RATELIMIT", ratelimit::one),
    ("PATTERN.RATELIMITALL", ratelimit::all),
    ("PATTERN.REFUND", ratelimit::refund),
    ("PATTERN.LOCK", lock::lock),
    ("PATTERN.EXTEND", lease::extend),
    ("PATTERN.RELEASE", lease::release),
    ("PATTERN.CACHEGET", cache::get),
    ("PATTERN.CACHESET", cache::set),
    ("PATTERN.CACHEDEL", cache::del),
    ("PATTERN.IDEMBEGIN", idempotency::begin),
    ("PATTERN.IDEMCOMMIT", idempotency::commit),
    ("PATTERN.FEEDPUSH", feed::push),
    ("PATTERN.FEEDFANOUT", feed::fan_out),
    ("PATTERN.FEEDREAD", feed::read),
    ("PATTERN.BOARDADD", board::add),
    ("PATTERN.BOARDREAD", board::read),
    ("PATTERN.QUEUEPUSH", queue::push),
    ("PATTERN.QUEUEPOP", queue::pop),
    ("PATTERN.QUEUEACK", queue::ack),
    ("PATTERN.QUEUEDEAD", queue::dead),
    ("PATTERN.PUBLISH", topic::publish),
    ("PATTERN.REPLAY", topic::replay),
    ("PATTERN.CONSUME", consume::consume),
    ("PATTERN.INSPECT", inspect::inspect),
    ("PATTERN.AUDIT", audit::audit),
    ("PATTERN.APPLY", apply::apply),
];
