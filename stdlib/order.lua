-- `pairs` and `next` in key order. Lua's own order differs between processes, which would break a flow's replay.
local order = {}

-- Keys sort by type first. Keys of any other type have rank 4: they come last, in no defined order.
local KEY_RANK = { number = 1, string = 2, boolean = 3 }
-- For a table with more keys than this, `next` caches their order, so that emptying it takes linear time.
local MAX_UNCACHED_KEYS = 64

---@param a any
---@param b any
---@return boolean
local function is_key_before(a, b)
  local rank_a = KEY_RANK[type(a)] or 4
  local rank_b = KEY_RANK[type(b)] or 4
  if rank_a ~= rank_b or rank_a == 4 then
    return rank_a < rank_b
  elseif rank_a == 3 then
    -- `false` comes before `true`.
    return b and not a
  end
  return a < b
end

---@param tbl table
---@return any[]
local function sorted_keys(tbl)
  local keys = {}
  local count = 0
  local all_strings = true
  for key in next, tbl do
    count = count + 1
    keys[count] = key
    all_strings = all_strings and type(key) == "string"
  end
  -- Strings need no comparator, and sort faster without one.
  table.sort(keys, not all_strings and is_key_before or nil)
  return keys
end

---@param tbl table
---@return function
function order.iterator(tbl)
  local keys = sorted_keys(tbl)
  local position = 0
  return function()
    while position < #keys do
      position = position + 1
      local key = keys[position]
      local value = rawget(tbl, key)
      if value ~= nil then
        return key, value
      end
    end
  end
end

function order.pairs(tbl)
  if type(tbl) ~= "table" then
    error("bad argument #1 to 'pairs' (table expected, got " .. type(tbl) .. ")", 2)
  end
  local iterate, state, first = pairs(tbl)
  if iterate == next and state == tbl then
    return order.iterator(tbl), tbl, nil
  end
  return iterate, state, first
end

local WEAK_KEYS = { __mode = "k" }
-- For each table that `next` is traversing, the key that follows each key.
local successors = setmetatable({}, WEAK_KEYS)
-- For each large table, its sorted keys when they were cached. `removed` counts the leading ones that are now unset.
local cached_keys = setmetatable({}, WEAK_KEYS)

---Clears the caches of `next`, which must not carry over from one call or step to another.
function order.reset()
  if next(successors) or next(cached_keys) then
    successors = setmetatable({}, WEAK_KEYS)
    cached_keys = setmetatable({}, WEAK_KEYS)
  end
end

---@param tbl table
---@return any
local function first_key(tbl)
  local keys = cached_keys[tbl]
  while keys and keys[keys.removed + 1] ~= nil do
    if rawget(tbl, keys[keys.removed + 1]) ~= nil then
      return keys[keys.removed + 1]
    end
    keys.removed = keys.removed + 1
  end
  local found = nil
  local count = 0
  for candidate in next, tbl do
    count = count + 1
    if count > MAX_UNCACHED_KEYS then
      keys = sorted_keys(tbl) --[[@as table]]
      keys.removed = 0
      cached_keys[tbl] = keys
      return keys[1]
    elseif found == nil or is_key_before(candidate, found) then
      found = candidate
    end
  end
  return found
end

---@param tbl table
---@param key any
---@return any
local function key_after(tbl, key)
  if not successors[tbl] then
    local successor_of = {}
    local previous = key
    for _, other in ipairs(sorted_keys(tbl)) do
      if not rawequal(other, key) then
        successor_of[previous] = other
        previous = other
      end
    end
    successors[tbl] = successor_of
  end
  repeat
    key = successors[tbl][key]
  until key == nil or rawget(tbl, key) ~= nil
  return key
end

function order.next(tbl, key)
  local found
  if key == nil then
    successors[tbl] = nil
    found = first_key(tbl)
  else
    found = key_after(tbl, key)
  end
  if found == nil then
    return nil
  end
  return found, rawget(tbl, found)
end

return order
