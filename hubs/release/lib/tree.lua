-- The committed files, with the release's edits kept in memory.
local paths = require "paths"

local tree = {}

---@class Tree
---@field ctx Ctx
---@field repo Git
---@field paths string[] Every plain file, in order.
---@field is_link table<string, boolean> False for a plain file.
---@field changed table<string, string> The new content of each file that changes.
---@field decoded table<string, table>
local Tree = {}
Tree.__index = Tree

---@param ctx Ctx
---@param repo Git
---@return Tree
function tree.open(ctx, repo)
  local self = setmetatable({ ctx = ctx, repo = repo, paths = {}, is_link = {}, changed = {}, decoded = {} }, Tree)
  for mode, path in repo.read("ls-files", "--stage", "-z"):gmatch "(%d+) %x+ %d\t([^\0]+)" do
    if mode == "120000" then
      self.is_link[path] = true
    elseif mode ~= "160000" then
      self.is_link[path] = false
      self.paths[#self.paths + 1] = path
    end
  end
  return self
end

---A link does not count, since it could lead out of the repository.
---@param path string
---@return boolean
function Tree:has(path)
  return self.is_link[path] == false
end

---The committed file that `path` is, or is a link to.
---@param path string
---@return string?
function Tree:resolve(path)
  if self.is_link[path] then
    path = paths.join(paths.folder(path), self.repo.read("cat-file", "blob", "HEAD:" .. path))
  end
  return self:has(path) and path or nil
end

---@param name string
---@return string[]
function Tree:named(name)
  local found = {}
  for _, path in ipairs(self.paths) do
    if path == name or path:sub(-#name - 1) == "/" .. name then
      found[#found + 1] = path
    end
  end
  return found
end

---@param path string
---@return string
function Tree:read(path)
  local content = self.changed[path] or self.ctx.files.read(self.repo.root .. "/" .. path)
  if not utf8.len(content) then
    error { message = path .. " is not UTF-8 text", hint = "save it as UTF-8 and commit it" }
  end
  return content
end

---@param path string
---@param content string
function Tree:write(path, content)
  if not self:has(path) or content ~= self:read(path) then
    self.changed[path] = content
  end
end

---@param path string
---@return table
local function format_of(path)
  return ({ json = json, yaml = yaml })[path:match "%.(%w+)$"] or toml
end

---The value of a JSON, YAML or TOML file as it is committed. A file that is not there is an empty table.
---@param path string
---@return table
function Tree:decode(path)
  if not self.decoded[path] then
    local ok, value = pcall(format_of(path).decode, self:has(path) and self:read(path) or "")
    if not ok and self:has(path) then
      error { message = ("%s cannot be read: %s"):format(path, value), hint = "fix the file and commit it" }
    end
    self.decoded[path] = ok and type(value) == "table" and value or {}
  end
  return self.decoded[path]
end

---The files of this name that can be decoded. Others are taken for test data, unless `is_needed` says otherwise.
---@param name string
---@param is_needed? fun(folder: string): boolean By default, only the repository's root is.
---@return string[]
function Tree:manifests(name, is_needed)
  local found = {}
  for _, path in ipairs(self:named(name)) do
    local folder = paths.folder(path)
    local must_decode = is_needed and is_needed(folder) or (not is_needed and folder == "")
    if must_decode and self:decode(path) or pcall(self.decode, self, path) then
      found[#found + 1] = path
    end
  end
  return found
end

---Replaces values in a JSON or TOML file, and keeps the rest of it.
---@param path string
---@param values table<string, string?> By JSON Pointer.
function Tree:edit(path, values)
  if next(values) then
    self:write(path, format_of(path).edit(self:read(path), values))
  end
end

---The JSON Pointer to a value. A number is a position in a Lua list.
---@param ... string|integer
---@return string
function tree.pointer(...)
  local pointer = ""
  for _, key in ipairs { ... } do
    pointer = pointer .. "/" .. (type(key) == "number" and key - 1 or tostring(key):gsub("~", "~0"):gsub("/", "~1"))
  end
  return pointer
end

---The value under these keys, or nil if one is missing on the way.
---@param value any
---@param ... string|integer
---@return any
function tree.get(value, ...)
  for _, key in ipairs { ... } do
    if type(value) ~= "table" then
      return nil
    end
    value = value[key]
  end
  return value
end

return tree
