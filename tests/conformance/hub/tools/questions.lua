local NAME = { name = t.string():optional() }

local function asking(name, fields, ...)
  local rounds = { ... }
  tool(name) {
    description = "A fixture.",
    params = { message = t.string():optional "What is your name?" },
    run = function(args, ctx)
      local answers = {}
      for _, round in ipairs(rounds) do
        answers[round] = ctx.elicit(args.message, fields, round)
      end
      return "state-ok: " .. json.encode(answers)
    end,
  }
end

local function titled(...)
  local choices = {}
  for index, title in ipairs { ... } do
    choices[index] = { const = "value" .. index, title = title }
  end
  return choices
end

asking("test_elicitation", { username = t.string "User's response", email = t.string "User's email address" }, "user")
asking("test_elicitation_sep1034_defaults", {
  name = t.string():optional "John Doe",
  age = t.integer():optional(30),
  score = t.number():optional(95.5),
  status = t.enum({ "active", "inactive", "pending" }):optional "active",
  verified = t.boolean():optional(true),
}, "defaults")
asking("test_elicitation_sep1330_enums", {
  type = "object",
  properties = {
    untitledSingle = { type = "string", enum = { "option1", "option2", "option3" } },
    titledSingle = { type = "string", oneOf = titled("First", "Second", "Third") },
    legacyEnum = { type = "string", enum = { "opt1", "opt2", "opt3" }, enumNames = { "One", "Two", "Three" } },
    untitledMulti = { type = "array", items = { type = "string", enum = { "option1", "option2", "option3" } } },
    titledMulti = { type = "array", items = { anyOf = titled("First", "Second", "Third") } },
  },
}, "enums")

asking("test_input_required_result_elicitation", NAME, "user_name")
asking("test_input_required_result_request_state", { ok = t.boolean() }, "confirm")
asking("test_input_required_result_multi_round", NAME, "step1", "step2")
asking("test_input_required_result_tampered_state", NAME, "confirm")
asking("test_input_required_result_capabilities", NAME, "user_name")
asking("test_missing_capability", NAME, "user_name")
asking("test_streaming_elicitation", NAME, "user_name")

prompt "test_input_required_result_prompt" {
  description = "A fixture.",
  run = function(_, ctx)
    return ctx.elicit("What context should the prompt use?", { context = t.string() }, "user_context").context
  end,
}
