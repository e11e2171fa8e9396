-- `pairs` and `next` in key order. Lua's own order differs between processes, which would break a flow's replay.
local order = {}

local KEY_RANK = { number = 1, string = 2, boolean = 3 }
-- For a table of more keys than this, `next` remembers their order, so that emptying it takes linear time.
local FEW_KEYS = 64

---@param a any
---@param b any
---@return boolean
local function key_order(a, b)
  local rank_a, rank_b = KEY_RANK[type(a)] or 4, KEY_RANK[type(b)] or 4
  if rank_a ~= rank_b or rank_a == 4 then
    return rank_a < rank_b
  elseif rank_a == 3 then
    return b and not a
  end
  return a < b
end

---@param subject table
---@return any[]
local function sorted_keys(subject)
  local keys, count, all_strings = {}, 0, true
  for key in next, subject do
    count = count + 1
    keys[count] = key
    all_strings = all_strings and type(key) == "string"
  end
  table.sort(keys, not all_strings and key_order or nil)
  return keys
end

---@param subject table
---@return function
function order.iterator(subject)
  local keys, position = sorted_keys(subject), 0
  return function()
    while position < #keys do
      position = position + 1
      local key = keys[position]
      local value = rawget(subject, key)
      if value ~= nil then
        return key, value
      end
    end
  end
end

function order.pairs(subject)
  if type(subject) ~= "table" then
    error("bad argument #1 to 'pairs' (table expected, got " .. type(subject) .. ")", 2)
  end
  local iterate, state, first = pairs(subject)
  if iterate == next and state == subject then
    return order.iterator(subject), subject, nil
  end
  return iterate, state, first
end

local WEAK_KEYS = { __mode = "k" }
-- For each table that `next` is going through: which key follows which.
local followers = setmetatable({}, WEAK_KEYS)
-- For each large table: its keys as they were, and how many of those are gone.
local remembered = setmetatable({}, WEAK_KEYS)

---What `next` remembers must not pass from one call or step to another.
function order.forget()
  if next(followers) or next(remembered) then
    followers = setmetatable({}, WEAK_KEYS)
    remembered = setmetatable({}, WEAK_KEYS)
  end
end

---@param subject table
---@return any
local function first_key(subject)
  local keys = remembered[subject]
  while keys and keys[keys.gone + 1] ~= nil do
    if rawget(subject, keys[keys.gone + 1]) ~= nil then
      return keys[keys.gone + 1]
    end
    keys.gone = keys.gone + 1
  end
  local found, count = nil, 0
  for candidate in next, subject do
    count = count + 1
    if count > FEW_KEYS then
      keys = sorted_keys(subject) --[[@as table]]
      keys.gone = 0
      remembered[subject] = keys
      return keys[1]
    elseif found == nil or key_order(candidate, found) then
      found = candidate
    end
  end
  return found
end

---@param subject table
---@param key any
---@return any
local function key_after(subject, key)
  if not followers[subject] then
    local after, earlier = {}, key
    for _, other in ipairs(sorted_keys(subject)) do
      if not rawequal(other, key) then
        after[earlier] = other
        earlier = other
      end
    end
    followers[subject] = after
  end
  repeat
    key = followers[subject][key]
  until key == nil or rawget(subject, key) ~= nil
  return key
end

function order.next(subject, key)
  local found
  if key == nil then
    followers[subject] = nil
    found = first_key(subject)
  else
    found = key_after(subject, key)
  end
  if found == nil then
    return nil
  end
  return found, rawget(subject, found)
end

return order
