// Sends each form once, asks before what cannot be undone, and shows the outcome without leaving the page.

import { parsePage, reload } from "./live.js";

const SUCCESS_SHOWN_MS = 5000;

const notices = document.getElementById("notices");
/** What each form sent last. Sending the same again reuses its `once` value, so the hub does not repeat it. */
let lastSent = new WeakMap();
const inFlight = new WeakSet();
/** Where the focus returns to when a notice is dismissed. */
let focusBeforeNotice = null;

/** @param {Element | null} notice */
function showNotice(notice) {
  // One with a token stays until it is dismissed, since the token is not shown again.
  for (const old of notices.querySelectorAll(".notice:not(:has(.copy))")) old.remove();
  if (!notice) return;
  notices.append(notice);
  if (notice.querySelector(".copy")) {
    focusBeforeNotice = document.activeElement;
    notice.querySelector("[data-copy]").focus();
  } else if (!notice.matches(".failed, :has(.hint, a)")) setTimeout(() => notice.remove(), SUCCESS_SHOWN_MS);
}

/** @param {...(string | Node)} content */
function showFailure(...content) {
  const notice = Object.assign(document.createElement("div"), { className: "notice failed" });
  const dismiss = Object.assign(document.createElement("button"), { className: "dismiss", ariaLabel: "Dismiss" });
  dismiss.dataset.dismiss = "";
  notice.append(...content, dismiss);
  showNotice(notice);
}

/** @param {HTMLButtonElement} button @returns {Promise<boolean>} */
function isConfirmed(button) {
  const dialog = document.getElementById("confirm");
  dialog.querySelector("#question").textContent = button.dataset.confirm;
  dialog.querySelector("[value=yes]").textContent = button.textContent;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

/** @param {HTMLFormElement} form @param {HTMLButtonElement | null} button */
function bodyOf(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  if (!body.has("once")) return body;
  const [last, fields] = [lastSent.get(form), body.toString()];
  const isDeliberate = last?.isAnswered && button?.matches("[data-again], [data-confirm]");
  const isRepeat = last?.fields === fields && !isDeliberate;
  const once = isRepeat ? last.once : crypto.getRandomValues(new Uint32Array(4)).join("-");
  lastSent.set(form, { fields, once });
  body.set("once", once);
  return body;
}

/** @param {HTMLFormElement} form @param {HTMLButtonElement | null} button */
async function send(form, button) {
  const request = { method: "POST", body: bodyOf(form, button), headers: { "x-hubrun-fetch": "1" } };
  const response = await fetch(form.getAttribute("action"), request);
  const next = response.headers.get("x-hubrun-location");
  if (!next) {
    const reasons = parsePage(await response.text()).querySelectorAll(".message :is(.text, .hint, .actions)");
    if (response.status === 401) return showFailure("You are signed out, so nothing was done.");
    if (reasons.length === 0) throw new Error(response.statusText);
    return showFailure(...reasons);
  }
  if (lastSent.has(form)) lastSent.get(form).isAnswered = true;
  if (form.matches("[data-leaves]") || new URL(next, location.href).pathname !== location.pathname) return location.assign(next);

  history.replaceState(null, "", next);
  const around = [];
  for (let one = document.activeElement; one; one = one.parentElement) around.push(one);
  const page = await reload();
  if (!page) return;
  const notice = page.querySelector("#notices .notice");
  if (!notice?.matches(".failed") && !form.matches("[data-keeps-values]")) form.reset();
  const kept = around.find((one) => one.isConnected);
  if (kept !== document.activeElement) {
    if (kept.tabIndex < 0) kept.tabIndex = -1;
    kept.focus({ preventScroll: true });
  }
  const wrong = form.querySelector("[aria-invalid], [data-invalid]");
  if (wrong) wrong.focus();
  else if (form.matches("#call")) document.getElementById("result")?.scrollIntoView({ block: "nearest" });
  showNotice(wrong && !notice?.querySelector(".hint") ? null : notice);
}

/** @param {SubmitEvent} event */
async function onSubmit(event) {
  const [form, button] = [event.target, event.submitter];
  if (form.getAttribute("method") !== "post" || form.matches("[data-navigate]")) return;
  event.preventDefault();
  if (inFlight.has(form) || form.closest("[data-gone]")) return;
  inFlight.add(form);
  if (!button?.dataset.confirm || (await isConfirmed(button))) {
    button?.classList.add("busy");
    const unknown = "The hub did not answer, so it is not known whether this was done. If you send it again, it is still done only once.";
    await send(form, button).catch(() => showFailure(unknown));
    button?.classList.remove("busy");
  }
  inFlight.delete(form);
}

/** @param {HTMLButtonElement} button */
function addItem(button) {
  const list = button.parentElement;
  const template = list.querySelector(":scope > template");
  const numbers = [...list.querySelectorAll(":scope > .item")].map((item) => Number(item.dataset.key.split("/").pop()));
  template.insertAdjacentHTML("beforebegin", template.innerHTML.replaceAll(template.dataset.placeholder, Math.max(-1, ...numbers) + 1));
  template.previousElementSibling.querySelector("input, select, textarea")?.focus();
}

/** @param {HTMLButtonElement} button */
async function copy(button) {
  const field = button.previousElementSibling;
  field.select();
  // The clipboard is only available over HTTPS and on loopback.
  const isCopied = await navigator.clipboard?.writeText(field.value).then(() => true, () => false);
  button.textContent = isCopied ? "Copied" : "Press Ctrl+C";
  (isCopied ? button : field).focus();
}

/** @param {MouseEvent} event */
function onClick(event) {
  const button = event.target.closest("button");
  if (!button) return;
  if (button.matches("[data-add]")) addItem(button);
  else if (button.matches("[data-remove]")) {
    button.closest("fieldset").querySelector(":scope > [data-add]").focus();
    button.parentElement.remove();
  } else if (button.matches("[data-copy]")) copy(button);
  else if (button.matches("[data-dismiss]")) {
    if (button.parentElement.querySelector(".copy")) lastSent = new WeakMap();
    button.parentElement.remove();
    focusBeforeNotice?.focus({ preventScroll: true });
  }
}

/** @param {KeyboardEvent} event */
function onKeyDown(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || !event.target.matches("[data-one-line]")) return;
  event.preventDefault();
  if (!event.repeat) event.target.form.requestSubmit();
}

export function handleForms() {
  document.addEventListener("submit", onSubmit);
  document.addEventListener("click", onClick);
  document.addEventListener("keydown", onKeyDown);
  document.addEventListener("input", (event) => lastSent.delete(event.target.form));
  showNotice(notices.firstElementChild);
}
