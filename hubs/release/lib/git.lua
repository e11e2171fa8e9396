-- git, in one repository.
local git = {}

-- Programs inherit few variables, so those that say who commits and how a remote is reached are passed on.
git.VARIABLES = text.split [[
  GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL EMAIL
  GIT_CONFIG_GLOBAL GIT_CONFIG_SYSTEM GIT_CONFIG_NOSYSTEM XDG_CONFIG_HOME GNUPGHOME
  GIT_SSH GIT_SSH_COMMAND GIT_ASKPASS GIT_SSL_CAINFO
  http_proxy https_proxy no_proxy HTTPS_PROXY NO_PROXY
]]

---@class Git
---@field root string
---@field run fun(words: string[], options?: ExecOptions): ExecResult
---@field read fun(...: string): string Runs a command that changes nothing, and gives its output.
---@field try fun(...: string): string? As `read`, but gives nil if the command fails.

---@param ctx Ctx
---@param root string
---@return Git
function git.at(ctx, root)
  local env = { GIT_TERMINAL_PROMPT = "0" }
  for _, name in ipairs(git.VARIABLES) do
    env[name] = ctx.env[name]
  end

  local function run(words, options)
    options = options or {}
    options.cwd = root
    options.env = env
    return ctx.exec({ "git", table.unpack(words) }, options)
  end

  local function output(result)
    if result.stdout:sub(-40):find "\n%[cut: %d+ more bytes%]$" then
      error { message = "git's output is too long", hint = "raise `limits.result` in a copy of this hub" }
    end
    return (text.decode(result.stdout):gsub("\n$", ""))
  end

  return {
    root = root,
    run = run,
    read = function(...)
      return output(run({ ... }, { read_only = true }))
    end,
    try = function(...)
      local result = run({ ... }, { read_only = true, check = false })
      return result.code == 0 and output(result) or nil
    end,
  }
end

---A path that git takes as it is, even with a `*` in it. The empty path is the whole repository.
---@param path string
---@return string
function git.literal(path)
  return path == "" and "." or ":(literal)" .. path
end

return git
