local KNOWLEDGE, SKILLS = "knowledge/**/*.md", "skills/*/SKILL.md"
local READS = { readOnlyHint = true }

---@class Page
---@field name string
---@field path string
---@field stem string What it is called if its front matter has no name.
---@field description string?
---@field keywords any
---@field body string

---Editors and package managers leave files of their own among the pages.
---@param path string
---@return boolean
local function is_page(path)
  return not (path:find "/%." or path:find "/node_modules/")
end

---@param ctx Ctx
---@param glob string
---@return string[]
local function paths(ctx, glob)
  local found = {}
  for _, path in ipairs(ctx.files.find(glob)) do
    found[#found + 1] = is_page(path) and path or nil
  end
  return found
end

---A file whose front matter is broken is still offered, whole.
---@param ctx Ctx
---@param path string
---@return Page
local function page_at(ctx, path)
  local written = text.decode(ctx.files.read(path))
  local ok, parsed = pcall(markdown.parse, written)
  local fields = ok and parsed.fields or {}
  local stem = path:match "^skills/([^/]+)" or path:match "^knowledge/(.*)%.[^.]*$"
  return {
    name = tostring(fields.name or stem),
    path = path,
    stem = stem,
    description = fields.description,
    keywords = fields.keywords,
    body = ok and parsed.body or written,
  }
end

---@param ctx Ctx
---@param glob string
---@return table[]
local function list(ctx, glob)
  local listed = json.array()
  for index, path in ipairs(paths(ctx, glob)) do
    local page = page_at(ctx, path)
    listed[index] = { name = page.name, path = path, description = page.description, keywords = page.keywords }
  end
  return listed
end

---@param ctx Ctx
---@param glob string
---@param name string
---@return Page
local function named(ctx, glob, name)
  local wanted, names = text.lower(text.trim(name)), {}
  for index, path in ipairs(paths(ctx, glob)) do
    local page = page_at(ctx, path)
    for _, known in ipairs { page.name, page.stem, page.stem .. ".md", path } do
      if text.lower(known) == wanted then
        return page
      end
    end
    names[index] = page.name
  end
  local known = #names > 0 and "there are: " .. table.concat(names, ", ", 1, math.min(#names, 50)) or "there are none"
  error(("nothing is named %q; %s"):format(name, known), 0)
end

tool "list_knowledge" {
  description = "List the hub's knowledge pages, with their names and descriptions.",
  uses = { read = { "knowledge" } },
  annotations = READS,
  run = function(_, ctx)
    return list(ctx, KNOWLEDGE)
  end,
}

tool "read_knowledge" {
  description = "Read one knowledge page.",
  params = { name = t.string "Its name or path, from list_knowledge or search_knowledge" },
  uses = { read = { "knowledge" } },
  annotations = READS,
  run = function(args, ctx)
    -- A path needs no look at the other pages.
    local is_path = args.name:find "^knowledge/[^*?%[{\\]*%.md$" and paths(ctx, args.name)[1] == args.name
    return (is_path and page_at(ctx, args.name) or named(ctx, KNOWLEDGE, args.name)).body
  end,
}

tool "search_knowledge" {
  description = "Search the hub's knowledge pages by words, best first.",
  params = { query = t.string "Some words", limit = t.integer("How many pages"):min(1):max(50):optional(5) },
  uses = { read = { "knowledge" } },
  annotations = READS,
  run = function(args, ctx)
    local results = json.array()
    for _, found in ipairs(ctx.files.search(args.query, KNOWLEDGE, args.limit)) do
      local page = page_at(ctx, found.path)
      local result = { name = page.name, path = page.path, description = page.description, snippet = found.snippet }
      results[#results + 1] = is_page(page.path) and result or nil
    end
    return results
  end,
}

tool "list_skills" {
  description = "List the hub's skills: instructions for kinds of task. Load one before doing such a task.",
  uses = { read = { "skills" } },
  annotations = READS,
  run = function(_, ctx)
    return list(ctx, SKILLS)
  end,
}

tool "load_skill" {
  description = "Get a skill's instructions, and the paths of the files that come with it.",
  params = { name = t.string "Its name, from list_skills" },
  uses = { read = { "skills" } },
  annotations = READS,
  run = function(args, ctx)
    local skill, files = named(ctx, SKILLS, args.name), {}
    for _, path in ipairs(ctx.files.find("skills/" .. skill.stem)) do
      files[#files + 1] = path ~= skill.path and path or nil
    end
    return skill.body .. (#files > 0 and "\n\nIts files, for read_file:\n" .. table.concat(files, "\n") or "")
  end,
}
