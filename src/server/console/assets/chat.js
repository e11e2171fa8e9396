// Streams an agent's turn onto the page. What a model or a tool says only ever becomes a text node here.
// When the turn ends, the stored conversation replaces it, with its Markdown rendered by the server.

import { reload } from "./live.js";

const NEAR_END_PX = 40;
/** An earlier press of Stop was meant for Send. */
const MIN_TURN_MS = 700;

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

/** One turn while it streams. */
class Turn {
  /** @type {Map<string, {name: string, details: HTMLDetailsElement, cards: HTMLElement[]}>} */
  calls = new Map();
  /** What the stored conversation does not have. @type {HTMLElement[]} */
  remarks = [];
  controller = new AbortController();
  began = performance.now();

  /** @param {string} prompt */
  constructor(prompt) {
    this.root = element("div", "turn", element("p", "said", prompt));
  }

  /** @param {Record<string, any>} event */
  show({ text, call, name, args_text, result, warning, error }) {
    if (text) {
      if (!this.root.lastElementChild.matches(".answer")) this.root.append(element("p", "answer"));
      const answer = this.root.lastElementChild;
      answer.append(answer.hasChildNodes() ? text : text.trimStart());
    } else if (name) {
      const about = element("span", "clip mono", element("b", "", name), " ", element("span", "muted", args_text));
      const summary = element("summary", "row", about, element("span", "badge", "running"));
      const details = element("details", "panel", summary, element("pre", "", args_text));
      this.calls.set(call, { name, details, cards: [] });
      this.root.append(details);
    } else if (result) {
      const { details, cards } = this.calls.get(call);
      const badge = details.querySelector(".badge");
      badge.textContent = badge.dataset.is = result.outcome;
      details.append(element("pre", "", result.text));
      cards.push(...result.cards.map((srcdoc) => Object.assign(element("iframe", ""), { sandbox: "", title: "Card", srcdoc })));
      details.after(...cards, ...result.images.map((src) => Object.assign(new Image(), { src, alt: "A picture from the tool" })));
    } else if (warning || error) {
      this.remarks.push(element("p", error ? "notice failed remark" : "muted remark", warning ?? error));
      this.root.append(this.remarks.at(-1));
    }
  }

  /** Moves its cards and open calls to the stored calls that took its place. @param {HTMLDetailsElement[]} stored */
  handOver(stored) {
    for (const { name, details, cards } of this.calls.values()) {
      const index = stored.findIndex((one) => one.dataset.tool === name);
      if (index < 0) continue;
      const [match] = stored.splice(index, 1);
      match.open = details.open;
      match.after(...cards);
    }
  }
}

/** Follows the end of the conversation, unless the person has scrolled up. @param {HTMLElement} messages */
function followEnd(messages) {
  let lastHeight = 0;
  const follow = () => {
    const wasAtEnd = Math.min(lastHeight, messages.scrollHeight) - messages.scrollTop - messages.clientHeight < NEAR_END_PX;
    if (wasAtEnd) messages.scrollTop = messages.scrollHeight;
    lastHeight = messages.scrollHeight;
  };
  new MutationObserver(follow).observe(messages, { childList: true, subtree: true });
  follow();
}

/** @param {HTMLFormElement} form */
export function runChat(form) {
  const messages = document.getElementById("messages");
  const [prompt, button] = ["textarea", "button"].map((selector) => form.querySelector(selector));
  const all = (selector) => [...messages.querySelectorAll(`:scope > ${selector}`)];
  /** @type {Turn | null} */
  let turn = null;

  async function stream() {
    const body = new URLSearchParams(new FormData(form));
    history.replaceState(null, "", `/chat?${new URLSearchParams({ conversation: body.get("conversation") })}`);
    prompt.value = "";
    for (const old of all(".remark")) old.remove();
    messages.append(turn.root);
    messages.scrollTop = messages.scrollHeight;
    const response = await fetch("/chat", { method: "POST", body, signal: turn.controller.signal });
    if (!response.ok) throw new Error("The hub refused the request. Reload the page.");
    for await (const event of jsonLines(response)) turn.show(event);
  }

  /** @param {string} asked */
  async function showStored(asked) {
    const [promptCount, earlierCalls] = [all(".said").length, all("details")];
    await reload();
    turn.root.remove();
    turn.handOver(all("details").filter((details) => !earlierCalls.includes(details)));
    messages.append(...turn.remarks);
    // Once a tool has been called, sending the message again could repeat that call.
    if (all(".said").length === promptCount && turn.calls.size === 0) prompt.value ||= asked;
  }

  /** @param {Turn | null} current */
  function setTurn(current) {
    turn = current;
    messages.ariaBusy = String(turn !== null);
    button.textContent = turn ? "Stop" : "Send";
    button.formNoValidate = turn !== null;
  }

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (turn) return event.submitter && performance.now() - turn.began > MIN_TURN_MS && turn.controller.abort();
    const asked = prompt.value;
    setTurn(new Turn(asked));
    await stream().catch((error) => turn.show({ error: error.name === "AbortError" ? "Stopped." : error.message }));
    await showStored(asked);
    setTurn(null);
  });
  followEnd(messages);
}
