"use strict";
// The server draws everything. This keeps the drawing current, and holds what the reader has chosen.

const READABLE = 0.75;
const root = document.getElementById("view");
const token = new URLSearchParams(location.search).get("token");
const one = (selector) => root.querySelector(selector);
const all = (selector) => root.querySelectorAll(selector);
const box = (selector) => one(selector).getBoundingClientRect();
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const address = (path, query) => `${path}?${new URLSearchParams({ token, ...query })}`;

let savedActions = document.getElementById("saved")?.content; // Set once there is no server.
let savedFile = null;
let request = new AbortController();
let shownAction = null;
let operator = null;
let zoom = null; // null until the reader zooms.
let steered = false; // Until then, a large plan keeps the work in view.

// Changes only what differs, so that scrolling, selected text and open groups survive an update.
function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh.cloneNode(true));
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.isEqualNode(fresh)) return;
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const children = [...old.childNodes];
  fresh.childNodes.forEach((child, index) =>
    children[index] ? morph(children[index], child) : old.append(child.cloneNode(true)),
  );
  children.slice(fresh.childNodes.length).forEach((child) => child.remove());
}

function applyChoices() {
  const action = one("article")?.dataset.action;
  const turned = action !== shownAction;
  if (turned) [shownAction, operator, zoom, steered] = [action, null, null, false];
  document.title = [one("h1")?.textContent, one("#state")?.textContent, "DDF"].filter(Boolean).join(" · ");
  document.body.classList.toggle("following", !location.hash);
  for (const link of all("nav a")) link.classList.toggle("chosen", link.hash === `#${action}`);
  for (const part of all(".card, .details")) {
    part.classList.toggle("chosen", (part.dataset.operator ?? part.dataset.details) === operator);
  }
  if (turned) one("nav .chosen")?.scrollIntoView({ block: "nearest" });
  if (!action) return;
  applyZoom();
  const first = one(".card.running, .card.stopped") ?? one(".card");
  const work = one(".card.failed") ?? one(".stage.running, .stage.stopped") ?? (turned && first);
  if (work && !steered) centre(work);
}

function fittingZoom() {
  const { width, height } = one(".ddf-plan").viewBox.baseVal;
  return Math.min(1.1, (one(".canvas").offsetWidth - 14) / width, (0.68 * innerHeight - 10) / height);
}

function scale() {
  return zoom ?? (fittingZoom() < 0.55 ? READABLE : fittingZoom());
}

function applyZoom() {
  const { width, height } = one(".ddf-plan").viewBox.baseVal;
  const { style, classList } = document.body;
  style.setProperty("--width", `${scale() * width}px`);
  style.setProperty("--overview", `${Math.min(300, (150 * width) / height) + 10}px`);
  classList.toggle("distant", scale() < 0.45);
  classList.toggle("cropped", scale() > fittingZoom());
  frameOverview();
}

function frameOverview() {
  const [plan, canvas] = [box(".ddf-plan"), box(".canvas")];
  const seen = { x: canvas.x - plan.x, y: canvas.y - plan.y, width: canvas.width, height: canvas.height };
  for (const [name, value] of Object.entries(seen)) one(".window").setAttribute(name, value / scale());
}

function centreOn(x, y) {
  const canvas = box(".canvas");
  one(".canvas").scrollBy(x - canvas.x - canvas.width / 2, y - canvas.y - canvas.height / 2);
}

function centre(part) {
  const { x, y, width, height } = part.getBoundingClientRect();
  centreOn(x + width / 2, y + height / 2);
}

// The point of the plan under (x, y) stays there.
function zoomBy(factor, x, y) {
  steered = true;
  const before = box(".ddf-plan");
  zoom = Math.min(2, Math.max(fittingZoom(), scale() * factor));
  applyZoom();
  const after = box(".ddf-plan");
  const growth = after.width / before.width;
  one(".canvas").scrollBy(after.x + (x - before.x) * growth - x, after.y + (y - before.y) * growth - y);
}

