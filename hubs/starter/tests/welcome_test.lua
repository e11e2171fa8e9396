-- Run these with: hubrun test. Each one has its own copy of the hub, and no network.
test("greet can be loud", function(desk)
  expect(desk.call("greet", { name = "Ada", loud = true }).value).equals "HELLO, ADA!"
end)

test("a note under review is written only once it is approved", function(desk)
  local run = desk.flow("welcome", { name = "Ada", review = true })
  expect(run.status).equals "waiting"
  expect(desk.read "workspace/welcome.txt").equals(nil)

  expect(desk.approve(run).status).equals "done"
  expect(desk.read "workspace/welcome.txt").equals "Hello, Ada!"
end)
