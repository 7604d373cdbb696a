// Keeps the page up to date, and makes an alarm hard to miss.
import { acknowledge, nameOf, openAlarm, showAlarms } from "./alarms.js";
import { showCameras } from "./cameras.js";
import { byId, clock, counted, make, setText, showList } from "./dom.js";
import { Unauthorised, get, hasToken, rememberToken, useToken } from "./server.js";
import { sound } from "./sound.js";

const HIDDEN_PAUSE_MS = 1000;
let state = null; // the last that was heard
let asking = false;
let asked = 0;
let announced = null; // the ids of the alarms that stood at the last look

const unacknowledged = () => state?.standing.filter((alarm) => !alarm.acknowledged) ?? [];

function showBanner() {
  const waiting = unacknowledged();
  const alarms = [...waiting, ...state.standing.filter((alarm) => alarm.acknowledged)];
  byId("banner").hidden = !alarms.length;
  byId("banner").classList.toggle("new", waiting.length > 0);
  byId("banner-acknowledge").hidden = !waiting.length;
  if (alarms.length) {
    const more = alarms.length > 1 ? `, and ${alarms.length - 1} more` : "";
    setText(byId("banner-text"), `${nameOf(alarms[0])} since ${clock(alarms[0].timestamp)}${more}`);
    byId("banner-view").onclick = () => openAlarm(alarms[0].id);
  }
  // An open dialog would cover the banner.
  if (announced && waiting.some((alarm) => !announced.includes(alarm.id))) {
    document.querySelectorAll("dialog[open]").forEach((dialog) => dialog.close());
  }
  announced = alarms.map((alarm) => alarm.id);
}

function showSummary(live) {
  const watched = state.cameras.filter((camera) => ["watching", "alarm"].includes(camera.state) && !camera.problem);
  const all = counted(state.cameras.length, "camera");
  const summary = watched.length === state.cameras.length ? `${all} live` : `${watched.length} of ${all} live`;
  setText(byId("summary"), live ? summary : "No answer");
  byId("summary").className = live && state.healthy ? "" : "trouble";
  const burning = [...new Set(state.standing.map((alarm) => alarm.source))];
  const parts = [burning.length && `FIRE ALARM: ${burning.join(", ")}`, !live && "No answer"];
  if (live && !state.healthy) parts.push("Needs attention");
  document.title = [...parts.filter(Boolean), "Firesight"].join(" · ");
}

function showLines(id, lines, className = "") {
  showList(byId(id), lines, ([key]) => key, () => make("li", { className }), (item, [, text]) => setText(item, text));
}

function show(live) {
  byId("lost").hidden = live;
  if (!state) return;
  showBanner();
  showSummary(live);
  showCameras(state, live);
  const failing = state.notifiers.filter((notifier) => notifier.problem);
  const trouble = (one) => `Can't notify ${one.name}: ${one.problem}. ${counted(one.waiting, "event")} waiting.`;
  showLines("notifiers", failing.map((notifier) => [notifier.name, trouble(notifier)]), "notice");
  const events = state.events.map((event) => [event.id, event.text]).reverse();
  showLines("events", events.length ? events : [["none", "None so far."]]);
}

function askForToken() {
  state = null;
  document.title = "Firesight";
  setText(byId("summary"), "");
  document.querySelectorAll("dialog[open]").forEach((dialog) => dialog.close());
  byId("wrong-token").hidden = !hasToken();
  byId("login").hidden = false;
  byId("lost").hidden = byId("banner").hidden = document.querySelector("main").hidden = true;
  byId("token").select();
}

async function refresh() {
  asking = true;
  asked = performance.now();
  try {
    state = await get("state");
    rememberToken();
    byId("login").hidden = true;
    document.querySelector("main").hidden = false;
    show(true);
    await showAlarms(state.revision);
  } catch (error) {
    if (error instanceof Unauthorised) askForToken();
    else show(false);
  } finally {
    asking = false;
  }
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  useToken(byId("token").value);
  refresh();
};
byId("banner-acknowledge").onclick = () => unacknowledged().forEach(acknowledge);
new Worker("static/tick.js").onmessage = () => {
  sound(unacknowledged().length > 0);
  const resting = document.hidden && performance.now() - asked < HIDDEN_PAUSE_MS;
  if (!asking && !resting && byId("login").hidden) refresh();
};
refresh();
