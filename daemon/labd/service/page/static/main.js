// Signs in, keeps the views current, and says so when they are not.

import { api, Refusal, send, session } from "./api.js";
import { wireControls } from "./controls.js";
import { show } from "./merge.js";
import { wirePlots } from "./plots.js";
import { poll } from "./poll.js";
import { hush, say } from "./say.js";

const PATIENCE = 5; // s without news of the bench, after which what is shown counts as stale
const element = (id) => document.getElementById(id);
const address = () => new URLSearchParams(location.hash.slice(1));
let heard = null; // when the bench last answered

function enter(state) {
  document.body.dataset.state = state;
  const title = element("identity").dataset.title;
  document.title = `${state === "lost" ? "NO CONNECTION · " : ""}${title && state !== "signed-out" ? `${title} · ` : ""}labd`;
}

function lost() {
  const since = heard && `What you see is from ${new Date(heard).toLocaleString()}, and may be wrong by now.`;
  element("lost-since").textContent = since ?? "";
  enter("lost");
}

function signOut() {
  session.close();
  location.reload();
}

const refreshBench = poll(async () => {
  if (!session.token) {
    enter("signed-out");
    return 1;
  }
  const [token, before] = [session.token, element("identity").dataset.runs];
  try {
    show(await (await api("page/bench", { seconds: PATIENCE })).text());
    if (document.body.dataset.state === "lost" || element("identity").dataset.runs !== (before ?? "")) refreshRun();
    heard = Date.now();
    enter("live");
  } catch (error) {
    if (error.status !== 401) lost();
    else if (token === session.token) {
      session.close();
      enter("signed-out");
      say("That token is not accepted.", "bad");
    }
  }
  return 1;
});

let reveal = null; // the id of what to scroll to once it is shown

const refreshRun = poll(async () => {
  if (!session.token) return 1;
  const began = performance.now();
  const query = new URLSearchParams([...address()].filter(([, value]) => value));
  const wanted = reveal;
  try {
    show(await (await api(`page/run?${query}`)).text());
    delete element("run").dataset.stale;
  } catch (error) {
    element("run").dataset.stale = error instanceof Refusal ? error.message : "This is not up to date.";
    return 3;
  }
  if (wanted) element(wanted)?.scrollIntoView();
  if (wanted === reveal) reveal = null;
  // A long run is drawn less often, so that one viewer takes a tenth of a core at most.
  return Math.max("resting" in element("run").dataset ? 20 : 2, (performance.now() - began) / 100);
});

function refresh() {
  refreshBench();
  refreshRun();
}

// `labd page` opens an address with a one-time code, so that the token is in no history.
async function followAddress() {
  const code = address().get("code");
  if (code) {
    history.replaceState(null, "", location.pathname);
    try {
      session.open((await (await send("sign-in", { body: { code } })).json()).token);
    } catch (error) {
      if (!session.token) say(error.message, "bad");
    }
  }
  refresh();
}

element("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const given = new FormData(event.target);
  session.open(given.get("token").trim(), given.get("name").trim());
  event.target.elements.token.value = "";
  hush();
  refresh();
});
element("sign-out").addEventListener("click", signOut);
addEventListener("hashchange", () => {
  reveal = address().has("trial") ? "readings" : address().size === 1 && address().has("run") ? "outcome" : null;
  followAddress();
});
// A phone that wakes up shows old values until its first answer comes.
document.addEventListener("visibilitychange", () => {
  if (document.body.dataset.state === "live" && Date.now() - heard > PATIENCE * 1000) enter("waking");
});
wireControls(refresh);
wirePlots((start, end) => (location.hash = `run=${element("run").dataset.run}&start=${start}&end=${end}`));
followAddress();
