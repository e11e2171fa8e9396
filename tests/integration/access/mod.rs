//! Who can reach what is restricted.

mod guards;
mod surfaces;

use crate::support::*;

/// What the restricted tools return.
const VAULT_CONTENT: &str = "the-vault-is-open";

/// `vault`, and every tool or flow that leads to it or to a tool that is restricted in the same way.
const PATHS_TO_VAULT: [&str; 10] = [
    "vault",
    "by_agent",
    "inherits",
    "by_code",
    "nested",
    "nested_in_rhai",
    "twice_nested",
    "wrapped",
    "replaced",
    "flow__opens",
];

/// A hub whose `vault` tool needs the `finance` permission.
fn vault_hub() -> TestHub {
    let settings = "hub 'desk' { restricted_surfaces = { 'cli', 'mcp', 'api', 'web', 'slack-dm' }, code_mode = true }";
    let vault_tool = |name| tool(name, "", &format!("'{VAULT_CONTENT}'"));
    let agent_team_and_flow = r#"
        agent 'clerk' { tools = { '*', 'run_lua' }, flows = { 'opens' } }
        team 'desk' { lead = 'clerk' }
        flow 'opens' { description = 'd', uses = { tools = { 'vault' } }, run = function(_, job)
          return job.step('open', function(ctx) return ctx.tools.vault() end)
        end }"#;
    let unrestricted = [
        tool("nested", "uses = { tools = { 'vault' } },", "ctx.tools.vault()"),
        tool("by_agent", "uses = { agents = { 'clerk' } },", "ctx.ask('clerk', 'vault({})')"),
        tool("inherits", "uses = { inherit = true },", "ctx.tools.vault()"),
        tool("by_code", "uses = { inherit = true },", "ctx.tools.run_lua { code = 'return tools.vault()' }"),
        tool("twice_nested", "uses = { tools = { '*' } },", "ctx.invoke 'nested'"),
        agent_team_and_flow.to_owned(),
    ];
    let unrestricted_rhai = r#"
        tool("nested_in_rhai", #{ description: "d", uses: #{ tools: ["vault"] }, run: |a, ctx| ctx.invoke("vault") });"#;
    TestHub::new(&[
        ("hub.lua", settings),
        ("restricted/finance.lua", &["vault", "wrapped", "replaced"].map(vault_tool).concat()),
        ("tools/open.lua", &unrestricted.concat()),
        ("tools/open.rhai", unrestricted_rhai),
        ("tools/wrap.lua", &override_tool("wrapped", "restricted = false,", "base()")),
        ("agents/clerk/own.lua", &vault_tool("replaced")),
    ])
}
