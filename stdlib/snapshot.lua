-- Detects whether a call has changed anything that its file's top level created.
-- Until one does, the top level need not run again, because it would create the same state.
local snapshot = {}

local getupvalue = debug.getupvalue
local raw_metatable = debug.getmetatable
local number_type = math.type

-- Past this many values, a copy would take too much of the script's memory.
local MAX_VALUES = 20000

---@class Snapshot
---@field tables { object: table, copy: table, count: integer, meta: table? }[]
---@field upvalues { owner: function, index: integer, value: any }[]

---Copies everything that is reachable from `roots`.
---@param roots any[]
---@param is_constant table<any, any> The values that no script can change.
---@return Snapshot? # It is nil if the state is too large, or if part of it cannot be inspected.
function snapshot.take(roots, is_constant)
  local saved = { tables = {}, upvalues = {} }
  local seen = {}
  local queue = {}
  local value_count = 0
  local function visit(value)
    value_count = value_count + 1
    if (type(value) == "table" or type(value) == "function") and not seen[value] and not is_constant[value] then
      seen[value] = true
      queue[#queue + 1] = value
    end
  end
  for _, root in ipairs(roots) do
    visit(root)
  end

  for _, object in ipairs(queue) do
    if type(object) == "table" then
      local entry = { object = object, copy = {}, count = 0, meta = raw_metatable(object) }
      for key, value in next, object do
        if value_count > MAX_VALUES then
          return nil
        end
        entry.copy[key] = value
        entry.count = entry.count + 1
        visit(key)
        visit(value)
      end
      visit(entry.meta)
      saved.tables[#saved.tables + 1] = entry
    else
      for index = 1, math.maxinteger do
        local name, value = getupvalue(object, index)
        -- Only a C function has unnamed upvalues. The iterator from `gmatch` has a string and a hidden position in it.
        if name == "" and type(value) == "string" then
          return nil
        elseif name == nil or name == "" then
          break
        elseif not seen[debug.upvalueid(object, index)] then
          seen[debug.upvalueid(object, index)] = true
          saved.upvalues[#saved.upvalues + 1] = { owner = object, index = index, value = value }
          visit(value)
        end
      end
    end
  end
  return saved
end

---Unlike `==`, this distinguishes 1 from 1.0.
---@param a any
---@param b any
---@return boolean
local function is_identical(a, b)
  return rawequal(a, b) and (type(a) ~= "number" or number_type(a) == number_type(b))
end

---@param saved Snapshot
---@return boolean
function snapshot.is_unchanged(saved)
  for _, entry in ipairs(saved.tables) do
    local copy = entry.copy
    local count = 0
    for key, value in next, entry.object do
      if not is_identical(copy[key], value) then
        return false
      end
      count = count + 1
    end
    if count ~= entry.count or not rawequal(raw_metatable(entry.object), entry.meta) then
      return false
    end
  end
  for _, upvalue in ipairs(saved.upvalues) do
    local _, value = getupvalue(upvalue.owner, upvalue.index)
    if not is_identical(upvalue.value, value) then
      return false
    end
  end
  return true
end

return snapshot
