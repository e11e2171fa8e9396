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
---@field load_freeze fun(host: Host): Frozen Loads freeze.lua.
---@field load_schema fun(host: Host, frozen: Frozen): table Loads schema.lua.
---@field load_ctx fun(host: Host, frozen: Frozen): table Loads ctx.lua.
---@field load_calls fun(host: Host, frozen: Frozen, environment: Environment): table Loads calls.lua.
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
---@field trigger fun(): table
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
local order = host.order
local frozen = host.load_freeze(host)
local freeze = frozen.freeze
local strict_index = frozen.strict_index
local is_constant = frozen.is_constant

---Returns whether the function at a level of the stack is in a module. Level 1 is the caller of this function.
---@param level integer
---@return boolean
local function is_module_at(level)
  return debug.getinfo(level + 1, "S").source:sub(1, 5) == "@lib/"
end

---Freezes a standard table that a module in lib/ may add to, as in `function string.split`. Only the module's own
---script sees the addition.
---@param name string
---@param members table
---@return table
local function freeze_extensible(name, members)
  local function find_addition(_, key)
    if type(key) == "string" and state then
      return state.shims[name .. "." .. key] or nil
    end
    return nil
  end
  local function add(key, value)
    -- Level 2 is the `__newindex` metamethod.
    local is_allowed = rawget(members, key) == nil and type(key) == "string" and is_module_at(3)
    if is_allowed then
      state.shims[name .. "." .. key] = value
    end
    return is_allowed
  end
  return freeze(name, members, find_addition, add)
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

for name, replacement in next, host.load_basic(host, frozen.names) do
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

-- A script may be older than a module or a declaration that is not in this list, and use its name for a global, as in
-- `toml = toml or {}`. Such a global is visible only to scripts that never assign its name.
local ALWAYS_DEFINED = " base64 content csv hash html json markdown regex template text time url "
  .. " agent flow hub mcp override prompt resource team tool "
local overridable_globals = {}

---@param name string
---@param value any
local function define_global(name, value)
  local globals = ALWAYS_DEFINED:find(" " .. name .. " ") and shared or overridable_globals
  globals[name] = value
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
  define_global(keyword, declare)
end

shared.t = host.load_schema(host, frozen)

host.members.json.null = host.null
for name, functions in next, host.members do
  if name ~= "job" and name:sub(1, 3) ~= "ctx" then
    define_global(name, freeze(name, functions, strict_index(name)))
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

shared.math = freeze_extensible("math", math_members)
shared.utf8 = freeze("utf8", utf8)
shared.table = freeze_extensible("table", host.bounded.table)
shared.string = freeze_extensible("string", host.bounded.string)
local any_string = ""
local string_meta = getmetatable(any_string)
string_meta.__index = host.bounded.string
string_meta.__metatable = false

local globals_meta = {
  __index = setmetatable(shared, {
    __index = function(_, name)
      if name == "_G" then
        return state.globals
      elseif overridable_globals[name] and not host.is_assigned(name) then
        return overridable_globals[name]
      end
      local is_in_module = is_module_at(2)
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
for _, value in next, shared do
  is_constant[value] = true
end

---Runs a file's top level in fresh globals.
---@param chunk function
---@param fields table? Collects each declaration's fields. Without it, the declarations are reported to the host.
---@return ScriptState
local function run_top_level(chunk, fields)
  local globals = setmetatable({}, globals_meta)
  state = { globals = globals, modules = {}, shims = {}, declaration_count = 0, fields = fields, at_top_level = true }
  run_file(chunk)
  state.at_top_level = false
  return state
end

---@class Environment What calls.lua needs of this file.
local environment = { run_top_level = run_top_level }

---Makes an earlier run of a top level the current one.
---@param earlier ScriptState
function environment.resume(earlier)
  state = earlier
end

---@return boolean
function environment.is_reusable()
  return not was_seeded
end

local context = host.load_ctx(host, frozen)
local calls = host.load_calls(host, frozen, environment)

return {
  shared = shared,
  run_top_level = run_top_level,
  freeze = freeze,
  strict_index = strict_index,
  ctx = context.ctx,
  job = context.job,
  make_yielding_ctx = context.make_yielding_ctx,
  call = calls.call,
  protected_call = calls.protected_call,
  finish = calls.finish,
}
