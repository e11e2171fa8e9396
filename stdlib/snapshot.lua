-- Tells whether a call has changed anything that its file's top level made.
-- While none has, the top level need not run again: it would make just the same.
local snapshot = {}

local getupvalue, raw_metatable, number_kind = debug.getupvalue, debug.getmetatable, math.type

-- Past this many values, a copy would take too much of the script's memory.
local MAX_VALUES = 20000

---@class Snapshot
---@field tables { subject: table, copy: table, count: integer, meta: table? }[]
---@field upvalues { owner: function, index: integer, value: any }[]

---Copies all that can be reached from `roots`.
---@param roots any[]
---@param is_constant table<any, any> What no script can change.
---@return Snapshot? taken There is none if something has a state that cannot be seen.
function snapshot.take(roots, is_constant)
  local taken, seen, queue, size = { tables = {}, upvalues = {} }, {}, {}, 0
  local function visit(value)
    size = size + 1
    if (type(value) == "table" or type(value) == "function") and not seen[value] and not is_constant[value] then
      seen[value] = true
      queue[#queue + 1] = value
    end
  end
  for _, root in ipairs(roots) do
    visit(root)
  end

  for _, subject in ipairs(queue) do
    if type(subject) == "table" then
      local entry = { subject = subject, copy = {}, count = 0, meta = raw_metatable(subject) }
      for key, value in next, subject do
        if size > MAX_VALUES then
          return nil
        end
        entry.copy[key] = value
        entry.count = entry.count + 1
        visit(key)
        visit(value)
      end
      visit(entry.meta)
      taken.tables[#taken.tables + 1] = entry
    else
      for index = 1, math.maxinteger do
        local name, value = getupvalue(subject, index)
        -- Only a function in C has upvalues with no name. `gmatch` gives one that keeps a string and its place in it.
        if name == "" and type(value) == "string" then
          return nil
        elseif name == nil or name == "" then
          break
        elseif not seen[debug.upvalueid(subject, index)] then
          seen[debug.upvalueid(subject, index)] = true
          taken.upvalues[#taken.upvalues + 1] = { owner = subject, index = index, value = value }
          visit(value)
        end
      end
    end
  end
  return taken
end

---@param a any
---@param b any
---@return boolean
local function is_same(a, b)
  return rawequal(a, b) and (type(a) ~= "number" or number_kind(a) == number_kind(b))
end

---@param taken Snapshot
---@return boolean
function snapshot.is_unchanged(taken)
  for _, entry in ipairs(taken.tables) do
    local copy, count = entry.copy, 0
    for key, value in next, entry.subject do
      if not is_same(copy[key], value) then
        return false
      end
      count = count + 1
    end
    if count ~= entry.count or not rawequal(raw_metatable(entry.subject), entry.meta) then
      return false
    end
  end
  for _, upvalue in ipairs(taken.upvalues) do
    local _, value = getupvalue(upvalue.owner, upvalue.index)
    if not is_same(upvalue.value, value) then
      return false
    end
  end
  return true
end

return snapshot
