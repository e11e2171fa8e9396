-- What a hub's own tests are written with: `test`, `expect` and `desk`. The types are in types/testing.lua.

---@class TestHost
---@field sandbox table What sandbox.lua gives.
---@field diff fun(expected: any, actual: any): string
---@field act fun(action: string, args: table, answer: function): any

---@type TestHost
local host = ...
local shared = host.sandbox.shared

-- The first expectation that failed. Inside a fake it would otherwise pass for the faked thing's own error.
---@type string?
local unmet
---@type string?
local last_error
-- How many times `expect` was given a value and then not asked anything.
local unfinished = 0

---@param message string
local function fail(message)
  message = message .. (last_error and "\nthe last result's error was: " .. last_error or "")
  unmet = unmet or message
  error(message, 0)
end

---@param value any
---@return string
local function shown(value)
  local ok, encoded = pcall(shared.json.encode, value)
  return value ~= nil and ok and encoded or tostring(value)
end

---Whether `whole` has all that `part` has.
---@param whole any
---@param part any
---@return boolean
local function covers(whole, part)
  if type(whole) ~= "table" or type(part) ~= "table" or rawequal(whole, part) then
    return whole == part
  end
  for key, value in pairs(part) do
    if not covers(whole[key], value) then
      return false
    end
  end
  return true
end

---@param a any
---@param b any
---@return boolean
local function same(a, b)
  return covers(a, b) and covers(b, a)
end

---@param whole any
---@param part any
---@return boolean
local function contains(whole, part)
  if type(whole) == "string" then
    return whole:find(part, 1, true) ~= nil
  elseif type(whole) ~= "table" then
    fail("expected a string or a table, but got " .. shown(whole))
  end
  if #whole == 0 then
    return next(whole) ~= nil and (covers(whole, part) or whole[part] ~= nil)
  end
  local function has(wanted)
    for _, item in ipairs(whole) do
      if covers(item, wanted) then
        return true
      end
    end
    return false
  end
  local has_each = type(part) == "table" and #part > 0
  for _, wanted in ipairs(has_each and part or {}) do
    has_each = has_each and has(wanted)
  end
  return has_each or has(part)
end

---@param name string
---@param members table
---@return table
local function strict(name, members)
  return host.sandbox.freeze(name, members, host.sandbox.strict(name))
end

---@param actual any
---@return Expectation
local function expect(actual)
  ---@param holds boolean
  ---@param verb string
  ---@param wanted any
  local function check(holds, verb, wanted)
    if not holds then
      fail(("expected %s to %s %s"):format(shown(actual), verb, shown(wanted)))
    end
  end
  local matchers = {
    equals = function(expected)
      if not same(actual, expected) then
        fail("the values differ (- expected, + actual):\n" .. host.diff(expected, actual))
      end
    end,
    differs = function(other)
      check(not same(actual, other), "differ from", other)
    end,
    contains = function(part)
      check(contains(actual, part), "contain", part)
    end,
    lacks = function(part)
      check(not contains(actual, part), "lack", part)
    end,
    matches = function(pattern)
      check(type(actual) == "string" and shared.regex.find(pattern, actual) ~= nil, "match", pattern)
    end,
    raises = function(part)
      if type(actual) ~= "function" then
        fail("expected a function, but got " .. shown(actual))
      end
      local before = unmet
      local ok, problem = shared.pcall(actual)
      unmet = before
      if ok then
        fail "expected an error, but there was none"
      end
      actual = tostring(problem)
      check(contains(actual, part or ""), "contain", part)
    end,
  }
  local expectation, is_asked = strict("expect(...)", matchers), false
  unfinished = unfinished + 1
  for name, matcher in pairs(matchers) do
    -- With a colon in place of the dot, the first argument is the expectation itself.
    matchers[name] = function(first, second)
      unfinished, is_asked = unfinished - (is_asked and 0 or 1), true
      if rawequal(first, expectation) then
        first = second
      end
      matcher(first)
    end
  end
  return expectation
end

---@param glob string In which `*` stands for any text.
---@param subject string
---@return boolean
local function fits(glob, subject)
  return subject:find("^" .. glob:gsub("[^%w*]", "%%%0"):gsub("%*", ".*") .. "$") ~= nil
end