function choose(id) {
  operator = id;
  applyChoices();
  if (!one(".card.chosen")) return;
  steered = true;
  if (scale() < 0.55) zoom = READABLE;
  applyZoom();
  one(".canvas").scrollIntoView({ block: "nearest" });
  centre(one(".card.chosen"));
}

function showSaved() {
  const find = (key) => [...savedActions.children].find((article) => article.dataset.action === key);
  const article = find(location.hash.slice(1)) ?? find(root.dataset.foremost);
  if (article) morph(one("main").firstChild, article);
  applyChoices();
}

function outliveServer(file) {
  const [page, button] = [parse(file), one("#save")];
  [savedFile, savedActions] = [file, page.getElementById("saved").content];
  root.dataset.foremost = page.getElementById("view").dataset.foremost;
  root.replaceChildren(...page.getElementById("view").children);
  if (button) one(".top").append(button);
  showSaved();
}

async function follow() {
  let seen = "";
  while (!savedActions) {
    request = new AbortController();
    try {
      const response = await fetch(address("update", { action: location.hash.slice(1), seen }), request);
      const update = await response.json();
      document.getElementById("offline").hidden = true;
      if (update.saved) outliveServer(update.saved);
      if (!update.view) continue;
      seen = update.revision;
      morph(root, parse(update.view).body.firstChild);
      applyChoices();
    } catch (error) {
      seen = "";
      if (error.name === "AbortError") continue;
      document.getElementById("offline").hidden = false;
      await new Promise((resume) => setTimeout(resume, 2000));
    }
  }
}

async function save() {
  const file = savedFile ?? (await (await fetch(address("saved"))).text());
  const href = URL.createObjectURL(new Blob([file], { type: "text/html" }));
  Object.assign(document.createElement("a"), { href, download: "ddf-monitor.html" }).click();
  URL.revokeObjectURL(href);
}

let dragged = 0;
function steer({ target, buttons, movementX, movementY, clientX, clientY }) {
  if (buttons !== 1 || !target.closest(".viewer")) return;
  steered = true;
  if (target.closest(".overview")) {
    const [plan, overview] = [box(".ddf-plan"), box(".overview")];
    const growth = plan.width / overview.width;
    centreOn(plan.x + (clientX - overview.x) * growth, plan.y + (clientY - overview.y) * growth);
  } else {
    dragged += Math.abs(movementX) + Math.abs(movementY);
    one(".canvas").scrollBy(-movementX, -movementY);
  }
}

root.addEventListener("pointerdown", (event) => {
  dragged = 0;
  steer(event);
});
root.addEventListener("pointermove", steer);
root.addEventListener("scroll", ({ target }) => target.matches(".canvas") && frameOverview(), true);
root.addEventListener("click", ({ target }) => {
  if (dragged > 4) return void (dragged = 0);
  const part = target.closest("[data-operator]");
  if (part) choose(part.dataset.operator);
  else if (target.closest(".canvas, .details button")) choose(null);
  else if (target.id === "save") save();
  else if (target.id === "follow") location.hash = "";
  else if (target.dataset.zoom === "fit") {
    zoom = fittingZoom();
    applyZoom();
  } else if (target.dataset.zoom) {
    const { x, y, width, height } = box(".canvas");
    zoomBy(target.dataset.zoom === "in" ? 1.5 : 1 / 1.5, x + width / 2, y + height / 2);
  }
});
root.addEventListener(
  "wheel",
  (event) => {
    if (!event.target.closest(".canvas")) return;
    steered = true;
    if (!(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    zoomBy(Math.exp(-event.deltaY / 300), event.clientX, event.clientY);
  },
  { passive: false },
);
addEventListener("keydown", ({ key }) => key === "Escape" && choose(null));
addEventListener("resize", applyChoices);
addEventListener("hashchange", () => (savedActions ? showSaved() : request.abort()));

if (savedActions) showSaved();
else follow();
