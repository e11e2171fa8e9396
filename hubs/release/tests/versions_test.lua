local mentions = require "mentions"
local paths = require "paths"
local tags = require "tags"
local versions = require "versions"

test("a tag is read in each common style", function()
  for ref, expected in pairs {
    ["v1.2.3"] = { "", "v", "1.2.3" },
    ["1.2"] = { "", "", "1.2.0" },
    ["1.0.0rc1"] = { "", "", "1.0.0-rc.1" },
    ["h2-v0.4.1-rc.2"] = { "h2", "-v", "0.4.1-rc.2" },
    ["grep-cli-0.1.2"] = { "grep-cli", "-", "0.1.2" },
    ["@shop/cart@3.0.0"] = { "@shop/cart", "@", "3.0.0" },
    ["sdk/log/v0.5.0"] = { "sdk/log", "/v", "0.5.0" },
  } do
    local tag = assert(tags.parse(ref))
    expect({ tag.name, tag.style, tag.version }).equals(expected)
  end
  for _, ref in ipairs { "nightly", "v1", "2027.01.05", "1.2.3.4", "backup-1.2" } do
    expect(tags.parse(ref)).equals(nil)
  end
end)

test("a pre-release ends in its final version unless the bump is larger", function()
  expect(versions.bump("2.0.0-rc.1", "patch")).equals "2.0.0"
  expect(versions.bump("2.0.0-rc.1", "major")).equals "2.0.0"
  expect(versions.bump("1.2.4-rc.1", "minor")).equals "1.3.0"
  expect(versions.bump("1.3.0-rc.1", "major")).equals "2.0.0"
end)

test("pre-releases count up as they were written", function()
  expect(versions.next_pre("1.3.0", "rc", "1.2.0")).equals "1.3.0-rc.1"
  expect(versions.next_pre("1.3.0", "rc", "1.3.0-rc.9")).equals "1.3.0-rc.10"
  expect(versions.next_pre("1.3.0", "rc", "1.3.0-rc1")).equals "1.3.0-rc2"
  expect(versions.next_pre("1.3.0", "rc", "1.3.0-beta.4")).equals "1.3.0-rc.1"
  expect(versions.compare("1.3.0-rc10", "1.3.0-rc9")).equals(1)
end)

test("only a whole version is replaced in a file", function()
  local others = " 11.2.3 1.2.30 0.1.2.3 1.2.3.4 1.2.3-rc.1 1.2.3b1 1x2x3"
  expect(mentions.replace("v1.2.3, a-1.2.3.tar.gz, 1.2.3-linux, 1.2.3." .. others, "1.2.3", "2.0.0")).equals(
    "v2.0.0, a-2.0.0.tar.gz, 2.0.0-linux, 2.0.0." .. others
  )
end)

test("a workspace's globs pick its members", function()
  local globs = { "./crates/*/", "apps/**", "{a,b}.js", "!**/test/**" }
  for path, expected in pairs { ["crates/x"] = true, ["apps/x/y"] = true, ["b.js"] = true } do
    expect(paths.matches(path, globs)).equals(expected)
  end
  for _, path in ipairs { "crates/x/y", "apps/test/y", "bxjs", "" } do
    expect(paths.matches(path, globs)).equals(false)
  end
end)
