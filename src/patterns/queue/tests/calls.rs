//! Random calls, with few enough names and times that they collide.

use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;

/// A number picks one of the latest tokens, or one of the jobs.
#[derive(Clone, Debug)]
pub enum QueueCall {
    Push { id: &'static str, ties: [&'static str; 2], priority: i64, delay: Option<Span>, tries: u32, replace: bool },
    Pop(usize, Span),
    Ack(usize),
    Extend(usize, Span),
    Release(usize, Release<'static>),
    Edit(usize, Option<Span>, Option<i64>),
    Cancel(usize),
    Dead { retry: bool },
    Repeat(Option<(i64, &'static str)>),
    Configure(QueueSettings),
    Wait(Span),
    Reload,
}

pub const GROUPS: &[&str] = &["", "g", "h", "i"];

pub fn calls() -> impl Strategy<Value = Vec<QueueCall>> {
    let (span, priority, pick) = (|| select(&[0, 3, 20]).prop_map(Span), || -1..2_i64, || 0..6_usize);
    let lease = || select(&[2, 10, 60]).prop_map(Span);
    let ties = (select(GROUPS), select(&["", "", "s", "t"])).prop_map(<[_; 2]>::from);
    let push = (select(&["", "", "a", "b", "c"]), ties, priority(), weighted(0.3, span()), 1..4_u32, any::<bool>())
        .prop_map(|(id, ties, priority, delay, tries, replace)| {
            // An id mostly keeps its ties, so that most replacements pass.
            let ties = if id.is_empty() || tries == 3 { ties } else { [["g", "s"], ["", ""]][usize::from(id == "a")] };
            QueueCall::Push { id, ties, priority, delay, tries, replace }
        });
    let release = (0..4, weighted(0.3, span()), weighted(0.3, Just(&b"why"[..])))
        .prop_map(|(how, retry_after, reason)| Release { untried: how == 0, is_final: how == 1, retry_after, reason });
    let settings = (0..8, select(&[0, 0, 4]), 0..3_u64, select(&[0, 0, 5])).prop_map(
        |(pause, concurrency, group_concurrency, rate_limit)| QueueSettings {
            paused: pause == 0,
            concurrency,
            group_concurrency,
            rate_limit,
            rate_window: Span(rate_limit.min(1) * 15),
        },
    );
    let call = prop_oneof![
        14 => push,
        9 => (1..5_usize, lease()).prop_map(|(count, lease)| QueueCall::Pop(count, lease)),
        5 => pick().prop_map(QueueCall::Ack),
        1 => (pick(), lease()).prop_map(|(token, lease)| QueueCall::Extend(token, lease)),
        6 => (pick(), release).prop_map(|(token, how)| QueueCall::Release(token, how)),
        2 => (0..40_usize, weighted(0.5, span()), weighted(0.5, priority())).prop_map(|(job, delay, priority)| QueueCall::Edit(job, delay, priority)),
        1 => (0..40_usize).prop_map(QueueCall::Cancel),
        2 => any::<bool>().prop_map(|retry| QueueCall::Dead { retry }),
        1 => weighted(0.8, (priority(), select(GROUPS))).prop_map(QueueCall::Repeat),
        1 => settings.prop_map(QueueCall::Configure),
        5 => select(&[1, 4, 30]).prop_map(|millis| QueueCall::Wait(Span(millis))),
        1 => Just(QueueCall::Reload),
    ];
    prop::collection::vec(call, 1..400)
}
