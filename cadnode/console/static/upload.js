// Uploads one file at a time, so that each gets its own answer as it goes.
import { API, call, element, onSubmit } from "./api.js";

const form = document.getElementById("upload");
const { files, patient_id, visit_date } = form.elements;
const zone = files.closest(".drop");
const FATES = {
  stored: ["good", "Received"],
  duplicate: ["", "Here already"],
  ignored: ["warn", "Not kept"],
  refused: ["bad", "Refused"],
  sending: ["busy", "Sending"],
};

function describe(line, name, { fate, reason, study_id }) {
  const [tone, text] = FATES[fate];
  line.replaceChildren(element("span", { className: `badge ${tone}` }, text), ` ${name} `);
  if (study_id) line.append(element("a", { href: `/studies/${study_id}` }, "Open the study"));
  if (reason) line.append(element("small", { className: "line" }, reason[0].toUpperCase() + reason.slice(1)));
}

function chosen() {
  const photographs = [...files.files].some((file) => ["image/jpeg", "image/png"].includes(file.type));
  patient_id.required = visit_date.required = photographs;
}

files.addEventListener("change", chosen);
zone.addEventListener("dragleave", () => zone.classList.remove("over"));
zone.addEventListener("dragover", (event) => {
  event.preventDefault();
  zone.classList.add("over");
});
zone.addEventListener("drop", (event) => {
  event.preventDefault();
  zone.classList.remove("over");
  files.files = event.dataTransfer.files;
  chosen();
});

onSubmit(form, async () => {
  const [body, fates] = [new FormData(form), document.getElementById("fates")];
  let refused = false;
  fates.hidden = false;
  for (const file of [...files.files]) {
    const line = fates.querySelector("ul").appendChild(element("li"));
    describe(line, file.name, { fate: "sending" });
    body.set("files", file);
    const [fate] = await call(`${API}/uploads`, { body }).then(
      (response) => response.json(),
      (error) => [{ fate: "refused", reason: error.message }],
    );
    describe(line, file.name, fate);
    refused ||= fate.fate === "refused";
  }
  // Left in place, this patient's ID would go with the next patient's photograph.
  if (!refused) form.reset();
  chosen();
});
