// The cameras, and the enlarged view in which zones are drawn.
import { byId, fromTemplate, make, setText, showList } from "./dom.js";
import { address, change } from "./server.js";

const SMALLEST_ZONE = 0.01;
const dialog = byId("camera-dialog");
const canvas = byId("canvas");
let cameras = [];
let enlarged = null; // a camera's name
let drawing = false;
let anchor = null; // where the drag began
let draft = null;

const urgency = (camera) => (camera.alarm ? 2 : Number(Boolean(camera.problem)));
const classesOf = (camera) => [...new Set([camera.state, camera.alarm && "alarm"])].filter(Boolean).join(" ");

function stateOf(camera) {
  if (camera.state === "unknown") return camera.alarm ? "was in alarm" : "unknown";
  return camera.alarm && camera.state !== "alarm" ? `alarm, camera ${camera.state}` : camera.state;
}

export function showCameras(state, live) {
  cameras = state.cameras.map((camera, number) => ({ ...camera, ...state.views[number], number }));
  if (!live) cameras = cameras.map((camera) => ({ ...camera, state: "unknown", problem: null, picture: 0 }));
  const ordered = [...cameras].sort((a, b) => urgency(b) - urgency(a));
  showList(byId("cameras"), ordered, (camera) => camera.source, createFigure, updateFigure);
  showEnlarged();
}

function createFigure(camera) {
  const figure = fromTemplate("camera");
  const open = figure.querySelector(".open");
  open.setAttribute("aria-label", `Enlarge ${camera.source}, or draw its zones`);
  open.onclick = () => {
    enlarged = camera.source;
    canvas.querySelector("img").hidden = true;
    delete canvas.dataset.shown;
    dialog.showModal();
    setDrawing(false);
  };
  return figure;
}

function updateFigure(figure, camera) {
  figure.className = classesOf(camera);
  setText(figure.querySelector("b"), stateOf(camera));
  setText(figure.querySelector(".name"), camera.source);
  setText(figure.querySelector(".rate"), camera.state === "unknown" ? "" : `${Math.round(camera.fps)} fps`);
  setText(figure.querySelector(".problem"), camera.problem ?? "");
  showPicture(figure.querySelector(".picture"), camera, zonesOf(camera));
}

function zonesOf(camera) {
  const drawn = camera.drawn_zones.map((corners) => ({ corners, kind: "drawn" }));
  const configured = camera.configured_zones.map((corners) => ({ corners, kind: "configured" }));
  return [...configured, ...drawn].map((zone, place) => ({ ...zone, label: `${place + 1}` }));
}

const keyOfZone = (zone) => `${zone.label} ${zone.kind} ${zone.corners}`;

function showPicture(picture, camera, zones) {
  const image = picture.querySelector("img");
  const wanted = `${camera.number}-${camera.picture}`;
  if (camera.picture && picture.dataset.shown !== wanted && image.complete && !document.hidden) {
    picture.dataset.shown = wanted;
    image.onload = () => {
      image.hidden = false;
      picture.style.setProperty("--shape", image.naturalWidth / image.naturalHeight);
    };
    image.onerror = () => {
      image.hidden = true;
      delete picture.dataset.shown;
    };
    image.src = address(`camera/${camera.number}.jpg`, `n=${camera.picture}${picture === canvas ? "&large" : ""}`);
  }
  showList(picture.querySelector(".zones"), zones, keyOfZone, (zone) => {
    const [left, top, right, bottom] = zone.corners.map((share) => 100 * share);
    const box = make("span", { className: zone.kind, textContent: zone.label });
    box.style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
    return box;
  });
}

function showEnlarged() {
  if (!dialog.open) return;
  const camera = cameras.find((one) => one.source === enlarged);
  if (!camera) return dialog.close();
  const zones = zonesOf(camera);
  dialog.className = classesOf(camera);
  setText(byId("camera-name"), camera.source);
  setText(byId("camera-state"), stateOf(camera));
  showPicture(canvas, camera, draft ? [...zones, { corners: draft, kind: "draft", label: "" }] : zones);
  byId("full-camera").href = address(`camera/${camera.number}.jpg`, "large");
  showList(byId("zone-list"), zones, keyOfZone, createZoneRow);
  byId("save-zone").disabled = !draft || Math.min(draft[2] - draft[0], draft[3] - draft[1]) < SMALLEST_ZONE;
}

function createZoneRow({ corners, kind, label }) {
  const share = Math.max(Math.round(100 * (corners[2] - corners[0]) * (corners[3] - corners[1])), 1);
  const row = make("li");
  row.append(make("span", { textContent: `Zone ${label}, ${share}% of the picture` }));
  if (kind === "configured") {
    row.append(make("span", { className: "quiet", textContent: "Set by ignore=" }));
  } else {
    const onclick = () => change("zones", { camera: enlarged, remove: corners });
    row.append(make("button", { textContent: "Remove", onclick }));
  }
  return row;
}

function setDrawing(on) {
  drawing = on;
  anchor = draft = null;
  canvas.classList.toggle("drawing", on);
  byId("draw").hidden = on;
  byId("save-zone").hidden = byId("cancel-zone").hidden = !on;
  const help = "Nothing that is mostly inside a zone raises an alarm, not even a real fire.";
  setText(byId("zone-help"), on ? `Drag across the picture. ${help}` : help);
  showEnlarged();
}

function pointOf(event) {
  const box = canvas.getBoundingClientRect();
  const shares = [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
  return shares.map((share) => Math.round(1000 * Math.min(Math.max(share, 0), 1)) / 1000);
}

canvas.onpointerdown = (event) => {
  if (!drawing) return;
  anchor = pointOf(event);
  canvas.setPointerCapture(event.pointerId);
};
canvas.onpointermove = (event) => {
  if (!anchor) return;
  const [x, y] = pointOf(event);
  draft = [Math.min(anchor[0], x), Math.min(anchor[1], y), Math.max(anchor[0], x), Math.max(anchor[1], y)];
  showEnlarged();
};
canvas.onpointerup = canvas.onpointercancel = () => (anchor = null);
byId("draw").onclick = () => setDrawing(true);
byId("cancel-zone").onclick = () => setDrawing(false);
byId("save-zone").onclick = async () => {
  await change("zones", { camera: enlarged, add: draft });
  setDrawing(false);
};
