//! The memory limit, and replacements for the stock functions that can wait, read the clock, or take any amount of
//! memory in one operation.

use rhai::{Array, Blob, Dynamic, Engine, FnPtr, ImmutableString, Map, NativeCallContext};

use super::errors::{self, RhaiResult};
use crate::error::{Error, Result};
use crate::process::{memory, workers};
use crate::script::frame;

const STACK_BYTES_FOR_EACH_ALLOCATION: usize = 256;
const PARSED_BYTES_FOR_EACH_VALUE: usize = 100;

/// Rhai's own size limits make `push` quadratic, so the allocator's count is used instead.
pub fn has_room(bytes: usize) -> Result<()> {
    const ALWAYS_FINE: usize = 256 << 10;
    let needed = memory::used().saturating_add(bytes);
    if needed <= ALWAYS_FINE {
        return Ok(());
    }
    let frame = frame::current()?;
    if needed > frame.memory_limit().0 {
        return Err(frame.out_of_memory());
    }
    // Rhai recurses to copy or drop a value, which can nest as deep as the script has values.
    if memory::allocations() > workers::stack_bytes() / STACK_BYTES_FOR_EACH_ALLOCATION {
        return Err(Error::failed("the script has more values than its thread's stack allows")
            .hint("use fewer or smaller values; a limit on the address space (`ulimit -v`) makes the stack small"));
    }
    Ok(())
}

fn reserve(count: i64, bytes_each: usize) -> RhaiResult<usize> {
    let count = usize::try_from(count).unwrap_or(0);
    has_room(count.saturating_mul(bytes_each)).map(|()| count).map_err(errors::terminate)
}

pub fn register(engine: &mut Engine) {
    let no_sleep = || -> RhaiResult<()> {
        Err(errors::raise(Error::failed("`sleep` would ignore the deadline").hint("use `ctx.sleep`")))
    };
    engine.register_fn("sleep", move |_: i64| no_sleep()).register_fn("sleep", move |_: f64| no_sleep());
    engine.register_fn("timestamp", || {
        frame::current().and_then(|frame| frame.ctx().map(|_| std::time::Instant::now())).map_err(errors::raise)
    });

    engine.register_fn("blob", |length: i64| -> RhaiResult<Blob> { Ok(vec![0; reserve(length, 1)?]) });
    engine.register_fn("blob", |length: i64, byte: i64| -> RhaiResult<Blob> {
        Ok(vec![byte as u8; reserve(length, 1)?])
    });
    engine.register_fn("pad", |blob: &mut Blob, length: i64, byte: i64| {
        reserve(length, 1).map(|length| blob.resize(length.max(blob.len()), byte as u8))
    });
    engine.register_fn("pad", |list: &mut Array, length: i64, item: Dynamic| -> RhaiResult<()> {
        let length = reserve(length, size_of::<Dynamic>())?;
        while list.len() < length {
            reserve(0, 0).map(|_| list.push(item.clone()))?;
        }
        Ok(())
    });
    engine.register_fn("pad", |text: &mut ImmutableString, length: i64, filler: char| {
        pad_text(text, length, &filler.to_string())
    });
    engine.register_fn("pad", |text: &mut ImmutableString, length: i64, filler: &str| pad_text(text, length, filler));
    engine.register_fn("replace", |text: &mut ImmutableString, old: &str, new: &str| replace(text, old, new));
    engine.register_fn("replace", |text: &mut ImmutableString, old: char, new: &str| {
        replace(text, &old.to_string(), new)
    });

    // A string is shared by its copies, so a small list can be a huge text.
    for name in ["print", "debug", "to_string", "to_debug"] {
        engine.register_fn(name, |context: NativeCallContext, list: &mut Array| {
            let print = |item| print_part(&context, item);
            let has_room = has_room_to_print(list.iter());
            format!("[{}]", list.iter_mut().take_while(|_| has_room).map(print).collect::<Vec<_>>().join(", "))
        });
        engine.register_fn(name, |context: NativeCallContext, map: &mut Map| {
            let print = |(key, field)| format!("{key:?}: {}", print_part(&context, field));
            let has_room = has_room_to_print(map.values());
            format!("#{{{}}}", map.iter_mut().take_while(|_| has_room).map(print).collect::<Vec<_>>().join(", "))
        });
    }
    engine.register_fn("to_json", |map: &mut Map| -> RhaiResult<String> {
        map.values().try_fold(0, |sum, field| printed_size(field, sum, 0))?;
        Ok(rhai::format_map_as_json(map))
    });
    engine.register_fn("parse_json", |context: NativeCallContext, json: &str| -> RhaiResult<Dynamic> {
        reserve(json.matches([',', ':', '[', '{']).count() as i64, PARSED_BYTES_FOR_EACH_VALUE)?;
        context.engine().parse_json(json, true).map(Dynamic::from)
    });
    engine.register_fn("to_chars", |text: &str| parts(text.chars()));
    engine.register_fn("to_array", |blob: &mut Blob| parts(blob.iter().map(|byte| i64::from(*byte))));
    engine.register_fn("split", |text: &str| parts(text.split_whitespace()));
    bound_splits(engine, |separator: ImmutableString| separator);
    bound_splits(engine, |separator: char| separator.to_string().into());
}

