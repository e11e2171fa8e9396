//! A hub inside a Rust program: a native tool, a Lua override of it, and a call through the gate.

use hubrun::{Caller, Hub, NativeTool};
use serde_json::json;

/// Without this allocator, a Rhai script's memory is not limited.
#[global_allocator]
static ALLOCATOR: hubrun::Allocator = hubrun::Allocator::new();

const CENTS_PER_LAMP: i64 = 2490;

const HUB_LUA: &str = r#"
hub "shop"

override "price" {
  run = function(args, ctx, base)
    local price = base(args)
    if ctx.caller.name == "staff" then
      return { cents = price.cents // 2 }
    end
    return price
  end,
}
"#;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("hub.lua"), HUB_LUA)?;
    let hub = Hub::open(folder.path()).await?;

    let schema = json!({ "type": "object", "properties": { "lamps": { "type": "integer" } }, "required": ["lamps"] });
    let price_tool = NativeTool::new("price", "Get the price of lamps.", schema, |args, _caller| async move {
        let lamps = args["lamps"].as_i64().unwrap_or(0);
        Ok(json!({ "cents": lamps.saturating_mul(CENTS_PER_LAMP) }))
    });
    hub.register(price_tool)?;

    for name in ["customer", "staff"] {
        let caller = Caller::new(name, "api");
        let price = hub.call(&caller, "price", json!({ "lamps": 2 })).await?;
        println!("{name}: {price}");
    }
    hub.close().await;
    Ok(())
}
