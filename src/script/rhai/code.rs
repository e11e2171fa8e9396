//! A compiled Rhai file.

use std::collections::HashMap;

use rhai::AST;

pub struct RhaiCode {
    pub ast: AST,
    /// For each function name, the largest number of parameters among its overloads.
    max_arities: HashMap<String, usize>,
}

impl RhaiCode {
    pub fn new(ast: AST) -> Self {
        let mut max_arities = HashMap::new();
        for function in ast.iter_functions() {
            let max_arity = max_arities.entry(function.name.to_owned()).or_insert(0);
            *max_arity = function.params.len().max(*max_arity);
        }
        Self { ast, max_arities }
    }

    pub fn max_arity(&self, function_name: &str) -> Option<usize> {
        self.max_arities.get(function_name).copied()
    }
}
