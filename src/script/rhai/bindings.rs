//! Registers the host table, the declaring functions and the `t` types as Rhai functions.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rhai::{Dynamic, Engine, FnPtr, FuncRegistration, Module, NativeCallContext, RhaiFunc, Shared};

use super::convert::{self, RhaiConverter};
use super::namespace::Namespace;
use super::step::{self, StaticEngine};
use super::{errors, top_level};
use crate::domain::DECLARATIONS;
use crate::error::{Error, Result};
use crate::host::{self, HostFunctionBody, TABLE};
use crate::process::{memory, workers};
use crate::schema::types;
use crate::script::conversion::Purpose;
use crate::script::frame;
use crate::value::{Value, marker};

/// The registered name of the function that a script receives as `base`.
const BASE_FUNCTION_NAME: &str = "hubrun_base";

pub fn base_function() -> Dynamic {
    FnPtr::new(BASE_FUNCTION_NAME).map_or(Dynamic::UNIT, Dynamic::from)
}

#[derive(Default)]
struct HostModules {
    /// The functions and methods that a script calls without a prefix.
    global: Module,
    /// Modules such as `json`, by name.
    named: BTreeMap<&'static str, Module>,
}

pub fn register(engine: &mut Engine, step_engine: StaticEngine) {
    let mut modules = HostModules::default();
    modules.add_host_table(step_engine);
    modules.add_declaring_functions();
    modules.add_types();
    for (name, module) in modules.named {
        engine.register_static_module(name, module.into());
    }
    engine.register_global_module(modules.global.into());
    engine.register_fn("file", |name: &str| {
        frame::current().and_then(|frame| frame.read_file(name)).map_err(errors::raise)
    });
}

impl HostModules {
    fn add_host_table(&mut self, step_engine: StaticEngine) {
        for entry in &TABLE.functions {
            let (owner, name) = entry.signature.owner_and_name();
            let arities = 0..=entry.signature.params().count();
            let call_entry =
                move |context: &NativeCallContext, args: &[&mut Dynamic]| call_host(step_engine, context, entry, args);
            match entry.body {
                HostFunctionBody::Property(_) | HostFunctionBody::Trigger | HostFunctionBody::Lookup(_) => {}
                HostFunctionBody::Pure(_) => {
                    add_function(self.named.entry(owner).or_default(), name, None, arities, call_entry)
                }
                // Only `base` has no owner.
                _ if owner.is_empty() => add_function(&mut self.global, BASE_FUNCTION_NAME, None, arities, call_entry),
                _ => {
                    let receiver = Some(TypeId::of::<Namespace>());
                    add_function(&mut self.global, name, receiver, arities, move |context, args| {
                        let entry = find_method(args[0], name)?;
                        call_host(step_engine, context, entry, &args[1..])
                    });
                }
            }
        }
    }

    fn add_declaring_functions(&mut self) {
        for keyword in DECLARATIONS {
            add_function(&mut self.global, keyword, None, 1..=2, move |context, args| {
                let fields = args.get(1).map_or(&Dynamic::UNIT, |fields| fields);
                top_level::declare(context, keyword, args[0], fields)?;
                Ok(Dynamic::UNIT)
            });
        }
    }

    fn add_types(&mut self) {
        for name in types::CONSTRUCTORS {
            let module = self.named.entry("t").or_default();
            add_function(module, name, None, 0..=2, move |_, args| Ok(type_marker(name, args)));
        }
        for name in types::REFINEMENTS {
            let receiver = Some(TypeId::of::<rhai::Map>());
            add_function(&mut self.global, name, receiver, 0..=1, move |_, args| Ok(type_marker(name, args)));
        }
    }
}

/// Rhai overloads functions by their number of arguments, so the function is added once for each arity.
fn add_function(
    module: &mut Module,
    name: &str,
    receiver: Option<TypeId>,
    arities: RangeInclusive<usize>,
    body: impl Fn(&NativeCallContext, &[&mut Dynamic]) -> Result<Dynamic> + Clone + Send + Sync + 'static,
) {
    for arity in arities {
        let params = std::iter::repeat_n(TypeId::of::<Dynamic>(), arity);
        let param_types: Vec<_> = receiver.into_iter().chain(params).collect();
        let body = body.clone();
        let func = Shared::new(move |context: Option<NativeCallContext>, args: &mut [&mut Dynamic]| {
            let result = match context {
                Some(context) => body(&context, args),
                None => Err(Error::failed("no script is running")),
            };
            result.map_err(errors::raise)
        });
        let function = RhaiFunc::Method { func, has_context: true, is_pure: true, is_volatile: true };
        FuncRegistration::new(name).set_into_module_raw(module, param_types, function);
    }
}

/// Records a call such as `t::string(...)` as a map, which `schema` later converts to JSON Schema.
fn type_marker(name: &str, args: &[&mut Dynamic]) -> Dynamic {
    let mut map = rhai::Map::new();
    for (key, argument) in ["a", "b"].into_iter().zip(args) {
        map.insert(key.into(), Dynamic::clone(argument));
    }
    map.insert(marker::TYPE.into(), name.into());
    map.into()
}

/// All namespaces have the same Rhai type, so the receiver's path decides which entry a method call means.
fn find_method(receiver: &Dynamic, name: &str) -> Result<&'static host::HostFunction> {
    let owner = receiver.read_lock::<Namespace>().map(|namespace| namespace.path.clone()).unwrap_or_default();
    let entry = TABLE.find(&format!("{owner}.{name}"));
    entry.ok_or_else(|| frame::unknown_member_error(&owner, name, TABLE.members(&owner)))
}

fn call_host(
    step_engine: StaticEngine,
    context: &NativeCallContext,
    entry: &host::HostFunction,
    rhai_args: &[&mut Dynamic],
) -> Result<Dynamic> {
    let frame = frame::current()?;
    // Only the Rhai copy of the result counts as the script's memory.
    let result = memory::uncounted(|| {
        let purpose =
            if matches!(entry.body, HostFunctionBody::Job(_)) { Purpose::WithFunctions } else { Purpose::Argument };
        let mut converter = RhaiConverter::new(context.engine(), &frame, purpose);
        let args = convert_args(&mut converter, entry, rhai_args)?;
        if let HostFunctionBody::Pure(body) = &entry.body {
            return frame.call_pure(entry, body, args);
        }
        let steps = step::to_steps(step_engine, context, &frame, converter.functions);
        workers::wait(frame.call_host(entry, args, steps)?)
    })?;
    let converted = convert::to_rhai(&result);
    memory::uncounted(|| drop(result));
    Ok(converted)
}

/// Converts the arguments to JSON. An error names the function and the parameter.
fn convert_args(
    converter: &mut RhaiConverter,
    entry: &host::HostFunction,
    rhai_args: &[&mut Dynamic],
) -> Result<Vec<Value>> {
    let names = entry.signature.params().map(|(name, _)| name.trim_end_matches('?'));
    let args: Result<_> = rhai_args.iter().zip(names).map(|(value, name)| converter.convert(value, name)).collect();
    args.map_err(|error| error.about(entry.signature.path()))
}
