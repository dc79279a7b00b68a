// The address says what is shown, and each entry of the history remembers how far it was scrolled.

const KEPT_FOR_EVERY_RUN = ["find", "before"];
const WINDOW = ["trial", "last", "start", "end"];
let waitingFor = new Set(); // the views that have not been drawn since the address changed
let target = null; // a height, or the id of what to scroll to
let timer;

export const address = () => new URLSearchParams(location.hash.slice(1));

export const query = (more = {}) => new URLSearchParams([...address(), ...Object.entries(more)].filter(([, value]) => value));

function remember() {
  if (!waitingFor.size || target === null) history.replaceState({ height: scrollY }, "");
}

// A link to a run alone starts afresh. Any other change keeps the rest of the address.
export function go(changes) {
  const [next, given] = [address(), new URLSearchParams(changes)];
  const afresh = given.has("run") && (given.size === 1 || (next.has("run") && given.get("run") !== next.get("run")));
  for (const key of [...next.keys()]) {
    const replaced = WINDOW.includes(key) && WINDOW.some((each) => given.has(each));
    if (replaced || (afresh && !KEPT_FOR_EVERY_RUN.includes(key))) next.delete(key);
  }
  for (const [key, value] of given) value ? next.set(key, value) : next.delete(key);
  remember();
  history.pushState(null, "", `#${next}`);
  arrive(given.has("trial") ? "readings" : afresh ? "outcome" : null, changes instanceof FormData);
}

let onArrival;

function arrive(reveal, typed = false) {
  // Once reset, the fields follow the view that is on its way, unless the person changes them first.
  if (!typed) document.querySelector("#compare form")?.reset();
  target = history.state?.height ?? reveal;
  waitingFor = new Set(["bench", "run", "runs"]);
  document.getElementById("search").elements.find.value = address().get("find") ?? "";
  onArrival();
}

// Call it before a view is fetched, and what it returns once that is drawn.
export function drawing(view) {
  const mine = waitingFor;
  return () => {
    if (mine !== waitingFor || !mine.delete(view) || mine.size) return;
    if (typeof target === "number") scrollTo(0, target);
    else document.getElementById(target)?.scrollIntoView();
  };
}

export function wirePlace(refresh) {
  onArrival = refresh;
  history.scrollRestoration = "manual"; // the browser would try before the views are there
  addEventListener("scroll", () => {
    clearTimeout(timer);
    timer = setTimeout(remember, 150);
  });
  addEventListener("pagehide", remember);
  addEventListener("popstate", () => {
    clearTimeout(timer);
    arrive(address().has("trial") ? "readings" : null);
  });
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(link.hash.slice(1));
  });
  arrive(address().has("trial") ? "readings" : null);
}
