// The status line under the bar, which shows a button's outcome. An error stays until it is closed.

const place = document.getElementById("said");
let timer;

export function say(text, tone = "good") {
  clearTimeout(timer);
  const message = Object.assign(document.createElement("p"), { textContent: text });
  const close = Object.assign(document.createElement("button"), { textContent: "Close", onclick: hush });
  place.className = tone;
  place.replaceChildren(message, close);
  if (tone === "good") timer = setTimeout(hush, 5000);
}

export function hush() {
  place.replaceChildren();
}
