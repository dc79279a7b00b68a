// Runs a job repeatedly, never twice at once, and not while the page is hidden.
// Polling, unlike a stream, notices a daemon that hangs, and leaves the browser's few connections free for a stop.

// `job` returns the seconds until its next turn. The function that is returned asks for a turn at once.
export function poll(job) {
  let timer, busy, again;
  async function turn() {
    clearTimeout(timer);
    again = busy;
    if (busy || document.hidden) return;
    busy = true;
    let seconds = 2;
    try {
      seconds = await job();
    } finally {
      busy = false;
      timer = setTimeout(turn, again ? 0 : seconds * 1000);
    }
  }
  document.addEventListener("visibilitychange", turn);
  return turn;
}
