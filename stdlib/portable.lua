-- Stand-ins for the parts of Lua's standard library that scripts lack. Only a module in lib/ sees them.
-- Portable libraries look at these as they load. Whatever would reach outside the sandbox raises when it is called.

---@type fun(name: string)
local refuse = ...

local portable = {}

---@param name string
---@param members string
---@param into table
---@return table
local function refusing(name, members, into)
  for member in members:gmatch "%S+" do
    into[member] = function()
      refuse(name)
    end
  end
  return into
end

function portable.io()
  local function stream()
    return refusing("io", "close flush lines read seek setvbuf write", {})
  end
  local io = { stdin = stream(), stdout = stream(), stderr = stream(), type = function() end }
  return refusing("io", "close flush input lines open output popen read tmpfile write", io)
end

---@param world PortableWorld
function portable.os(world)
  local own = { difftime = os.difftime, clock = world.now, getenv = function() end }
  function own.time(date)
    return date and os.time(date) or math.floor(world.now())
  end
  function own.date(format, time)
    return os.date(format, time or own.time())
  end
  return refusing("os", "execute exit remove rename setlocale tmpname", own)
end

function portable.debug()
  local own = { getinfo = function() end, getmetatable = function() end }
  function own.traceback(message)
    return message or ""
  end
  return refusing("debug", "getlocal getupvalue sethook setlocal setmetatable setupvalue upvalueid upvaluejoin", own)
end

function portable.coroutine()
  return refusing("coroutine", "close create resume status wrap yield", { running = function() end })
end

---@param world PortableWorld
function portable.package(world)
  local own =
    { config = "/\n;\n?\n!\n-\n", path = "", cpath = "", loaded = world.modules, preload = {}, searchers = {} }
  return refusing("package", "loadlib searchpath", own)
end

---Text only, since bytecode could do anything. The code runs in the sandbox, under the same limits.
---@param world PortableWorld
function portable.load(world)
  local globals = world.globals
  return function(chunk, _, _, env)
    return load(chunk, "=(load)", "t", env or globals)
  end
end

for _, name in ipairs { "dofile", "loadfile" } do
  portable[name] = function()
    return refusing(name, name, {})[name]
  end
end

---@class PortableWorld
---@field globals table
---@field modules table
---@field now fun(): number

return portable
