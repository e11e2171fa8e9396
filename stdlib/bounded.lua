-- Lua's `string` and `table`, less the ways in which one call into C can run past a deadline.

---@alias Search "plain"|"first"|"every"|"each"
---@type fun(subject: string, pattern: string, start: integer, search: Search)
local rehearse = ...

local MOST_ITEMS = 2 ^ 26

local bounded_string, bounded_table = {}, {}
for name, member in next, string do
  bounded_string[name] = name ~= "dump" and member or nil
end
for name, member in next, table do
  bounded_table[name] = member
end

---@param subject any
---@param pattern any
---@param start any
---@param search Search
local function guard(subject, pattern, start, search)
  if (type(subject) == "string" or type(subject) == "number") and type(pattern) == "string" then
    local from = math.tointeger(start) or 1
    subject = tostring(subject)
    rehearse(subject, pattern, math.max(from < 0 and #subject + from or from - 1, 0), search)
  end
end

function bounded_string.find(subject, pattern, start, plain)
  local is_plain = plain or (type(pattern) == "string" and not string.find(pattern, "[%^%$%*%+%?%.%(%[%%%-]"))
  guard(subject, pattern, start, is_plain and "plain" or "first")
  return string.find(subject, pattern, start, plain)
end

function bounded_string.match(subject, pattern, start)
  guard(subject, pattern, start, "first")
  return string.match(subject, pattern, start)
end

function bounded_string.gmatch(subject, pattern, start)
  guard(subject, pattern, start, "each")
  return string.gmatch(subject, pattern, start)
end

function bounded_string.gsub(subject, pattern, replacement, most)
  guard(subject, pattern, 1, most == 1 and "first" or "every")
  return string.gsub(subject, pattern, replacement, most)
end

-- Any other repetition is ended by the memory limit.
function bounded_string.rep(piece, count, separator)
  if piece == "" and (separator or "") == "" then
    return ""
  end
  return string.rep(piece, count, separator)
end

function bounded_table.move(from, first, last, ...)
  if tonumber(first) and tonumber(last) and last + 0.0 - first > MOST_ITEMS then
    error("too many items to move", 2)
  end
  return table.move(from, first, last, ...)
end

-- These would loop for as long as a `__len` says.
for _, name in ipairs { "insert", "remove", "sort", "concat" } do
  local unbounded = table[name]
  bounded_table[name] = function(list, ...)
    local meta = getmetatable(list)
    if
      (type(meta) == "table" and rawget(meta, "__len") ~= nil) or (type(list) == "table" and rawlen(list) > MOST_ITEMS)
    then
      error("table." .. name .. " takes a plain list, with no `__len`", 2)
    end
    return unbounded(list, ...)
  end
end

return { string = bounded_string, table = bounded_table }
