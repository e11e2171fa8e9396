---A word in the name counts three times as much as one in the description.
---@param tool_info table
---@param words string[]
---@return integer
local function score(tool_info, words)
  local name = text.lower(tool_info.name)
  local description = text.lower(tool_info.description)
  local total = 0
  for _, word in ipairs(words) do
    local stem = #word > 3 and word:gsub("s$", "") or word
    if text.contains(name, stem) then
      total = total + 3
    end
    if text.contains(description, stem) then
      total = total + 1
    end
  end
  return total
end

tool "find_tools" {
  description = "Search the tools that you can call from run_lua. Gives each one's name, description and arguments.",
  params = {
    query = t.string "Some words for what you want to do",
    limit = t.integer("How many tools"):min(1):max(50):optional(8),
  },
  uses = { inherit = true },
  annotations = { readOnlyHint = true },
  run = function(args, ctx)
    local words = text.split(regex.replace("[\\W_]", text.lower(args.query), " "))
    local found = {}
    local scores = {}
    for _, tool_info in ipairs(ctx.list_tools()) do
      scores[tool_info] = #words == 0 and 1 or score(tool_info, words)
      if scores[tool_info] > 0 and tool_info.name ~= "find_tools" and tool_info.name ~= "run_lua" then
        found[#found + 1] = tool_info
      end
    end
    table.sort(found, function(a, b)
      return scores[a] > scores[b] or (scores[a] == scores[b] and a.name < b.name)
    end)
    return table.move(found, 1, args.limit, 1, json.array())
  end,
}
