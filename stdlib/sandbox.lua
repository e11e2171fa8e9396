-- The environment of a Lua script. It is built once for each VM and shared by all calls in that VM, so no script can
-- change anything in it. Each file gets its own globals on top of it.

---What src/script/lua/sandbox.rs passes to this file.
---@class Host
---@field members table<string, table> The functions of each module, of `ctx` and of `job`.
---@field declarations string[] The names of the declaring functions, such as `tool`.
---@field constructors string[] The functions of `t`.
---@field refinements string[] The methods of a type, such as `optional`.
---@field type_marker string
---@field list_meta table The metatable of tables that came from a JSON array.
---@field load_basic fun(host: Host, frozen_names: table): table<string, function> Loads basic.lua.
---@field bounded { string: table, table: table } From bounded.lua.
---@field order table From order.lua.
---@field snapshot table From snapshot.lua.
---@field load_portable fun(): table<string, function> Loads portable.lua.
---@field null lightuserdata
---@field check_stop fun() Raises if the script must stop.
---@field wrap_caught_error fun(thrown: any): any
---@field locate_error fun(thrown: any): any Adds the script's line to an error.
---@field record_declaration fun(keyword: string, name: any): fun(fields: any)
---@field load_module fun(name: string): function? Returns nil for a standard module.
---@field file fun(name: string): string
---@field print fun(text: string, at_top_level: boolean)
---@field require_ctx fun() Raises unless a tool or a step is running.
---@field raise_unknown_member fun(owner: string, name: any, known: table)
---@field check_global fun(name: any, is_in_module: boolean) Raises unless the script may read this unset global.
---@field is_assigned fun(name: string): boolean Whether the running script assigns this global anywhere.
---@field ctx_field fun(name: any): any
---@field lookup fun(path: string, name: any): any
---@field lookup_paths string[] The tables that take any key, such as `ctx.env`.
---@field bind_tool fun(name: any): function

---@type Host
local host = ...

---@class ScriptState The state that one run of a file's top level creates.
---@field globals table
---@field modules table<string, any>
---@field declaration_count integer
---@field fields table<integer, any>? The fields of each declaration. It is nil while the file loads.
---@field shims table<string, any> The shims from portable.lua, and what modules added to standard tables.
---@field at_top_level boolean

---@type ScriptState
local state
local was_seeded = false
-- The name of each read-only table.
local frozen_names = {}
-- The values that no script can change, which a snapshot need not copy.
local is_constant = { [host.list_meta] = true }
local order = host.order

-- A module in lib/ may add to these, as in `function string.split`. Only its own script sees the addition.
local EXTENSIBLE = { math = true, string = true, table = true }

---@return boolean # Whether a module made the access that the calling metamethod handles.
local function is_used_by_module()
  return debug.getinfo(3, "S").source:sub(1, 5) == "@lib/"
end

---Returns an `__index` that finds what modules added to the standard table `name`.
---@param name string
---@return fun(members: table, key: any): any
local function extension_index(name)
  return function(_, key)
    if type(key) == "string" and state then
      return state.shims[name .. "." .. key] or nil
    end
    return nil
  end
end

