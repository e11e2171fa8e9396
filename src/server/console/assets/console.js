// The entry point. Every page also works without scripts, except for chat and for adding an item to a list.

import { runChat } from "./chat.js";
import { handleForms } from "./forms.js";
import { keepCurrent } from "./live.js";

// The server writes every time in this zone.
// biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API needs HTTPS.
document.cookie = `hubrun_zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}; path=/; max-age=31536000; samesite=lax`;

// The second click of a double click is no new decision, whatever is under the pointer by then.
document.addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest("button:not([data-add])")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

if (document.querySelector("header")) {
  keepCurrent();
  handleForms();
  document.querySelectorAll("#chat").forEach(runChat);
}
