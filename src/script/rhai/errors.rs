//! Errors on their way into a Rhai script, and out of one.

use rhai::{Dynamic, Engine, EvalAltResult, ParseError, ParseErrorType, Position};

use super::convert::Converter;
use crate::error::{Error, Location};
use crate::script::conversion::Purpose;
use crate::script::frame;
use crate::value;

pub type RhaiResult<T> = Result<T, Box<EvalAltResult>>;

/// A host error has `kind` and `message`, and reads as its message.
pub fn register(engine: &mut Engine) {
    let message = |error: &mut Error| error.message().to_owned();
    engine.register_type_with_name::<Error>("error");
    engine.register_get("kind", |error: &mut Error| error.kind().as_str().to_owned()).register_get("message", message);
    engine.register_fn("to_string", message).register_fn("to_debug", message);
    engine.register_fn("contains", |error: &mut Error, part: &str| error.message().contains(part));
}

/// An error that `try` can catch, unless the call has ended.
pub fn raise(error: Error) -> Box<EvalAltResult> {
    if frame::current().is_ok_and(|frame| frame.check_stop().is_ok()) {
        EvalAltResult::ErrorRuntime(Dynamic::from(error), Position::NONE).into()
    } else {
        terminate(error)
    }
}

pub fn terminate(error: Error) -> Box<EvalAltResult> {
    EvalAltResult::ErrorTerminated(Dynamic::from(error), Position::NONE).into()
}

pub fn syntax(path: &str, error: &ParseError) -> Error {
    let hint = match error.err_type() {
        ParseErrorType::Reserved(_) | ParseErrorType::PropertyExpected => {
            "Rhai reserves some words even as keys: put such a key in quotes"
        }
        _ => "this is not valid Rhai: look at that line and the one before it",
    };
    Error::invalid(error.err_type().to_string()).at(Location::new(path, error.position().line())).hint(hint)
}

pub fn from_rhai(mut error: EvalAltResult, file: &str) -> Error {
    let location = error.take_position().line().map(|line| Location::new(file, line));
    let ours = match error {
        EvalAltResult::ErrorInFunctionCall(_, source, inner, _) => {
            from_rhai(*inner, if source.is_empty() { file } else { &source })
        }
        EvalAltResult::ErrorInModule(_, inner, _) => from_rhai(*inner, file),
        EvalAltResult::ErrorRuntime(thrown, _) | EvalAltResult::ErrorTerminated(thrown, _) => from_thrown(thrown),
        EvalAltResult::ErrorFunctionNotFound(signature, _) => {
            super::lint::unknown_function(&signature, frame::current().ok().as_ref().map(|frame| &*frame.script))
        }
        EvalAltResult::ErrorVariableNotFound(name, _) => Error::failed(format!("unknown variable `{name}`")),
        other => Error::failed(other.to_string()),
    };
    ours.at(location)
}

fn from_thrown(thrown: Dynamic) -> Error {
    thrown.try_cast_result().unwrap_or_else(|other| {
        let json = frame::current().and_then(|frame| Converter::new(&frame, Purpose::Result).json(&other, "error"));
        json.map_or_else(|unfit| unfit, |json| value::thrown_error(&json))
    })
}
