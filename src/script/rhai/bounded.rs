//! The memory limit, and replacements for the standard functions that can wait, read the clock, or allocate any
//! amount of memory in one operation.

use std::time::Instant;

use rhai::{Array, Blob, Dynamic, Engine, FnPtr, ImmutableString, Map, NativeCallContext};

use super::errors::{self, RhaiResult};
use crate::error::{Error, Result};
use crate::process::{memory, workers};
use crate::script::frame;

/// A script that uses no more than this is within any limit, so the limit is not looked up.
const UNCHECKED_BYTES: usize = 256 << 10;
const STACK_BYTES_PER_ALLOCATION: usize = 256;
const BYTES_PER_PARSED_VALUE: usize = 100;
/// The estimated size of a printed value, apart from its text and its items.
const BYTES_PER_PRINTED_VALUE: usize = 8;
const MAX_PRINT_DEPTH: usize = 1000;

/// Fails if the script cannot allocate `extra_bytes` more. It uses the allocator's count, because Rhai's own size
/// limits make `push` quadratic.
pub fn check_memory(extra_bytes: usize) -> Result<()> {
    let needed = memory::used().saturating_add(extra_bytes);
    if needed <= UNCHECKED_BYTES {
        return Ok(());
    }
    let frame = frame::current()?;
    if needed > frame.memory_limit().0 {
        return Err(frame.out_of_memory());
    }
    // Rhai recurses to copy or drop a value, which can nest as deep as the script has values.
    if memory::allocations() > workers::stack_bytes() / STACK_BYTES_PER_ALLOCATION {
        return Err(Error::failed("the script has more values than its thread's stack allows")
            .hint("use fewer or smaller values; a limit on the address space (`ulimit -v`) makes the stack small"));
    }
    Ok(())
}

/// Terminates the script unless it can allocate `count` items. Returns the count, or zero if it is negative.
fn check_allocation(count: i64, bytes_each: usize) -> RhaiResult<usize> {
    let count = usize::try_from(count).unwrap_or(0);
    check_memory(count.saturating_mul(bytes_each)).map_err(errors::terminate)?;
    Ok(count)
}

/// Terminates the script if it is already over its limit.
fn check_current_usage() -> RhaiResult<()> {
    check_memory(0).map_err(errors::terminate)
}

pub fn register(engine: &mut Engine) {
    register_time_functions(engine);
    register_growing_functions(engine);
    register_printing_functions(engine);
    register_splitting_functions(engine);
}

fn register_time_functions(engine: &mut Engine) {
    let refuse_sleep = || -> RhaiResult<()> {
        Err(errors::raise(Error::failed("`sleep` would ignore the deadline").hint("use `ctx.sleep`")))
    };
    engine.register_fn("sleep", move |_: i64| refuse_sleep());
    engine.register_fn("sleep", move |_: f64| refuse_sleep());
    engine.register_fn("timestamp", || timestamp().map_err(errors::raise));
}

/// Only code that has a `ctx` may read the clock.
fn timestamp() -> Result<Instant> {
    frame::current()?.ctx()?;
    Ok(Instant::now())
}

fn register_growing_functions(engine: &mut Engine) {
    engine.register_fn("blob", |length: i64| new_blob(length, 0));
    engine.register_fn("blob", new_blob);
    engine.register_fn("pad", pad_blob);
    engine.register_fn("pad", pad_array);
    engine.register_fn("pad", |text: &mut ImmutableString, length: i64, filler: char| {
        pad_text(text, length, &filler.to_string())
    });
    engine.register_fn("pad", pad_text);
    engine.register_fn("replace", replace);
    engine.register_fn("replace", |text: &mut ImmutableString, old: char, new: &str| {
        replace(text, &old.to_string(), new)
    });
    engine.register_fn("parse_json", |context: NativeCallContext, json: &str| -> RhaiResult<Dynamic> {
        let max_values = json.matches([',', ':', '[', '{']).count();
        check_allocation(max_values as i64, BYTES_PER_PARSED_VALUE)?;
        context.engine().parse_json(json, true).map(Dynamic::from)
    });
}

fn new_blob(length: i64, byte: i64) -> RhaiResult<Blob> {
    Ok(vec![byte as u8; check_allocation(length, 1)?])
}

fn pad_blob(blob: &mut Blob, length: i64, byte: i64) -> RhaiResult<()> {
    let length = check_allocation(length, 1)?;
    blob.resize(length.max(blob.len()), byte as u8);
    Ok(())
}

fn pad_array(array: &mut Array, length: i64, item: Dynamic) -> RhaiResult<()> {
    let length = check_allocation(length, size_of::<Dynamic>())?;
    while array.len() < length {
        // Each clone of the item may allocate too.
        check_current_usage()?;
        array.push(item.clone());
    }
    Ok(())
}

fn pad_text(text: &mut ImmutableString, length: i64, filler: &str) -> RhaiResult<()> {
    let missing = check_allocation(length, 1)?.saturating_sub(text.chars().count());
    text.make_mut().extend(filler.chars().cycle().take(missing));
    Ok(())
}

