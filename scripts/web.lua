local PAGE_CHARACTERS = 40000
local BRAVE_ENDPOINT = "https://api.search.brave.com/res/v1/web/search"
local DUCKDUCKGO_ENDPOINT = "https://html.duckduckgo.com/html/"
local READ_ONLY = { readOnlyHint = true, openWorldHint = true }

---@class WebSearchResult
---@field title string
---@field url string
---@field snippet string

---@param reply HttpReply
---@param source string Its name in the error.
---@return HttpReply
local function check_status(reply, source)
  if not reply.ok then
    error(source .. " answered with status " .. reply.status, 0)
  end
  return reply
end

---Removes tags, decodes entities, and undoes the Markdown escapes that the decoding adds.
---@param markup string?
---@return string
local function to_plain_text(markup)
  local escaped = html.to_markdown(regex.replace("<[^>]*>", markup or "", ""))
  return regex.replace("\\\\([[:punct:]])", escaped, "${1}")
end

---@param value string?
---@return string?
local function non_empty(value)
  return value ~= "" and value or nil
end

---@param items table[]?
---@param snippet_field string
---@return WebSearchResult[]
local function from_json(items, snippet_field)
  local results = {}
  for index, item in ipairs(items or {}) do
    results[index] = { title = to_plain_text(item.title), url = item.url, snippet = to_plain_text(item[snippet_field]) }
  end
  return results
end

---@param page string
---@return WebSearchResult[]
local function from_duckduckgo(page)
  local results = {}
  for _, link in ipairs(regex.find_all('(?s)<a ([^>]*class="result__(a|snippet)"[^>]*)>(.*?)</a>', page)) do
    local attributes = link[2]
    local is_title = link[3] == "a"
    local inner_html = link[4]
    local href = text.replace(attributes:match 'href="([^"]*)"' or "", "&amp;", "&")
    if is_title then
      local target = url.parse(href, DUCKDUCKGO_ENDPOINT)
      -- A result links to a redirect, whose `uddg` parameter is the real address.
      local address = target.query.uddg or target.href
      results[#results + 1] = { title = to_plain_text(inner_html), url = address, snippet = "" }
    elseif #results > 0 then
      results[#results].snippet = to_plain_text(inner_html)
    end
  end
  return results
end

---@param ctx Ctx
---@param query string
---@return WebSearchResult[]
local function search(ctx, query)
  local searxng_url = non_empty(ctx.env.SEARXNG_URL)
  local brave_key = non_empty(ctx.secrets.BRAVE_API_KEY)
  if searxng_url then
    local reply = ctx.http.get(searxng_url:gsub("/+$", "") .. "/search", { query = { q = query, format = "json" } })
    return from_json((check_status(reply, "SearXNG").json or {}).results, "content")
  elseif brave_key then
    local options = { query = { q = query }, headers = { ["X-Subscription-Token"] = brave_key }, retries = 2 }
    local reply = ctx.http.get(non_empty(ctx.env.BRAVE_URL) or BRAVE_ENDPOINT, options)
    local found = check_status(reply, "Brave").json or {}
    return from_json((found.web or {}).results, "description")
  end
  local reply = ctx.http.get(non_empty(ctx.env.DUCKDUCKGO_URL) or DUCKDUCKGO_ENDPOINT, { query = { q = query } })
  if reply.status == 202 then
    error("DuckDuckGo limits this machine's searches; set SEARXNG_URL or BRAVE_API_KEY", 0)
  end
  return from_duckduckgo(check_status(reply, "DuckDuckGo").body)
end

tool "web_search" {
  description = "Search the web. Gives each result's title, URL and snippet.",
  params = { query = t.string("What to search for"):min(1), limit = t.integer("How many"):min(1):max(20):optional(8) },
  uses = {
    http = {
      "${SEARXNG_URL:-}",
      "${BRAVE_URL:-" .. BRAVE_ENDPOINT .. "}",
      "${DUCKDUCKGO_URL:-" .. DUCKDUCKGO_ENDPOINT .. "}",
    },
    env = { "SEARXNG_URL", "BRAVE_URL", "DUCKDUCKGO_URL" },
    secrets = { "BRAVE_API_KEY" },
  },
  annotations = READ_ONLY,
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
  annotations = READ_ONLY,
  run = function(args, ctx)
    local reply = ctx.http.get(args.url, { headers = { Accept = "text/html, text/*, */*;q=0.5" } })
    check_status(reply, args.url)
    local content_type = text.lower(reply.headers["content-type"] or "text/html")
    local page = utf8.len(reply.body) and reply.body or reply.text
    if not page then
      if not text.starts_with(content_type, "text/") then
        error(args.url .. " is " .. content_type .. ", not text", 0)
      end
      page = text.decode(reply.body, reply.body:match "charset=[\"']?([%w_-]+)")
    end
    if text.contains(content_type, "html") then
      page = html.to_markdown(page)
    end
    local rest = page:sub(utf8.offset(page, args.offset + 1) or #page + 1)
    local part = text.cut(rest, PAGE_CHARACTERS)
    if #part < #rest then
      return part .. ("\n[cut; continue with offset=%d]"):format(args.offset + PAGE_CHARACTERS)
    end
    return part
  end,
}
