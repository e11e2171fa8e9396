local LARGE, ANA = { order = "A1", amount = 900 }, { caller = "ana" }

test("only finance sees the refund tool", function(desk)
  expect(desk.tools(ANA)).lacks "refund"
  desk.grant("ana", "finance")
  expect(desk.tools(ANA)).contains "refund"
end)

test("a refund over 500 waits for a second person, and is paid once", function(desk)
  desk.grant("ana", "finance")
  desk.grant("ben", "finance")
  local notices = desk.fake.tool "notify_desk"
  local held = desk.call("refund", LARGE, ANA)
  expect(held.outcome).equals "held"
  expect(notices.calls).contains { event = "approval", id = held.approval }
  expect(function()
    desk.approve(held, ANA)
  end).raises()

  desk.approve(held, { caller = "ben" })
  expect(desk.call("refund", LARGE, ANA).outcome).equals "ok"
  expect(desk.call("refund", LARGE, ANA).outcome).equals "held"
end)

test("an approval lasts a day", function(desk)
  desk.grant("ana", "finance")
  desk.grant("ben", "finance")
  local held = desk.call("refund", LARGE, ANA)
  desk.clock.advance "25h"
  expect(function()
    desk.approve(held, { caller = "ben" })
  end).raises "expired"
end)
