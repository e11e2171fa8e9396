local KNOWLEDGE_GLOB = "knowledge/**/*.md"
local SKILLS_GLOB = "skills/{*/SKILL.md,*.md}"
local MAX_NAMES_IN_ERROR = 50
local READ_ONLY = { readOnlyHint = true }

---@class Page
---@field name string
---@field path string
---@field stem string The name to use if its front matter has no name.
---@field description string?
---@field keywords any
---@field body string

---Editors and package managers leave files of their own among the pages.
---@param path string
---@return boolean
local function is_page(path)
  return not (path:find "/%." or path:find "/node_modules/" or path:lower() == "skills/readme.md")
end

---@param ctx Ctx
---@param glob string
---@return string[]
local function page_paths(ctx, glob)
  local found = {}
  for _, path in ipairs(ctx.files.find(glob)) do
    if is_page(path) then
      found[#found + 1] = path
    end
  end
  return found
end

---A file whose front matter is broken is still a page, with the whole file as its body.
---@param ctx Ctx
---@param path string
---@return Page
local function read_page(ctx, path)
  local source = text.decode(ctx.files.read(path))
  local ok, parsed = pcall(markdown.parse, source)
  local fields = ok and parsed.fields or {}
  local stem = path:match "^skills/([^/]+)/" or path:match "^[^/]+/(.*)%.[^.]*$"
  return {
    name = tostring(fields.name or stem),
    path = path,
    stem = stem,
    description = fields.description,
    keywords = fields.keywords,
    body = ok and parsed.body or source,
  }
end

---@param ctx Ctx
---@param glob string
---@return table[]
local function list_pages(ctx, glob)
  local listed = json.array()
  for index, path in ipairs(page_paths(ctx, glob)) do
    local page = read_page(ctx, path)
    listed[index] = { name = page.name, path = path, description = page.description, keywords = page.keywords }
  end
  return listed
end

---@param ctx Ctx
---@param glob string
---@param name string
---@return Page
local function find_page(ctx, glob, name)
  local wanted = text.lower(text.trim(name))
  local names = {}
  for index, path in ipairs(page_paths(ctx, glob)) do
    local page = read_page(ctx, path)
    for _, alias in ipairs { page.name, page.stem, page.stem .. ".md", path } do
      if text.lower(alias) == wanted then
        return page
      end
    end
    names[index] = page.name
  end
  local known = "there are none"
  if #names > 0 then
    known = "there are: " .. table.concat(names, ", ", 1, math.min(#names, MAX_NAMES_IN_ERROR))
  end
  error(("nothing is named %q; %s"):format(name, known), 0)
end

tool "list_knowledge" {
  description = "List the hub's knowledge pages, with their names and descriptions.",
  uses = { read = { "knowledge" } },
  annotations = READ_ONLY,
  run = function(_, ctx)
    return list_pages(ctx, KNOWLEDGE_GLOB)
  end,
}

tool "read_knowledge" {
  description = "Read one knowledge page.",
  params = { name = t.string "Its name or path, from list_knowledge or search_knowledge" },
  uses = { read = { "knowledge" } },
  annotations = READ_ONLY,
  run = function(args, ctx)
    -- Given a path, there is no need to read the other pages.
    local is_path = args.name:find "^knowledge/[^*?%[{\\]*%.md$" and page_paths(ctx, args.name)[1] == args.name
    if is_path then
      return read_page(ctx, args.name).body
    end
    return find_page(ctx, KNOWLEDGE_GLOB, args.name).body
  end,
}

tool "search_knowledge" {
  description = "Search the hub's knowledge pages by words, best first.",
  params = { query = t.string "Some words", limit = t.integer("How many pages"):min(1):max(50):optional(5) },
  uses = { read = { "knowledge" } },
  annotations = READ_ONLY,
  run = function(args, ctx)
    local results = json.array()
    for _, found in ipairs(ctx.files.search(args.query, KNOWLEDGE_GLOB, args.limit)) do
      local page = read_page(ctx, found.path)
      local result = { name = page.name, path = page.path, description = page.description, snippet = found.snippet }
      if is_page(page.path) then
        results[#results + 1] = result
      end
    end
    return results
  end,
}

tool "list_skills" {
  description = "List the hub's skills: instructions for kinds of task. Load one before doing such a task.",
  uses = { read = { "skills" } },
  annotations = READ_ONLY,
  run = function(_, ctx)
    return list_pages(ctx, SKILLS_GLOB)
  end,
}

tool "load_skill" {
  description = "Get a skill's instructions, and the paths of the files that come with it.",
  params = { name = t.string "Its name, from list_skills" },
  uses = { read = { "skills" } },
  annotations = READ_ONLY,
  run = function(args, ctx)
    local skill = find_page(ctx, SKILLS_GLOB, args.name)
    local files = {}
    for _, path in ipairs(ctx.files.find("skills/" .. skill.stem)) do
      if path ~= skill.path then
        files[#files + 1] = path
      end
    end
    if #files == 0 then
      return skill.body
    end
    return skill.body .. "\n\nIts files, for read_file:\n" .. table.concat(files, "\n")
  end,
}
