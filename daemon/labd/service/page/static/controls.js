// Buttons and forms, as plain clients of the API.

import { api, Refusal } from "./api.js";
import { say } from "./say.js";

const BY_HAND = "Type “labd stop” on the lab PC, or switch the instruments off by hand.";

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

async function submitExperiment(form) {
  const file = form.elements.file.files[0];
  const response = await api(`runs?${new URLSearchParams({ file: file.name })}`, { body: file });
  const { run } = await response.json();
  location.hash = `run=${run}`;
  return `Submitted as ${run}.`;
}

async function post(form) {
  await api(form.dataset.post, { body: fields(form) });
  return form.dataset.done;
}

async function download({ dataset }) {
  const href = URL.createObjectURL(await (await api(dataset.download)).blob());
  Object.assign(document.createElement("a"), { href, download: dataset.name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  return `Saved as ${dataset.name}.`;
}

// Runs `work`, shows its outcome and returns whether it succeeded. A second press meanwhile is ignored.
async function attempt(element, work) {
  if (element.ariaBusy) return false;
  element.ariaBusy = "true";
  try {
    say(await work(element));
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
    if (await attempt(form, form.id === "submit" ? submitExperiment : post)) {
      form.reset();
      const details = form.closest("details");
      details?.removeAttribute("open");
      details?.querySelector("summary").focus();
    }
    refresh();
  });
  main.addEventListener("click", ({ target }) => target.dataset.download && attempt(target, download));
}
