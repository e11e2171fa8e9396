-- The world that a Lua script sees. It is built once for each VM and shared by the calls that the VM runs,
-- so nothing in it can be changed from a script: each call gets fresh globals of its own on top.

---@class Host
---@field members table<string, table> The functions of each module, of `ctx` and of `job`.
---@field declarations string[]
---@field constructors string[]
---@field refinements string[]
---@field type_marker string
---@field list_meta table
---@field bounded { string: table, table: table } From bounded.lua.
---@field null lightuserdata
---@field check fun() Raises if the call must end.
---@field caught fun(problem: any): any
---@field locate fun(problem: any): any
---@field declared fun(keyword: string, name: any): fun(fields: any)
---@field module fun(name: string): function
---@field file fun(name: string): string
---@field print fun(text: string, at_top_level: boolean)
---@field needs_ctx fun()
---@field no_member fun(owner: string, name: any, known: table)
---@field no_global fun(name: any)
---@field is_assigned fun(name: string): boolean Whether the running script sets this global anywhere.
---@field ctx_field fun(name: any): any
---@field lookup fun(path: string, name: any): any
---@field lookups string[]
---@field tool fun(name: any): function

---@type Host
local host = ...

---@class Session What one run of a script's file has done so far.
---@field globals table
---@field modules table<string, any>
---@field count integer How many declarations it has made.
---@field wanted integer? The declaration that is being called. There is none while the file loads.
---@field found table?
---@field at_top_level boolean

---@type Session
local session
local seeded = false
local frozen = {}

local KEY_RANK = { number = 1, string = 2, boolean = 3 }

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

-- Lua's own order differs between processes, which would break a flow's replay.
---@param subject table
---@return function
local function in_key_order(subject)
  local keys, count, all_strings = {}, 0, true
  for key in next, subject do
    count = count + 1
    keys[count] = key
    all_strings = all_strings and type(key) == "string"
  end
  table.sort(keys, not all_strings and key_order or nil)
  local position = 0
  return function()
    while position < count do
      position = position + 1
      local key = keys[position]
      local value = rawget(subject, key)
      if value ~= nil then
        return key, value
      end
    end
  end
end

---@param name string
---@param members table
---@param missing? fun(members: table, key: any): any What a member that is not there reads as.
---@return table
local function freeze(name, members, missing)
  local proxy = setmetatable({}, {
    __index = setmetatable(members, { __index = missing }),
    __newindex = function()
      error("`" .. name .. "` is read-only", 2)
    end,
    __pairs = function()
      return in_key_order(members)
    end,
    __metatable = false,
  })
  frozen[proxy] = name
  return proxy
end

---@param name string
---@return fun(members: table, key: any)
local function strict(name)
  return function(members, key)
    host.no_member(name, key, members)
  end
end

---@param members table<string, table> The functions under each path that begins with `ctx`.
---@param tool fun(name: any): function
---@return table
local function make_ctx(members, tool)
  local ctx = members.ctx
  for path, functions in next, members do
    if path:sub(1, 4) == "ctx." then
      ctx[path:sub(5)] = freeze(path, functions, strict(path))
    end
  end
  for _, path in ipairs(host.lookups) do
    ctx[path:sub(5)] = freeze(path, {}, function(_, name)
      return host.lookup(path, name)
    end)
  end
  ctx.tools = freeze("ctx.tools", {}, function(_, name)
    return tool(name)
  end)
  return freeze("ctx", ctx, function(_, name)
    return host.ctx_field(name)
  end)
end

---@type table<string, any>
local shared = {
  _VERSION = _VERSION,
  assert = assert,
  error = error,
  file = host.file,
  ipairs = ipairs,
  rawequal = rawequal,
  rawget = rawget,
  rawlen = rawlen,
  select = select,
  tonumber = tonumber,
  tostring = tostring,
  type = type,
}

-- For each table that `next` is going through: which key follows which.
local followers = setmetatable({}, { __mode = "k" })

