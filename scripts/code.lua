---@param listed table
---@param words string[]
---@return integer
local function score(listed, words)
  local name, description, total = text.lower(listed.name), text.lower(listed.description), 0
  for _, word in ipairs(words) do
    local stem = #word > 3 and word:gsub("s$", "") or word
    total = total + (text.contains(name, stem) and 3 or 0) + (text.contains(description, stem) and 1 or 0)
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
    local words, found, scores = text.split(regex.replace("[\\W_]", text.lower(args.query), " ")), {}, {}
    for _, listed in ipairs(ctx.list_tools()) do
      scores[listed] = #words == 0 and 1 or score(listed, words)
      if scores[listed] > 0 and listed.name ~= "find_tools" and listed.name ~= "run_lua" then
        found[#found + 1] = listed
      end
    end
    table.sort(found, function(a, b)
      return scores[a] > scores[b] or (scores[a] == scores[b] and a.name < b.name)
    end)
    return table.move(found, 1, args.limit, 1, json.array())
  end,
}
