//! Finds the globals that a file reads and sets, from Lua 5.4's dump format, where scoping is already worked out.

use std::collections::BTreeSet;

const HEADER_BYTES: usize = 32;
const GET_UPVALUE_FIELD: u32 = 11;
const SET_UPVALUE_FIELD: u32 = 15;
/// In the line table: this instruction's line is in the table of absolute lines.
const ABSOLUTE_LINE: u8 = 0x80;

#[derive(Default)]
pub struct Globals {
    /// Each with its line.
    pub read: BTreeSet<(String, usize)>,
    pub assigned: BTreeSet<String>,
}

pub fn globals(dump: &[u8]) -> Option<Globals> {
    let mut found = Globals::default();
    Reader(dump.get(HEADER_BYTES..)?).function(&mut found).map(|()| found)
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    /// Seven bits to a byte, highest first. The last byte has its top bit set.
    fn number(&mut self) -> Option<usize> {
        let length = self.0.iter().position(|byte| byte & 0x80 != 0)? + 1;
        Some(self.bytes(length)?.iter().fold(0, |number, byte| number << 7 | usize::from(byte & 0x7f)))
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let size = self.number()?;
        self.bytes(size.saturating_sub(1))
    }

    fn list<T>(&mut self, mut read: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.number()?).map(|_| read(self)).collect()
    }

    /// A string constant, or nothing for any other.
    fn constant(&mut self) -> Option<&'a [u8]> {
        match self.bytes(1)?[0] & 0x0f {
            3 => self.bytes(8).map(|_| &[][..]),
            4 => self.string(),
            _ => Some(&[]),
        }
    }

    fn function(&mut self, found: &mut Globals) -> Option<()> {
        let (_source, mut line, _last_line, _sizes) = (self.string()?, self.number()?, self.number()?, self.bytes(3)?);
        let code = self.list(|reader| Some(u32::from_ne_bytes(reader.bytes(4)?.try_into().ok()?)))?;
        let constants = self.list(Self::constant)?;
        let _upvalues = self.list(|reader| reader.bytes(3))?;
        self.list(|reader| reader.function(found))?;
        let line_steps = self.list(|reader| Some(reader.bytes(1)?[0]))?;
        let mut absolute_lines = self.list(|reader| reader.number().and(reader.number()))?.into_iter();
        let _locals = self.list(|reader| reader.string().and(reader.number()).and(reader.number()))?;
        let upvalue_names = self.list(Self::string)?;

        for (instruction, step) in code.into_iter().zip(line_steps) {
            line = if step == ABSOLUTE_LINE {
                absolute_lines.next()?
            } else {
                line.checked_add_signed((step as i8).into())?
            };
            let [a, b, c] = [7, 16, 24].map(|shift| (instruction >> shift & 0xff) as usize);
            let global = |upvalue: usize, key: usize| {
                (*upvalue_names.get(upvalue)? == b"_ENV")
                    .then_some(String::from_utf8_lossy(constants.get(key)?).into_owned())
            };
            match instruction & 0x7f {
                GET_UPVALUE_FIELD => found.read.extend(global(b, c).map(|name| (name, line))),
                SET_UPVALUE_FIELD => found.assigned.extend(global(a, b)),
                _ => {}
            }
        }
        Some(())
    }
}
