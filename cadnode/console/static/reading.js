// The forms with which a reader gives or amends her own answer.
import { API, call, moveOn, onSubmit } from "./api.js";
import { Boxes } from "./boxes.js";

function gradesOf(form) {
  const scales = [...form.querySelectorAll("[data-scale]")];
  return Object.fromEntries(scales.map((scale) => [scale.dataset.scale, +scale.querySelector(":checked").value]));
}

/** A digit picks that grade and goes on to the next scale. */
function gradeByDigits(form) {
  const scales = [...form.querySelectorAll("[data-scale]")];
  const choose = (scale, event) => {
    const choice = [...scale.elements].find((input) => input.value === event.key);
    if (!choice || choice.matches(":disabled") || event.ctrlKey || event.altKey || event.metaKey) return;
    choice.checked = true;
    const next = scales[scales.indexOf(scale) + 1];
    (next?.querySelector(":checked") ?? next?.elements[0] ?? form.querySelector("button:not([type])")).focus();
  };
  document.addEventListener("keydown", (event) => {
    const onImage = form.id === "reading" && event.target.matches("body, main, #stage");
    const scale = scales.find((scale) => (onImage ? !scale.querySelector(":checked") : scale.contains(event.target)));
    if (scale) choose(scale, event);
  });
}

/** She looks at the other views before she answers. The draft is this session's, so no colleague finds it. */
function keepDraft(page, boxes) {
  const key = [document.body.dataset.csrf, page.image, page.case.plugin].join(" ");
  for (const box of JSON.parse(sessionStorage.getItem(key) ?? "[]")) boxes.add(box);
  addEventListener("pagehide", () => sessionStorage.setItem(key, JSON.stringify(boxes.values)));
}

function send(page, form, answer, amend) {
  const body = { plugin: page.case.plugin, answer, reason: form.elements.reason.value, amend };
  return call(`${API}/images/${page.image}/readings`, { body }).then((response) => response.json());
}

export function readBlind(page, stage, form) {
  const [none, cannot] = ["no-cluster", "cannot-judge"].map((id) => document.getElementById(id));
  const drawn = () => Object.assign(none, { checked: false, disabled: boxes.values.length > 0 });
  const boxes = page.detector ? new Boxes(stage, drawn) : null;
  if (boxes) keepDraft(page, boxes);
  cannot.onchange = () => {
    document.getElementById("judgement").disabled = form.elements.reason.required = cannot.checked;
    document.getElementById("why").hidden = !cannot.checked;
  };
  gradeByDigits(form);
  (form.querySelector("[data-scale] input") ?? stage.root).focus();
  onSubmit(form, async () => {
    if (!cannot.checked) form.elements.reason.value = "";
    if (!cannot.checked && !stage.picture) throw new Error("Wait for the image.");
    const answer = cannot.checked ? { cannot_judge: true } : { grades: gradesOf(form), marks: boxes?.values };
    moveOn((await send(page, form, answer, false)).message, `/studies/${page.study}/read`);
  });
}

export function amend(page, form) {
  gradeByDigits(form);
  onSubmit(form, async () => moveOn((await send(page, form, { grades: gradesOf(form) }, true)).message));
}