function shared.next(subject, key)
  local found = nil
  if key == nil then
    followers[subject] = nil
    for candidate in next, subject do
      if found == nil or key_order(candidate, found) then
        found = candidate
      end
    end
  else
    if not followers[subject] then
      local keys, after = { key }, {}
      for other in next, subject do
        if other ~= key then
          keys[#keys + 1] = other
        end
      end
      table.sort(keys, key_order)
      for position, earlier in ipairs(keys) do
        after[earlier] = keys[position + 1]
      end
      followers[subject] = after
    end
    repeat
      key = followers[subject][key]
    until key == nil or rawget(subject, key) ~= nil
    found = key
  end
  if found == nil then
    return nil
  end
  return found, rawget(subject, found)
end

function shared.pairs(subject)
  if type(subject) ~= "table" then
    error("bad argument #1 to 'pairs' (table expected, got " .. type(subject) .. ")", 2)
  end
  local iterate, state, first = pairs(subject)
  if iterate == next and state == subject then
    return in_key_order(subject), subject, nil
  end
  return iterate, state, first
end

local function after_catching(ok, ...)
  if ok then
    return true, ...
  end
  host.check()
  return false, host.caught((...))
end

function shared.pcall(work, ...)
  return after_catching(pcall(work, ...))
end

-- The handler runs after the stack has unwound: Lua's own would run it where no deadline can reach.
function shared.xpcall(work, handler, ...)
  local function handle(ok, ...)
    if ok then
      return true, ...
    end
    return false, (select(2, shared.pcall(handler, ...)))
  end
  return handle(shared.pcall(work, ...))
end

function shared.getmetatable(subject)
  local meta = getmetatable(subject)
  if meta ~= host.list_meta then
    return meta
  end
  return nil
end

function shared.setmetatable(subject, meta)
  if type(meta) == "table" and rawget(meta, "__gc") ~= nil then
    error("`__gc` is not available: it would run after the call, and past its deadline", 2)
  end
  if type(meta) == "table" and rawget(meta, "__len") ~= nil and rawget(meta, "__metatable") ~= nil then
    error("a metatable with `__len` cannot be hidden with `__metatable`", 2)
  end
  return setmetatable(subject, meta)
end

function shared.rawset(subject, key, value)
  if frozen[subject] then
    error("`" .. frozen[subject] .. "` is read-only", 2)
  end
  return rawset(subject, key, value)
end

function shared.collectgarbage(option)
  if option ~= nil and option ~= "collect" and option ~= "count" then
    error('collectgarbage takes only "collect" or "count"', 2)
  end
  return collectgarbage(option or "collect")
end

function shared.print(...)
  local parts = table.pack(...)
  for index = 1, parts.n do
    parts[index] = tostring(parts[index])
  end
  host.print(table.concat(parts, "\t"), session.at_top_level)
end

local LOADING = {}

function shared.require(name)
  local modules = session.modules
  if modules[name] == LOADING then
    error('the module "' .. name .. '" requires itself, or failed to load', 2)
  elseif modules[name] == nil then
    local chunk = host.module(name)
    modules[name] = LOADING
    local value = chunk(session.globals)
    modules[name] = value == nil or value
  end
  return modules[name]
end

local function ignore() end

local function capture(fields)
  session.found = fields
end

for _, keyword in ipairs(host.declarations) do
  ---@return any
  local function declare(name, fields)
    if not session.at_top_level then
      error("`" .. keyword .. "` declares, so it belongs at the top of a file and not in `run`", 2)
    end
    session.count = session.count + 1
    local take = ignore
    if not session.wanted then
      take = host.declared(keyword, name)
    elseif session.count == session.wanted then
      take = capture
    end
    if fields ~= nil then
      return take(fields)
    end
    return take
  end
  shared[keyword] = declare
end

local types, refinements, marker = {}, {}, host.type_marker
local type_meta = { __index = setmetatable(refinements, { __index = strict("a type") }), __metatable = false }
for names, functions in next, { [host.constructors] = types, [host.refinements] = refinements } do
  for _, name in ipairs(names) do
    functions[name] = function(a, b)
      return setmetatable({ [marker] = name, a = a, b = b }, type_meta)
    end
  end
end
shared.t = freeze("t", types, strict("t"))

-- A script may be older than any other module, and have a global of that name, as in `toml = toml or {}`.
local ALWAYS_DEFINED = " base64 content csv hash html json markdown regex template text time url "
local unless_assigned = {}

host.members.json.null = host.null
for name, functions in next, host.members do
  if name ~= "job" and name:sub(1, 3) ~= "ctx" then
    local globals = ALWAYS_DEFINED:find(" " .. name .. " ") and shared or unless_assigned
    globals[name] = freeze(name, functions, strict(name))
  end
end

local math_members = {}
for name, member in next, math do
  math_members[name] = member
end

function math_members.random(...)
  host.needs_ctx()
  return math.random(...)
end

function math_members.randomseed(...)
  host.needs_ctx()
  seeded = true
  math.randomseed(...)
end

shared.math = freeze("math", math_members)
shared.utf8 = freeze("utf8", utf8)
shared.table = freeze("table", host.bounded.table)
shared.string = freeze("string", host.bounded.string)
local any_string = ""
local string_meta = getmetatable(any_string)
string_meta.__index = host.bounded.string
string_meta.__metatable = false

local globals_meta = {
  __index = setmetatable(shared, {
    __index = function(_, name)
      if name == "_G" then
        return session.globals
      elseif unless_assigned[name] and not host.is_assigned(name) then
        return unless_assigned[name]
      end
      host.no_global(name)
    end,
  }),
  __metatable = false,
}

---@param chunk function
---@param wanted integer?
---@return table?
local function declare(chunk, wanted)
  session = { globals = setmetatable({}, globals_meta), modules = {}, count = 0, wanted = wanted, at_top_level = true }
  chunk(session.globals)
  session.at_top_level = false
  return session.found
end

return {
  shared = shared,
  ctx = make_ctx(host.members, host.tool),
  job = freeze("job", host.members.job, strict("job")),
  declare = declare,
  freeze = freeze,
  strict = strict,

  -- The `ctx` of a step that runs among others: it yields where it can, so that they go on while it waits.
  yielding_ctx = function(blocking, yielding)
    local function either(block, yield)
      return function(...)
        return (coroutine.isyieldable() and yield or block)(...)
      end
    end
    for path, functions in next, yielding do
      for name, yield in next, functions do
        functions[name] = either(blocking[path][name], yield)
      end
    end
    local invoke = yielding.ctx.invoke
    return make_ctx(yielding, function(name)
      return function(args)
        return invoke(name, args)
      end
    end)
  end,

  call = function(chunk, wanted, field, inner_field, ...)
    local fields = declare(chunk, wanted) or error("the file declared something else when it ran again", 0)
    local work = fields[field]
    return (inner_field and work[inner_field] or work)(...)
  end,

  protected = function(work, ...)
    return xpcall(work, host.locate, ...)
  end,

  -- Whether the VM is as it was, and can take another call.
  is_clean = function()
    return not seeded
  end,
}
