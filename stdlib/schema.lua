-- The `t` table, with which a script writes the types of its parameters.

---@type Host, Frozen
local host, frozen = ...

local types = {}
local refinements = {}
local type_marker = host.type_marker
local type_meta = {
  __index = setmetatable(refinements, { __index = frozen.strict_index("a type") }),
  __metatable = false,
}
frozen.is_constant[type_meta] = true

---Each function only records its name and arguments. The host converts the records to JSON Schema.
---@param functions table
---@param names string[]
local function add_type_functions(functions, names)
  for _, name in ipairs(names) do
    functions[name] = function(a, b)
      return setmetatable({ [type_marker] = name, a = a, b = b }, type_meta)
    end
  end
end

add_type_functions(types, host.constructors)
add_type_functions(refinements, host.refinements)
return frozen.freeze("t", types, frozen.strict_index("t"))
