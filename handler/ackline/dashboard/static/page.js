// Every page works without this. It adds live updates, keys, and the choice of theme.
"use strict";

const root = document.documentElement;
const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function switchTheme() {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  localStorage.setItem("ackline-theme", root.dataset.theme);
}

function moveThroughRows(step) {
  const rows = all("[data-row]");
  const current = rows.findIndex((link) => link.closest("tr").contains(document.activeElement));
  rows[Math.max(0, Math.min(rows.length - 1, current + step))]?.focus();
}

const KEYS = {
  "/": () => one("#find").focus(),
  j: () => moveThroughRows(1),
  k: () => moveThroughRows(-1),
  x: () => document.activeElement.closest("tr")?.querySelector("[type=checkbox]")?.click(),
};
const TYPING = "textarea, select, input:not([type=checkbox])";

addEventListener("keydown", (event) => {
  if (Object.hasOwn(KEYS, event.key) && !(event.ctrlKey || event.metaKey || event.altKey || event.target.matches(TYPING))) {
    event.preventDefault();
    KEYS[event.key]();
  }
});

addEventListener("click", ({ target }) => {
  if (target.closest("#theme")) switchTheme();
  if (target.id === "back") history.back();
  if (target.id === "tick-all") all("tbody [type=checkbox]").forEach((box) => (box.checked = target.checked));
});

// A second click on Send, while the first is on its way, would make a second job.
let posting = false;
addEventListener("pageshow", () => (posting = false));
addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (posting || (form.dataset.confirm && !confirm(form.dataset.confirm))) event.preventDefault();
  else posting = true;
});

// Filters are shared as links, so the empty ones are left out.
addEventListener("formdata", ({ target, formData }) => {
  if (target.matches("form.filters")) for (const [name, value] of [...formData]) if (!value) formData.delete(name);
}, true);

function inUse(region) {
  const selection = getSelection();
  const edited = (field) => field === document.activeElement || (field.value && field.value !== field.defaultValue);
  return (
    (!selection.isCollapsed && region.contains(selection.anchorNode)) ||
    one(":checked[type=checkbox], :active", region) ||
    all("input:not([type=checkbox]), textarea", region).some(edited) ||
    all("pre", region).some((block) => block.scrollTop || block.scrollLeft)
  );
}

// Keeps the keyboard's focus on the same control, and never moves it to a different one.
function replace(region, fresh) {
  if (region.isEqualNode(fresh) || inUse(region)) return;
  const identity = (control) => ["href", "aria-label", "name", "value"].map((name) => control.getAttribute(name)).join();
  const like = (focused) => all("a, button, pre, input", region).filter((each) => identity(each) === identity(focused));
  const focused = document.activeElement;
  const place = like(focused).indexOf(focused);
  region.toggleAttribute("data-live", fresh.hasAttribute("data-live"));
  region.replaceChildren(...fresh.childNodes);
  like(focused)[place]?.focus({ preventScroll: true });
}

async function refresh() {
  try {
    const reply = await fetch(location.origin + location.pathname + location.search);
    if (!reply.ok) throw new Error(reply.statusText);
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    replace(one("#activities"), one("#activities", fresh));
    replace(one("#main"), one("#main", fresh));
    one("#offline").hidden = true;
  } catch {
    one("#offline").hidden = false;
  }
}

async function keepFresh() {
  // A page that would cost a pass over the dead letters is not fetched again and again.
  const costly = /\/(confirm|causes)$/.test(location.pathname) || one("[role=alert]", one("#main"));
  while (!costly && one("[data-running], [data-live]")) {
    await new Promise((resolve) => setTimeout(resolve, one("[data-running]") ? 1000 : 5000));
    if (!document.hidden && !posting) await refresh();
  }
}

addEventListener("DOMContentLoaded", keepFresh);
root.dataset.theme = localStorage.getItem("ackline-theme") ?? "";
