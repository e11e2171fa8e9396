-- Replacements for the functions of Lua's basic library that could let a script outlive its deadline, or change what
-- scripts share.

---@type Host, table<table, string>
local host, frozen_names = ...

local basic = {}

-- A script that must stop cannot catch the error that stops it.
local function finish_pcall(ok, ...)
  if ok then
    return true, ...
  end
  host.check_stop()
  return false, host.wrap_caught_error((...))
end

function basic.pcall(fn, ...)
  return finish_pcall(pcall(fn, ...))
end

-- The handler runs after the stack has unwound. Lua's own `xpcall` would run it where no deadline applies.
function basic.xpcall(fn, handler, ...)
  local function finish_xpcall(ok, ...)
    if ok then
      return true, ...
    end
    return false, (select(2, basic.pcall(handler, ...)))
  end
  return finish_xpcall(basic.pcall(fn, ...))
end

-- All lists from JSON share one metatable, so it is hidden.
function basic.getmetatable(object)
  local meta = getmetatable(object)
  if meta ~= host.list_meta then
    return meta
  end
  return nil
end

function basic.setmetatable(object, meta)
  if type(meta) == "table" and rawget(meta, "__gc") ~= nil then
    error("`__gc` is not available: it would run after the call, and past its deadline", 2)
  end
  if type(meta) == "table" and rawget(meta, "__len") ~= nil and rawget(meta, "__metatable") ~= nil then
    error("a metatable with `__len` cannot be hidden with `__metatable`", 2)
  end
  return setmetatable(object, meta)
end

function basic.rawset(object, key, value)
  if frozen_names[object] then
    error("`" .. frozen_names[object] .. "` is read-only", 2)
  end
  return rawset(object, key, value)
end

function basic.collectgarbage(option)
  if option ~= nil and option ~= "collect" and option ~= "count" then
    error('collectgarbage takes only "collect" or "count"', 2)
  end
  return collectgarbage(option or "collect")
end

return basic
