-- The flow, on a faked git.

---A clean repository at v1.2.3, with one fix since.
---@param desk Desk
---@return Fake tags
local function fake_repository(desk)
  desk.env { RELEASE_CHECKS = "make test", RELEASE_APPROVER = "" }
  desk.fake.exec("git", "")
  desk.fake.exec("git rev-parse", "abc123")
  desk.fake.exec("git rev-parse --show-toplevel", ".")
  desk.fake.exec("git rev-parse --verify --quiet refs/tags/v1.2.4", { code = 1 })
  desk.fake.exec("git symbolic-ref", "refs/heads/main")
  desk.fake.exec("git for-each-ref --merged=HEAD", "refs/tags/v1.2.3")
  desk.fake.exec("git for-each-ref --sort=-creatordate", "refs/tags/v1.2.3 def456 ")
  desk.fake.exec("git log", "abc123 def456\nfix: the lamp count\0")
  desk.fake.exec("sh -c make test", "")
  return desk.fake.exec "git tag --annotate"
end

test("a release is tagged only after a yes", function(desk)
  local tags = fake_repository(desk)
  local run = desk.flow "release"
  expect(run.status).equals "waiting"
  expect(tags.calls).equals {}

  expect(desk.approve(run).value).equals { tagged = "v1.2.4", pushed = false }
  expect(tags.calls[1].stdin).equals "v1.2.4\n\n### Fixes\n\n- the lamp count\n"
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
  expect(desk.approve(desk.flow("release", { push = true })).error).contains "the push to origin failed"
  expect(#deletes.calls).equals(1)
end)

test("nobody's answer in two days ends it", function(desk)
  fake_repository(desk)
  local run = desk.flow "release"
  desk.clock.advance "49h"
  expect(desk.run(run).error).contains "expired"
end)
