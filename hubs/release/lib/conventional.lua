-- What a commit's message says, by the rules of Conventional Commits.
local conventional = {}

---@class Change One line of the notes. A squash commit may have several.
---@field type string? It is nil if the message follows no convention.
---@field scope string?
---@field description string
---@field subject string
---@field breaking string[]? The text of each BREAKING CHANGE footer. It is empty for a `!` alone.

-- Any other word before a colon is more often a part of the project, as in `parser: accept tabs`.
local TYPES = {
  feat = "feat",
  feature = "feat",
  fix = "fix",
  bugfix = "fix",
  perf = "perf",
  revert = "revert",
  docs = "docs",
  deps = "deps",
  refactor = "refactor",
  style = "style",
  test = "test",
  tests = "test",
  build = "build",
  ci = "ci",
  chore = "chore",
}

---@param subject string
---@return Change
local function parse_subject(subject)
  local word, rest = subject:match "^(%a+)(.*)$"
  local scope, after_scope = (rest or ""):match "^ ?%(([^)]*)%)(.*)$"
  local bang, description = (after_scope or rest or ""):match "^(!?):%s*(%S.*)$"
  local kind = description and TYPES[word:lower()]
  local is_breaking = bang == "!" or subject:find "^BREAKING[ -]CHANGES?:"
  return {
    type = kind,
    scope = kind and scope ~= "" and scope or nil,
    description = kind and description or subject,
    subject = subject,
    breaking = is_breaking and {} or nil,
  }
end

---@param line string
---@return boolean
local function begins_footer(line)
  return (line:find "^%a+%-[%a-]+: " or line:find "^%a+:? #%d" or line:find "^Refs: " or line:find "^%-%-%-") ~= nil
end

---The changes in one message. The first is its subject's.
---@param message string
---@return Change[] changes
---@return Change[] squashed The commits that a squash lists, if its own subject overrules them.
function conventional.parse(message)
  local lines = text.lines(text.trim(message))
  local first = parse_subject(text.trim(lines[1] or "(no message)"))
  local is_git_squash = first.subject == "Squashed commit of the following:"
  local changes, squashed = { first }, {}
  local current, footer = first, nil

  -- A dependency's update may quote that project's own notes.
  local is_update = first.subject:find "[Bb]ump %S+ from " or first.subject:find "[Uu]pdate dependency "

  for index = 2, is_update and 1 or #lines do
    local line = is_git_squash and lines[index]:gsub("^    ", "") or lines[index]
    local item = line:match "^[*-] +(.*)"
    local inner = parse_subject(text.trim(item or line))
    local note = line:match "^BREAKING[ -]CHANGES?:%s*(.*)"
    local begins_paragraph = lines[index - 1]:find "^%s*$" and not line:find "^%s"
    if note then
      current.breaking = current.breaking or {}
      footer = #current.breaking + 1
      current.breaking[footer] = note
    elseif inner.type and item and first.type then
      squashed[#squashed + 1] = inner
      footer = nil
    elseif inner.type and (item or begins_paragraph) then
      changes[#changes + 1] = inner
      current = inner
      footer = nil
    elseif begins_footer(line) or (is_git_squash and lines[index]:find "^%S") then
      footer = nil
    elseif footer then
      current.breaking[footer] = current.breaking[footer] .. "\n" .. line
    end
  end
  return changes, squashed
end

---The change among these that raises the version most.
---@param changes Change[]
---@param version string The version that they are made to.
---@return Bump
---@return Change? cause
function conventional.bump(changes, version)
  local feature
  for _, change in ipairs(changes) do
    if change.breaking then
      return text.starts_with(version, "0.") and "minor" or "major", change
    end
    feature = feature or (change.type == "feat" and change or nil)
  end
  return feature and "minor" or "patch", feature
end

return conventional
