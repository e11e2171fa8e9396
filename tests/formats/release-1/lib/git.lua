-- git, in one repository.
local git = {}

---@class Repository
---@field read fun(...: string): string Runs a command that changes nothing, and gives its output.
---@field change fun(...: string)

---@param ctx Ctx
---@param folder string
---@return Repository
function git.at(ctx, folder)
  local function run(read_only, ...)
    local options = { cwd = folder, read_only = read_only, env = { GIT_TERMINAL_PROMPT = "0" } }
    return ctx.exec({ "git", ... }, options).stdout
  end
  return {
    read = function(...)
      return (run(true, ...):gsub("\n$", ""))
    end,
    change = function(...)
      run(false, ...)
    end,
  }
end

return git
