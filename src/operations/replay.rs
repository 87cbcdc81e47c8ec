//! Keeps a limited `default` user from losing writes at a restart.
//!
//! Every tested server but Redis 8.8 checks the AOF's transactions against that user, and silently
//! skips what it may not run. Even a single call can be logged as a transaction. So for the length
//! of a replay, the user is lent an ACL selector that allows those commands.
//!
//! Clients can connect meanwhile, and must gain nothing. The loan leaves passwords and `on` or `off`
//! alone, and covers only the commands that a loading server refuses to every client, and `SELECT`.

use std::sync::Mutex;

use redis_module::server_events::LoadingSubevent;
use redis_module::{Context, RedisError, RedisResult, RedisValue};
use redis_module_macros::loading_event_handler;

use crate::host;

/// Tells the lent selector from the operator's. It allows nothing, as the selector has no Pub/Sub command.
const MARK: &str = "&lent-by-the-pattern-module-for-aof-replay";
/// The commands that write the ACL to disk. A loading server accepts them.
const SAVES: [[&str; 2]; 2] = [["acl", "save"], ["config", "rewrite"]];

/// While there is a loan, the statistics of `SAVES` from when it began.
static LOAN: Mutex<Option<[u64; 2]>> = Mutex::new(None);

#[loading_event_handler]
fn loading(ctx: &Context, event: LoadingSubevent) {
    host::guarded(|| {
        let (outcome, harm) = match event {
            LoadingSubevent::AofStarted => (lend(ctx), "if it is limited, the AOF's transactions may be skipped"),
            LoadingSubevent::Ended | LoadingSubevent::Failed => (take_back(ctx), "check it with ACL LIST"),
            LoadingSubevent::RdbStarted | LoadingSubevent::ReplStarted => return,
        };
        if let Err(error) = outcome {
            host::log_warning(format_args!(
                "could not adjust the default user around the AOF's replay ({error}): {harm}"
            ));
        }
    });
}

fn lend(ctx: &Context) -> RedisResult<()> {
    let (rules, _) = default_user(ctx)?;
    if rules.contains(" ~* ") && rules.ends_with(" +@all") && !rules.contains(" db=") {
        return Ok(());
    }
    let denials = denials(&ctx.call("COMMAND", &[] as &[&str])?);
    // The server logs a change of database inside the transaction that follows it.
    ctx.call("ACL", &["SETUSER", "default", &format!("(~* resetchannels {MARK} +@all {denials} +select)")])?;
    *LOAN.lock()? = Some(save_statistics(ctx));
    Ok(())
}

/// A rule against each of these commands and subcommands that a client can run while the server loads.
fn denials(commands: &RedisValue) -> String {
    let denial = |command| match items(command) {
        [name, _, flags, ..] if items(flags).iter().any(|flag| text(flag) == "loading") => format!("-{} ", text(name)),
        [.., subcommands] => denials(subcommands),
        [] => String::new(),
    };
    items(commands).iter().map(denial).collect()
}

fn take_back(ctx: &Context) -> RedisResult<()> {
    let Some(statistics) = LOAN.lock()?.take() else { return Ok(()) };
    // Selectors can only be removed all at once. They are read now, since an operator may have changed them.
    let (lent, own): (Vec<_>, Vec<_>) = default_user(ctx)?.1.into_iter().partition(|rules| rules.contains(MARK));
    let own = own.iter().map(String::as_str);
    ctx.call("ACL", &["SETUSER", "default", "clearselectors"].into_iter().chain(own).collect::<Vec<_>>()[..])?;
    for (([command, subcommand], before), after) in SAVES.into_iter().zip(statistics).zip(save_statistics(ctx)) {
        // Someone saved the ACL with the loan in it.
        if before != after {
            ctx.call(command, &[subcommand])?;
        }
    }
    disconnect_strays(ctx)?;
    if lent.is_empty() {
        return Err(RedisError::Str("it was reset meanwhile, so later transactions may have been skipped"));
    }
    Ok(())
}

/// Closes each connection that used the loan to select a database that its user may not.
fn disconnect_strays(ctx: &Context) -> RedisResult<()> {
    let clients = match ctx.call("CLIENT", &["LIST"])? {
        RedisValue::StringBuffer(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        clients => clients.try_into()?,
    };
    for client in clients.lines() {
        let field = |name| client.split(' ').find_map(|field| field.strip_prefix(name));
        if let (Some(id), Some(db), Some("default")) = (field("id="), field("db="), field("user="))
            && db != "0"
            && text(&ctx.call("ACL", &["DRYRUN", "default", "SELECT", db])?) != "OK"
        {
            ctx.call("CLIENT", &["KILL", "ID", id])?;
        }
    }
    Ok(())
}

/// The default user's main rules, and each of its selectors as `ACL SETUSER` takes it.
fn default_user(ctx: &Context) -> RedisResult<(String, Vec<String>)> {
    let users = ctx.call("ACL", &["LIST"])?;
    let user = items(&users).iter().map(text).find(|user| user.starts_with("user default "));
    let user = user.ok_or(RedisError::Str("ACL LIST lacks it"))?;
    // No rule holds a space or starts with a bracket.
    let mut parts = user.split(" (");
    let rules = parts.next().unwrap_or_default().into();
    // Inside a selector, the server reads quotes and escapes.
    let quoted = |part: &str| format!("(\"{}\")", part.strip_suffix(')').unwrap_or(part).replace(' ', "\" \""));
    Ok((rules, parts.map(quoted).collect()))
}

fn save_statistics(ctx: &Context) -> [u64; 2] {
    SAVES.map(|words| host::calls_of(&ctx.into(), &words.join("|")))
}

fn items(reply: &RedisValue) -> &[RedisValue] {
    if let RedisValue::Array(items) = reply { items } else { &[] }
}

/// With quotes, backslashes and all but printable ASCII escaped.
fn text(reply: &RedisValue) -> String {
    match reply {
        RedisValue::SimpleString(text) => text.as_bytes().escape_ascii().to_string(),
        RedisValue::StringBuffer(bytes) => bytes.escape_ascii().to_string(),
        _ => String::new(),
    }
}
