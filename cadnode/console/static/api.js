// Calling the API from a form, and the few helpers that every script needs.

export const API = "/api/v1";

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** The response, or an Error with the server's own words. */
export async function call(url, { method = "POST", body, headers = {} } = {}) {
  headers["X-CSRF-Token"] = document.body.dataset.csrf;
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(url, { method, body, headers }).catch(() => {
    throw new Error("The node cannot be reached.");
  });
  if (response.status === 401) location.reload();
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ detail: `The node answered ${response.status}.` }));
  throw new Error(problem.detail);
}

export function toast(message) {
  const place = document.getElementById("toast");
  place.textContent = message;
  setTimeout(() => place.textContent === message && place.replaceChildren(), 5000);
}

/** Go to a page, or load this one again, and show the message there. */
export function moveOn(message, place) {
  sessionStorage.setItem("toast", message);
  if (place) location.assign(place);
  else location.reload();
}

/** Run `work` when the form is submitted: once at a time, with any error shown in the form. */
export function onSubmit(form, work) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy === "true") return;
    form.ariaBusy = "true";
    form.querySelector(":scope > [role=alert]")?.remove();
    try {
      await work();
    } catch (error) {
      form.append(element("p", { className: "note bad", role: "alert" }, error.message));
      form.lastChild.scrollIntoView({ block: "nearest" });
    }
    form.ariaBusy = "false";
  });
}

export function isTyping(event) {
  return event.target.matches("input:not([type=radio], [type=checkbox], [type=range]), select, dialog, dialog *");
}
