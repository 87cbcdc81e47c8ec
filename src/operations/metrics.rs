//! `INFO pattern`.

use std::sync::atomic::Ordering::Relaxed;

use redis_module::{InfoContext, RedisResult};
use redis_module_macros::info_command_handler;

use crate::counter::COUNTERS;
use crate::host;
use crate::patterns::stored::Kind;

#[info_command_handler]
fn info(ctx: &InfoContext, _for_crash_report: bool) -> RedisResult<()> {
    let section = || {
        let mut fields: Vec<_> = COUNTERS.iter().map(|counter| (counter.name.to_owned(), counter.get())).collect();
        fields.sort();
        for kind in Kind::ALL {
            let name = kind.profile().name;
            fields.push((format!("{name}_keys"), host::values_of(kind) as u64));
            fields.push((format!("{name}_bytes"), host::bytes_of(kind)));
        }
        fields.extend([("waiters".into(), host::WAITING_CLIENTS.load(Relaxed)), ("panics".into(), host::panics())]);
        let section = ctx.builder().add_section("");
        let section = fields.iter().try_fold(section, |section, (name, number)| section.field(name, *number))?;
        section.build_section()?.build_info().map(drop)
    };
    host::guarded(section).unwrap_or(Ok(()))
}
