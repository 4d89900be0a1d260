// The viewer's page. It draws what the server sent, and before her reading the server sends no answer.
import { loadPicture } from "./picture.js";
import { amend, readBlind } from "./reading.js";
import { drawLegend, drawReadings, review } from "./review.js";
import { Stage } from "./stage.js";

const page = JSON.parse(document.getElementById("viewer").dataset.case);
const stage = new Stage(page.shape ?? [1, 1]);
const [reading, correction, amendment, loading] = ["reading", "correction", "amendment", "loading"].map((id) =>
  document.getElementById(id),
);

if (reading) readBlind(page, stage, reading);
else {
  drawReadings(stage, page.case?.readings ?? []);
  if (correction) review(page, stage, correction);
  if (amendment) amend(page, amendment);
  drawLegend(stage);
}

try {
  stage.show(await loadPicture(page.image, page.grey));
  loading.remove();
} catch (error) {
  loading.textContent = error.message;
}
