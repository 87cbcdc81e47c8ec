//! Bad calls to boards.

use super::BadCalls;

pub const CALLS: BadCalls = BadCalls {
    numbers: &["BOARDADD feed 1 m CAP # TTL #", "BOARDREAD feed # OFFSET ~"],
    errors: &[
        ("BOARDADD k nan m", "invalid score 'nan'"),
        ("BOARDADD k 1 m INCR CAP 5", "lose its total"),
        ("BOARDADD k 1 m INCR SET", "together"),
        ("BOARDADD k 0.5 m FIRSTWINS", "whole number"),
        ("BOARDREAD k 5 MEMBERS 10001 m", "from 0 to 10000"),
        ("BOARDREAD k 5 OFFSET 1 AROUND m", "together"),
    ],
    wrong_type: &["BOARDADD @ 1 m", "BOARDREAD @ 5"],
};
