-- The world that a Lua script sees. It is built once for each VM and shared by the calls that the VM runs,
-- so nothing in it can be changed from a script: each file gets globals of its own on top.

---@class Host
---@field members table<string, table> The functions of each module, of `ctx` and of `job`.
---@field declarations string[]
---@field constructors string[]
---@field refinements string[]
---@field type_marker string
---@field list_meta table
---@field basic fun(host: Host, frozen: table): table<string, function> Loads basic.lua.
---@field bounded { string: table, table: table } From bounded.lua.
---@field order table From order.lua.
---@field snapshot table From snapshot.lua.
---@field portable fun(): table<string, function> Loads portable.lua.
---@field null lightuserdata
---@field check fun() Raises if the call must end.
---@field caught fun(problem: any): any
---@field locate fun(problem: any): any
---@field declared fun(keyword: string, name: any): fun(fields: any)
---@field module fun(name: string): function?
---@field file fun(name: string): string
---@field print fun(text: string, at_top_level: boolean)
---@field needs_ctx fun()
---@field no_member fun(owner: string, name: any, known: table)
---@field no_global fun(name: any, is_in_module: boolean)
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
---@field fields table<integer, any>? Each declaration's, in a run for a call. There are none while the file loads.
---@field stand_ins table<string, any> From portable.lua, and what modules have added to standard tables.
---@field at_top_level boolean

---@type Session
local session
local seeded = false
local frozen = {}
-- What no script can change, and so what no snapshot needs to copy.
local is_constant = { [host.list_meta] = true }
local order = host.order

-- A module in lib/ may add to these, as in `function string.split`. Only its own script sees that.
local EXTENSIBLE = { math = true, string = true, table = true }

---@return boolean # Whether a module made the access that the calling metamethod handles.
local function is_used_by_module()
  return debug.getinfo(3, "S").source:sub(1, 5) == "@lib/"
end

---@param name string
---@return fun(members: table, key: any): any
local function added_to(name)
  return function(_, key)
    return type(key) == "string" and session and session.stand_ins[name .. "." .. key] or nil
  end
end

---@param name string
---@param members table
---@param missing? fun(members: table, key: any): any What a member that is not there reads as.
---@return table
local function freeze(name, members, missing)
  local proxy = setmetatable({}, {
    __index = setmetatable(members, { __index = missing }),
    __newindex = function(_, key, value)
      local is_new = rawget(members, key) == nil
      if not (EXTENSIBLE[name] and is_new and type(key) == "string" and is_used_by_module()) then
        error("`" .. name .. "` is read-only", 2)
      end
      session.stand_ins[name .. "." .. key] = value
    end,
    __pairs = function()
      return order.iterator(members)
    end,
    __metatable = false,
  })
  frozen[proxy] = name
  is_constant[proxy] = true
  for _, member in next, members do
    is_constant[member] = true
  end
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
  next = order.next,
  pairs = order.pairs,
  rawequal = rawequal,
  rawget = rawget,
  rawlen = rawlen,
  select = select,
  tonumber = tonumber,
  tostring = tostring,
  type = type,
}

for name, replacement in next, host.basic(host, frozen) do
  shared[name] = replacement
end

function shared.print(...)
  local parts = table.pack(...)
  for index = 1, parts.n do
    parts[index] = tostring(parts[index])
  end
  host.print(table.concat(parts, "\t"), session.at_top_level)
end

---Runs a compiled file in the session's globals. Functions from its earlier runs keep their own.
---@param chunk function
---@param ... any
---@return any
local function run_file(chunk, ...)
  local globals = session.globals
  debug.upvaluejoin(chunk, 1, function()
    return globals
  end, 1)
  return chunk(...)
end

---@return number
local function now()
  return host.members.ctx.now()
end
is_constant[now] = true

local portable

---@param name any
---@return any
local function stand_in(name)
  portable = portable or host.portable()
  if portable[name] and not session.stand_ins[name] then
    session.stand_ins[name] = portable[name] { globals = session.globals, modules = session.modules, now = now }
  end
  return session.stand_ins[name]
end

local LOADING = {}

function shared.require(name)
  local modules = session.modules
  if modules[name] == LOADING then
    error('the module "' .. name .. '" requires itself, or failed to load', 2)
  elseif modules[name] == nil then
    local chunk = host.module(name)
    if not chunk then
      return rawget(shared, name) or stand_in(name)
    end
    modules[name] = LOADING
    local value = run_file(chunk, name)
    -- A module may also put itself in `package.loaded`.
    if value ~= nil or modules[name] == LOADING then
      modules[name] = value == nil or value
    end
  end
  return modules[name]
