-- The stock data that the desk ships with.
local stock = {}

stock.STORES = { "north", "south", "east", "west" }

---@class Item
---@field sku string
---@field name string
---@field unit_cost number
---@field reorder_at number
---@field stock table<string, number>

---@param ctx Ctx
---@return Item[]
function stock.items(ctx)
  local items = {}
  for index, cells in ipairs(csv.decode(ctx.files.read "data/stock.csv")) do
    local row = {}
    for column, cell in pairs(cells) do
      row[text.lower(column)] = cell
    end
    local function number(column)
      return tonumber(row[column]) or error(("data/stock.csv: item %d has no number in `%s`"):format(index, column))
    end
    local levels = {}
    for _, store in ipairs(stock.STORES) do
      levels[store] = number(store)
    end
    items[index] = {
      sku = row.sku,
      name = row.name,
      unit_cost = number "unit_cost",
      reorder_at = number "reorder_at",
      stock = levels,
    }
  end
  return items
end

---@param ctx Ctx
---@param sku string
---@return Item?
function stock.find(ctx, sku)
  for _, item in ipairs(stock.items(ctx)) do
    if item.sku == text.upper(text.trim(sku)) then
      return item
    end
  end
  return nil
end

return stock