fn replace(text: &mut ImmutableString, old: &str, new: &str) -> RhaiResult<()> {
    check_allocation(text.matches(old).count() as i64, new.len())?;
    *text = text.replace(old, new).into();
    Ok(())
}

/// The copies of a string share its text, so a small array can be huge when it is printed.
fn register_printing_functions(engine: &mut Engine) {
    for name in ["print", "debug", "to_string", "to_debug"] {
        engine.register_fn(name, format_array);
        engine.register_fn(name, format_map);
    }
    engine.register_fn("to_json", |map: &mut Map| -> RhaiResult<String> {
        add_printed_sizes(0, map.values(), 0)?;
        Ok(rhai::format_map_as_json(map))
    });
}

fn format_array(context: NativeCallContext, array: &mut Array) -> String {
    if add_printed_sizes(0, array.iter(), 0).is_err() {
        abort_out_of_memory();
        return "[]".to_owned();
    }
    let items: Vec<_> = array.iter_mut().map(|item| format_item(&context, item)).collect();
    format!("[{}]", items.join(", "))
}

fn format_map(context: NativeCallContext, map: &mut Map) -> String {
    if add_printed_sizes(0, map.values(), 0).is_err() {
        abort_out_of_memory();
        return "#{}".to_owned();
    }
    let fields: Vec<_> =
        map.iter_mut().map(|(key, field)| format!("{key:?}: {}", format_item(&context, field))).collect();
    format!("#{{{}}}", fields.join(", "))
}

fn format_item(context: &NativeCallContext, item: &mut Dynamic) -> String {
    match context.call_native_fn_raw("to_debug", true, &mut [&mut *item]) {
        Ok(text) => text.to_string(),
        Err(_) => format!("{item:?}"),
    }
}

/// A formatting function cannot return an error, because Rhai would then print the value itself.
fn abort_out_of_memory() {
    if let Ok(frame) = frame::current()
        && let Some(call) = frame.call()
    {
        call.abort(frame.out_of_memory());
    }
}

/// Adds the sizes of `values` as text to `total`. It fails as soon as the total would pass the memory limit.
fn add_printed_sizes<'a>(
    mut total: usize,
    values: impl Iterator<Item = &'a Dynamic>,
    depth: usize,
) -> RhaiResult<usize> {
    for value in values {
        total = add_printed_size(total, value, depth)?;
    }
    Ok(total)
}

fn add_printed_size(total: usize, value: &Dynamic, depth: usize) -> RhaiResult<usize> {
    if depth > MAX_PRINT_DEPTH {
        return Err(errors::raise(Error::failed(format!("the value nests over {MAX_PRINT_DEPTH} deep, or is cyclic"))));
    }
    let text_bytes = value.as_immutable_string_ref().map_or(0, |text| text.len());
    let total = check_allocation((total + BYTES_PER_PRINTED_VALUE + text_bytes) as i64, 1)?;
    if let Ok(items) = value.as_array_ref() {
        add_printed_sizes(total, items.iter(), depth + 1)
    } else if let Ok(fields) = value.as_map_ref() {
        add_printed_sizes(total, fields.values(), depth + 1)
    } else if let Some(function) = value.read_lock::<FnPtr>() {
        add_printed_sizes(total, function.curry().iter(), depth + 1)
    } else {
        Ok(total)
    }
}

fn register_splitting_functions(engine: &mut Engine) {
    engine.register_fn("to_chars", |text: &str| collect_array(text.chars()));
    engine.register_fn("to_array", |blob: &mut Blob| collect_array(blob.iter().map(|byte| i64::from(*byte))));
    engine.register_fn("split", |text: &str| collect_array(text.split_whitespace()));
    register_split_by(engine, |separator: ImmutableString| separator);
    register_split_by(engine, |separator: char| separator.to_string().into());
}

/// Registers `split` and `split_rev` for separators of type `S`.
fn register_split_by<S: Clone + Send + Sync + 'static>(engine: &mut Engine, to_text: fn(S) -> ImmutableString) {
    let max_parts = |count: i64| usize::try_from(count).unwrap_or(0).max(1);
    engine.register_fn("split", move |text: &str, separator: S| collect_array(text.split(&*to_text(separator))));
    engine.register_fn("split", move |text: &str, separator: S, count: i64| {
        collect_array(text.splitn(max_parts(count), &*to_text(separator)))
    });
    engine.register_fn("split_rev", move |text: &str, separator: S| collect_array(text.rsplit(&*to_text(separator))));
    engine.register_fn("split_rev", move |text: &str, separator: S, count: i64| {
        collect_array(text.rsplitn(max_parts(count), &*to_text(separator)))
    });
}

/// Collects the items, and checks the memory limit before each one.
fn collect_array(items: impl Iterator<Item = impl Into<Dynamic>>) -> RhaiResult<Array> {
    let mut array = Array::new();
    for item in items {
        check_current_usage()?;
        array.push(item.into());
    }
    Ok(array)
}