---Returns a read-only view of `members`.
---@param name string
---@param members table
---@param on_missing? fun(members: table, key: any): any Handles a read of a member that does not exist.
---@return table
local function freeze(name, members, on_missing)
  local proxy = setmetatable({}, {
    __index = setmetatable(members, { __index = on_missing }),
    __newindex = function(_, key, value)
      local is_new = rawget(members, key) == nil
      if not (EXTENSIBLE[name] and is_new and type(key) == "string" and is_used_by_module()) then
        error("`" .. name .. "` is read-only", 2)
      end
      state.shims[name .. "." .. key] = value
    end,
    __pairs = function()
      return order.iterator(members)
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

---@param members table<string, table> The functions under each path that begins with `ctx`.
---@param bind_tool fun(name: any): function
---@return table
local function make_ctx(members, bind_tool)
  local ctx = members.ctx
  for path, functions in next, members do
    if path:sub(1, 4) == "ctx." then
      ctx[path:sub(5)] = freeze(path, functions, strict_index(path))
    end
  end
  for _, path in ipairs(host.lookup_paths) do
    ctx[path:sub(5)] = freeze(path, {}, function(_, name)
      return host.lookup(path, name)
    end)
  end
  ctx.tools = freeze("ctx.tools", {}, function(_, name)
    return bind_tool(name)
  end)
  return freeze("ctx", ctx, function(_, name)
    return host.ctx_field(name)
  end)
end

---The globals that every script sees.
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

for name, replacement in next, host.load_basic(host, frozen_names) do
  shared[name] = replacement
end

function shared.print(...)
  local parts = table.pack(...)
  for index = 1, parts.n do
    parts[index] = tostring(parts[index])
  end
  host.print(table.concat(parts, "\t"), state.at_top_level)
end

---Runs a compiled file in the current script's globals. Functions from its earlier runs keep their own globals.
---@param chunk function
---@param ... any
---@return any
local function run_file(chunk, ...)
  local globals = state.globals
  -- The first upvalue of a chunk is `_ENV`. Setting it, rather than replacing it, would affect the earlier runs.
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

---Returns the current script's shim for a standard global such as `os`, or nil if there is none.
---@param name any
---@return any
local function get_shim(name)
  portable = portable or host.load_portable()
  if portable[name] and not state.shims[name] then
    state.shims[name] = portable[name] { globals = state.globals, modules = state.modules, now = now }
  end
  return state.shims[name]
end

-- Marks a module in `state.modules` while its file runs.
local LOADING = {}

function shared.require(name)
  local modules = state.modules
  if modules[name] == LOADING then
    error('the module "' .. name .. '" requires itself, or failed to load', 2)
  elseif modules[name] == nil then
    local chunk = host.load_module(name)
    if not chunk then
      return rawget(shared, name) or get_shim(name)
    end
    modules[name] = LOADING
    local value = run_file(chunk, name)
    if value ~= nil then
      modules[name] = value
    elseif modules[name] == LOADING then
      -- The module returned nothing, and did not put itself in `package.loaded` either.
      modules[name] = true
    end
  end
  return modules[name]
end

for _, keyword in ipairs(host.declarations) do
  ---@return any
  local function declare(name, fields)
    if not state.at_top_level then
      error("`" .. keyword .. "` is a declaration, so it belongs at the top level of a file and not in `run`", 2)
    end
    state.declaration_count = state.declaration_count + 1
    local fields_by_position = state.fields
    local position = state.declaration_count
    local set_fields
    if fields_by_position then
      set_fields = function(given)
        fields_by_position[position] = given
      end
    else
      set_fields = host.record_declaration(keyword, name)
    end
    -- Both `tool("name", { ... })` and `tool "name" { ... }` are valid.
    if fields ~= nil then
      return set_fields(fields)
    end
    return set_fields
  end
  shared[keyword] = declare
end

local types = {}
local refinements = {}
local type_marker = host.type_marker
local type_meta = { __index = setmetatable(refinements, { __index = strict_index("a type") }), __metatable = false }

---Each function only records its name and arguments. The host converts the records to JSON Schema.
---@param functions table
---@param names string[]
local function add_type_functions(functions, names)
  for _, name in ipairs(names) do
    functions[name] = function(a, b)
      return setmetatable({ [type_marker] = name, a = a, b = b }, type_meta)
    end
  end
end

add_type_functions(types, host.constructors)
add_type_functions(refinements, host.refinements)
shared.t = freeze("t", types, strict_index("t"))

-- A script may be older than a host module that is not in this list, and use its name for a global, as in
-- `toml = toml or {}`. Such a module is visible only to scripts that never assign its name.
local ALWAYS_DEFINED = " base64 content csv hash html json markdown regex template text time url "
local overridable_modules = {}

host.members.json.null = host.null
for name, functions in next, host.members do
  if name ~= "job" and name:sub(1, 3) ~= "ctx" then
    local globals = ALWAYS_DEFINED:find(" " .. name .. " ") and shared or overridable_modules
    globals[name] = freeze(name, functions, strict_index(name))
  end
end

local math_members = {}
for name, member in next, math do
  math_members[name] = member
end

function math_members.random(...)
  host.require_ctx()
  return math.random(...)
end

function math_members.randomseed(...)
  host.require_ctx()
  was_seeded = true
  math.randomseed(...)
end

shared.math = freeze("math", math_members, extension_index "math")
shared.utf8 = freeze("utf8", utf8)
shared.table = freeze("table", host.bounded.table, extension_index "table")
shared.string = freeze("string", host.bounded.string, extension_index "string")
local any_string = ""
local string_meta = getmetatable(any_string)
string_meta.__index = host.bounded.string
string_meta.__metatable = false

local globals_meta = {
  __index = setmetatable(shared, {
    __index = function(_, name)
      if name == "_G" then
        return state.globals
      elseif overridable_modules[name] and not host.is_assigned(name) then
        return overridable_modules[name]
      end
      local is_in_module = is_used_by_module()
      if is_in_module and not host.is_assigned(name) then
        local shim = get_shim(name)
        if shim then
          return shim
        end
      end
      host.check_global(name, is_in_module)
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
---@param fields table? Collects each declaration's fields. Without it, the declarations are reported to the host.
local function run_top_level(chunk, fields)
  local globals = setmetatable({}, globals_meta)
  state = { globals = globals, modules = {}, shims = {}, declaration_count = 0, fields = fields, at_top_level = true }
  run_file(chunk)
  state.at_top_level = false
end

---@class EvaluatedFile A file whose top level has run, and in which no call has changed anything since.
---@field state ScriptState
---@field functions table<integer, function> The same field of each declaration, such as its `run`.
---@field snapshots table<integer, Snapshot|false> It is false for a function whose state cannot be copied.

---@param chunk function
---@param field string
---@param inner_field string?
---@return EvaluatedFile
local function evaluate(chunk, field, inner_field)
  local fields_by_position = {}
  local functions = {}
  run_top_level(chunk, fields_by_position)
  for position, fields in next, fields_by_position do
    local fn = type(fields) == "table" and rawget(fields, field) or nil
    if inner_field then
      fn = type(fn) == "table" and rawget(fn, inner_field) or nil
    end
    functions[position] = fn
  end
  state.fields = nil
  return { state = state, functions = functions, snapshots = {} }
end

-- These describe the call in progress. `finish` puts its file back in the cache if the snapshot is unchanged.
local active_cache, active_field, active_file, active_snapshot

local job = {}
for name, job_function in next, host.members.job do
  local function reset_order_and_return(...)
    order.reset()
    return ...
  end
  -- A replay skips steps, so their use of `next` must not affect the flow's body.
  job[name] = function(...)
    order.reset()
    return reset_order_and_return(job_function(...))
  end
end

local INSTRUCTIONS_BETWEEN_CHECKS = 500

-- Once a call has ended every instruction fails, so that no `pcall` and no `__close` can keep it going.
-- The hook is a Lua function, since one in Rust would run `__close` handlers from inside the hook, where none fires.
local function instruction_hook()
  if not pcall(host.check_stop) then
    debug.sethook(function()
      host.check_stop()
      debug.sethook(instruction_hook, "", INSTRUCTIONS_BETWEEN_CHECKS)
    end, "", 1)
    host.check_stop()
  end
end
debug.sethook(instruction_hook, "", INSTRUCTIONS_BETWEEN_CHECKS)

return {
  shared = shared,
  ctx = make_ctx(host.members, host.bind_tool),
  job = freeze("job", job, strict_index("job")),
  run_top_level = run_top_level,
  freeze = freeze,
  strict_index = strict_index,

  -- Returns the `ctx` for parallel steps. Its functions yield where they can, so that other steps run while one waits.
  make_yielding_ctx = function(blocking, yielding)
    local function yield_or_block(blocking_fn, yielding_fn)
      return function(...)
        if coroutine.isyieldable() then
          return yielding_fn(...)
        end
        return blocking_fn(...)
      end
    end
    for path, functions in next, yielding do
      for name, yielding_fn in next, functions do
        functions[name] = yield_or_block(blocking[path][name], yielding_fn)
      end
    end
    local invoke = yielding.ctx.invoke
    return make_ctx(yielding, function(name)
      return function(args)
        return invoke(name, args)
      end
    end)
  end,

  -- Calls a declared function. `cache` has this VM's evaluated files for the script, by field. Without a cache, the
  -- top level runs for this call alone.
  call = function(chunk, cache, position, field, inner_field, ...)
    local file = cache and cache[field] or evaluate(chunk, field, inner_field)
    state = file.state
    local fn = file.functions[position]
    if not fn then
      error("the file declared something else when it ran again", 0)
    end
    if cache then
      if file.snapshots[position] == nil then
        local roots = { fn, state.globals, state.modules, state.shims }
        file.snapshots[position] = host.snapshot.take(roots, is_constant) or false
      end
      cache[field] = nil
      active_cache = cache
      active_field = field
      active_file = file
      active_snapshot = file.snapshots[position]
    end
    order.reset()
    return fn(...)
  end,

  protected_call = function(fn, ...)
    -- Each coroutine has a hook of its own.
    if coroutine.isyieldable() then
      debug.sethook(instruction_hook, "", INSTRUCTIONS_BETWEEN_CHECKS)
    end
    return xpcall(fn, host.locate_error, ...)
  end,

  -- Runs after each use of the VM, and returns whether the VM can take another call.
  finish = function()
    if active_snapshot and host.snapshot.is_unchanged(active_snapshot) then
      active_cache[active_field] = active_file
    end
    active_cache, active_file, active_snapshot = nil, nil, nil
    order.reset()
    return not was_seeded
  end,
}
