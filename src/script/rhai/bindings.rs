//! The host table, the declarations and the `t` types, as Rhai functions.

use std::any::TypeId;
use std::collections::BTreeMap;

use rhai::{Dynamic, Engine, FnPtr, FuncRegistration, ImmutableString, Module, NativeCallContext, RhaiFunc, Shared};

use super::convert::{self, Converter};
use super::errors::{self, RhaiResult};
use super::function;
use crate::domain::DECLARATIONS;
use crate::error::{Error, Result};
use crate::host::{self, Body, TABLE};
use crate::process::{memory, workers};
use crate::schema::types;
use crate::script::conversion::Purpose;
use crate::script::frame;
use crate::value::marker;

const BASE: &str = "hubrun_base";

/// `ctx`, `job`, or a part of one such as `ctx.http`.
#[derive(Clone)]
pub struct Namespace(ImmutableString);

impl Namespace {
    pub fn of(path: &str) -> Dynamic {
        Dynamic::from(Self(path.into()))
    }
}

pub fn base() -> Dynamic {
    FnPtr::new(BASE).map_or(Dynamic::UNIT, Dynamic::from)
}

/// Rhai tells functions apart by their number of arguments, so each is added once for every count.
fn add(
    module: &mut Module,
    name: &str,
    receiver: Option<TypeId>,
    counts: std::ops::RangeInclusive<usize>,
    body: impl Fn(&NativeCallContext, &[&mut Dynamic]) -> Result<Dynamic> + Clone + Send + Sync + 'static,
) {
    for count in counts {
        let types: Vec<_> = receiver.into_iter().chain(std::iter::repeat_n(TypeId::of::<Dynamic>(), count)).collect();
        let body = body.clone();
        let func = Shared::new(move |context: Option<NativeCallContext>, args: &mut [&mut Dynamic]| {
            context
                .map_or_else(|| Err(Error::failed("no script is running")), |context| body(&context, args))
                .map_err(errors::raise)
        });
        let function = RhaiFunc::Method { func, has_context: true, is_pure: true, is_volatile: true };
        FuncRegistration::new(name).set_into_module_raw(module, types, function);
    }
}

pub fn register(engine: &mut Engine) {
    let (mut global, mut modules) = (Module::new(), BTreeMap::<_, Module>::new());
    for entry in TABLE.functions.iter().filter(|entry| !matches!(entry.body, Body::Property(_) | Body::Lookup(_))) {
        let ((owner, name), counts) = (entry.signature.owner_and_name(), 0..=entry.signature.params().count());
        match entry.body {
            Body::Pure(_) => add(modules.entry(owner).or_default(), name, None, counts, move |context, args| {
                call(context, entry, args)
            }),
            _ if owner.is_empty() => {
                add(&mut global, BASE, None, counts, move |context, args| call(context, entry, args))
            }
            _ => add(&mut global, name, Some(TypeId::of::<Namespace>()), counts, move |context, args| {
                method(context, name, args)
            }),
        }
    }
    for keyword in DECLARATIONS {
        add(&mut global, keyword, None, 1..=2, move |context, args| {
            super::declare(context, keyword, args[0], args.get(1).map_or(&Dynamic::UNIT, |fields| fields))
                .map(Dynamic::from)
        });
    }
    for name in types::CONSTRUCTORS {
        add(modules.entry("t").or_default(), name, None, 0..=2, move |_, args| Ok(type_note(name, args)));
    }
    for name in types::REFINEMENTS {
        add(&mut global, name, Some(TypeId::of::<rhai::Map>()), 0..=1, move |_, args| Ok(type_note(name, args)));
    }
    for (name, module) in modules {
        engine.register_static_module(name, module.into());
    }
    engine.register_global_module(global.into());
    engine.register_fn("file", |name: &str| {
        frame::current().and_then(|frame| frame.read_file(name)).map_err(errors::raise)
    });
    engine.register_type_with_name::<Namespace>("ctx").register_indexer_get(
        |owner: &mut Namespace, name: &str| -> RhaiResult<Dynamic> { member(&owner.0, name).map_err(errors::raise) },
    );
}

fn type_note(name: &str, args: &[&mut Dynamic]) -> Dynamic {
    let given = ["a", "b"].into_iter().zip(args).map(|(key, argument)| (key.into(), Dynamic::clone(argument)));
    given.chain([(marker::TYPE.into(), name.into())]).collect::<rhai::Map>().into()
}

/// Rhai asks the indexer for a property that has no getter, so this serves `ctx.http` and `ctx.env.NAME` alike.
fn member(owner: &str, name: &str) -> Result<Dynamic> {
    let (frame, path) = (frame::current()?, format!("{owner}.{name}"));
    let body = |path: &str| TABLE.find(path).map(|entry| &entry.body);
    match (body(owner), body(&path)) {
        (Some(Body::Lookup(read)), _) => Ok(convert::to_rhai(&read(frame.ctx()?, name)?)),
        (_, Some(Body::Property(read))) => Ok(convert::to_rhai(&read(frame.ctx()?))),
        (_, Some(Body::Lookup(_))) => Ok(Namespace::of(&path)),
        (_, Some(_)) => {
            Err(Error::failed(format!("`{path}` is a function")).hint(format!("call it, as in `{path}(...)`")))
        }
        _ if TABLE.members(&path).next().is_some() => Ok(Namespace::of(&path)),
        _ if path == "ctx.tools" => Err(Error::failed("Rhai has no `ctx.tools`").hint("use `ctx.invoke(name, args)`")),
        _ => Err(frame::unknown_member_error(owner, name, TABLE.members(owner))),
    }
}

fn method(context: &NativeCallContext, name: &str, args: &[&mut Dynamic]) -> Result<Dynamic> {
    let owner = args[0].read_lock::<Namespace>().map(|owner| owner.0.clone()).unwrap_or_default();
    let entry = TABLE
        .find(&format!("{owner}.{name}"))
        .ok_or_else(|| frame::unknown_member_error(&owner, name, TABLE.members(&owner)))?;
    call(context, entry, &args[1..])
}

fn call(context: &NativeCallContext, entry: &host::Function, given: &[&mut Dynamic]) -> Result<Dynamic> {
    let frame = frame::current()?;
    let result = memory::uncounted(|| {
        let purpose = if matches!(entry.body, Body::Job(_)) { Purpose::WithFunctions } else { Purpose::Argument };
        let mut converter = Converter::new(&frame, purpose);
        let args = given
            .iter()
            .zip(entry.signature.params())
            .map(|(value, (name, _))| converter.json(value, name.trim_end_matches('?')));
        let args = args.collect::<Result<_>>().map_err(|error| error.about(entry.signature.path()))?;
        match &entry.body {
            Body::Pure(body) => frame.call_pure(body, args),
            _ => {
                workers::wait(frame.call_host(entry, args, function::closures(context, &frame, converter.functions))?)
            }
        }
    })?;
    let converted = convert::to_rhai(&result);
    memory::uncounted(|| drop(result));
    Ok(converted)
}
