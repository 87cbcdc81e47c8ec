//! `QUEUECONFIG`.

use std::ffi::CStr;

use crate::error::{Error, Result};
use crate::executor::{Call, Decision, Names, One, Rule, command};
use crate::grammar::{Args, KeyName, Period, PeriodOrZero, Syntax, UPDATES, Within, choice};
use crate::host::Argument;
use crate::patterns::queue::{Queue, QueueSettings};
use crate::patterns::ratelimit::MAX_LOG_ENTRIES;
use crate::patterns::time::{MAX_INTEGER, Span};

type BoundOrZero = Within<0, MAX_INTEGER>;

choice! {
    YesOrNo: bool { YES => true, NO => false }
}

/// `limit window`. A limit of 0 has no window, whatever is given.
struct DeliveryRate;

impl Syntax for DeliveryRate {
    type Value<'a> = (u64, Span);

    fn parse(args: &mut Args, _: &'static str) -> Result<(u64, Span)> {
        let limit = BoundOrZero::parse(args, "limit")?;
        if limit == 0 {
            return PeriodOrZero::parse(args, "window").map(|_| (0, Span::ZERO));
        }
        let window = Period::parse(args, "window")?;
        if limit.min(window.0) > MAX_LOG_ENTRIES {
            return Err(Error::new(format_args!(
                "ERR RATE needs a limit of at most {MAX_LOG_ENTRIES}, or a window of at most {MAX_LOG_ENTRIES} ms"
            )));
        }
        Ok((limit, window))
    }

    fn describe(_: &'static str) -> Vec<Argument> {
        BoundOrZero::describe("limit").into_iter().chain(Period::describe("window")).collect()
    }
}

command! {
    /// Pauses a queue, or bounds its leases and deliveries.
    QUEUECONFIG since "0.2.0", "write fast", "O(1)";
    struct QueueConfig {
        key: KeyName<UPDATES>,
        [PAUSED paused: YesOrNo]
        [CONCURRENCY concurrency as leases: BoundOrZero]
        [GROUPCONCURRENCY group_concurrency as leases: BoundOrZero]
        [RATE rate: DeliveryRate]
    }
}

impl<'c> Rule<'c> for QueueConfig<'_> {
    type Keys = One<'c, Queue>;
    type Answer = ();
    const EVENT: &'static CStr = c"pattern.queueconfig";

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    fn decide(&'c self, queue: &mut Self::Keys, _: &'c Call<'c>) -> Result<Decision<'c, ()>> {
        let old = queue.settings();
        let (rate_limit, rate_window) = self.rate.unwrap_or((old.rate_limit, old.rate_window));
        let settings = QueueSettings {
            paused: self.paused.unwrap_or(old.paused),
            concurrency: self.concurrency.unwrap_or(old.concurrency),
            group_concurrency: self.group_concurrency.unwrap_or(old.group_concurrency),
            rate_limit,
            rate_window,
        };
        if let Some(effect) = queue.configure(settings) {
            queue.stage(effect);
        }
        Ok(Decision::Answer(()))
    }

    fn reply(&'c self, (): (), _: &Self::Keys, call: &Call) {
        call.reply().line("OK");
    }
}
