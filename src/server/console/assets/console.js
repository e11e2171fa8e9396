// Keeps pages current, and runs the chat. What a model or a tool says only ever becomes a text node.

const POLL_MS = 1500;
const RESEND_MS = 3000;

/** @type {WeakMap<HTMLFormElement, number>} */
const sentAt = new WeakMap();

/** @param {ParentNode} root */
function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    const isToday = date.toDateString() === new Date().toDateString();
    const style = isToday ? { timeStyle: "medium" } : { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" };
    time.textContent = date.toLocaleString([], style);
  }
}

/**
 * A part is left alone while someone works in it, so that nothing else moves under a finger that is about to approve.
 * @param {Element} part
 */
function isInUse(part) {
  const hasTyping = [...part.querySelectorAll("textarea")].some((field) => field.value !== field.defaultValue);
  const hasSelection = !getSelection().isCollapsed && part.contains(getSelection().anchorNode);
  return hasTyping || hasSelection || part.querySelector("form:hover, :focus-visible") !== null;
}

async function keepCurrent() {
  const parts = [...document.querySelectorAll("[data-live]")];
  const shown = new Map(parts.map((part) => [part, part.innerHTML]));
  showLocalTimes(document);
  while (parts.length > 0) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    if (document.hidden) continue;
    const answer = await fetch(location.href, { headers: { "x-hubrun-poll": "1" } }).catch(() => null);
    if (answer?.status === 401) return location.reload();
    document.getElementById("offline").hidden = answer !== null;
    const page = new DOMParser().parseFromString((await answer?.text().catch(() => "")) ?? "", "text/html");
    for (const part of parts) {
      const fresh = page.getElementById(part.id);
      if (!fresh || fresh.innerHTML === shown.get(part) || isInUse(part)) continue;
      shown.set(part, fresh.innerHTML);
      for (const open of part.querySelectorAll("details[open]")) page.getElementById(open.id)?.setAttribute("open", "");
      showLocalTimes(fresh);
      part.replaceChildren(...fresh.childNodes);
    }
  }
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(string | Node)} children
 */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** @param {Response} response */
async function* jsonLines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

/**
 * @param {HTMLElement} messages
 * @param {Record<string, any>} event
 */
function showEvent(messages, { text, call, name, args, result, warning, error }) {
  if (text) {
    if (!messages.lastElementChild.matches(".answer")) messages.append(element("p", "answer"));
    const answer = messages.lastElementChild;
    answer.append(answer.hasChildNodes() ? text : text.trimStart());
  } else if (name) {
    const about = element("span", "clip mono", element("b", "", name), " ", element("span", "muted", JSON.stringify(args)));
    const summary = element("summary", "row", about, element("span", "badge", "running"));
    messages.append(Object.assign(element("details", "panel", summary), { id: call }));
  } else if (result) {
    const details = document.getElementById(call);
    const badge = details.querySelector(".badge");
    badge.textContent = badge.dataset.is = result.outcome;
    if (result.outcome === "held") messages.dataset.waiting = "";
    details.append(element("pre", "", typeof result.value === "string" ? result.value : JSON.stringify(result.value, null, 2)));
    details.after(...result.images.map((src) => Object.assign(new Image(), { src, alt: "A picture from the tool" })));
    details.after(...result.cards.map((srcdoc) => Object.assign(element("iframe", ""), { sandbox: "", title: "Card", srcdoc })));
  } else if (warning) {
    messages.append(element("p", "muted", warning));
  } else if (error) {
    messages.append(element("p", "notice failed", error));
  }
  scrollTo(0, document.body.scrollHeight);
}

/** @param {HTMLFormElement} form */
function runChat(form) {
  const [messages, prompt, button] = ["#messages", "textarea", ".composer button"].map((selector) => form.querySelector(selector));
  const address = `/chat?${new URLSearchParams({ conversation: form.querySelector("[name=conversation][type=hidden]").value })}`;
  let working = null;
  let promptsSent = 0;

  /** While a call is held, the hub may go on at any time, and the stored messages replace those on the page. */
  async function followWhileWaiting() {
    let shown = messages.innerHTML;
    for (;;) {
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      if (working || document.hidden || !("waiting" in messages.dataset)) continue;
      const sentBefore = promptsSent;
      const page = await fetch(address, { headers: { "x-hubrun-poll": "1" } }).then((answer) => answer.text(), () => "");
      const fresh = new DOMParser().parseFromString(page, "text/html").getElementById("messages");
      if (!fresh || promptsSent !== sentBefore) continue;
      messages.toggleAttribute("data-waiting", "waiting" in fresh.dataset);
      if (fresh.innerHTML === shown) continue;
      shown = fresh.innerHTML;
      messages.replaceChildren(...fresh.childNodes);
      scrollTo(0, document.body.scrollHeight);
    }
  }

  async function send() {
    const asked = prompt.value;
    const body = new URLSearchParams(new FormData(form));
    promptsSent += 1;
    history.replaceState(null, "", address);
    prompt.value = "";
    if (messages.querySelector(".empty")) messages.replaceChildren();
    messages.append(element("p", "said", asked));
    const response = await fetch("/chat", { method: "POST", body, signal: working.signal });
    if (!response.ok) throw new Error("The hub refused the request. Reload the page.");
    for await (const event of jsonLines(response)) showEvent(messages, event);
  }

  /** @param {AbortController | null} controller */
  function setWorking(controller) {
    working = controller;
    messages.ariaBusy = String(working !== null);
    button.textContent = working ? "Stop" : "Send";
    button.formNoValidate = working !== null;
  }

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (working) return working.abort();
    setWorking(new AbortController());
    await send().catch((error) => showEvent(messages, { error: error.name === "AbortError" ? "Stopped." : error.message }));
    setWorking(null);
  });
  prompt.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!working) form.requestSubmit();
  });
  followWhileWaiting();
}

/**
 * The second click of a double click, or a second submit, is no new decision.
 * @param {MouseEvent} event
 */
function ignoreRepeatedClick(event) {
  const form = event.target.closest("form[data-once] button")?.form;
  if (!form) return;
  if (event.detail > 1 || event.timeStamp - (sentAt.get(form) ?? -Infinity) < RESEND_MS) event.preventDefault();
  else sentAt.set(form, event.timeStamp);
}

document.addEventListener("click", ignoreRepeatedClick);
keepCurrent();
document.querySelectorAll("#chat").forEach(runChat);
