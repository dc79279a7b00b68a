// Buttons and forms, as plain clients of the API.

import { api, Refusal } from "./api.js";
import { go } from "./place.js";
import { say } from "./say.js";

const BY_HAND = "Type “labd stop” on the lab PC, or switch the instruments off by hand.";
const SETTLING = 600; // ms after a click in which another would land on whatever has taken its button's place

function fields(form) {
  const body = {};
  for (const field of form.elements) {
    const value = field.type === "hidden" ? field.value : field.value.trim();
    if (!field.name || !value) continue;
    const { in: group, unit } = field.dataset;
    (group ? (body[group] ??= {}) : body)[field.name] = unit && /\d$/.test(value) ? `${value} ${unit}` : value;
  }
  return body;
}

// A browser keeps the file as it was when it was chosen, and refuses to read it once it has been edited.
async function submitExperiment(form) {
  const file = form.elements.file.files[0];
  form.reset();
  const bytes = await file.arrayBuffer().catch(() => {
    throw new Refusal(0, `${file.name} has changed since it was chosen. Choose it again.`);
  });
  const response = await api(`runs?${new URLSearchParams({ file: file.name })}`, { body: new File([bytes], file.name) });
  const { run } = await response.json();
  go({ run });
  return [`Submitted as ${run}.`];
}

// Returns what to say, and its tone.
async function post(form) {
  const { post, done, ends } = form.dataset;
  const { message } = await (await api(post, { body: fields(form) })).json();
  if (!ends) return [done ?? `${message}.`];
  try {
    const { outcome, safe } = await (await api(`runs/${ends}`)).json();
    return [`${outcome[0]}\n${outcome[2]}`, safe ? "good" : "bad"];
  } catch {
    return [`${ends} was aborted, but labd has not said whether the bench is safe. Look at it.`, "bad"];
  }
}

async function download({ dataset }) {
  const href = URL.createObjectURL(await (await api(dataset.download)).blob());
  Object.assign(document.createElement("a"), { href, download: dataset.name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  return [`Saved as ${dataset.name}.`];
}

// Runs `work`, shows its outcome and returns whether it succeeded. A second press meanwhile is ignored.
async function attempt(element, work) {
  if (element.ariaBusy) return false;
  element.ariaBusy = "true";
  try {
    say(...(await work(element)));
    return true;
  } catch (error) {
    say(error instanceof Refusal ? error.message : "labd did not answer, so this may not have been done.", "bad");
    return false;
  } finally {
    element.ariaBusy = null;
  }
}

// The emergency stop. It asks for no confirmation, and is sent on every press, connected or not.
async function stop() {
  say("Stopping…", "warn");
  try {
    const { unconfirmed, dangers, lasting } = await (await api("stop", { body: {}, seconds: 20 })).json();
    if (unconfirmed.length) say(`NOT confirmed safe: ${unconfirmed.join(", ")}. Switch off by hand.`, "bad");
    else if (dangers.length) say(`NOT safe: ${dangers.join("; ")}.`, "bad");
    else if (!lasting) say("Stopped, but that is NOT on the disk: a restart of labd could continue a run.", "bad");
    else say("Stopped. Every instrument has confirmed that it is safe.");
  } catch {
    say(`THE STOP WAS NOT CONFIRMED. ${BY_HAND}`, "bad");
  }
}

export function wireControls(refresh) {
  document.getElementById("stop").addEventListener("click", () => stop().then(refresh));
  const main = document.querySelector("main");
  main.addEventListener("submit", async (event) => {
    event.preventDefault();
    const form = event.target;
    if ("go" in form.dataset) return go(new FormData(form));
    if (await attempt(form, form.id === "submit" ? submitExperiment : post)) {
      form.reset();
      const details = form.closest("details");
      details?.removeAttribute("open");
      details?.querySelector("summary").focus();
    }
    refresh();
  });
  main.addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (!button) return;
    if (event.detail && (event.detail > 1 || main.ariaDisabled)) return event.preventDefault(); // 0 is a key
    if (event.detail && button.form?.dataset.post) {
      main.ariaDisabled = "true";
      setTimeout(() => (main.ariaDisabled = null), SETTLING);
    }
    if (button.dataset.download) attempt(button, download);
  });
}
