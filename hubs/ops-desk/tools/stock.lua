local stock = require "stock"

---@param args { sku: string, location: string }
---@param ctx Ctx
---@return table?
local function from_api(args, ctx)
  local token = ctx.secrets.STOCK_API_TOKEN
  local reply = ctx.http.get(ctx.env.STOCK_API_URL .. "/items/" .. url.encode(args.sku) .. "/stock", {
    query = { location = args.location },
    headers = { Authorization = token and "Bearer " .. token },
    retries = 2,
  })
  if reply.status == 404 then
    return nil
  end
  return reply.ok and reply.json or error("the stock API answered " .. reply.status .. " with no stock level")
end

---@param args { sku: string, location: string }
---@param ctx Ctx
---@return table?
local function from_file(args, ctx)
  local item = stock.find(ctx, args.sku)
  if not item then
    return nil
  end
  local levels = args.location == "all" and item.stock or { [args.location] = item.stock[args.location] }
  return { sku = item.sku, name = item.name, stock = levels }
end

tool "stock_level" {
  description = "Current stock of one item, per store.",
  params = {
    sku = t.string "The item code, for example LMP-2041",
    location = t.enum({ "north", "south", "east", "west", "all" }, "Which store"):optional "all",
  },
  uses = {
    http = { "${STOCK_API_URL:-}" },
    env = { "STOCK_API_URL" },
    secrets = { "STOCK_API_TOKEN" },
    read = { "data" },
  },
  annotations = { readOnlyHint = true },
  run = function(args, ctx)
    local look_up = (ctx.env.STOCK_API_URL or "") ~= "" and from_api or from_file
    return look_up(args, ctx) or ("No item with code " .. args.sku .. ".")
  end,
}

tool "low_stock" {
  description = "The items that are below their reorder level in some store.",
  params = { location = t.enum(stock.STORES, "Only this store"):optional() },
  uses = { read = { "data" } },
  annotations = { readOnlyHint = true },
  run = function(args, ctx)
    local low = json.array()
    for _, item in ipairs(stock.items(ctx)) do
      for _, store in ipairs(args.location and { args.location } or stock.STORES) do
        if item.stock[store] < item.reorder_at then
          low[#low + 1] = {
            sku = item.sku,
            name = item.name,
            store = store,
            in_stock = item.stock[store],
            reorder_at = item.reorder_at,
            unit_cost = item.unit_cost,
          }
        end
      end
    end
    return low
  end,
}