end

for _, keyword in ipairs(host.declarations) do
  ---@return any
  local function declare(name, fields)
    if not session.at_top_level then
      error("`" .. keyword .. "` declares, so it belongs at the top of a file and not in `run`", 2)
    end
    session.count = session.count + 1
    local all, position = session.fields, session.count
    local take = not all and host.declared(keyword, name) or function(given)
      all[position] = given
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

shared.math = freeze("math", math_members, added_to "math")
shared.utf8 = freeze("utf8", utf8)
shared.table = freeze("table", host.bounded.table, added_to "table")
shared.string = freeze("string", host.bounded.string, added_to "string")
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
      local is_in_module = is_used_by_module()
      local found = is_in_module and not host.is_assigned(name) and stand_in(name)
      if found then
        return found
      end
      host.no_global(name, is_in_module)
    end,
  }),
  __metatable = false,
}

is_constant[globals_meta] = true
is_constant[type_meta] = true
for _, value in next, shared do
  is_constant[value] = true
end

---Runs a file's top level in fresh globals.
---@param chunk function
---@param fields table? Gathers each declaration's fields. Without it, the host is told of them.
local function declare(chunk, fields)
  local globals = setmetatable({}, globals_meta)
  session = { globals = globals, modules = {}, stand_ins = {}, count = 0, fields = fields, at_top_level = true }
  run_file(chunk)
  session.at_top_level = false
end

---@class Evaluated A file whose top level has run, and in which no call has changed anything since.
---@field session Session
---@field functions table<integer, function> The same field of each declaration, such as its `run`.
---@field snapshots table<integer, Snapshot|false>

---@param chunk function
---@param field string
---@param inner_field string?
---@return Evaluated
local function evaluate(chunk, field, inner_field)
  local all, functions = {}, {}
  declare(chunk, all)
  for position, fields in next, all do
    local work = type(fields) == "table" and rawget(fields, field) or nil
    if inner_field then
      work = type(work) == "table" and rawget(work, inner_field) or nil
    end
    functions[position] = work
  end
  session.fields = nil
  return { session = session, functions = functions, snapshots = {} }
end

-- The call under way, whose file is kept for the next one if its snapshot still holds.
local last_cache, last_field, last_file, last_snapshot

local job = {}
for name, use in next, host.members.job do
  local function pass(...)
    order.forget()
    return ...
  end
  -- A replay skips steps, so what they did with `next` must not show.
  job[name] = function(...)
    order.forget()
    return pass(use(...))
  end
end

local INSTRUCTIONS_BETWEEN_CHECKS = 500

-- Once a call has ended every instruction fails, so that no `pcall` and no `__close` can keep it going.
-- The hook is a Lua function, since one in Rust would run `__close` handlers from inside the hook, where none fires.
local function watch()
  if not pcall(host.check) then
    debug.sethook(function()
      host.check()
      debug.sethook(watch, "", INSTRUCTIONS_BETWEEN_CHECKS)
    end, "", 1)
    host.check()
  end
end
debug.sethook(watch, "", INSTRUCTIONS_BETWEEN_CHECKS)

return {
  shared = shared,
  ctx = make_ctx(host.members, host.tool),
  job = freeze("job", job, strict("job")),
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

  -- `cache` is this VM's own for the script. Without one, the top level runs for this call alone.
  call = function(chunk, cache, position, field, inner_field, ...)
    local file = cache and cache[field] or evaluate(chunk, field, inner_field)
    session = file.session
    local work = file.functions[position] or error("the file declared something else when it ran again", 0)
    if cache then
      if file.snapshots[position] == nil then
        local roots = { work, session.globals, session.modules, session.stand_ins }
        file.snapshots[position] = host.snapshot.take(roots, is_constant) or false
      end
      cache[field] = nil
      last_cache, last_field, last_file, last_snapshot = cache, field, file, file.snapshots[position]
    end
    order.forget()
    return work(...)
  end,

  protected = function(work, ...)
    -- Each coroutine has a hook of its own.
    if coroutine.isyieldable() then
      debug.sethook(watch, "", INSTRUCTIONS_BETWEEN_CHECKS)
    end
    return xpcall(work, host.locate, ...)
  end,

  -- Follows each use of the VM, and says whether it can take another call.
  finish = function()
    if last_snapshot and host.snapshot.is_unchanged(last_snapshot) then
      last_cache[last_field] = last_file
    end
    last_cache, last_file, last_snapshot = nil, nil, nil
    order.forget()
    return not seeded
  end,
}
