-- Lists.
local lists = {}

---@generic T
---@param list T[]
---@param is_wanted fun(item: T): any
---@return T[]
function lists.filter(list, is_wanted)
  local found = {}
  for _, item in ipairs(list) do
    found[#found + 1] = is_wanted(item) and item or nil
  end
  return found
end

---@generic T
---@param list T[]
---@param more T[]
function lists.extend(list, more)
  table.move(more, 1, #more, #list + 1, list)
end

return lists
