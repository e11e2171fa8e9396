-- The release on GitHub.
local github = {}

github.DEFAULT_API = "https://api.github.com"

local MAX_BODY_CHARACTERS = 125000

---@class GitHubRelease
---@field repository string `owner/name`
---@field releases string The API's address for its releases.
---@field is_latest boolean

---@param ctx Ctx
---@return table<string, string>
function github.headers(ctx)
  local token = text.trim(ctx.secrets.GITHUB_TOKEN or "")
  if token == "" then
    error {
      message = "github=true needs GITHUB_TOKEN, which is not set",
      hint = "set it to a token that may write the repository's contents, such as the one from `gh auth token`",
    }
  end
  return {
    authorization = "Bearer " .. token,
    accept = "application/vnd.github+json",
    ["x-github-api-version"] = "2022-11-28",
    ["user-agent"] = "hubrun",
  }
end

---@param reply HttpReply
---@return string
local function answer(reply)
  local said = type(reply.json) == "table" and reply.json.message
  return ("GitHub answered %d%s"):format(reply.status, said and " (" .. tostring(said) .. ")" or "")
end

---@param ctx Ctx
---@param releases string
---@param tag string
---@return HttpReply
local function look_up(ctx, releases, tag)
  return ctx.http.get(releases .. "/tags/" .. url.encode(tag), { headers = github.headers(ctx), timeout = "30s" })
end

---Finds the repository and tries the token, before anything changes.
---@param ctx Ctx
---@param remote Remote
---@param tag string
---@param is_latest boolean
---@return GitHubRelease
function github.plan(ctx, remote, tag, is_latest)
  local api = (ctx.env.GITHUB_API_URL or "") ~= "" and ctx.env.GITHUB_API_URL or nil
  local host, path = remote.url:gsub("^%a[%w+]*://", ""):match "^([^/:]*)[/:](.*)$"
  local named = (path or ""):gsub("/+$", ""):gsub("%.git$", ""):match "[%w._-]+/[%w._-]+$"
  local from_variable = (ctx.env.GITHUB_REPOSITORY or ""):match "^[%w._-]+/[%w._-]+$"
  local repository = (host or ""):find "github" and named or from_variable or (api and named)
  if not repository then
    error {
      message = ("github=true, but %s is not on GitHub: it is %s"):format(remote.name, remote.url),
      hint = "name another remote with remote=NAME, or set GITHUB_REPOSITORY=OWNER/NAME",
    }
  end

  local releases = (api or github.DEFAULT_API):gsub("/+$", "") .. "/repos/" .. repository .. "/releases"
  local reply = look_up(ctx, releases, tag)
  if reply.ok then
    error {
      message = ("%s has a release %s already"):format(repository, tag),
      hint = "delete it on GitHub, or choose another version",
    }
  elseif reply.status == 401 or reply.status == 403 then
    error { message = answer(reply), hint = "check that GITHUB_TOKEN is valid, and may write to " .. repository }
  end
  return { repository = repository, releases = releases, is_latest = is_latest }
end

---GitHub allows one release for a tag, so a try whose answer was lost is found and not repeated.
---@param ctx Ctx
---@param release Plan
---@return string? address
local function create(ctx, release)
  local target = assert(release.github)
  local reply = look_up(ctx, target.releases, release.tag)
  if not reply.ok then
    local body = {
      tag_name = release.tag,
      name = release.tag,
      body = text.cut(release.notes, MAX_BODY_CHARACTERS),
      prerelease = release.is_pre,
      make_latest = tostring(target.is_latest),
    }
    reply = ctx.http.post(target.releases, { headers = github.headers(ctx), json = body, timeout = "30s" })
  end
  if reply.status == 422 and text.contains(reply.body, "already_exists") then
    reply = look_up(ctx, target.releases, release.tag)
  end
  if not reply.ok then
    error(answer(reply), 0)
  end
  return type(reply.json) == "table" and reply.json.html_url or nil
end

---@param ctx Ctx
---@param release Plan
---@return string? address
function github.publish(ctx, release)
  local ok, result = pcall(create, ctx, release)
  if not ok then
    local problem = (result --[[@as any]]).message or result
    error {
      message = ("%s is tagged and pushed, but its GitHub release is missing: %s"):format(release.tag, problem),
      hint = ("`hubrun runs resume %s` tries only this step again"):format(ctx.key:match "^[^:]*"),
    }
  end
  return result
end

return github
