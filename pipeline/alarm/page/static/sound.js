// The optional siren. A browser plays nothing until the page has been touched, and the button says so.
import { byId, setText } from "./dom.js";

const KEY = "firesight-sound";
const button = byId("sound");
let wanted = localStorage.getItem(KEY) === "on";
let audio = null;
let busyUntil = 0;

function beep(tones) {
  for (const pitch of tones) {
    const start = Math.max(busyUntil, audio.currentTime);
    const oscillator = new OscillatorNode(audio, { type: "square", frequency: pitch });
    oscillator.connect(new GainNode(audio, { gain: 0.2 })).connect(audio.destination);
    busyUntil = start + 0.3;
    oscillator.start(start);
    oscillator.stop(busyUntil);
  }
}

function wake() {
  if (!wanted) return;
  audio ??= new AudioContext();
  audio.resume();
}

export function sound(ringing) {
  const ready = wanted && audio?.state === "running";
  button.setAttribute("aria-pressed", ready);
  setText(button, ready ? "Sound on" : wanted ? "Tap for sound" : "Sound off");
  if (ready && ringing && audio.currentTime > busyUntil) beep([880, 660]);
}

button.onclick = () => {
  wanted = button.getAttribute("aria-pressed") !== "true";
  localStorage.setItem(KEY, wanted ? "on" : "off");
  wake();
  if (wanted) beep([660]);
};
addEventListener("click", wake);
wake();
