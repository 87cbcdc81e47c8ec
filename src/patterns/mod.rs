//! The rules: a state, a request and the time give a decision and an effect.
//!
//! Nothing here knows the server, reads a clock or draws a random number.

pub mod audit;
pub mod board;
pub mod cache;
pub mod codec;
pub mod feed;
pub mod idempotency;
pub mod lease;
pub mod line;
pub mod lock;
pub mod queue;
pub mod ratelimit;
mod sorted;
pub mod state;
#[cfg(test)]
mod testing;
pub mod time;

/// Evaluates `$body` with `$state` as the type that stores `$kind`.
macro_rules! with_state {
    ($kind:expr, $state:ident => $body:expr) => {{
        use crate::patterns::{cache, idempotency, lock, queue, ratelimit, state::Kind};
        match $kind {
            Kind::RateLimit => with_state!(@arm ratelimit::RateLimit, $state, $body),
            Kind::Lock => with_state!(@arm lock::Lock, $state, $body),
            Kind::Cache => with_state!(@arm cache::Cache, $state, $body),
            Kind::Idempotency => with_state!(@arm idempotency::Record, $state, $body),
            Kind::Queue => with_state!(@arm queue::Queue, $state, $body),
        }
    }};
    (@arm $type:ty, $state:ident, $body:expr) => {{
        type $state = $type;
        $body
    }};
}
pub(crate) use with_state;
