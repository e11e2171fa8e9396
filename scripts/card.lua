local CARD_TEMPLATE = "<section>{% if title %}<h2>{{ title | e }}</h2>{% endif %}{{ body }}</section>"

tool "card" {
  description = "Show the person a card: a table, a list or a short summary.",
  params = {
    title = t.string("Its heading"):optional(),
    html = t.string "Plain HTML. Scripts, styles and forms are taken out",
  },
  annotations = { readOnlyHint = true },
  run = function(args)
    local card = template.render(CARD_TEMPLATE, { title = args.title, body = html.clean(args.html) })
    return content.list { html.to_markdown(card), content.resource("ui://hubrun/card", card, "text/html") }
  end,
}
