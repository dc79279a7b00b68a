// Signs in, keeps the views current, and says so when they are not.

import { api, Refusal, send, session } from "./api.js";
import { wireControls } from "./controls.js";
import { show } from "./merge.js";
import { address, drawing, go, query, wirePlace } from "./place.js";
import { wirePlots } from "./plots.js";
import { poll } from "./poll.js";
import { hush, say } from "./say.js";

const PATIENCE = 5; // s without news of the bench, after which what is shown counts as stale
const element = (id) => document.getElementById(id);
let heard = null; // when the bench last answered

function enter(state = document.body.dataset.state) {
  document.body.dataset.state = state;
  const warning = { lost: "NO CONNECTION", broken: "ERROR" }[state];
  const names = state === "signed-out" ? [] : ["identity", "run"].map((id) => element(id).dataset.title);
  document.title = [warning, ...names, "labd"].filter(Boolean).join(" · ");
}

// An answer, even an error, is not a lost connection.
function outdated(error) {
  const when = new Date(heard).toLocaleString([], { timeZoneName: "short" });
  const since = heard ? `What you see is from ${when}, and may be wrong by now.` : "";
  element("lost-since").textContent = since;
  element("broken-why").textContent = `It says: ${error.message}. ${since}`;
  enter(error instanceof Refusal ? "broken" : "lost");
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
  const [token, before, drawn] = [session.token, element("identity").dataset.runs, drawing("bench")];
  try {
    show(await (await api("page/bench", { seconds: PATIENCE })).text());
    const back = ["lost", "broken"].includes(document.body.dataset.state);
    if (back || element("identity").dataset.runs !== before) refreshRecord();
    heard = Date.now();
    enter("live");
  } catch (error) {
    if (error.status !== 401) outdated(error);
    else if (token === session.token) {
      session.close();
      enter("signed-out");
      say("That token is not accepted.", "bad");
    }
  }
  drawn();
  return 1;
});

// Keeps a view of the record current. `pause` gives the seconds until its next turn.
function recordView(id, pause, more = () => ({})) {
  return poll(async () => {
    if (!session.token) return 1;
    const [began, drawn, before] = [performance.now(), drawing(id), element("run").dataset.run];
    try {
      show(await (await api(`page/${id}?${query(more())}`)).text());
      delete element(id).dataset.stale;
    } catch (error) {
      element(id).dataset.stale = error instanceof Refusal ? error.message : "This is not up to date.";
      return 3;
    } finally {
      drawn();
    }
    if (id === "run" && element("run").dataset.run !== before) refreshRuns();
    enter();
    // A long run is drawn less often, so that one viewer takes a tenth of a core at most.
    return Math.max(pause(), (performance.now() - began) / 100);
  });
}

const refreshRun = recordView("run", () => ("resting" in element("run").dataset ? 20 : 2));
const refreshRuns = recordView("runs", () => 20, () => ({ shown: element("run").dataset.run }));

function refreshRecord() {
  refreshRun();
  refreshRuns();
}

function refresh() {
  refreshBench();
  refreshRecord();
}

// `labd page` opens an address with a one-time code, so that the token is in no history.
async function followAddress() {
  const code = address().get("code");
  if (code) {
    history.replaceState(null, "", location.pathname);
    try {
      const { token, name } = await (await send("sign-in", { body: { code } })).json();
      session.open(token, name);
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
// A phone that wakes up shows old values until its first answer comes.
document.addEventListener("visibilitychange", () => {
  if (document.body.dataset.state === "live" && Date.now() - heard > PATIENCE * 1000) enter("waking");
});
wireControls(refresh);
wirePlots((start, end) => go({ run: element("run").dataset.run, start, end }));
wirePlace(followAddress);
