-- Runs a script's declared functions under the instruction hook. A file's top level runs again only after a call has
-- changed what it created.

---@type Host, Frozen, Environment
local host, frozen, environment = ...
local order = host.order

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
  local state = environment.run_top_level(chunk, fields_by_position)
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

-- These describe the call in progress. `finish` puts its file back in the cache if the snapshot is unchanged.
local active_cache, active_field, active_file, active_snapshot

return {
  -- Calls a declared function. `cache` has this VM's evaluated files for the script, by field. Without a cache, the
  -- top level runs for this call alone.
  call = function(chunk, cache, position, field, inner_field, ...)
    local file = cache and cache[field] or evaluate(chunk, field, inner_field)
    local state = file.state
    environment.resume(state)
    local fn = file.functions[position]
    if not fn then
      error("the file declared something else when it ran again", 0)
    end
    if cache then
      if file.snapshots[position] == nil then
        local roots = { fn, state.globals, state.modules, state.shims }
        file.snapshots[position] = host.snapshot.take(roots, frozen.is_constant) or false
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
    return environment.is_reusable()
  end,
}
