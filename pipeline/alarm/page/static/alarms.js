// The list of alarms, each one's snapshot and clip, and their marks.
import { byId, clock, counted, fromTemplate, make, setText, showList } from "./dom.js";
import { address, change, get } from "./server.js";

const PAGE = 20;
const dialog = byId("alarm-dialog");
const video = dialog.querySelector("video");
let alarms = [];
let count = PAGE;
let loaded = null; // the revision that is shown
let opened = null; // an alarm's id

export const nameOf = (alarm) => `${alarm.classes.join(" and ") || "alarm"} on ${alarm.source}`;
export const acknowledge = (alarm) => change(`alarms/${alarm.id}`, {});
const mark = (alarm, verdict) => change(`alarms/${alarm.id}`, { verdict });

export async function showAlarms(revision) {
  // A clip is written a moment after its alarm, which changes no revision.
  const waiting = dialog.open && alarms.some((alarm) => alarm.id === opened && alarm.standing && !alarm.has_clip);
  if (revision === loaded && !waiting) return;
  const list = await get("alarms", `count=${count}`);
  loaded = revision;
  alarms = list.alarms;
  showList(byId("alarms"), alarms, (alarm) => alarm.id, createRow, showDetails);
  byId("no-alarms").hidden = alarms.length > 0;
  byId("older").hidden = alarms.length >= list.total;
  const unseen = alarms.filter((alarm) => !alarm.standing && !alarm.acknowledged).length;
  byId("unseen").hidden = !unseen;
  setText(byId("unseen"), `${counted(unseen, "earlier alarm")} not yet acknowledged`);
  showOpened();
}

export function openAlarm(id) {
  opened = id;
  loaded = null;
  dialog.showModal();
  showOpened();
}

function outcomeOf(alarm) {
  if (alarm.verdict === "false") {
    const silenced = "The same thing won't alarm on this camera again.";
    return `Marked false. ${alarm.has_frame ? silenced : "Its clean frame is gone, so it can alarm again."}`;
  }
  const sentences = [];
  if (alarm.standing) sentences.push("In alarm now.");
  else if (alarm.reason) sentences.push(`Closed at ${clock(alarm.ended)}. ${alarm.reason}`);
  else if (alarm.ended) sentences.push(`Cleared at ${clock(alarm.ended)}.`);
  if (alarm.verdict) sentences.push("Marked real.");
  else if (alarm.acknowledged) sentences.push("Acknowledged.");
  return sentences.join(" ");
}

function actionsOf(alarm) {
  if (alarm.verdict) return [["Undo", () => mark(alarm, null)]];
  const verdicts = [
    ["Real fire", () => mark(alarm, "real")],
    ["False alarm", () => mark(alarm, "false")],
  ];
  return alarm.acknowledged ? verdicts : [["Acknowledge", () => acknowledge(alarm)], ...verdicts];
}

function showDetails(element, alarm) {
  element.classList.toggle("standing", alarm.standing);
  setText(element.querySelector("h2, h3"), nameOf(alarm).replace(/^./, (first) => first.toUpperCase()));
  setText(element.querySelector(".when"), clock(alarm.timestamp));
  setText(element.querySelector(".outcome"), outcomeOf(alarm));
  const button = ([textContent, onclick]) => make("button", { textContent, onclick });
  showList(element.querySelector(".marks"), actionsOf(alarm), ([label]) => `${alarm.id} ${label}`, button);
  showFile(element.querySelector("img"), alarm.has_snapshot && `alarms/${alarm.id}/snapshot`);
}

function showFile(element, path) {
  element.hidden = !path;
  if (path && element.getAttribute("src") !== address(path)) element.src = address(path);
}

function createRow(alarm) {
  const row = fromTemplate("alarm");
  row.querySelector(".open").onclick = () => openAlarm(alarm.id);
  return row;
}

function showOpened() {
  const alarm = alarms.find((one) => one.id === opened);
  if (!dialog.open || !alarm) return;
  showDetails(dialog, alarm);
  byId("full-size").href = address(`alarms/${alarm.id}/snapshot`);
  showFile(video, alarm.has_clip && `alarms/${alarm.id}/clip`);
  const gone = [!alarm.has_snapshot && "snapshot", !alarm.has_clip && !alarm.standing && "clip"].filter(Boolean);
  setText(byId("gone"), gone.length ? `Its ${gone.join(" and ")} can't be found. The oldest make room for new ones.` : "");
}

dialog.onclose = () => {
  video.removeAttribute("src");
  video.load();
};
byId("older").onclick = () => {
  count += PAGE;
  loaded = null;
};
