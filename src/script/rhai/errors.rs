//! Converts errors as they enter and leave a Rhai script.

use rhai::{Dynamic, Engine, EvalAltResult, ParseError, ParseErrorType, Position};

use super::convert::RhaiConverter;
use super::known_functions::unknown_function_error;
use crate::error::{Error, Location};
use crate::script::conversion::Purpose;
use crate::script::frame;
use crate::value;

pub type RhaiResult<T> = Result<T, Box<EvalAltResult>>;

/// Registers the type of a caught host error. It has `kind` and `message`, and prints as its message.
pub fn register(engine: &mut Engine) {
    let message = |error: &mut Error| error.message().to_owned();
    engine.register_type_with_name::<Error>("error");
    engine.register_get("kind", |error: &mut Error| error.kind().as_str().to_owned());
    engine.register_get("message", message);
    engine.register_fn("to_string", message);
    engine.register_fn("to_debug", message);
    engine.register_fn("contains", |error: &mut Error, part: &str| error.message().contains(part));
}

/// Returns an error that `try` can catch, unless the script must stop.
pub fn raise(error: Error) -> Box<EvalAltResult> {
    if frame::current().is_ok_and(|frame| frame.check_stop().is_ok()) {
        EvalAltResult::ErrorRuntime(Dynamic::from(error), Position::NONE).into()
    } else {
        terminate(error)
    }
}

/// Returns an error that `try` cannot catch.
pub fn terminate(error: Error) -> Box<EvalAltResult> {
    EvalAltResult::ErrorTerminated(Dynamic::from(error), Position::NONE).into()
}

pub fn from_syntax_error(path: &str, error: &ParseError) -> Error {
    let hint = match error.err_type() {
        ParseErrorType::Reserved(_) | ParseErrorType::PropertyExpected => {
            "Rhai reserves some words even as keys: put such a key in quotes"
        }
        _ => "this is not valid Rhai: look at that line and the one before it",
    };
    Error::invalid(error.err_type().to_string()).at(Location::new(path, error.position().line())).hint(hint)
}

/// `file` is the file that the error's position refers to.
pub fn from_rhai(engine: &Engine, mut error: EvalAltResult, file: &str) -> Error {
    let location = error.take_position().line().map(|line| Location::new(file, line));
    let converted = match error {
        EvalAltResult::ErrorInFunctionCall(_, source, inner, _) => {
            from_rhai(engine, *inner, if source.is_empty() { file } else { &source })
        }
        EvalAltResult::ErrorInModule(_, inner, _) => from_rhai(engine, *inner, file),
        EvalAltResult::ErrorRuntime(thrown, _) | EvalAltResult::ErrorTerminated(thrown, _) => {
            from_thrown(engine, thrown)
        }
        EvalAltResult::ErrorFunctionNotFound(signature, _) => {
            let frame = frame::current().ok();
            let script = frame.as_ref().map(|frame| &*frame.script);
            unknown_function_error(engine, &signature, script)
        }
        EvalAltResult::ErrorVariableNotFound(name, _) => Error::failed(format!("unknown variable `{name}`")),
        other => Error::failed(other.to_string()),
    };
    converted.at(location)
}

fn from_thrown(engine: &Engine, thrown: Dynamic) -> Error {
    let thrown = match thrown.try_cast_result::<Error>() {
        Ok(host_error) => return host_error,
        Err(other) => other,
    };
    let converted = frame::current()
        .and_then(|frame| RhaiConverter::new(engine, &frame, Purpose::Result).convert(&thrown, "error"));
    match converted {
        Ok(json) => value::thrown_error(&json),
        Err(conversion_error) => conversion_error,
    }
}
