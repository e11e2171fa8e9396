//! A Lua state with the sandbox loaded, and its limits.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use mlua::chunk::ChunkMode;
use mlua::{Function, IntoLuaMulti, Lua, LuaOptions, StdLib, Table};

use super::chunk_cache::ChunkCache;
use super::{errors, host_functions, stdlib};
use crate::error::{Error, Result};
use crate::host::TABLE;
use crate::script::Script;
use crate::script::frame::Frame;

/// An idle VM that uses more memory than this is garbage-collected.
const MAX_IDLE_BYTES: usize = 16 << 20;
/// A VM that still uses this much after a collection is discarded, because it would be collected again and again.
const MAX_BYTES_AFTER_COLLECTION: usize = MAX_IDLE_BYTES / 4 * 3;

/// What `stdlib/sandbox.lua` returns, with the members that calls need already looked up.
pub struct SandboxExports {
    pub ctx: Table,
    pub job: Table,
    pub base: Function,
    pub run_top_level: Function,
    pub call: Function,
    pub protected_call: Function,
    pub exports: Table,
    finish: Function,
}

pub struct Vm {
    pub sandbox: SandboxExports,
    yielding_ctx: OnceLock<Table>,
    pub lua: Lua,
}

/// For each script, by id, the table in which the sandbox caches its evaluated top level between calls.
#[derive(Default)]
struct TopLevelCaches(HashMap<u64, (Weak<Script>, Table)>);

impl Vm {
    /// `create_host` builds the table that `stdlib/sandbox.lua` receives as its argument.
    pub fn new(create_host: fn(&Lua) -> Result<Table>) -> Result<Arc<Self>> {
        let libraries = StdLib::COROUTINE | StdLib::TABLE | StdLib::STRING | StdLib::UTF8 | StdLib::MATH;
        // SAFETY: `debug` could break mlua's invariants if a script had it. Scripts see only the sandbox's globals,
        // and the sandbox uses it to set hooks, and to read upvalues and set `_ENV` in Lua functions.
        #[allow(unsafe_code)]
        let lua = unsafe { Lua::unsafe_new_with(libraries | StdLib::OS | StdLib::DEBUG, LuaOptions::new()) };
        lua.set_app_data(ChunkCache::default());
        lua.set_app_data(TopLevelCaches::default());
        let exports: Table = stdlib::SANDBOX.load(&lua)?.call(create_host(&lua)?)?;
        let sandbox = SandboxExports {
            ctx: exports.get("ctx")?,
            job: exports.get("job")?,
            base: host_functions::bind_blocking(&lua, TABLE.expect("base"))?,
            run_top_level: exports.get("run_top_level")?,
            call: exports.get("call")?,
            protected_call: exports.get("protected_call")?,
            finish: exports.get("finish")?,
            exports,
        };
        let vm = Arc::new(Self { sandbox, yielding_ctx: OnceLock::new(), lua });
        vm.lua.set_app_data(Arc::downgrade(&vm));
        Ok(vm)
    }

    /// Returns the VM that owns `lua`.
    pub fn of(lua: &Lua) -> Result<Arc<Self>> {
        lua.app_data_ref::<Weak<Self>>().and_then(|vm| vm.upgrade()).ok_or_else(vm_gone_error)
    }

    /// Cleans up after a call, and returns whether the VM can take another.
    pub fn prepare_for_reuse(&self) -> mlua::Result<bool> {
        self.lua.set_memory_limit(0)?;
        let is_reusable: bool = self.sandbox.finish.call(())?;
        if is_reusable && self.lua.used_memory() > MAX_IDLE_BYTES {
            self.lua.gc_collect()?;
            return Ok(self.lua.used_memory() < MAX_BYTES_AFTER_COLLECTION);
        }
        Ok(is_reusable)
    }

    pub fn top_level_cache(&self, script: &Arc<Script>) -> Result<Table> {
        let mut caches = self.lua.app_data_mut::<TopLevelCaches>().ok_or_else(vm_gone_error)?;
        if let Some((_, cache)) = caches.0.get(&script.id) {
            return Ok(cache.clone());
        }
        // Before the map grows, evict the scripts that no longer exist.
        if caches.0.len() == caches.0.capacity() {
            caches.0.retain(|_, (script, _)| script.strong_count() > 0);
        }
        let cache = self.lua.create_table()?;
        caches.0.insert(script.id, (Arc::downgrade(script), cache.clone()));
        Ok(cache)
    }

    /// Allows the script the frame's memory limit, on top of what the VM already uses.
    pub fn limit_memory(&self, frame: &Frame) -> Result<()> {
        self.lua.set_memory_limit(self.lua.used_memory() + frame.memory_limit().0)?;
        Ok(())
    }

    /// Returns the bytecode for `text`.
    pub fn compile(&self, path: &str, text: &str) -> Result<Vec<u8>> {
        let chunk = self.lua.load(text).set_name(format!("@{path}")).set_mode(ChunkMode::Text);
        let function = chunk.into_function().map_err(|error| errors::from_syntax_error(path, error))?;
        Ok(function.dump(false))
    }

    /// Calls `function`, and returns its first result, or its error with the location where it was raised.
    pub fn protected_call(&self, function: &Function, args: impl IntoLuaMulti) -> Result<mlua::Value> {
        let mut args = args.into_lua_multi(&self.lua)?;
        args.push_front(mlua::Value::Function(function.clone()));
        errors::from_protected_call(&self.lua, self.sandbox.protected_call.call(args))
    }

    /// Returns the `ctx` for steps that run in parallel, whose functions yield while they wait.
    pub fn yielding_ctx(&self) -> Result<&Table> {
        if let Some(ctx) = self.yielding_ctx.get() {
            return Ok(ctx);
        }
        let blocking = host_functions::bind_ctx(&self.lua, host_functions::bind_blocking)?;
        let yielding = host_functions::bind_ctx(&self.lua, host_functions::bind_yielding)?;
        let make_yielding_ctx: Function = self.sandbox.exports.get("make_yielding_ctx")?;
        let ctx = make_yielding_ctx.call((blocking, yielding))?;
        Ok(self.yielding_ctx.get_or_init(|| ctx))
    }
}

fn vm_gone_error() -> Error {
    Error::failed("the script's VM is gone")
}
