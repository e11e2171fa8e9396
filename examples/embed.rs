//! A hub inside a Rust program: a native tool, a Lua override of it, and a call through the gate.

use hubrun::{Caller, Hub, NativeTool};
use serde_json::json;

/// Without it, a Rhai script's memory is not limited.
#[global_allocator]
static ALLOCATOR: hubrun::Allocator = hubrun::Allocator::new();

const HUB: &str = r#"
hub "shop"

override "price" {
  run = function(args, ctx, base)
    local price = base(args)
    return { cents = ctx.caller.name == "staff" and price.cents // 2 or price.cents }
  end,
}
"#;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("hub.lua"), HUB)?;
    let hub = Hub::open(folder.path()).await?;

    let schema = json!({ "type": "object", "properties": { "lamps": { "type": "integer" } }, "required": ["lamps"] });
    hub.register(NativeTool::new("price", "What some lamps cost.", schema, |args, _caller| async move {
        Ok(json!({ "cents": args["lamps"].as_i64().unwrap_or(0).saturating_mul(2490) }))
    }))?;

    for name in ["customer", "staff"] {
        println!("{name}: {}", hub.call(&Caller::new(name, "api"), "price", json!({ "lamps": 2 })).await?);
    }
    hub.close().await;
    Ok(())
}
