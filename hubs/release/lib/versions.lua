-- Semantic versions: reading them as people write them, and counting up.
local versions = {}

---@alias Bump "patch"|"minor"|"major"

-- Python (PEP 440) allows only these labels, and spells them its own way.
local FROM_PYTHON = { a = "alpha", alpha = "alpha", b = "beta", beta = "beta", c = "rc", rc = "rc", dev = "dev" }
local TO_PYTHON = { alpha = "a", a = "a", beta = "b", b = "b", rc = "rc", dev = ".dev" }

---The semantic version for `1.2.3-rc.1`, `1.2.3rc1` or `1.2`.
---@param written string
---@return string?
function versions.read(written)
  if semver.parse(written) then
    return written
  end
  local major_minor, patch, rest = written:match "^(%d+%.%d+)%.?(%d*)(.*)$"
  if not major_minor then
    return nil
  end
  local version = major_minor .. "." .. (patch == "" and "0" or patch)
  if rest ~= "" then
    local label, number = rest:lower():match "^[._-]?(%a+)[._-]?(%d*)$"
    if not FROM_PYTHON[label] then
      return nil
    end
    version = ("%s-%s.%s"):format(version, FROM_PYTHON[label], number == "" and "0" or number)
  end
  return semver.parse(version) and version or nil
end

---The version as Python writes it, if it can.
---@param version string
---@return string?
function versions.for_python(version)
  local pre = versions.pre(version)
  if not pre then
    return version
  end
  local label, number = pre:lower():match "^(%a+)%.?(%d*)$"
  return TO_PYTHON[label] and versions.final(version) .. TO_PYTHON[label] .. (number == "" and "0" or number) or nil
end

---@param version string
---@return string?
function versions.pre(version)
  return version:match "^[%d.]+%-([^+]+)"
end

---@param version string
---@return string
function versions.final(version)
  return version:match "^[%d.]+"
end

---Whether it marks the work between two releases, as `1.3.0-dev` does.
---@param version string
---@return boolean
function versions.is_development(version)
  local pre = (versions.pre(version) or ""):lower()
  return pre:find "^dev" ~= nil or pre == "snapshot"
end

---As `semver.compare`, but `rc10` comes after `rc9`, and `rc1` is `rc.1`.
---@param a string
---@param b string
---@return integer
function versions.compare(a, b)
  local function dotted(version)
    return (version:gsub("^([%d.]+%-%a+)0*(%d+)$", "%1.%2"))
  end
  return semver.compare(dotted(a), dotted(b))
end

---The next final version. A pre-release is already on its way to one, which stands if it is large enough.
---@param version string
---@param bump Bump
---@return string
function versions.bump(version, bump)
  local old = assert(semver.parse(version))
  if bump == "major" and not (old.pre and old.minor == 0 and old.patch == 0) then
    return ("%d.0.0"):format(old.major + 1)
  elseif bump == "minor" and not (old.pre and old.patch == 0) then
    return ("%d.%d.0"):format(old.major, old.minor + 1)
  end
  return ("%d.%d.%d"):format(old.major, old.minor, old.patch + (old.pre and 0 or 1))
end

---The next pre-release of `final` with this label.
---@param final string
---@param label string
---@param last string? The version of the last release.
---@return string
function versions.next_pre(final, label, last)
  local start = final .. "-" .. label
  if last and text.starts_with(last, start) then
    local dot, number = last:sub(#start + 1):match "^(%.?)(%d+)"
    if number then
      return start .. dot .. tonumber(number) + 1
    end
  end
  return start .. ".1"
end

return versions
