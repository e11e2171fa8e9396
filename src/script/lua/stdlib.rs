//! The Lua files of `stdlib/`, embedded in the binary.

use std::sync::OnceLock;

use mlua::chunk::ChunkMode;
use mlua::{Function, Lua};

pub static BASIC: StdlibFile = StdlibFile::new(include_str!("../../../stdlib/basic.lua"));
pub static BOUNDED: StdlibFile = StdlibFile::new(include_str!("../../../stdlib/bounded.lua"));
pub static CALLS: StdlibFile = StdlibFile::new(include_str!("../../../stdlib/calls.lua"));
pub static CTX: StdlibFile = StdlibFile::new(include_str!("../../../stdlib/ctx.lua"));
pub static FREEZE: StdlibFile = StdlibFile::new(include_str!("../../../stdlib/freeze.lua"));
pub static ORDER: StdlibFile = StdlibFile::new(include_str!("../../../stdlib/order.lua"));
pub static PORTABLE: StdlibFile = StdlibFile::new(include_str!("../../../stdlib/portable.lua"));
pub static SANDBOX: StdlibFile = StdlibFile::new(include_str!("../../../stdlib/sandbox.lua"));
pub static SCHEMA: StdlibFile = StdlibFile::new(include_str!("../../../stdlib/schema.lua"));
pub static SNAPSHOT: StdlibFile = StdlibFile::new(include_str!("../../../stdlib/snapshot.lua"));
pub static TESTING: StdlibFile = StdlibFile::new(include_str!("../../../stdlib/testing.lua"));

pub struct StdlibFile {
    source: &'static str,
    /// The first VM that loads the file compiles it for all the others.
    bytecode: OnceLock<Vec<u8>>,
}

impl StdlibFile {
    const fn new(source: &'static str) -> Self {
        Self { source, bytecode: OnceLock::new() }
    }

    /// Returns the file's top level as a function, without running it.
    pub fn load(&self, lua: &Lua) -> mlua::Result<Function> {
        if let Some(bytecode) = self.bytecode.get() {
            return lua.load(bytecode).set_mode(ChunkMode::Binary).into_function();
        }
        let function = lua.load(self.source).set_name("=sandbox").into_function()?;
        // Another thread may have stored the same bytecode in the meantime.
        _ = self.bytecode.set(function.dump(false));
        Ok(function)
    }
}
