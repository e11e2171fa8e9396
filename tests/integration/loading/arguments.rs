//! A tool's `params` and `returns`: the schemas that they make, and the values that they accept.

use crate::support::*;

const TYPED: &str = r#"tool "typed" { description = "d",
  params = {
    sku = t.string("The item code"):pattern "^[A-Z0-9]+$",
    count = t.integer():min(1):max(9):optional(1),
    store = t.enum({ "north", "south" }):optional "north",
    urgent = t.boolean():optional(),
    tags = t.list(t.string()):optional(),
    anything = t.list():optional(),
    box = t.object({ kg = t.number() }):optional(),
  },
  run = function(args) return args end }"#;

fn typed_hub() -> TestHub {
    TestHub::new(&[("tools/a.lua", TYPED)])
}

fn converted_arguments() -> Value {
    json!({ "box": { "kg": 1.5 }, "count": 3, "sku": "007", "store": "north", "tags": ["a", "b"], "urgent": true })
}

/// How `hubrun tools` lists the hub's only tool.
fn listing(hub: &TestHub) -> Value {
    without_built_ins(&hub.json("tools"))[0].clone()
}

fn hub_that_must_return_an_integer(expression: &str) -> TestHub {
    TestHub::new(&[("tools/a.lua", &tool("a", "returns = { n = t.integer() },", expression))])
}

#[test]
fn command_line_arguments_are_converted_to_the_declared_types() {
    let called = typed_hub().json(r#"call typed sku=007 count=3 urgent=Yes tags=a,b box={"kg":1.5}"#);
    assert_eq!(called["value"], converted_arguments());
}

#[test]
fn whole_floats_nulls_and_json_in_strings_are_converted_to_the_declared_types() {
    let args = json!({
        "sku": "007",
        "count": 3.0,
        "store": null,
        "urgent": true,
        "tags": r#"["a","b"]"#,
        "box": r#"{"kg":1.5}"#,
    });
    assert_eq!(typed_hub().call("typed", &args)["value"], converted_arguments());
}

#[test]
fn a_tool_without_params_has_empty_properties_in_its_schema() {
    let hub = TestHub::new(&[("tools/a.lua", &tool("bare", "", "1"))]);
    assert_eq!(listing(&hub)["inputSchema"]["properties"], json!({}));
}

#[test]
fn a_list_without_an_item_type_has_empty_items_in_its_schema() {
    assert_eq!(listing(&typed_hub())["inputSchema"]["properties"]["anything"]["items"], json!({}));
}

#[test]
fn a_tool_is_listed_with_its_scope_and_source_file() {
    let listed = listing(&typed_hub());
    assert_eq!(listed["scope"], "global");
    assert_eq!(listed["source"], "tools/a.lua");
}

#[test]
fn a_wrong_argument_is_reported_with_what_is_expected() {
    let hub = typed_hub();
    let mut report = String::new();
    for args in
        ["", "sku=A count=12", "sku=A store=west", r#"sku=A box={"kg":"x"}"#, "sku=A cuont=1", "A", "--args [1]"]
    {
        let line = format!("call typed {args}");
        let called = hub.run(&line).assert_exit_code(2);
        report += &format!("$ {}\n{}", line.trim_end(), called.stderr);
    }
    assert_snapshot!(report, @r#"
    $ call typed
    error: wrong arguments for "typed": `sku` is missing: it takes a string, matching ^[A-Z0-9]+$ (The item code)
    $ call typed sku=A count=12
    error: wrong arguments for "typed": `count` takes an integer, at least 1, at most 9, not 12
    $ call typed sku=A store=west
    error: wrong arguments for "typed": `store` takes one of north, south, not "west"
    $ call typed sku=A box={"kg":"x"}
    error: wrong arguments for "typed": `box.kg` takes a number, not "x"
    $ call typed sku=A cuont=1
    error: wrong arguments for "typed": `cuont` is not declared
      help: did you mean `count`?
    $ call typed A
    error: argument 1 has no name
      help: write it as NAME=VALUE
    $ call typed --args [1]
    error: --args is not a JSON object: see column 0
      help: for example --args '{"sku": "LMP-2041"}'
    "#);
}

#[test]
fn a_misspelt_tool_name_gets_a_suggestion() {
    assert_snapshot!(typed_hub().run("call tpyed"), @r#"
    exit code: 3
    --- stderr
    error: there is no tool "tpyed"
      help: did you mean `typed`?
    "#);
}

#[test]
fn a_missing_argument_is_asked_for_at_a_terminal() {
    let hub = typed_hub();
    let called = CommandOutput::at_terminal(hub.command("call typed"), "A1\n")
        .assert_exit_code(0)
        .assert_stderr_contains("sku (The item code):");
    assert_eq!(called.json(), json!({ "count": 1, "sku": "A1", "store": "north" }));
}

#[test]
fn a_result_that_matches_returns_is_printed() {
    assert_eq!(hub_that_must_return_an_integer("{ n = 1 }").ok("call a"), r#"{"n":1}"#);
}

#[test]
fn a_result_that_does_not_match_returns_fails_the_call() {
    assert_snapshot!(hub_that_must_return_an_integer("{ n = 'x' }").run("call a"), @r#"
    exit code: 1
    --- stderr
    error: the result does not match `returns`: `n` takes an integer, not "x"
      --> tools/a.lua:1
    "#);
}
