//! Tells the server about the module and its commands, and dispatches calls to them.

use std::any::Any;
use std::ffi::{CString, c_char, c_int};
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use redis_module::raw::{
    self, RedisModuleCommandArg, RedisModuleCommandInfo, RedisModuleCommandInfoVersion, RedisModuleCommandKeySpec,
    RedisModuleCtx, RedisModuleString,
};
use redis_module::{Context, MODULE_CONTEXT};

use super::cluster::IS_CLUSTER;
use super::context::{Ctx, DETACHED};
use super::events::{self, Event};
use super::spec::{Argument, KeySpec};
use super::string::Str;
use super::{OK, datatype, guard};
use crate::error::{Error, Result};

/// Valkey's option for modules whose types can move by atomic slot migration.
const HANDLE_ATOMIC_SLOT_MIGRATION: u32 = 1 << 5;
/// The ACL category of every command, on servers that let a module add one.
const CATEGORY: &str = "pattern";

/// Runs a command, given its name and arguments. It replies, blocks its caller or fails.
pub trait Handler {
    fn handle(ctx: &Ctx, argv: &[Str]) -> Result;
}

/// The way from the server into one [`Handler`].
pub struct EntryPoint(raw::RedisModuleCmdFunc);

impl EntryPoint {
    pub fn of<H: Handler>() -> Self {
        unsafe extern "C" fn enter<H: Handler>(
            raw: *mut RedisModuleCtx,
            argv: *mut *mut RedisModuleString,
            argc: c_int,
        ) -> c_int {
            // SAFETY: the server passes a context and the command's arguments, which live for this call.
            let (ctx, argv) = unsafe { (Ctx::new(raw, raw), Str::list(argv, argc)) };
            ctx.answer_with(|| H::handle(&ctx, argv));
            OK
        }
        Self(Some(enter::<H>))
    }
}

/// All that the server is told about a command. Flags, categories and tips are its own words, with spaces between.
pub struct Declaration {
    pub name: String,
    pub entry_point: EntryPoint,
    pub summary: &'static str,
    pub complexity: &'static str,
    pub since: &'static str,
    pub arity: i32,
    /// Never `getkeys-api`: see `Ctx::require_one_slot`. Nor `getchannels-api`: see `Ctx::may_publish`.
    pub flags: String,
    pub categories: String,
    pub tips: &'static str,
    pub key_specs: Vec<KeySpec>,
    pub arguments: Vec<Argument>,
}

/// Registers the module's types and commands. Only for the module's `init`.
pub fn load(context: &Context, commands: &[Declaration], listener: fn(&Ctx, Event)) -> Result {
    MODULE_CONTEXT.set_context(context).ok();
    let mut memory = Memory::default();
    // SAFETY: the module is loading, so the context is live and its options can be set. The server
    // copies the category's name.
    let (ctx, has_category) = unsafe {
        DETACHED.store(api!(RedisModule_GetDetachedThreadSafeContext(context.ctx)), Relaxed);
        let offered = raw::RedisModule_GetModuleOptionsAll.map_or(0, |all| all().cast_unsigned());
        let options = raw::REDISMODULE_OPTIONS_HANDLE_IO_ERRORS
            | raw::REDISMODULE_OPTION_NO_IMPLICIT_SIGNAL_MODIFIED
            | raw::REDISMODULE_OPTIONS_HANDLE_REPL_ASYNC_LOAD
            | offered & HANDLE_ATOMIC_SLOT_MIGRATION;
        api!(RedisModule_SetModuleOptions(context.ctx, options.cast_signed()));
        let add = raw::RedisModule_AddACLCategory;
        (Ctx::new(context.ctx, context.ctx), add.is_some_and(|add| add(context.ctx, memory.text(CATEGORY)) == OK))
    };
    guard::log_panics();
    IS_CLUSTER.store(ctx.has_flag(raw::REDISMODULE_CTX_FLAGS_CLUSTER), Relaxed);
    events::listen(&ctx, listener)?;
    datatype::register_types(&ctx)?;
    for command in commands {
        create(&ctx, &mut memory, command, has_category)
            .ok_or_else(|| Error::new(format_args!("could not register {}", command.name)))?;
    }
    Ok(())
}

