//! Works out from a command's arguments how many it takes, and where its keys are.

use redis_module::raw;

use crate::host::{Argument, ArgumentKind, KeySpec};

/// The arity and the key specs. Also points each key among `arguments` to its spec.
pub fn lay_out(arguments: &mut [Argument]) -> (i32, Vec<KeySpec>) {
    let fewest = 1 + arguments.iter().map(fewest_words).sum::<i32>();
    let arity = if arguments.iter().any(varies) { -fewest } else { fewest };
    let ends_in_keys = arguments.last().is_some_and(|last| last.kind == ArgumentKind::Key && last.is_multiple);
    let (mut specs, mut position) = (Vec::new(), 1);
    for argument in arguments {
        find_keys(argument, position, None, &mut specs);
        position += fewest_words(argument);
    }
    // Servers route by the first key at a fixed position, and a counted list has none.
    // `CLIENT TRACKING` sees only such keys too, so the spec covers the whole list if nothing follows it.
    if let Some(&KeySpec { flags, position, keyword: None, is_counted: true, .. }) = specs.first() {
        let mode = flags & (raw::REDISMODULE_CMD_KEY_RO | raw::REDISMODULE_CMD_KEY_RW);
        let flags = mode | raw::REDISMODULE_CMD_KEY_NOT_KEY;
        specs.push(KeySpec {
            flags,
            position: position + 1,
            keyword: None,
            is_counted: false,
            is_to_the_end: ends_in_keys,
        });
    }
    (arity, specs)
}

fn fewest_words(argument: &Argument) -> i32 {
    let parts = argument.parts.iter().map(fewest_words);
    let value = match argument.kind {
        ArgumentKind::PureToken => 0,
        ArgumentKind::Block => parts.sum(),
        ArgumentKind::OneOf => parts.min().unwrap_or(0),
        _ => 1,
    };
    if argument.is_optional { 0 } else { value + i32::from(argument.token.is_some()) }
}

fn varies(argument: &Argument) -> bool {
    argument.is_optional || argument.is_multiple || argument.parts.iter().any(varies)
}

/// A list of keys always follows its count.
fn find_keys(argument: &mut Argument, position: i32, keyword: Option<&'static str>, specs: &mut Vec<KeySpec>) {
    let keyword = argument.token.or(keyword);
    if argument.kind == ArgumentKind::Key {
        let is_counted = argument.is_multiple;
        let position = position - i32::from(is_counted && keyword.is_none());
        argument.key_spec = Some(specs.len());
        specs.push(KeySpec { flags: argument.key_flags, position, keyword, is_counted, is_to_the_end: false });
    }
    argument.parts.iter_mut().for_each(|part| find_keys(part, position, keyword, specs));
}
