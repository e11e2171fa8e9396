-- The changes since a release: its commits, less those that were reverted, and what merges say.
local conventional = require "conventional"
local lists = require "lists"

local history = {}

local MAX_COMMITS = 10000

---@class Commit
---@field hash string
---@field message string
---@field subject string
---@field is_merge boolean

---@class History
---@field changes Change[] Newest first.
---@field squashed Change[] What squash commits list below a subject that overrules it.
---@field commits integer How many there are, with those that were reverted.
---@field is_cut boolean

---@param repo Git
---@param ... string
---@return Commit[]
local function log(repo, ...)
  local limit = "--max-count=" .. MAX_COMMITS
  local output =
    repo.read("log", "-z", "--format=%H %P%n%B", "--topo-order", "--no-show-signature", "--encoding=UTF-8", limit, ...)
  local commits = {}
  for hash, parents, message in output:gmatch "(%x+) ([%x ]*)\n([^\0]*)" do
    local subject = message:match "^[^\r\n]*"
    commits[#commits + 1] = { hash = hash, message = message, subject = subject, is_merge = parents:find " " ~= nil }
  end
  return commits
end

---A subject without the number of its pull request.
---@param subject string
---@return string
local function title(subject)
  return (subject:gsub(" %([#!]%d+%)$", ""))
end

---The commits among the older ones that a commit reverts. After a rebase or a squash, only the subject still fits.
---@param commits Commit[]
---@param position integer
---@return Commit[]
local function reverted_by(commits, position)
  local commit = commits[position]
  local subject = title(commit.subject)
  local quoted = subject:match '^Revert "(.*)"$' or subject:match '^[Rr]evert%(?[^:]*: "?(.-)"?$'
  local hashes = {}
  -- More words after the hash, as in "for Windows only", make it a partial revert.
  for hash in (commit.message .. "\n"):gmatch "This reverts commit%s+(%x+) ?[.,(\r\n]" do
    hashes[#hashes + 1] = hash
  end
  for hash in (quoted and commit.message:match "\nRefs: ([%x, ]+)" or ""):gmatch "%x%x%x%x%x%x%x+" do
    hashes[#hashes + 1] = hash
  end

  local by_hash, by_subject = {}, nil
  for index = position + 1, (quoted or #hashes > 0) and #commits or 0 do
    local older = commits[index]
    for _, hash in ipairs(hashes) do
      by_hash[#by_hash + 1] = older.hash:sub(1, #hash) == hash and older or nil
    end
    by_subject = by_subject or (quoted and title(older.subject) == title(quoted) and older or nil)
  end
  return #by_hash > 0 and by_hash or { by_subject }
end

---A revert and what it reverts cancel out. Newest first, so a revert that was itself reverted does nothing.
---@param repo Git
---@param commits Commit[]
---@return table<string, boolean>
local function cancelled_commits(repo, commits)
  local cancelled = {}
  for position, commit in ipairs(commits) do
    for _, target in ipairs(cancelled[commit.hash] and {} or reverted_by(commits, position)) do
      cancelled[commit.hash] = true
      cancelled[target.hash] = true
      local merged = target.is_merge and repo.read("rev-list", target.hash .. "^1.." .. target.hash) or ""
      for _, hash in ipairs(text.lines(merged)) do
        cancelled[hash] = true
      end
    end
  end
  return cancelled
end

---A merge counts where it has a conventional subject, or a pull request's title that is one.
---@param commit Commit
---@return Change[] changes
---@return Change[] squashed
local function changes_in(commit)
  local changes, squashed = conventional.parse(commit.message)
  local first = changes[1]
  local is_container = commit.is_merge or (first.subject == "Squashed commit of the following:" and #changes > 1)
  if is_container and not first.type and not first.breaking then
    table.remove(changes, 1)
  elseif not first.type and first.subject:find '^Revert "' then
    first.type = "revert"
  end
  return changes, squashed
end

---@param repo Git
---@param since Tag?
---@param pathspecs string[]? Only commits that touch these count.
---@return History
function history.read(repo, since, pathspecs)
  local range = since and since.commit .. "..HEAD" or "HEAD"
  local commits = log(repo, range, "--")
  local cancelled = cancelled_commits(repo, commits)

  local counts
  if pathspecs then
    counts = {}
    -- A merge touches a package if it brings a change to the branch, not if the branch had moved on meanwhile.
    for _, kind in ipairs { { "--full-history", "--no-merges" }, { "--first-parent", "--merges" } } do
      local listed = repo.read("rev-list", kind[1], kind[2], range, "--", table.unpack(pathspecs))
      for _, hash in ipairs(text.lines(listed)) do
        counts[hash] = true
      end
    end
  end

  local found = { changes = {}, squashed = {}, commits = 0, is_cut = #commits == MAX_COMMITS }
  for _, commit in ipairs(commits) do
    if not counts or counts[commit.hash] then
      found.commits = found.commits + 1
      if not cancelled[commit.hash] then
        local changes, squashed = changes_in(commit)
        lists.extend(found.changes, changes)
        lists.extend(found.squashed, squashed)
      end
    end
  end
  return found
end

return history
