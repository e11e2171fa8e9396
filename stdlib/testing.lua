-- The library for a hub's own tests: `test`, `expect` and `desk`. The types are in types/testing.lua.

---@class TestHost
---@field sandbox table What sandbox.lua returns.
---@field diff fun(expected: any, actual: any): string
---@field run_action fun(action: string, args: table, call_fake: function): any

---@type TestHost
local host = ...
local shared = host.sandbox.shared

-- The first expectation that failed. Inside a fake, it would otherwise look like an error of the faked effect.
---@type string?
local first_failure
---@type string?
local last_error
-- How many calls of `expect` have not been followed by a matcher.
local unfinished_expects = 0

---@param message string
local function fail(message)
  if last_error then
    message = message .. "\nthe last result's error was: " .. last_error
  end
  first_failure = first_failure or message
  error(message, 0)
end

---@param value any
---@return string
local function format_value(value)
  local ok, encoded = pcall(shared.json.encode, value)
  if value ~= nil and ok then
    return encoded
  end
  return tostring(value)
end

---Returns whether `whole` has everything that `part` has, at any depth.
---@param whole any
---@param part any
---@return boolean
local function is_superset(whole, part)
  if type(whole) ~= "table" or type(part) ~= "table" or rawequal(whole, part) then
    return whole == part
  end
  for key, value in pairs(part) do
    if not is_superset(whole[key], value) then
      return false
    end
  end
  return true
end

---@param a any
---@param b any
---@return boolean
local function deep_equal(a, b)
  return is_superset(a, b) and is_superset(b, a)
end

---@param whole any
---@param part any
---@return boolean
local function contains(whole, part)
  if type(whole) == "string" then
    return whole:find(part, 1, true) ~= nil
  elseif type(whole) ~= "table" then
    fail("expected a string or a table, but got " .. format_value(whole))
  end
  if #whole == 0 then
    return next(whole) ~= nil and (is_superset(whole, part) or whole[part] ~= nil)
  end
  local function has_item(expected)
    for _, item in ipairs(whole) do
      if is_superset(item, expected) then
        return true
      end
    end
    return false
  end
  -- A list may be several items to find, or one item that is itself a list.
  local has_each = type(part) == "table" and #part > 0
  if has_each then
    for _, expected in ipairs(part) do
      has_each = has_each and has_item(expected)
    end
  end
  return has_each or has_item(part)
end

---@param name string
---@param members table
---@return table
local function freeze_strict(name, members)
  return host.sandbox.freeze(name, members, host.sandbox.strict_index(name))
end

---@param actual any
---@return Expectation
local function expect(actual)
  ---@param passed boolean
  ---@param verb string
  ---@param expected any
  local function check(passed, verb, expected)
    if not passed then
      fail(("expected %s to %s %s"):format(format_value(actual), verb, format_value(expected)))
    end
  end
  local matchers = {
    equals = function(expected)
      if not deep_equal(actual, expected) then
        fail("the values differ (- expected, + actual):\n" .. host.diff(expected, actual))
      end
    end,
    differs = function(other)
      check(not deep_equal(actual, other), "differ from", other)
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
        fail("expected a function, but got " .. format_value(actual))
      end
      local earlier_failure = first_failure
      local ok, thrown = shared.pcall(actual)
      first_failure = earlier_failure
      if ok then
        fail "expected an error, but there was none"
      end
      actual = tostring(thrown)
      check(contains(actual, part or ""), "contain", part)
    end,
  }
  local expectation = freeze_strict("expect(...)", matchers)
  local has_matcher = false
  unfinished_expects = unfinished_expects + 1
  for name, matcher in pairs(matchers) do
    -- With a colon in place of the dot, the first argument is the expectation itself.
    matchers[name] = function(first, second)
      if not has_matcher then
        has_matcher = true
        unfinished_expects = unfinished_expects - 1
      end
      if rawequal(first, expectation) then
        first = second
      end
      matcher(first)
    end
  end
  return expectation
end

---@param glob string In it, `*` matches any text.
---@param subject string
---@return boolean
local function matches_glob(glob, subject)
  local escaped = glob:gsub("[^%w*]", "%%%0")
  local pattern = escaped:gsub("%*", ".*")
  return subject:find("^" .. pattern .. "$") ~= nil
end

