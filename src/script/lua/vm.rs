//! A Lua state with the sandbox in it, and its limits.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use mlua::chunk::ChunkMode;
use mlua::{Function, HookTriggers, IntoLuaMulti, Lua, LuaOptions, StdLib, Table, VmState};

use super::{bindings, errors};
use crate::error::{Error, Result};
use crate::script::frame::{self, Frame};
use crate::script::{Chunk, Code};

/// A file of `stdlib/`, and its bytecode once some VM has compiled it.
pub struct Embedded(&'static str, OnceLock<Vec<u8>>);

static SANDBOX: Embedded = Embedded(include_str!("../../../stdlib/sandbox.lua"), OnceLock::new());
pub static BOUNDED: Embedded = Embedded(include_str!("../../../stdlib/bounded.lua"), OnceLock::new());
pub static TESTING: Embedded = Embedded(include_str!("../../../stdlib/testing.lua"), OnceLock::new());
const INSTRUCTIONS_BETWEEN_CHECKS: u32 = 500;
/// A VM that has grown past this is thrown away, which is quicker than collecting it.
const KEPT_UP_TO_BYTES: usize = 8 << 20;

/// What `stdlib/sandbox.lua` gives back.
pub struct Sandbox {
    pub ctx: Table,
    pub job: Table,
    pub base: Function,
    pub declare: Function,
    pub call: Function,
    pub protected: Function,
    pub exports: Table,
    is_clean: Function,
}

pub struct Vm {
    pub sandbox: Sandbox,
    yielding_ctx: OnceLock<Table>,
    pub lua: Lua,
}

/// The functions of the chunks that this VM has loaded, by the chunk's id.
#[derive(Default)]
struct Loaded(HashMap<u64, (Weak<Chunk>, Function)>);

thread_local! {
    static SPARE: RefCell<Option<Arc<Vm>>> = const { RefCell::new(None) };
}

impl Vm {
    pub fn new() -> Result<Arc<Self>> {
        let libraries = StdLib::COROUTINE | StdLib::TABLE | StdLib::STRING | StdLib::UTF8 | StdLib::MATH;
        let lua = Lua::new_with(libraries, LuaOptions::new())?;
        lua.set_app_data(Loaded::default());
        let exports: Table = embedded(&lua, &SANDBOX)?.call(bindings::host(&lua)?)?;
        let sandbox = Sandbox {
            ctx: exports.get("ctx")?,
            job: exports.get("job")?,
            base: bindings::base(&lua)?,
            declare: exports.get("declare")?,
            call: exports.get("call")?,
            protected: exports.get("protected")?,
            is_clean: exports.get("is_clean")?,
            exports,
        };
        watch(&lua, INSTRUCTIONS_BETWEEN_CHECKS)?;
        let vm = Arc::new(Self { sandbox, yielding_ctx: OnceLock::new(), lua });
        vm.lua.set_app_data(Arc::downgrade(&vm));
        Ok(vm)
    }

    /// Uses this thread's VM. One that was stopped in mid-flight is not used again.
    pub fn borrow<T>(work: impl FnOnce(&Arc<Self>) -> Result<T>) -> Result<T> {
        let vm = SPARE.take().map_or_else(Self::new, Ok)?;
        let result = work(&vm);
        let stopped = result.is_err() && frame::current().is_ok_and(|frame| frame.check().is_err());
        if !stopped && vm.lua.used_memory() < KEPT_UP_TO_BYTES && vm.sandbox.is_clean.call(()).unwrap_or(false) {
            vm.lua.set_memory_limit(0)?;
            SPARE.set(Some(vm));
        }
        result
    }

    pub fn of(lua: &Lua) -> Result<Arc<Self>> {
        lua.app_data_ref::<Weak<Self>>()
            .and_then(|vm| vm.upgrade())
            .ok_or_else(|| Error::failed("the script's VM is gone"))
    }

    pub fn begin(&self, frame: &Frame) -> Result<()> {
        Ok(self.lua.set_memory_limit(self.lua.used_memory() + frame.memory_limit().0).map(drop)?)
    }

    pub fn compile(&self, path: &str, text: &str) -> Result<Vec<u8>> {
        let function = self.lua.load(text).set_name(format!("@{path}")).set_mode(ChunkMode::Text).into_function();
        function.map(|function| function.dump(false)).map_err(|error| errors::syntax(path, error))
    }

    /// Calls `work`, and gives its first result or its error with the place that it came from.
    pub fn protected(&self, work: &Function, args: impl IntoLuaMulti) -> Result<mlua::Value> {
        let mut args = args.into_lua_multi(&self.lua)?;
        args.push_front(mlua::Value::Function(work.clone()));
        errors::outcome(&self.lua, self.sandbox.protected.call(args))
    }

    pub fn yielding_ctx(&self) -> Result<&Table> {
        if let Some(ctx) = self.yielding_ctx.get() {
            return Ok(ctx);
        }
        let members = (bindings::members(&self.lua)?, bindings::yielding_members(&self.lua)?);
        let ctx = self.sandbox.exports.get::<Function>("yielding_ctx")?.call(members)?;
        Ok(self.yielding_ctx.get_or_init(|| ctx))
    }
}

pub fn embedded(lua: &Lua, Embedded(text, bytecode): &Embedded) -> mlua::Result<Function> {
    match bytecode.get() {
        Some(bytecode) => lua.load(bytecode).set_mode(ChunkMode::Binary).into_function(),
        None => lua.load(*text).set_name("=sandbox").into_function().inspect(|code| _ = bytecode.set(code.dump(false))),
    }
}

pub fn function_of(lua: &Lua, chunk: &Arc<Chunk>) -> Result<Function> {
    let (Code::Lua(code), Some(mut loaded)) = (&chunk.code, lua.app_data_mut::<Loaded>()) else {
        return Err(Error::failed(format!("{} is not Lua", chunk.path)));
    };
    if let Some((_, function)) = loaded.0.get(&chunk.id) {
        return Ok(function.clone());
    }
    if loaded.0.len() == loaded.0.capacity() {
        loaded.0.retain(|_, (chunk, _)| chunk.strong_count() > 0);
    }
    let function = lua.load(&code.bytecode).set_mode(ChunkMode::Binary).into_function()?;
    loaded.0.insert(chunk.id, (Arc::downgrade(chunk), function.clone()));
    Ok(function)
}

/// The globals that the sandbox provides.
pub fn shared_names() -> &'static [String] {
    static NAMES: LazyLock<Vec<String>> = LazyLock::new(|| {
        let names = |vm: Arc<Vm>| {
            vm.sandbox
                .exports
                .get::<HashMap<String, mlua::Value>>("shared")
                .map(|shared| shared.into_keys().collect())
                .ok()
        };
        let mut names: Vec<String> = Vm::new().ok().and_then(names).unwrap_or_default();
        names.extend(crate::script::module_names().into_iter().map(String::from));
        names
    });
    &NAMES
}

/// Stops a script whose call has ended. From then on every instruction fails, so no `__close` can keep it going.
fn watch(lua: &Lua, every: u32) -> mlua::Result<()> {
    lua.set_global_hook(HookTriggers::new().every_nth_instruction(every), move |lua, _| {
        let stop = frame::current().ok().and_then(|frame| frame.check().err());
        let wanted = if stop.is_some() { 1 } else { INSTRUCTIONS_BETWEEN_CHECKS };
        if wanted != every {
            watch(lua, wanted)?;
        }
        stop.map_or(Ok(VmState::Continue), |reason| Err(errors::raise(lua, reason)))
    })
}
