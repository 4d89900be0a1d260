// What every page does: forms that call the API, dialogs, waiting for a study, and the idle time-out.
import { API, call, element, isTyping, moveOn, onSubmit, toast } from "./api.js";

const BACKGROUND = () => ({ method: "GET", headers: { "X-Background": "1" } });

function valuesOf(form) {
  const values = {};
  for (const field of [...form.elements].filter((field) => field.name)) {
    if (field.type !== "checkbox") values[field.name] = field.value;
    else if (!field.hasAttribute("value")) values[field.name] = field.checked;
    else (values[field.name] ??= []).push(...(field.checked ? [field.value] : []));
  }
  return values;
}

async function save(response) {
  const download = response.headers.get("Content-Disposition").match(/"(.+)"/)[1];
  element("a", { href: URL.createObjectURL(await response.blob()), download }).click();
  return `${download} is downloaded.`;
}

for (const form of document.querySelectorAll("form[data-api]")) {
  onSubmit(form, async () => {
    const { api, method, then, shows, says } = form.dataset;
    const again = form.querySelector("[data-repeats]");
    if (again && again.value !== form.elements[again.dataset.repeats].value) {
      throw new Error("The two new passwords differ.");
    }
    const body = form.enctype === "multipart/form-data" ? new FormData(form) : valuesOf(form);
    const response = await call(api, { method, body });
    if ("download" in form.dataset) return toast(await save(response));
    const answer = await response.json();
    if (!shows) return moveOn(says ?? answer.message, then);
    form.querySelector("output").value = answer[shows];
    form.querySelector("output").parentElement.hidden = false;
  });
}

document.addEventListener("click", ({ target }) => {
  target.closest("[data-opens]")?.nextElementSibling.showModal();
  target.closest("[data-closes]")?.closest("dialog").close();
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !isTyping(event)) {
    event.preventDefault();
    search.select();
  }
});

if (sessionStorage.getItem("toast")) toast(sessionStorage.getItem("toast"));
sessionStorage.removeItem("toast");
if (!document.body.dataset.csrf) sessionStorage.clear();

// A study that is under way is shown anew when its state changes.
const watched = document.querySelector("[data-watch]");
async function watch(wait) {
  const state = await call(watched.dataset.watch, BACKGROUND()).then((answer) => answer.json(), () => null);
  if (state && state.state !== watched.dataset.state && !document.querySelector("dialog[open]")) {
    return moveOn(document.getElementById("toast").textContent);
  }
  setTimeout(watch, wait, Math.min(wait * 1.2, 10_000));
}
if (watched) setTimeout(watch, 500, 1000);

// Work on an image asks nothing of the node, yet is not idleness. A page left alone gives way to the sign-in.
if (document.body.dataset.idle) {
  let active = false;
  for (const kind of ["keydown", "pointerdown", "wheel"]) {
    document.addEventListener(kind, () => (active = true), { capture: true, passive: true });
  }
  setInterval(() => {
    call(`${API}/me`, active ? { method: "GET" } : BACKGROUND()).catch(() => {});
    active = false;
  }, Math.min(30, document.body.dataset.idle / 4) * 1000);
  addEventListener("pageshow", (event) => event.persisted && location.reload());
}
