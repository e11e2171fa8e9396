local LAMP = { sku = "LMP-2041" }

test("the north desk sees its own store only", function(desk)
  desk.env { STOCK_API_URL = "" }
  expect(desk.call("stock_level", LAMP).value.stock).equals { north = 14, south = 6, east = 22, west = 0 }
  expect(desk.call("stock_level", LAMP, { agent = "north-desk" }).value.stock).equals { north = 14 }
end)

test("a stock API that is busy is asked again", function(desk)
  desk.env { STOCK_API_URL = "https://stock.example", STOCK_API_TOKEN = "stock-token" }
  local api = desk.fake.http("GET https://stock.example/items/*/stock", { status = 503 }, { json = { north = 3 } })
  expect(desk.call("stock_level", LAMP).value).equals { north = 3 }
  expect(api.calls[2]).contains { query = { location = "all" }, headers = { authorization = "Bearer stock-token" } }
end)

test("the north desk's model can open a ticket, and cannot refund", function(desk)
  desk.grant("ana", "finance")
  local tickets = desk.fake.tool("mcp__tickets__create", { id = 7 })
  desk.fake.model(
    { tool = "refund", args = { order = "A1", amount = 5 } },
    { tool = "mcp__tickets__create", args = { title = "Refund A1" } },
    "I have opened ticket 7."
  )
  local answer = desk.ask("Refund order A1.", { caller = "ana", agent = "north-desk" })
  expect(answer.calls).contains { tool = "refund", outcome = "denied" }
  expect(tickets.calls).equals { { title = "Refund A1" } }
end)

test("the nightly report is named for the day in Berlin", function(desk)
  desk.clock.set "2030-01-31T23:30:00Z"
  local report = desk.flow("low-stock-report").value.report
  expect(report).equals "workspace/reports/low-stock-2030-02-01.csv"
  expect(desk.read(report)).contains "north,THR-5512"
end)
