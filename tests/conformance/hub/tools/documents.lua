local media = require "media"

resource "static-text" {
  description = "A fixture.",
  uri = "test://static-text",
  run = function()
    return "This is the content of the static text resource."
  end,
}

resource "static-binary" {
  description = "A fixture.",
  uri = "test://static-binary",
  mime_type = "image/png",
  run = function()
    return content.image(media.PNG)
  end,
}

resource "watched" {
  description = "A fixture.",
  uri = "test://watched-resource",
  run = function()
    return "watched"
  end,
}

resource "template" {
  description = "A fixture.",
  uri = "test://template/{id}/data",
  run = function(args)
    return { id = args.id, templateTest = true, data = "Data for ID: " .. args.id }
  end,
}

prompt "test_simple_prompt" {
  description = "A fixture.",
  run = function()
    return "This is a simple prompt for testing."
  end,
}

prompt "test_prompt_with_arguments" {
  description = "A fixture.",
  params = { arg1 = t.string "First", arg2 = t.string "Second" },
  run = function(args)
    return ("Prompt with arguments: arg1='%s', arg2='%s'"):format(args.arg1, args.arg2)
  end,
}

prompt "test_prompt_with_embedded_resource" {
  description = "A fixture.",
  params = { resourceUri = t.string() },
  run = function(args)
    local embedded = content.resource(args.resourceUri, "Embedded resource content for testing.")
    return content.list { embedded, "Please process the embedded resource above." }
  end,
}

prompt "test_prompt_with_image" {
  description = "A fixture.",
  run = function()
    return content.list { content.image(media.PNG), "Please analyze the image above." }
  end,
}