fn bound_splits<S: Clone + Send + Sync + 'static>(engine: &mut Engine, as_text: fn(S) -> ImmutableString) {
    let most = |count: i64| usize::try_from(count).unwrap_or(0).max(1);
    engine.register_fn("split", move |text: &str, by: S| parts(text.split(&*as_text(by))));
    engine.register_fn("split", move |text: &str, by: S, count: i64| parts(text.splitn(most(count), &*as_text(by))));
    engine.register_fn("split_rev", move |text: &str, by: S| parts(text.rsplit(&*as_text(by))));
    engine
        .register_fn("split_rev", move |text: &str, by: S, count: i64| parts(text.rsplitn(most(count), &*as_text(by))));
}

fn parts(found: impl Iterator<Item = impl Into<Dynamic>>) -> RhaiResult<Array> {
    found.map(|part| reserve(0, 0).map(|_| part.into())).collect()
}

/// With no room it ends the call. Rhai would answer an error here by printing the value itself.
fn has_room_to_print<'a>(mut parts: impl Iterator<Item = &'a Dynamic>) -> bool {
    let has_room = parts.try_fold(0, |sum, part| printed_size(part, sum, 0)).is_ok();
    if let (false, Ok(frame)) = (has_room, frame::current()) {
        frame.call().map(|call| call.abort(frame.out_of_memory()));
    }
    has_room
}

fn print_part(context: &NativeCallContext, part: &mut Dynamic) -> String {
    let printed = context.call_native_fn_raw("to_debug", true, &mut [&mut *part]);
    printed.map_or_else(|_| format!("{part:?}"), |text| text.to_string())
}

/// Adds a value's size as text to `sum`, and fails once there is no room for that.
fn printed_size(value: &Dynamic, sum: usize, depth: usize) -> RhaiResult<usize> {
    const DEEPEST: usize = 1000;
    if depth > DEEPEST {
        return Err(errors::raise(Error::failed(format!("the value nests over {DEEPEST} deep, or is cyclic"))));
    }
    let sum = reserve((sum + 8 + value.as_immutable_string_ref().map_or(0, |text| text.len())) as i64, 1)?;
    let add = |sum, inner: &Dynamic| printed_size(inner, sum, depth + 1);
    if let Ok(items) = value.as_array_ref() {
        items.iter().try_fold(sum, add)
    } else if let Ok(fields) = value.as_map_ref() {
        fields.values().try_fold(sum, add)
    } else {
        value.read_lock::<FnPtr>().map_or(Ok(sum), |function| function.curry().iter().try_fold(sum, add))
    }
}

fn pad_text(text: &mut ImmutableString, length: i64, filler: &str) -> RhaiResult<()> {
    let missing = reserve(length, 1)?.saturating_sub(text.chars().count());
    text.make_mut().extend(filler.chars().cycle().take(missing));
    Ok(())
}

fn replace(text: &mut ImmutableString, old: &str, new: &str) -> RhaiResult<()> {
    reserve(text.matches(old).count() as i64, new.len())?;
    *text = text.replace(old, new).into();
    Ok(())
}
