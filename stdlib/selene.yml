# selene knows Lua 5.1. These are the sandbox's globals, and what Lua 5.4 adds; lua-language-server checks their types.
base: lua51
globals:
  agent:
    any: true
  assert:
    any: true
  base64:
    any: true
  content:
    any: true
  csv:
    any: true
  error:
    any: true
  expect:
    any: true
  file:
    any: true
  flow:
    any: true
  hash:
    any: true
  html:
    any: true
  markdown:
    any: true
  hub:
    any: true
  json:
    any: true
  mcp:
    any: true
  override:
    any: true
  prompt:
    any: true
  resource:
    any: true
  regex:
    any: true
  semver:
    any: true
  toml:
    any: true
  xml:
    any: true
  jwt:
    any: true
  database:
    any: true
  openapi:
    any: true
  yaml:
    any: true
  t:
    any: true
  team:
    any: true
  template:
    any: true
  test:
    any: true
  text:
    any: true
  time:
    any: true
  tool:
    any: true
  url:
    any: true
  coroutine.isyieldable:
    any: true
  debug.upvalueid:
    any: true
  debug.upvaluejoin:
    any: true
  load:
    any: true
  math.maxinteger:
    any: true
  math.type:
    any: true
  math.tointeger:
    any: true
  string.gmatch:
    any: true
  string.rep:
    any: true
  rawlen:
    any: true
  table.move:
    any: true
  table.pack:
    any: true
  table.unpack:
    any: true
  utf8:
    any: true
