//! A call runs its file's top level again, which in a file of many tools is mostly the work of declaring the others.
//! So each tool gets a copy of the file without them. The compiler says which can go: those that are one expression,
//! and that load on their own, with nothing else from the file.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::{Chunk, Declaration, Entry, Language, Reader, Script, Stage, Target};
use crate::error::Error;
use crate::value::Value;

/// Below this many declarations there is too little to gain.
const WORTHWHILE: usize = 4;

#[derive(Default)]
pub struct Slim {
    /// Each declaration's line and what it declares, in a file that has enough of them.
    declared: OnceLock<Vec<(Option<usize>, Value)>>,
    /// The lines, from 0, of each declaration that can go.
    spare: OnceLock<Vec<Option<Range<usize>>>>,
    entries: Mutex<HashMap<usize, Option<Entry>>>,
}

fn essence(declaration: &Declaration) -> Value {
    crate::value::json!([declaration.keyword, declaration.name, declaration.fields.as_ref().ok()])
}

impl Slim {
    pub(super) fn note(&self, declared: &[Declaration], main: &Chunk) {
        if declared.len() >= WORTHWHILE {
            let line = |one: &Declaration| one.place.line.filter(|_| one.place.file == main.path);
            self.declared.get_or_init(|| declared.iter().map(|one| (line(one), essence(one))).collect());
        }
    }
}

impl Entry {
    /// It runs scripts the first time, so it is called on a worker.
    pub(super) fn slimmed(&self) -> Self {
        let Some(declared) = self.script.slim.declared.get() else { return self.clone() };
        let mut entries = self.script.slim.entries.lock();
        entries
            .entry(self.target.declaration)
            .or_insert_with(|| self.without_others(declared))
            .as_ref()
            .unwrap_or(self)
            .clone()
    }

    /// Lines keep their numbers.
    fn without_others(&self, declared: &[(Option<usize>, Value)]) -> Option<Self> {
        let (script, own) = (&self.script, self.target.declaration);
        let mut lines: Vec<_> = script.main.text.lines().collect();
        let spare = script
            .slim
            .spare
            .get_or_init(|| (0..declared.len()).map(|index| script.spare_lines(&lines, declared, index)).collect());
        let others = || {
            spare
                .iter()
                .enumerate()
                .filter(|(index, _)| *index != own)
                .filter_map(|(index, range)| Some((index, range.clone()?)))
        };
        others().for_each(|(_, range)| lines[range].fill(""));
        let declaration = own - others().filter(|(index, _)| *index < own).count();
        let (script, left) = script.load_variant(&lines.join("\n"), script.modules.clone())?;
        let is_as_before =
            left.len() + others().count() == declared.len() && essence(left.get(declaration)?) == declared[own].1;
        is_as_before.then(|| Self { script, target: Target { declaration, ..self.target }, ..self.clone() })
    }
}

impl Script {
    fn spare_lines(&self, lines: &[&str], declared: &[(Option<usize>, Value)], index: usize) -> Option<Range<usize>> {
        let (line, expected) = &declared[index];
        let start = line.filter(|_| declared.iter().filter(|(other, _)| other == line).count() == 1)?.checked_sub(1)?;
        let next = declared
            .iter()
            .filter_map(|(other, _)| other.filter(|other| *other > start + 1))
            .min()
            .map_or(lines.len(), |line| line - 1);
        let language = self.main.language();
        let is_one_expression = |end: &usize| {
            let text = lines[start..*end].join("\n");
            let expression = format!("return ({}\n)", text.trim_end().trim_end_matches(';'));
            text.trim_end().ends_with(['}', ')', ';'])
                && Chunk::compile_as(language, &self.main.path, expression.into()).is_ok()
        };
        let is_at_margin = lines.get(start)?.starts_with(expected[0].as_str()?);
        let end = (start + 1..=next.min(lines.len())).filter(|_| is_at_margin).find(is_one_expression)?;
        let text = lines[start..end].join("\n");
        // A file may give a declaring function a meaning of its own.
        let is_shadowed = language == Language::Lua
            && ["local {} ", "function {}(", "\n{} ="]
                .iter()
                .any(|form| self.main.text.contains(&form.replace("{}", expected[0].as_str().unwrap_or_default())));
        let (variant, alone) = self.load_variant(&text, BTreeMap::new())?;
        // Alone, it takes the file's locals for globals too.
        let keeps_to_itself = !is_shadowed && !super::lua::may_set_a_global(&variant.main);
        matches!(&alone[..], [only] if keeps_to_itself && essence(only) == *expected).then_some(start..end)
    }

    fn load_variant(&self, text: &str, modules: BTreeMap<String, Arc<Chunk>>) -> Option<(Arc<Self>, Vec<Declaration>)> {
        let files = self.files.lock().clone();
        let read: Reader =
            Arc::new(move |name| files.get(name).cloned().ok_or_else(|| Error::failed("it was not read before")));
        Self::load_at(
            Stage::loading(read, false),
            Chunk::compile_as(self.main.language(), &self.main.path, text.into()).ok()?,
            modules,
        )
        .ok()
    }
}
