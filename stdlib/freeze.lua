-- Read-only tables, which all calls in a VM can share.

---@type Host
local host = ...

-- The name of each read-only table.
local frozen_names = {}
-- The values that no script can change, which a snapshot need not copy.
local is_constant = { [host.list_meta] = true }

---Returns a read-only view of `members`.
---@param name string
---@param members table
---@param on_missing? fun(members: table, key: any): any Handles a read of a member that does not exist.
---@param on_write? fun(key: any, value: any): boolean Handles a write, and returns whether it is allowed.
---@return table
local function freeze(name, members, on_missing, on_write)
  local proxy = setmetatable({}, {
    __index = setmetatable(members, { __index = on_missing }),
    __newindex = function(_, key, value)
      if not (on_write and on_write(key, value)) then
        error("`" .. name .. "` is read-only", 2)
      end
    end,
    __pairs = function()
      return host.order.iterator(members)
    end,
    __metatable = false,
  })
  frozen_names[proxy] = name
  is_constant[proxy] = true
  for _, member in next, members do
    is_constant[member] = true
  end
  return proxy
end

---Returns an `__index` that raises an error for an unknown member.
---@param name string
---@return fun(members: table, key: any)
local function strict_index(name)
  return function(members, key)
    host.raise_unknown_member(name, key, members)
  end
end

---@class Frozen
local frozen = { freeze = freeze, strict_index = strict_index, names = frozen_names, is_constant = is_constant }
return frozen
