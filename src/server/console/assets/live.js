// Keeps the parts marked `data-live` current, without moving what a person is reading or about to press.

import { clearOnceFields, morph, remember } from "./morph.js";

const POLL_MS = 1500;
const TIMEOUT_MS = 8000;
/** A button that has just appeared or moved cannot be clicked for this long: the click was meant for something else. */
const SETTLE_MS = 700;

const banner = document.getElementById("connection");
const showChanges = document.getElementById("show-changes");
/** The answer to a request is dropped if another has been started since. */
let latestRequest = 0;
let isReloading = false;

/** @param {string} html */
export function parsePage(html) {
  const page = new DOMParser().parseFromString(html, "text/html");
  clearOnceFields(page);
  return page;
}

/** @param {string} text */
function showConnection(text) {
  if (banner.textContent === text) return;
  banner.textContent = text;
  banner.className = text && "notice failed";
}

/** Returns the page as it is now, or nothing if the hub does not give it. @param {Record<string, string>} headers */
async function fetchPage(headers) {
  const shown = [...document.querySelectorAll("[data-approval]")].map((card) => card.dataset.approval).join();
  const request = ++latestRequest;
  try {
    const response = await fetch(location.href, { headers: { ...headers, "x-hubrun-shown": shown }, signal: AbortSignal.timeout(TIMEOUT_MS) });
    const page = parsePage(await response.text());
    if (request !== latestRequest) return null;
    if (response.status === 401) showConnection("You are signed out. Reload the page to sign in again.");
    else if (response.status >= 500 || !page.getElementById("notices")) throw new Error(response.statusText);
    else if (response.status > 401 && document.querySelector("main [data-live]")) showConnection("This is gone, or you may no longer see it.");
    else {
      showConnection("");
      return page;
    }
  } catch {
    showConnection("The hub does not answer, so this page may be out of date.");
  }
  return null;
}

/** Makes a change, and keeps what is under the pointer or has the focus at its place on the screen. @param {() => void} change */
function holdStill(change) {
  const anchors = [...document.querySelectorAll("main :hover")].reverse().concat(...document.querySelectorAll("main :focus"));
  const tops = new Map([...anchors, ...document.querySelectorAll("main button")].map((one) => [one, one.getBoundingClientRect().top]));
  const shift = (one) => one.getBoundingClientRect().top - tops.get(one);
  // A decided request is shorter than a waiting one, and must not pull the next one up.
  const heights = [...document.querySelectorAll("[data-approval]")].map((card) => [card, card.getBoundingClientRect().height]);
  change();
  for (const [card, height] of heights) if (card.getBoundingClientRect().height < height) card.style.minHeight = `${height}px`;
  const anchor = anchors.find((one) => one.isConnected);
  if (anchor && !anchor.closest("#messages") && Math.abs(shift(anchor)) > 1) scrollBy(0, shift(anchor));
  for (const button of document.querySelectorAll("main button")) {
    if (!(Math.abs(shift(button)) <= 1)) button.animate({ pointerEvents: ["none", "none"] }, SETTLE_MS);
  }
}

/** Whether a list's items would move, which they do unless more are only added at the end. @param {Element} list @param {Element} fresh */
function wouldMove(list, fresh) {
  const freshItems = fresh.querySelectorAll("[data-item]");
  return [...list.querySelectorAll("[data-item]")].some((item, index) => item.id !== freshItems[index]?.id);
}

/** @param {Document} page */
function applyRefresh(page) {
  let isHeldBack = false;
  for (const part of document.querySelectorAll("[data-live]:not([aria-busy=true])")) {
    const fresh = page.getElementById(part.getAttribute("id"));
    if (!fresh) continue;
    if (!part.matches("[data-list]") || !wouldMove(part, fresh)) {
      morph(part, fresh, true);
      continue;
    }
    isHeldBack = true;
    for (const item of part.querySelectorAll("[data-item]")) {
      const freshItem = page.getElementById(item.id);
      if (freshItem) morph(item, freshItem, true);
      item.toggleAttribute("data-gone", !freshItem && !item.matches(".line"));
    }
  }
  showChanges.hidden = !isHeldBack;
}

/** Shows the page as it is now, after the person has done something. Returns the server's copy. */
export async function reload() {
  isReloading = true;
  const page = await fetchPage({});
  isReloading = false;
  if (!page) return null;
  holdStill(() => {
    for (const part of document.querySelectorAll("main, #to-decide")) morph(part, page.getElementById(part.id), false);
  });
  document.title = page.title;
  showChanges.hidden = true;
  return page;
}

export async function keepCurrent() {
  clearOnceFields(document);
  remember(document.body);
  showChanges.addEventListener("click", async () => {
    const list = document.querySelector("[data-list]");
    await reload();
    list.tabIndex = -1;
    list.focus();
  });
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    if (document.hidden || isReloading) continue;
    const page = await fetchPage({ "x-hubrun-poll": "1" });
    if (page) holdStill(() => applyRefresh(page));
  }
}