---For each kind of fake that takes a pattern, whether a request matches the pattern.
---@type table<string, fun(pattern: string, request: table): boolean>
local REQUEST_MATCHERS = {
  http = function(pattern, request)
    local method, address = pattern:match "^(%a+) +(.*)$"
    address = address or pattern
    local path, query = address:match "^([^?]*)%??(.*)$"
    for name, value in query:gsub("%+", " "):gmatch "([^&=]+)=([^&]*)" do
      local given = request.query[shared.url.decode(name)]
      if not (given and matches_glob(shared.url.decode(value), given)) then
        return false
      end
    end
    local request_path = request.url:match "^[^?#]*"
    local is_same_method = (method or request.method):upper() == request.method
    return is_same_method and (matches_glob(path, request_path) or path .. "/" == request_path)
  end,
  exec = function(pattern, request)
    return matches_glob(pattern, request.line) or matches_glob(pattern .. " *", request.line)
  end,
  tool = function(name, request)
    return name == request.name
  end,
  email = function(pattern, request)
    for _, address in ipairs(request.recipients) do
      if matches_glob(pattern:lower(), address:lower()) then
        return true
      end
    end
    return false
  end,
  sql = function(pattern, request)
    local function normalize(statement)
      return table.concat(shared.text.split(statement:lower()), " ")
    end
    local subject = normalize(request.database .. " " .. request.statement)
    return matches_glob(normalize(pattern), subject) or matches_glob(normalize(pattern) .. " *", subject)
  end,
}

---@type { kind: string, pattern: string?, replies: table, calls: table[] }[]
local fakes = {}

---Returns the next reply of the newest fake that matches. Once a fake runs out of replies, it repeats its last one.
---@param kind string
---@param request table
---@return { reply: any }?
local function call_fake(kind, request)
  for index = #fakes, 1, -1 do
    local fake = fakes[index]
    if fake.kind == kind and (not fake.pattern or REQUEST_MATCHERS[kind](fake.pattern, request)) then
      local recorded = kind == "tool" and request.args or request
      table.insert(fake.calls, recorded)
      local reply = fake.replies[math.min(#fake.calls, fake.replies.n)]
      if type(reply) == "function" then
        reply = reply(recorded)
      end
      if reply == nil and (kind == "http" or kind == "exec") then
        reply = {}
      end
      return { reply = reply }
    end
  end
  return nil
end

---@param kind string
---@param pattern any
---@return Fake
local function add_fake(kind, pattern, ...)
  if type(pattern) == "table" then
    pattern = table.concat(pattern, " ")
  end
  if REQUEST_MATCHERS[kind] and type(pattern) ~= "string" then
    error("desk.fake." .. kind .. " takes what it stands in for, as a string, and then its replies", 0)
  end
  local calls = shared.json.array()
  table.insert(fakes, { kind = kind, pattern = pattern, replies = table.pack(...), calls = calls })
  return { calls = calls }
end

---Returns a function that runs the action `name` on the hub under test.
---@param name string
---@return function
local function action(name)
  return function(...)
    local args = shared.json.array()
    for index = 1, select("#", ...) do
      local value = select(index, ...)
      args[index] = value == nil and shared.json.null or value
    end
    local result = host.run_action(name, args, call_fake)
    if type(result) == "table" and result.outcome then
      last_error = result.error
    end
    if first_failure then
      error(first_failure, 0)
    end
    return result
  end
end

---@type table<string, any>
local desk = {
  clock = freeze_strict("desk.clock", { now = action "now", set = action "set", advance = action "advance" }),
  fake = freeze_strict("desk.fake", {
    http = function(pattern, ...)
      return add_fake("http", pattern, ...)
    end,
    exec = function(pattern, ...)
      return add_fake("exec", pattern, ...)
    end,
    email = function(pattern, ...)
      return add_fake("email", pattern or "*", ...)
    end,
    sql = function(pattern, ...)
      return add_fake("sql", pattern, ...)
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
for name in ("call flow ask run signal webhook tools approve reject grant revoke env read write"):gmatch "%S+" do
  desk[name] = action(name)
end

---Runs the file's top level, and returns its tests.
---@param chunk function
---@return string[] names
---@return function[] bodies
local function collect_tests(chunk)
  local names = shared.json.array()
  local bodies = {}
  local is_top_level_done = false
  function shared.test(name, body)
    if is_top_level_done then
      error("a `test` inside another would never run", 0)
    elseif type(name) ~= "string" or type(body) ~= "function" then
      error('a test is written as test("what it shows", function(desk) ... end)', 0)
    end
    table.insert(names, name)
    table.insert(bodies, body)
  end
  shared.expect = expect
  -- Any declarations, such as a module's, are collected in the empty table and ignored.
  host.sandbox.run_top_level(chunk, {})
  is_top_level_done = true
  return names, bodies
end

return {
  list_tests = collect_tests,
  run_test = function(chunk, number)
    local _, bodies = collect_tests(chunk)
    bodies[number](freeze_strict("desk", desk))
    if unfinished_expects > 0 then
      error("an `expect(...)` checks nothing: go on with `.equals(...)` or the like", 0)
    end
  end,
}
