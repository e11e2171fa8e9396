local ORDERS =
  { { id = "SO-1001", cents = 4990 }, { id = "SO-1002", cents = 125000 }, { id = "SO-1003", cents = 1850 } }

test("a short payment is mailed to finance", function(desk)
  desk.fake.sql("orders select", ORDERS)
  local mail = desk.fake.email "finance@shop.example"
  expect(desk.flow("reconcile").value.rows).equals(4)
  expect(mail.calls[1].attachments[1].content).equals "date,reference,paid,owed\n2027-01-15,SO-1003,1800,1850\n"
end)

test("a German bank's export is read too", function(desk)
  desk.fake.sql("orders select", ORDERS)
  desk.write("data/bank.csv", "Konto;Giro\r\n\r\nDate;Reference;Amount\r\n14.01.2027;so-1002;1.250,00 €\r\n")
  expect(desk.flow("reconcile").value).equals { rows = 1, mismatches = {} }
end)

test("an amount that could be read in two ways stops the run", function(desk)
  desk.write("data/bank.csv", "date,reference,amount\n2027-01-14,SO-1002,1.250\n")
  expect(desk.flow("reconcile").error).contains "could be 1.250 or 1250"
end)
