//! `ctx` and `job` as Rhai values, and their properties.

use rhai::{Dynamic, Engine, ImmutableString};

use super::convert;
use super::errors::{self, RhaiResult};
use crate::error::{Error, Result};
use crate::host::{HostFunctionBody, TABLE};
use crate::script::frame;

/// `ctx`, `job`, or a part of one such as `ctx.http`. It is only a path into the host table.
#[derive(Clone)]
pub struct Namespace {
    pub path: ImmutableString,
}

impl Namespace {
    pub fn value(path: &str) -> Dynamic {
        Dynamic::from(Self { path: path.into() })
    }
}

pub fn register(engine: &mut Engine) {
    engine.register_type_with_name::<Namespace>("ctx");
    // Rhai asks the indexer for a property that has no getter, so this serves both `ctx.http` and `ctx.env.NAME`.
    engine.register_indexer_get(|owner: &mut Namespace, name: &str| -> RhaiResult<Dynamic> {
        read_member(&owner.path, name).map_err(errors::raise)
    });
}

fn read_member(owner: &str, name: &str) -> Result<Dynamic> {
    let frame = frame::current()?;
    let path = format!("{owner}.{name}");
    let body_at = |path: &str| TABLE.find(path).map(|entry| &entry.body);
    if let Some(HostFunctionBody::Lookup(read)) = body_at(owner) {
        return Ok(convert::to_rhai(&read(frame.ctx()?, name)?));
    }
    match body_at(&path) {
        Some(HostFunctionBody::Property(read)) => Ok(convert::to_rhai(&read(frame.ctx()?))),
        Some(HostFunctionBody::Trigger) => Ok(convert::to_rhai(&frame.trigger()?)),
        Some(HostFunctionBody::Lookup(_)) => Ok(Namespace::value(&path)),
        Some(_) => Err(Error::failed(format!("`{path}` is a function")).hint(format!("call it, as in `{path}(...)`"))),
        None if TABLE.members(&path).next().is_some() => Ok(Namespace::value(&path)),
        None if path == "ctx.tools" => {
            Err(Error::failed("Rhai has no `ctx.tools`").hint("use `ctx.invoke(name, args)`"))
        }
        None => Err(frame::unknown_member_error(owner, name, TABLE.members(owner))),
    }
}
