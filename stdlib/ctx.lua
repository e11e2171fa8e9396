-- The `ctx` and `job` tables that a script's functions receive.

---@type Host, Frozen
local host, frozen = ...
local freeze = frozen.freeze
local strict_index = frozen.strict_index
local order = host.order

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

---Returns the `ctx` for parallel steps. Its functions yield where they can, so that other steps run while one waits.
---@param blocking table<string, table>
---@param yielding table<string, table>
---@return table
local function make_yielding_ctx(blocking, yielding)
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
end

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

local unknown_job_member = strict_index "job"

return {
  ctx = make_ctx(host.members, host.bind_tool),
  job = freeze("job", job, function(self, name)
    if name == "trigger" then
      return host.trigger()
    end
    return unknown_job_member(self, name)
  end),
  make_yielding_ctx = make_yielding_ctx,
}