fn create(ctx: &Ctx, memory: &mut Memory, spec: &Declaration, has_category: bool) -> Option<()> {
    let categories = if has_category { format!("{} {CATEGORY}", spec.categories) } else { spec.categories.clone() };
    let key_specs = spec.key_specs.iter().map(|keys| key_spec(memory, keys)).collect();
    let version = RedisModuleCommandInfoVersion {
        version: 1,
        sizeof_historyentry: size_of::<raw::RedisModuleCommandHistoryEntry>(),
        sizeof_keyspec: size_of::<RedisModuleCommandKeySpec>(),
        sizeof_arg: size_of::<RedisModuleCommandArg>(),
    };
    let info = RedisModuleCommandInfo {
        version: &version,
        summary: memory.text(spec.summary),
        complexity: memory.text(spec.complexity),
        since: memory.text(spec.since),
        history: ptr::null_mut(),
        tips: if spec.tips.is_empty() { ptr::null() } else { memory.text(spec.tips) },
        arity: spec.arity,
        key_specs: memory.list(key_specs),
        args: arguments(memory, &spec.arguments),
    };
    let name = memory.text(&spec.name.to_lowercase());
    // SAFETY: the module is loading. Every pointer is into `memory` or this frame, and the server copies what it keeps.
    unsafe {
        (api!(RedisModule_CreateCommand(ctx.raw, name, spec.entry_point.0, memory.text(&spec.flags), 0, 0, 0)) == OK)
            .then_some(())?;
        let command = api!(RedisModule_GetCommand(ctx.raw, name));
        let categorised =
            raw::RedisModule_SetCommandACLCategories.is_none_or(|set| set(command, memory.text(&categories)) == OK);
        (categorised && api!(RedisModule_SetCommandInfo(command, &info)) == OK).then_some(())
    }
}

fn key_spec(memory: &mut Memory, keys: &KeySpec) -> RedisModuleCommandKeySpec {
    // SAFETY: the struct is numbers and pointers.
    let mut spec: RedisModuleCommandKeySpec = unsafe { mem::zeroed() };
    spec.flags = keys.flags.into();
    match keys.keyword {
        None => {
            spec.begin_search_type = raw::RedisModuleKeySpecBeginSearchType_REDISMODULE_KSPEC_BS_INDEX;
            spec.bs.index.pos = keys.position;
        }
        Some(keyword) => {
            spec.begin_search_type = raw::RedisModuleKeySpecBeginSearchType_REDISMODULE_KSPEC_BS_KEYWORD;
            (spec.bs.keyword.keyword, spec.bs.keyword.startfrom) = (memory.text(keyword), keys.position);
        }
    }
    // Left at zero, the spec means one key.
    if keys.is_counted {
        spec.find_keys_type = raw::RedisModuleKeySpecFindKeysType_REDISMODULE_KSPEC_FK_KEYNUM;
        (spec.fk.keynum.firstkey, spec.fk.keynum.keystep) = (1, 1);
    } else if keys.is_to_the_end {
        spec.find_keys_type = raw::RedisModuleKeySpecFindKeysType_REDISMODULE_KSPEC_FK_RANGE;
        (spec.fk.range.lastkey, spec.fk.range.keystep) = (-1, 1);
    }
    spec
}

fn arguments(memory: &mut Memory, list: &[Argument]) -> *mut RedisModuleCommandArg {
    let list = list.iter().map(|argument| {
        let optional = if argument.is_optional { raw::REDISMODULE_CMD_ARG_OPTIONAL } else { 0 };
        let multiple = if argument.is_multiple { raw::REDISMODULE_CMD_ARG_MULTIPLE } else { 0 };
        RedisModuleCommandArg {
            name: memory.text(&argument.name),
            type_: argument.kind as _,
            key_spec_index: argument.key_spec.map_or(-1, |index| index as c_int),
            token: argument.token.map_or(ptr::null(), |token| memory.text(token)),
            flags: (optional | multiple).cast_signed(),
            subargs: arguments(memory, &argument.parts),
            // SAFETY: the other fields are pointers.
            ..unsafe { mem::zeroed() }
        }
    });
    let list = list.collect();
    memory.list(list)
}

/// Keeps C strings and arrays alive until the server has copied them.
#[derive(Default)]
struct Memory(Vec<Box<dyn Any>>);

impl Memory {
    fn keep<T: 'static>(&mut self, mut items: Vec<T>) -> *mut T {
        let start = items.as_mut_ptr();
        self.0.push(Box::new(items));
        start
    }

    fn text(&mut self, text: &str) -> *const c_char {
        self.keep(CString::new(text).unwrap_or_default().into_bytes_with_nul()).cast()
    }

    /// An array of the API's structs, ended by a zeroed one. Null if there are none.
    fn list<T: Copy + 'static>(&mut self, mut items: Vec<T>) -> *mut T {
        if items.is_empty() {
            return ptr::null_mut();
        }
        // SAFETY: both callers pass C structs of numbers and pointers.
        items.push(unsafe { mem::zeroed() });
        self.keep(items)
    }
}
