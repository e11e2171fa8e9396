local changelog = require "changelog"
local conventional = require "conventional"
local notes = require "notes"

---@param ... string
---@return Change[]
local function changes_of(...)
  local all = {}
  for _, message in ipairs { ... } do
    require("lists").extend(all, (conventional.parse(message)))
  end
  return all
end

---@param ... string
---@return string
local function notes_of(...)
  return notes.write(changes_of(...), {}, notes.PLAIN)
end

---The changelog after 1.3.0 is released on 2 March 2027, with one fix unless messages are given.
---@param content string
---@param ... string
---@return string?
local function released(content, ...)
  local release = { version = "1.3.0", tag = "v1.3.0", last = "v1.2.1", now = time.parse "2027-03-02" }
  return (changelog.add(content, changes_of(... or "fix: a", select(2, ...)), release, true))
end

test("breaking changes come first, with their footer's text", function()
  local message = "refactor(api): drop v1\n\nWhy.\n\nBREAKING CHANGE: call /v2\ninstead\nSigned-off-by: A <a@b.example>"
  expect(notes_of("Tidy up", "fix: b", "Feat: a", "chore: c", message)).equals(
    "### Breaking changes\n\n- **api:** drop v1\n\n  call /v2\n  instead\n\n"
      .. "### Features\n\n- a\n\n### Fixes\n\n- b\n\n### Changes\n\n- Tidy up"
  )
end)

test("chores are listed only if there is nothing else", function()
  expect(notes_of("ci: cache", "chore: tidy")).equals "- ci: cache\n- chore: tidy"
end)

test("a subject stays text", function()
  expect(notes_of("# Take Vec<T> or `Box<T>`")).equals "- \\# Take Vec\\<T> or `Box<T>`"
end)

test("a squash's own subject overrules the commits that it lists", function()
  local listed = " (#7)\n\n* feat: a\n\n* wip\n\n* fix: b"
  expect((conventional.bump(changes_of("Add a" .. listed), "1.0.0"))).equals "minor"
  expect((conventional.bump(changes_of("fix: c" .. listed), "1.0.0"))).equals "patch"
  expect((conventional.bump(changes_of("fix: c" .. listed .. "\n\nBREAKING-CHANGE: d"), "1.0.0"))).equals "major"
end)

