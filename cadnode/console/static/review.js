// The findings and the readers' marks on the image and, for a reader who has answered, her corrections.
import { API, call, element, moveOn, onSubmit } from "./api.js";
import { Boxes } from "./boxes.js";
import { Landmarks, drawRegion } from "./landmarks.js";

const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

function boxAround({ outline }) {
  const [xs, ys] = [0, 1].map((axis) => outline.map((point) => point[axis]));
  return { x0: Math.min(...xs), y0: Math.min(...ys), x1: Math.max(...xs), y1: Math.max(...ys) };
}

function meets(one, other) {
  const holds = (a, b) => [["x0", "x1"], ["y0", "y1"]].every(([lo, hi]) => Math.abs(a[lo] + a[hi] - b[lo] - b[hi]) <= a[hi] - a[lo]);
  return holds(one, other) || holds(other, one);
}

export function drawReadings(stage, readings) {
  for (const { answer, own } of readings.filter((reading) => reading.number === 1)) {
    for (const { x0, y0, x1, y1 } of answer.marks ?? []) {
      stage.add("rect", own ? "own" : "colleague", { x: x0, y: y0, width: x1 - x0, height: y1 - y0 });
    }
  }
}

export function drawLegend(stage) {
  const legend = document.getElementById("legend");
  for (const line of legend.children) line.hidden = !stage.svg.querySelector(`.${line.dataset.kind}:not([hidden] *)`);
  legend.hidden = false;
}

/** Returns a function that gives the positions of the clusters with a decision. */
function showClusters(page, stage, form, clusters) {
  const chooser = document.getElementById("operating-point");
  const decision = (index) => form.elements[`mark${index}`]?.value;
  const marks = clusters.map((cluster, index) => {
    const [group, box] = [stage.add("g", ""), boxAround(cluster)];
    const label = stage.add("text", "", { x: box.x0 }, group);
    label.textContent = index + 1;
    stage.onZoom(() => stage.set(label, { y: box.y0 - 5 / stage.scale, "font-size": 14 / stage.scale }));
    const line = form.querySelector(`[data-cluster="${index}"]`);
    line.querySelector("[data-find]").onclick = () => stage.look(cluster.center, Math.max(stage.scale, 1, 2 * stage.fitScale));
    return { cluster, group, line, shape: stage.add("polygon", "", { points: cluster.outline }, group) };
  });
  const refresh = () => {
    marks.forEach(({ cluster, group, line, shape }, index) => {
      const weak = !cluster.review && cluster.operating_point > page.point;
      line.hidden = weak && !decision(index) && cluster.operating_point > +(chooser?.value ?? 0);
      group.toggleAttribute("hidden", line.hidden);
      const kind = { accept: "reviewed", reject: "cluster rejected" }[decision(index)];
      shape.setAttribute("class", kind ?? (cluster.review ? "reviewed" : weak ? "cluster weak" : "cluster"));
    });
    document.getElementById("no-marks").hidden = marks.some(({ line }) => !line.hidden);
    drawLegend(stage);
  };
  form.addEventListener("change", refresh);
  refresh();
  return (choice) => [...clusters.keys()].filter((index) => decision(index) === choice);
}

function offerOwnMarks(page, boxes, clusters) {
  const shown = clusters.filter((cluster) => cluster.review || cluster.operating_point <= page.point).map(boxAround);
  const own = page.case.readings.findLast((reading) => reading.own)?.answer.marks ?? [];
  const missed = own.filter((box) => !shown.some((other) => meets(box, other)));
  const button = document.getElementById("adopt");
  button.hidden = !missed.length;
  button.onclick = () => {
    button.hidden = true;
    missed.map((box) => boxes.add(box))[0].shape.focus();
  };
}

/** Returns a function to call after each change. Only the answer to the latest is shown. */
function rescorer(page, standing, proposal) {
  const place = document.getElementById("rescored");
  const say = (tone, ...content) => place.replaceChildren(element("p", { className: `note ${tone}` }, ...content));
  let latest, timer;
  const ask = async (mine) => {
    try {
      const { scores } = await (await call(`${API}/images/${page.image}/rescore`, { body: proposal() })).json();
      const before = Object.fromEntries(standing.scores.map((score) => [score.scale, score.grade]));
      const changed = scores.filter((score) => score.grade !== before[score.scale]);
      const words = changed.map(({ scale, grade }) => `${page.scales[scale]} ${scale in before ? `${before[scale]} → ` : ""}${grade}`);
      if (mine === latest) say("plain", element("b", {}, "Scored again: "), `${words.join("; ") || "no grade changes"}.`);
    } catch (error) {
      if (mine === latest) say("bad", error.message);
    }
  };
  return () => {
    clearTimeout(timer);
    latest = Symbol();
    if (!Object.keys(proposal().correction.regions).length) return place.replaceChildren();
    say("plain", "Scoring…");
    timer = setTimeout(ask, 400, latest);
  };
}

export function review(page, stage, form) {
  const original = page.case.original.findings ?? { regions: [], clusters: [], scores: [] };
  const standing = page.case.corrected?.findings ?? original;
  const correcting = page.mode === "correct";
  for (const region of original.regions) {
    const moved = !standing.regions.some((other) => same(other, region));
    if (moved || correcting) drawRegion(stage, region, "original");
  }
  for (const { outline, operating_point } of original.clusters) {
    const gone = !standing.clusters.some((cluster) => same(cluster.outline, outline));
    if (gone && operating_point <= page.point) stage.add("polygon", "original", { points: outline });
  }
  const decided = page.detector ? showClusters(page, stage, form, standing.clusters) : () => [];
  if (!correcting) return standing.regions.forEach((region) => drawRegion(stage, region, "region"));

  const boxes = page.detector ? new Boxes(stage, () => drawLegend(stage)) : null;
  if (boxes) offerOwnMarks(page, boxes, standing.clusters);
  const proposal = () => ({
    plugin: page.case.plugin,
    correction: {
      revision: page.case.revision,
      regions: landmarks?.changes ?? {},
      accept: decided("accept"),
      reject: decided("reject"),
      add: boxes?.values ?? [],
    },
  });
  const without = (regions, others) => regions.filter(({ name }) => !others.some((region) => region.name === name));
  const absent = [...without(original.regions, standing.regions), ...without(page.sketch, original.regions)];
  const landmarks = standing.regions.length + absent.length ? new Landmarks(stage, standing.regions, absent, rescorer(page, standing, proposal)) : null;
  document.getElementById("outline")?.addEventListener("click", ({ target }) => {
    [target.hidden, form.hidden] = [true, false];
    landmarks.showAll();
    drawLegend(stage);
  });
  onSubmit(form, async () => {
    const body = { ...proposal(), reason: form.elements.reason.value };
    const { message } = await (await call(`${API}/images/${page.image}/corrections`, { body })).json();
    moveOn(message, `/studies/${page.study}`);
  });
}
