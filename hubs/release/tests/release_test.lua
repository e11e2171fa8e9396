---A clean repository at v1.2.3, with one fix since.
---@param desk Desk
---@return Fake tags
local function fake_repository(desk)
  desk.env { RELEASE_CHECKS = "make test", RELEASE_APPROVER = "" }
  desk.fake.exec("git", "")
  desk.fake.exec("git rev-parse --show-toplevel", ".")
  desk.fake.exec("git rev-parse HEAD", "abc123")
  desk.fake.exec("git tag --merged", "v1.2.3")
  desk.fake.exec("git log", "fix: the lamp count")
  desk.fake.exec("sh -c make test", "")
  return desk.fake.exec "git tag --annotate"
end

test("a release is tagged only after a yes", function(desk)
  local tags = fake_repository(desk)
  local run = desk.flow("release", { bump = "minor" })
  expect(run.status).equals "waiting"
  expect(tags.calls).equals {}

  expect(desk.approve(run).value).equals { tagged = "v1.3.0", pushed = false }
  expect(#tags.calls).equals(1)
end)

test("a first release does not lower the version", function(desk)
  fake_repository(desk)
  desk.fake.exec("git tag --merged", "")
  desk.fake.exec("git ls-tree", "package.json")
  desk.write("package.json", '{ "version": "0.4.0" }')
  expect(desk.approve(desk.flow "release").value.tagged).equals "v0.4.1"
  expect(desk.read "package.json").equals '{ "version": "0.4.1" }'
end)

test("a failing check stops it", function(desk)
  local tags = fake_repository(desk)
  desk.fake.exec("sh -c make test", { code = 2, stderr = "1 test failed" })
  expect(desk.flow("release").error).contains "1 test failed"
  expect(tags.calls).equals {}
end)

test("a push that fails takes the tag back", function(desk)
  fake_repository(desk)
  desk.fake.exec("git push", { code = 1 })
  local deletes = desk.fake.exec "git tag --delete v1.2.4"
  expect(desk.approve(desk.flow("release", { push = true })).status).equals "failed"
  expect(#deletes.calls).equals(1)
end)

test("nobody's answer in two days ends it", function(desk)
  fake_repository(desk)
  local run = desk.flow "release"
  desk.clock.advance "49h"
  expect(desk.run(run).error).contains "expired"
end)

test("notes are sorted under headings", function()
  expect(require("notes").write { "fix: b", "feat: a" }).equals "### Features\n\n- a\n\n### Fixes\n\n- b"
end)
