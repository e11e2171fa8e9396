//! Loads a chunk's bytecode into a VM, once for each VM.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use mlua::chunk::ChunkMode;
use mlua::{Function, Lua};

use crate::error::{Error, Result};
use crate::script::Chunk;

/// The chunks that a VM has loaded, by id. It is stored in the VM's app data.
#[derive(Default)]
pub struct ChunkCache(HashMap<u64, (Weak<Chunk>, Function)>);

/// Returns the chunk's top level as a function, without running it.
pub fn load(lua: &Lua, chunk: &Arc<Chunk>) -> Result<Function> {
    let not_lua = || Error::failed(format!("{} is not Lua", chunk.path));
    let code = chunk.lua_code().ok_or_else(not_lua)?;
    let mut cache = lua.app_data_mut::<ChunkCache>().ok_or_else(not_lua)?;
    if let Some((_, function)) = cache.0.get(&chunk.id) {
        return Ok(function.clone());
    }
    // Before the map grows, evict the chunks that no longer exist.
    if cache.0.len() == cache.0.capacity() {
        cache.0.retain(|_, (chunk, _)| chunk.strong_count() > 0);
    }
    let function = lua.load(&code.bytecode).set_mode(ChunkMode::Binary).into_function()?;
    cache.0.insert(chunk.id, (Arc::downgrade(chunk), function.clone()));
    Ok(function)
}
