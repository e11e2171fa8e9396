-- The edits that a release makes to a repository's files. Each keeps the rest of the file as it is.
local edits = {}

---The string at `key` in the first of `sections` that has it, and the text with `new` in its place.
---@param toml string
---@param sections string[]
---@param key string
---@param new string
---@return string? old
---@return string edited
local function in_toml(toml, sections, key, new)
  local lines, current = text.split(toml, "\n"), nil
  for index, line in ipairs(lines) do
    local heading = regex.find("^\\x{feff}?\\s*\\[+\\s*([^\\]]*?)\\s*\\]", line)
    current = heading and heading[2] or current
    local found = regex.find("(?s)^(\\s*" .. key .. "\\s*=\\s*[\"'])([^\"']*)(.*)$", line)
    for _, section in ipairs(sections) do
      if found and section == current then
        lines[index] = found[2] .. new .. found[4]
        return found[3], table.concat(lines, "\n")
      end
    end
  end
  return nil, toml
end

---Sets the version at `path`. A key of that name elsewhere is left alone.
---@param document string
---@param path string[]
---@param version string
---@return string
local function in_json(document, path, version)
  local function read(candidate)
    local value = json.decode(candidate)
    for _, key in ipairs(path) do
      value = value and value[key]
    end
    return value
  end
  if not read(document) then
    return document
  end
  for before, after in document:gmatch '"version"%s*:%s*"()[^"]*()"' do
    local edited = document:sub(1, before - 1) .. version .. document:sub(after)
    if read(edited) == version then
      return edited
    end
  end
  return document
end

---@type table<string, fun(content: string, version: string, files: table<string, string>): string>
edits.VERSION_FILES = {
  ["Cargo.toml"] = function(content, version)
    return select(2, in_toml(content, { "package", "workspace.package" }, "version", version))
  end,
  -- The entries with no `source` are the workspace's own, and those at the old version move with it.
  ["Cargo.lock"] = function(content, version, files)
    local old = in_toml(files["Cargo.toml"] or "", { "package", "workspace.package" }, "version", version)
    local entries = text.split(content, "[[package]]")
    for index, entry in ipairs(entries) do
      if old and not text.contains(entry, "\nsource = ") then
        entries[index] = text.replace(entry, '\nversion = "' .. old .. '"', '\nversion = "' .. version .. '"')
      end
    end
    return table.concat(entries, "[[package]]")
  end,
  ["package.json"] = function(content, version)
    return in_json(content, { "version" }, version)
  end,
  ["package-lock.json"] = function(content, version)
    return in_json(in_json(content, { "version" }, version), { "packages", "", "version" }, version)
  end,
  ["pyproject.toml"] = function(content, version)
    return select(2, in_toml(content, { "project", "tool.poetry" }, "version", version))
  end,
}

---The versions that the manifests among `files` have now, written as tags.
---@param files table<string, string>
---@return string[]
function edits.declared(files)
  local found = {
    cargo = in_toml(files["Cargo.toml"] or "", { "package", "workspace.package" }, "version", ""),
    npm = json.decode(files["package.json"] or "{}").version,
    python = in_toml(files["pyproject.toml"] or "", { "project", "tool.poetry" }, "version", ""),
  }
  local tags = {}
  for _, version in pairs(found) do
    tags[#tags + 1] = "v" .. tostring(version)
  end
  return tags
end

---Puts a release above the earlier ones, and below any "Unreleased" section.
---@param changelog string?
---@param title string
---@param notes string
---@return string
function edits.changelog(changelog, title, notes)
  changelog = changelog or "# Changelog\n"
  local line_end = text.contains(changelog, "\r\n") and "\r\n" or "\n"
  local entry = text.replace("## " .. title .. "\n\n" .. notes .. "\n", "\n", line_end)
  for start, heading in ("\n" .. changelog):gmatch "\n()## ([^\n]*)" do
    if not text.contains(heading:lower(), "unreleased") then
      return changelog:sub(1, start - 2) .. entry .. line_end .. changelog:sub(start - 1)
    end
  end
  return changelog .. (text.ends_with(changelog, "\n") and "" or line_end) .. line_end .. entry
end

return edits
