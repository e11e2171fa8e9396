-- Lua's `string` and `table` libraries, wrapped so that no single call into C can run past a deadline.

---@alias SearchKind "plain"|"first"|"gsub"|"gmatch"
---@type fun(subject: string, pattern: string, start: integer, kind: SearchKind)
local simulate_search = ...

local MAX_ITEMS = 2 ^ 26

local bounded_string = {}
local bounded_table = {}
for name, member in next, string do
  if name ~= "dump" then
    bounded_string[name] = member
  end
end
for name, member in next, table do
  bounded_table[name] = member
end

---Raises if the search would run past the deadline. Invalid arguments are left for Lua's own function to reject.
---@param subject any
---@param pattern any
---@param start any
---@param kind SearchKind
local function check_search(subject, pattern, start, kind)
  if (type(subject) == "string" or type(subject) == "number") and type(pattern) == "string" then
    local from = math.tointeger(start) or 1
    subject = tostring(subject)
    -- Lua counts from 1, or from the end if negative. The simulation counts from 0.
    local offset = from < 0 and #subject + from or from - 1
    simulate_search(subject, pattern, math.max(offset, 0), kind)
  end
end

function bounded_string.find(subject, pattern, start, plain)
  local is_plain = plain or (type(pattern) == "string" and not string.find(pattern, "[%^%$%*%+%?%.%(%[%%%-]"))
  check_search(subject, pattern, start, is_plain and "plain" or "first")
  return string.find(subject, pattern, start, plain)
end

function bounded_string.match(subject, pattern, start)
  check_search(subject, pattern, start, "first")
  return string.match(subject, pattern, start)
end

function bounded_string.gmatch(subject, pattern, start)
  check_search(subject, pattern, start, "gmatch")
  return string.gmatch(subject, pattern, start)
end

function bounded_string.gsub(subject, pattern, replacement, max_count)
  check_search(subject, pattern, 1, max_count == 1 and "first" or "gsub")
  return string.gsub(subject, pattern, replacement, max_count)
end

-- Repeating an empty string allocates nothing. The memory limit stops any other repetition.
function bounded_string.rep(piece, count, separator)
  if piece == "" and (separator or "") == "" then
    return ""
  end
  return string.rep(piece, count, separator)
end

function bounded_table.move(from, first, last, ...)
  -- Adding 0.0 converts to a float, so that the difference cannot overflow.
  if tonumber(first) and tonumber(last) and last + 0.0 - first > MAX_ITEMS then
    error("too many items to move", 2)
  end
  return table.move(from, first, last, ...)
end

-- These loop up to the length of the list, which a `__len` could make arbitrarily large.
for _, name in ipairs { "insert", "remove", "sort", "concat" } do
  local unbounded = table[name]
  bounded_table[name] = function(list, ...)
    local meta = getmetatable(list)
    if
      (type(meta) == "table" and rawget(meta, "__len") ~= nil) or (type(list) == "table" and rawlen(list) > MAX_ITEMS)
    then
      error("table." .. name .. " takes a plain list, with no `__len`", 2)
    end
    return unbounded(list, ...)
  end
end

return { string = bounded_string, table = bounded_table }
