local media = require "media"

local function fixture(name, run)
  tool(name) { description = "A fixture.", run = run }
end

fixture("test_simple_text", function()
  return "This is a simple text response for testing."
end)

fixture("test_image_content", function()
  return content.image(media.PNG)
end)

fixture("test_audio_content", function()
  return content.audio(media.WAV)
end)

fixture("test_embedded_resource", function()
  return content.resource("test://embedded-resource", "This is an embedded resource content.")
end)

fixture("test_multiple_content_types", function()
  local data = content.resource("test://mixed-content-resource", '{"test":"data","value":123}', "application/json")
  return content.list { "Multiple content types test:", content.image(media.PNG), data }
end)

fixture("test_error_handling", function()
  error "This tool intentionally returns an error for testing"
end)

fixture("test_tool_with_progress", function(_, ctx)
  for done = 0, 100, 50 do
    ctx.progress(done, 100)
    ctx.sleep "50ms"
  end
  return "done"
end)

for _, name in ipairs { "test_tool_with_logging", "test_logging_tool" } do
  fixture(name, function(_, ctx)
    for _, line in ipairs { "Tool execution started", "Tool processing data", "Tool execution completed" } do
      ctx.log(line)
      ctx.sleep "50ms"
    end
    return "done"
  end)
end
