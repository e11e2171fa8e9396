-- The functions of Lua's basic library that could get a script past its deadline, or into what scripts share.

---@type Host, table<table, string>
local host, frozen = ...

local basic = {}

local function after_catching(ok, ...)
  if ok then
    return true, ...
  end
  host.check()
  return false, host.caught((...))
end

function basic.pcall(work, ...)
  return after_catching(pcall(work, ...))
end

-- The handler runs after the stack has unwound: Lua's own would run it where no deadline can reach.
function basic.xpcall(work, handler, ...)
  local function handle(ok, ...)
    if ok then
      return true, ...
    end
    return false, (select(2, basic.pcall(handler, ...)))
  end
  return handle(basic.pcall(work, ...))
end

function basic.getmetatable(subject)
  local meta = getmetatable(subject)
  if meta ~= host.list_meta then
    return meta
  end
  return nil
end

function basic.setmetatable(subject, meta)
  if type(meta) == "table" and rawget(meta, "__gc") ~= nil then
    error("`__gc` is not available: it would run after the call, and past its deadline", 2)
  end
  if type(meta) == "table" and rawget(meta, "__len") ~= nil and rawget(meta, "__metatable") ~= nil then
    error("a metatable with `__len` cannot be hidden with `__metatable`", 2)
  end
  return setmetatable(subject, meta)
end

function basic.rawset(subject, key, value)
  if frozen[subject] then
    error("`" .. frozen[subject] .. "` is read-only", 2)
  end
  return rawset(subject, key, value)
end

function basic.collectgarbage(option)
  if option ~= nil and option ~= "collect" and option ~= "count" then
    error('collectgarbage takes only "collect" or "count"', 2)
  end
  return collectgarbage(option or "collect")
end

return basic
