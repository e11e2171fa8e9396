//! A compiled Lua file, and the globals that it reads and assigns. These are found in Lua 5.4's dump format (see
//! `ldump.c`), where the compiler has already resolved scopes.

use std::collections::BTreeSet;
use std::sync::OnceLock;

const HEADER_BYTES: usize = 32;
/// Reads a field of an upvalue, which for `_ENV` is a global.
const OP_GETTABUP: u32 = 11;
/// Assigns a field of an upvalue.
const OP_SETTABUP: u32 = 15;
const TYPE_NUMBER: u8 = 3;
const TYPE_STRING: u8 = 4;
/// In place of a line delta, this means that the instruction's line is in the table of absolute lines.
const ABSOLUTE_LINE: u8 = 0x80;

pub struct LuaCode {
    pub bytecode: Vec<u8>,
    /// It is needed only when a script reads an unknown global, and by `hubrun check`.
    globals: OnceLock<GlobalUses>,
}

impl LuaCode {
    pub fn new(bytecode: Vec<u8>) -> Self {
        Self { bytecode, globals: OnceLock::new() }
    }

    pub fn globals(&self) -> &GlobalUses {
        self.globals.get_or_init(|| find_globals(&self.bytecode).unwrap_or_default())
    }
}

#[derive(Default)]
pub struct GlobalUses {
    /// Each name, with the line that reads it.
    pub read: BTreeSet<(String, usize)>,
    pub assigned: BTreeSet<String>,
}

fn find_globals(dump: &[u8]) -> Option<GlobalUses> {
    let mut uses = GlobalUses::default();
    DumpReader(dump.get(HEADER_BYTES..)?).function(&mut uses)?;
    Some(uses)
}

/// The unread part of a dump. Each method returns `None` if the dump is malformed.
struct DumpReader<'a>(&'a [u8]);

impl<'a> DumpReader<'a> {
    fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn byte(&mut self) -> Option<u8> {
        Some(self.bytes(1)?[0])
    }

    /// Reads seven bits from each byte, highest first. The last byte has its top bit set.
    fn varint(&mut self) -> Option<usize> {
        let length = self.0.iter().position(|byte| byte & 0x80 != 0)? + 1;
        Some(self.bytes(length)?.iter().fold(0, |number, byte| number << 7 | usize::from(byte & 0x7f)))
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let size = self.varint()?;
        self.bytes(size.saturating_sub(1))
    }

    fn list<T>(&mut self, mut read_item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.varint()?).map(|_| read_item(self)).collect()
    }

    fn instruction(&mut self) -> Option<u32> {
        Some(u32::from_ne_bytes(self.bytes(4)?.try_into().ok()?))
    }

    /// Returns the text of a string constant, and an empty slice for any other constant.
    fn constant(&mut self) -> Option<&'a [u8]> {
        match self.byte()? & 0x0f {
            TYPE_STRING => self.string(),
            TYPE_NUMBER => {
                let _value = self.bytes(8)?;
                Some(&[])
            }
            _ => Some(&[]),
        }
    }

    fn absolute_line(&mut self) -> Option<usize> {
        let _instruction_index = self.varint()?;
        self.varint()
    }

    fn skip_local(&mut self) -> Option<()> {
        let _name = self.string()?;
        let _first_instruction = self.varint()?;
        let _last_instruction = self.varint()?;
        Some(())
    }

    /// Reads a function and those nested in it, and adds their globals to `uses`.
    fn function(&mut self, uses: &mut GlobalUses) -> Option<()> {
        let _source = self.string()?;
        let mut line = self.varint()?;
        let _last_line = self.varint()?;
        let _params_and_stack_size = self.bytes(3)?;
        let instructions = self.list(Self::instruction)?;
        let constants = self.list(Self::constant)?;
        let _upvalues = self.list(|reader| reader.bytes(3))?;
        self.list(|reader| reader.function(uses))?;
        let line_deltas = self.list(Self::byte)?;
        let mut absolute_lines = self.list(Self::absolute_line)?.into_iter();
        self.list(Self::skip_local)?;
        let upvalue_names = self.list(Self::string)?;

        let global_name = |upvalue: usize, key: usize| {
            if *upvalue_names.get(upvalue)? != b"_ENV" {
                return None;
            }
            Some(String::from_utf8_lossy(constants.get(key)?).into_owned())
        };
        for (instruction, delta) in instructions.into_iter().zip(line_deltas) {
            line = if delta == ABSOLUTE_LINE {
                absolute_lines.next()?
            } else {
                line.checked_add_signed((delta as i8).into())?
            };
            let opcode = instruction & 0x7f;
            // The operands have the names that Lua's `lopcodes.h` uses.
            let [a, b, c] = [7, 16, 24].map(|shift| (instruction >> shift & 0xff) as usize);
            match opcode {
                OP_GETTABUP => uses.read.extend(global_name(b, c).map(|name| (name, line))),
                OP_SETTABUP => uses.assigned.extend(global_name(a, b)),
                _ => {}
            }
        }
        Some(())
    }
}