test("the new heading is written as the last one was", function()
  for last, new in pairs {
    ["# Lamp version 1.2.1"] = "# Lamp version 1.3.0",
    ["## v1.2.1 (2026-01-05)"] = "## v1.3.0 (2027-03-02)",
    ["## 1.2.1 (5th January, 2026)"] = "## 1.3.0 (2nd March, 2027)",
    ["## 1.2.1 - January 5, 2026 [YANKED]"] = "## 1.3.0 - March 2, 2027",
    ['## 1.2.1 "Firefly" - 2026-01-05'] = "## 1.3.0 - 2027-03-02",
    ["## 1.2.1: the quick one"] = "## 1.3.0",
    ["## 2026-01-05, Version 1.2.1"] = "## 2027-03-02, Version 1.3.0",
    ["### [1.2.1](https://h.example/compare/v1.2.0...v1.2.1)"] = "### [1.3.0](https://h.example/compare/v1.2.1...v1.3.0)",
    ["1.2.1 / 2026-01-05\n=================="] = "1.3.0 / 2027-03-02\n==================",
  } do
    expect(released(last .. "\n"):sub(1, #new + 2)).equals(new .. "\n\n")
  end
end)

test("the entry goes above the last release, whatever else looks like a heading", function()
  local top = "# Changelog\n\n```\n## 1.0.0\n```\n\n## 2.0.0 - TBD\n\n- later\n\n"
  local last = "## 1.2.1\n\n### Python 1.2.9\n\n* old\n\n## Contributors\n"
  expect(released(top .. last)).equals(top .. "## 1.3.0\n\n### Fixes\n\n* a\n\n" .. last)
end)

test("where the oldest release comes first, the entry goes last", function()
  local before = "## 1.2.0\n\n- x\n\n## 1.2.1\n\n- y"
  expect(released(before)).equals(before .. "\n\n## 1.3.0\n\n### Fixes\n\n- a\n")
end)

test("a minor release does not get a patch release's lower heading", function()
  local before = "### 1.2.1\n\n### Bug Fixes\n\n- y\n\n## 1.2.0\n"
  expect(released(before)).equals("## 1.3.0\n\n### Fixes\n\n- a\n\n" .. before)
end)

test("an Unreleased section is folded in, and links follow", function()
  local last = "## [1.2.1] - 2026-01-05\n\n- old\n\n"
  local link = "[1.2.1]: https://h.example/compare/v1.2.0...v1.2.1\n"
  local before = "## [Unreleased]\n\n### Added\n\n### Fixed\n\n- By hand (#4)\n\n"
    .. last
    .. "[Unreleased]: https://h.example/compare/v1.2.1...HEAD\n"
    .. link
  expect(released(before, "fix: a", "fix: the same (#4)", "feat!: b")).equals(
    "## [Unreleased]\n\n## [1.3.0] - 2027-03-02\n\n### Breaking changes\n\n- b\n\n### Fixed\n\n- By hand (#4)\n- a\n\n"
      .. last
      .. "[Unreleased]: https://h.example/compare/v1.3.0...HEAD\n"
      .. "[1.3.0]: https://h.example/compare/v1.2.1...v1.3.0\n"
      .. link
  )
end)

test("an entry that was written ahead is dated, and not repeated", function()
  local last = "## Version 1.2.1\n\nReleased 2026-01-05\n"
  expect(released("## Version 1.3.0\n\nUnreleased\n\n- By hand\n\n" .. last)).equals(
    "## Version 1.3.0\n\nReleased 2027-03-02\n\n- By hand\n\n" .. last
  )
end)

test("a byte-order mark and CRLF stay", function()
  expect(released "\u{feff}## 1.2.1\r\n- old").equals "\u{feff}## 1.3.0\r\n\r\n### Fixes\r\n\r\n- a\r\n\r\n## 1.2.1\r\n- old"
end)

test("nothing that was written by hand is lost", function()
  local last = "## 1.2.1\n"
  for _, written in ipairs { "- 修复了崩溃", "Unreleased builds are signed.", "### 1.3.0 migration\n\nRename it." } do
    expect(released("## Unreleased\n\n" .. written .. "\n\n" .. last)).contains("## 1.3.0\n\n" .. written .. "\n\n")
  end
  local titled = "## 1.3.0 - The rewrite\n\n- By hand\n\n" .. last
  expect(released(titled)).equals(titled)
end)

test("an Unreleased section ends at the next heading of its level", function()
  expect(released "## Unreleased\n\n- b\n\n## Licence\n\nMIT\n").equals(
    "## Unreleased\n\n## 1.3.0 - 2027-03-02\n\n- b\n\n### Fixes\n\n- a\n\n## Licence\n\nMIT\n"
  )
end)

test("the entry goes above headings that have no semantic version", function()
  for _, last in ipairs { "## 2026-01-05\n", "## 1.10.0.1\n" } do
    expect(released("# Log\n\n" .. last)).equals("# Log\n\n## 1.3.0 - 2027-03-02\n\n### Fixes\n\n- a\n\n" .. last)
  end
end)

test("reStructuredText keeps its overlines, labels and sections", function()
  local last = ".. _v1-2-1:\n\n-----\n1.2.1\n-----\n\nAdded\n~~~~~\n\n- old\n"
  local before = "----------\nUnreleased\n----------\n\nAdded\n~~~~~\n\n- b\n\n" .. last
  local release = { version = "1.3.0", tag = "v1.3.0", now = 0 }
  expect((changelog.add(before, changes_of "fix: a", release, false))).equals(
    "----------\nUnreleased\n----------\n\n-----\n1.3.0\n-----\n\n**Added**\n\n- b\n\n**Fixes**\n\n- a\n\n" .. last
  )
end)

test("notes that an update quotes are another project's", function()
  expect((conventional.bump(changes_of "Bump lamp from 1 to 2\n\n- feat!: drop Node 12", "1.0.0"))).equals "patch"
end)