---@type table<string, fun(pattern: string, request: table): boolean>
local MATCHES = {
  http = function(pattern, request)
    local method, address = pattern:match "^(%a+) +(.*)$"
    address = address or pattern
    local path, query = address:match "^([^?]*)%??(.*)$"
    for name, value in query:gsub("%+", " "):gmatch "([^&=]+)=([^&]*)" do
      local given = request.query[shared.url.decode(name)]
      if not (given and fits(shared.url.decode(value), given)) then
        return false
      end
    end
    local asked = request.url:match "^[^?#]*"
    return (method or request.method):upper() == request.method and (fits(path, asked) or path .. "/" == asked)
  end,
  exec = function(pattern, request)
    return fits(pattern, request.line) or fits(pattern .. " *", request.line)
  end,
  tool = function(name, request)
    return name == request.name
  end,
}

---@type { kind: string, pattern: string?, replies: table, calls: table[] }[]
local fakes = {}

---The newest fake that matches gives its next reply. Its last one is given again and again.
---@param kind string
---@param request table
---@return { reply: any }?
local function answer(kind, request)
  for index = #fakes, 1, -1 do
    local fake = fakes[index]
    if fake.kind == kind and (not fake.pattern or MATCHES[kind](fake.pattern, request)) then
      local seen = kind == "tool" and request.args or request
      table.insert(fake.calls, seen)
      local reply = fake.replies[math.min(#fake.calls, fake.replies.n)]
      if type(reply) == "function" then
        reply = reply(seen)
      end
      return { reply = reply == nil and MATCHES[kind] and kind ~= "tool" and {} or reply }
    end
  end
  return nil
end

---@param kind string
---@param pattern any
---@return Fake
local function add_fake(kind, pattern, ...)
  pattern = type(pattern) == "table" and table.concat(pattern, " ") or pattern
  if MATCHES[kind] and type(pattern) ~= "string" then
    error("desk.fake." .. kind .. " takes what it stands in for, as a string, and then its replies", 0)
  end
  local calls = shared.json.array()
  table.insert(fakes, { kind = kind, pattern = pattern, replies = table.pack(...), calls = calls })
  return { calls = calls }
end

---@param name string
---@return function
local function action(name)
  return function(...)
    local args = shared.json.array()
    for index = 1, select("#", ...) do
      local value = select(index, ...)
      args[index] = value == nil and shared.json.null or value
    end
    local result = host.act(name, args, answer)
    if type(result) == "table" and result.outcome then
      last_error = result.error
    end
    return unmet and error(unmet, 0) or result
  end
end

---@type table<string, any>
local desk = {
  clock = strict("desk.clock", { now = action "now", set = action "set", advance = action "advance" }),
  fake = strict("desk.fake", {
    http = function(pattern, ...)
      return add_fake("http", pattern, ...)
    end,
    exec = function(pattern, ...)
      return add_fake("exec", pattern, ...)
    end,
    tool = function(name, ...)
      action "offer"(name)
      return add_fake("tool", name, ...)
    end,
    model = function(first, ...)
      if type(first) == "table" and first[1] ~= nil then
        return add_fake("model", nil, table.unpack(first))
      end
      return add_fake("model", nil, first, ...)
    end,
    person = function(...)
      return add_fake("person", nil, ...)
    end,
  }),
}
for name in ("call flow ask run tools approve reject grant revoke env read write"):gmatch "%S+" do
  desk[name] = action(name)
end

---@param chunk function
---@return string[] names
---@return function[] bodies
local function declared(chunk)
  local names, bodies, are_declared = shared.json.array(), {}, false
  function shared.test(name, body)
    if are_declared then
      error("a `test` inside another would never run", 0)
    elseif type(name) ~= "string" or type(body) ~= "function" then
      error('a test is written as test("what it shows", function(desk) ... end)', 0)
    end
    table.insert(names, name)
    table.insert(bodies, body)
  end
  shared.expect = expect
  -- No declaration has the number 0, so a module's are ignored.
  host.sandbox.declare(chunk, {})
  are_declared = true
  return names, bodies
end

return {
  names = declared,
  run = function(chunk, number)
    local _, bodies = declared(chunk)
    bodies[number](strict("desk", desk))
    if unfinished > 0 then
      error("an `expect(...)` checks nothing: go on with `.equals(...)` or the like", 0)
    end
  end,
}
