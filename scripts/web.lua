local PAGE_CHARACTERS = 40000
local BRAVE, DUCKDUCKGO = "https://api.search.brave.com/res/v1/web/search", "https://html.duckduckgo.com/html/"
local READS = { readOnlyHint = true, openWorldHint = true }

---@class Result
---@field title string
---@field url string
---@field snippet string

---@param reply HttpReply
---@param what string
---@return HttpReply
local function checked(reply, what)
  return reply.ok and reply or error(what .. " answered with status " .. reply.status, 0)
end

---@param markup string?
---@return string
local function plain(markup)
  local words = html.to_markdown(regex.replace("<[^>]*>", markup or "", ""))
  return regex.replace("\\\\([[:punct:]])", words, "${1}")
end

---@param value string?
---@return string?
local function set(value)
  return value ~= "" and value or nil
end

---@param items table[]?
---@param snippet string The name of the field that holds it.
---@return Result[]
local function from_json(items, snippet)
  local results = {}
  for index, item in ipairs(items or {}) do
    results[index] = { title = plain(item.title), url = item.url, snippet = plain(item[snippet]) }
  end
  return results
end

---@param page string
---@return Result[]
local function from_duckduckgo(page)
  local results = {}
  for _, link in ipairs(regex.find_all('(?s)<a ([^>]*class="result__(a|snippet)"[^>]*)>(.*?)</a>', page)) do
    local href = text.replace(link[2]:match 'href="([^"]*)"' or "", "&amp;", "&")
    if link[3] == "a" then
      local target = url.parse(href, DUCKDUCKGO)
      results[#results + 1] = { title = plain(link[4]), url = target.query.uddg or target.href, snippet = "" }
    elseif #results > 0 then
      results[#results].snippet = plain(link[4])
    end
  end
  return results
end

---@param ctx Ctx
---@param query string
---@return Result[]
local function search(ctx, query)
  local searxng, key = set(ctx.env.SEARXNG_URL), set(ctx.secrets.BRAVE_API_KEY)
  if searxng then
    local reply = ctx.http.get(searxng:gsub("/+$", "") .. "/search", { query = { q = query, format = "json" } })
    return from_json((checked(reply, "SearXNG").json or {}).results, "content")
  elseif key then
    local options = { query = { q = query }, headers = { ["X-Subscription-Token"] = key }, retries = 2 }
    local found = checked(ctx.http.get(set(ctx.env.BRAVE_URL) or BRAVE, options), "Brave").json or {}
    return from_json((found.web or {}).results, "description")
  end
  local reply = ctx.http.get(set(ctx.env.DUCKDUCKGO_URL) or DUCKDUCKGO, { query = { q = query } })
  if reply.status == 202 then
    error("DuckDuckGo limits this machine's searches; set SEARXNG_URL or BRAVE_API_KEY", 0)
  end
  return from_duckduckgo(checked(reply, "DuckDuckGo").body)
end

tool "web_search" {
  description = "Search the web. Gives each result's title, URL and snippet.",
  params = { query = t.string("What to search for"):min(1), limit = t.integer("How many"):min(1):max(20):optional(8) },
  uses = {
    http = { "${SEARXNG_URL:-}", "${BRAVE_URL:-" .. BRAVE .. "}", "${DUCKDUCKGO_URL:-" .. DUCKDUCKGO .. "}" },
    env = { "SEARXNG_URL", "BRAVE_URL", "DUCKDUCKGO_URL" },
    secrets = { "BRAVE_API_KEY" },
  },
  annotations = READS,
  run = function(args, ctx)
    return table.move(search(ctx, args.query), 1, args.limit, 1, json.array())
  end,
}

tool "web_fetch" {
  description = "Read a web page as Markdown. A long one comes in parts, and each says where the next begins.",
  params = {
    url = t.string("Its address"):pattern "^[Hh][Tt][Tt][Pp][Ss]?://",
    offset = t.integer("How many characters to pass over"):min(0):optional(0),
  },
  uses = { web = true },
  annotations = READS,
  run = function(args, ctx)
    local reply = checked(ctx.http.get(args.url, { headers = { Accept = "text/html, text/*, */*;q=0.5" } }), args.url)
    local kind, page = text.lower(reply.headers["content-type"] or "text/html"), reply.body
    if not utf8.len(page) then
      if not text.starts_with(kind, "text/") then
        error(args.url .. " is " .. kind .. ", not text", 0)
      end
      page = text.decode(page, kind:match 'charset="?([%w_-]+)' or page:match "charset=[\"']?([%w_-]+)")
    end
    page = text.contains(kind, "html") and html.to_markdown(page) or page
    local rest = page:sub(utf8.offset(page, args.offset + 1) or #page + 1)
    local part = text.cut(rest, PAGE_CHARACTERS)
    return part .. (#part < #rest and ("\n[cut; go on with offset=%d]"):format(args.offset + PAGE_CHARACTERS) or "")
  end,
}
