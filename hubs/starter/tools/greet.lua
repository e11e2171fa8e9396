-- Try it: hubrun call greet name=Ada. While a server or an MCP client runs, every save goes live.
tool "greet" {
  description = "Greet someone by name.",
  params = {
    name = t.string "Whom to greet",
    loud = t.boolean("In capitals"):optional(false),
  },
  -- A tool reaches only what it lists, such as: uses = { http = { "https://api.example.com" } },
  run = function(args)
    local greeting = "Hello, " .. args.name .. "!"
    return args.loud and text.upper(greeting) or greeting
  end,
}
