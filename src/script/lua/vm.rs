//! A Lua state with the sandbox in it, and its limits.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use mlua::chunk::ChunkMode;
use mlua::{Function, IntoLuaMulti, Lua, LuaOptions, StdLib, Table};

use super::{bindings, errors};
use crate::error::{Error, Result};
use crate::script::frame::{self, Frame};
use crate::script::{Chunk, CompiledCode, Script};

/// A file of `stdlib/`, and its bytecode once some VM has compiled it.
pub struct Embedded(&'static str, OnceLock<Vec<u8>>);

static SANDBOX: Embedded = Embedded(include_str!("../../../stdlib/sandbox.lua"), OnceLock::new());
pub static BASIC: Embedded = Embedded(include_str!("../../../stdlib/basic.lua"), OnceLock::new());
pub static BOUNDED: Embedded = Embedded(include_str!("../../../stdlib/bounded.lua"), OnceLock::new());
pub static TESTING: Embedded = Embedded(include_str!("../../../stdlib/testing.lua"), OnceLock::new());
pub static ORDER: Embedded = Embedded(include_str!("../../../stdlib/order.lua"), OnceLock::new());
pub static SNAPSHOT: Embedded = Embedded(include_str!("../../../stdlib/snapshot.lua"), OnceLock::new());
pub static PORTABLE: Embedded = Embedded(include_str!("../../../stdlib/portable.lua"), OnceLock::new());
/// A VM that still uses more than this after a collection is thrown away.
const KEPT_UP_TO_BYTES: usize = 16 << 20;

/// What `stdlib/sandbox.lua` gives back.
pub struct Sandbox {
    pub ctx: Table,
    pub job: Table,
    pub base: Function,
    pub declare: Function,
    pub call: Function,
    pub protected: Function,
    pub exports: Table,
    finish: Function,
}

pub struct Vm {
    pub sandbox: Sandbox,
    yielding_ctx: OnceLock<Table>,
    pub lua: Lua,
}

/// The functions of the chunks that this VM has loaded, by the chunk's id.
#[derive(Default)]
struct Loaded(HashMap<u64, (Weak<Chunk>, Function)>);

/// What the sandbox keeps of each script's top level between calls, by the script's id.
#[derive(Default)]
struct Caches(HashMap<u64, (Weak<Script>, Table)>);

thread_local! {
    static SPARE: RefCell<Option<Arc<Vm>>> = const { RefCell::new(None) };
}

impl Vm {
    pub fn new() -> Result<Arc<Self>> {
        let libraries = StdLib::COROUTINE | StdLib::TABLE | StdLib::STRING | StdLib::UTF8 | StdLib::MATH;
        // SAFETY: `debug` could break mlua's invariants if a script had it. Scripts see only the sandbox's globals,
        // and the sandbox uses it to set hooks, and to read upvalues and set `_ENV` in Lua functions.
        #[allow(unsafe_code)]
        let lua = unsafe { Lua::unsafe_new_with(libraries | StdLib::OS | StdLib::DEBUG, LuaOptions::new()) };
        lua.set_app_data(Loaded::default());
        lua.set_app_data(Caches::default());
        let exports: Table = embedded(&lua, &SANDBOX)?.call(bindings::host(&lua)?)?;
        let sandbox = Sandbox {
            ctx: exports.get("ctx")?,
            job: exports.get("job")?,
            base: bindings::base(&lua)?,
            declare: exports.get("declare")?,
            call: exports.get("call")?,
            protected: exports.get("protected")?,
            finish: exports.get("finish")?,
            exports,
        };
        let vm = Arc::new(Self { sandbox, yielding_ctx: OnceLock::new(), lua });
        vm.lua.set_app_data(Arc::downgrade(&vm));
        Ok(vm)
    }

    /// Uses this thread's VM. One that was stopped in mid-flight is not used again.
    pub fn borrow<T>(work: impl FnOnce(&Arc<Self>) -> Result<T>) -> Result<T> {
        let vm = SPARE.take().map_or_else(Self::new, Ok)?;
        let result = work(&vm);
        let stopped = result.is_err() && frame::current().is_ok_and(|frame| frame.check_stop().is_err());
        if !stopped && vm.make_ready().unwrap_or(false) {
            SPARE.set(Some(vm));
        }
        result
    }

    /// Whether the VM can take another call.
    fn make_ready(&self) -> mlua::Result<bool> {
        self.lua.set_memory_limit(0)?;
        let is_clean: bool = self.sandbox.finish.call(())?;
        if is_clean && self.lua.used_memory() > KEPT_UP_TO_BYTES {
            self.lua.gc_collect()?;
            // With little room left it would be collected again and again.
            return Ok(self.lua.used_memory() < KEPT_UP_TO_BYTES / 4 * 3);
        }
        Ok(is_clean)
    }

    pub fn cache_of(&self, script: &Arc<Script>) -> Result<Table> {
        let mut caches = self.lua.app_data_mut::<Caches>().ok_or_else(|| Error::failed("the script's VM is gone"))?;
        if let Some((_, cache)) = caches.0.get(&script.id) {
            return Ok(cache.clone());
        }
        if caches.0.len() == caches.0.capacity() {
            caches.0.retain(|_, (script, _)| script.strong_count() > 0);
        }
        let cache = self.lua.create_table()?;
        caches.0.insert(script.id, (Arc::downgrade(script), cache.clone()));
        Ok(cache)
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
    let (CompiledCode::Lua(code), Some(mut loaded)) = (&chunk.code, lua.app_data_mut::<Loaded>()) else {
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
        names.extend(crate::script::host_module_names().into_iter().map(String::from));
        names
    });
    &NAMES
}
