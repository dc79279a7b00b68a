// The line under the bar that tells what came of a button. Bad news stays until it is closed.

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
