-- Shims for the parts of Lua's standard library that scripts lack. Only a module in lib/ sees them.
-- Portable libraries inspect these as they load. A function that would reach outside the sandbox raises when called.

---@type fun(name: string)
local raise_unavailable = ...

local portable = {}

---Adds a function that raises for each of `members`, and returns `shim`.
---@param name string
---@param members string The names, separated by spaces.
---@param shim table
---@return table
local function add_unavailable(name, members, shim)
  for member in members:gmatch "%S+" do
    shim[member] = function()
      raise_unavailable(name)
    end
  end
  return shim
end

function portable.io()
  local function stream()
    return add_unavailable("io", "close flush lines read seek setvbuf write", {})
  end
  local io = { stdin = stream(), stdout = stream(), stderr = stream(), type = function() end }
  return add_unavailable("io", "close flush input lines open output popen read tmpfile write", io)
end

---@param context ShimContext
function portable.os(context)
  local shim = { difftime = os.difftime, clock = context.now, getenv = function() end }
  function shim.time(date)
    return date and os.time(date) or math.floor(context.now())
  end
  function shim.date(format, time)
    return os.date(format, time or shim.time())
  end
  return add_unavailable("os", "execute exit remove rename setlocale tmpname", shim)
end

function portable.debug()
  local shim = { getinfo = function() end, getmetatable = function() end }
  function shim.traceback(message)
    return message or ""
  end
  return add_unavailable(
    "debug",
    "getlocal getupvalue sethook setlocal setmetatable setupvalue upvalueid upvaluejoin",
    shim
  )
end

function portable.coroutine()
  return add_unavailable("coroutine", "close create resume status wrap yield", { running = function() end })
end

---@param context ShimContext
function portable.package(context)
  local shim =
    { config = "/\n;\n?\n!\n-\n", path = "", cpath = "", loaded = context.modules, preload = {}, searchers = {} }
  return add_unavailable("package", "loadlib searchpath", shim)
end

---It loads only text, since bytecode could do anything. The code runs in the sandbox, under the same limits.
---@param context ShimContext
function portable.load(context)
  local globals = context.globals
  return function(chunk, _, _, env)
    return load(chunk, "=(load)", "t", env or globals)
  end
end

for _, name in ipairs { "dofile", "loadfile" } do
  portable[name] = function()
    return add_unavailable(name, name, {})[name]
  end
end

---@class ShimContext What a shim needs from the script that uses it.
---@field globals table
---@field modules table
---@field now fun(): number

return portable
