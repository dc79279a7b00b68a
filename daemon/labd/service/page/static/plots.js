// Pointing at a plot reads its values out, and dragging across it with a mouse zooms in.

const SIZE = 10000; // of the box in which lines are drawn
const cursor = Object.assign(document.createElement("div"), { id: "cursor", hidden: true });
const tip = Object.assign(document.createElement("div"), { id: "tip", hidden: true });
let drag = null;

function locate(frame, clientX) {
  const box = frame.getBoundingClientRect();
  const inner = frame.querySelector(".axis").getBoundingClientRect();
  const share = Math.min(Math.max((clientX - inner.left) / inner.width, 0), 1);
  const [start, end] = frame.parentNode.dataset.x.split(" ").map(Number);
  const top = box.top + parseFloat(getComputedStyle(frame).paddingTop);
  return { share, time: start + share * (end - start), x: inner.left + share * inner.width, top, bottom: inner.top };
}

// The nearest point of a line, as a share of the height; null where the line has a gap.
function heightAt(path, share) {
  const x = share * SIZE;
  for (const piece of path.getAttribute("d").split("M")) {
    const numbers = piece.replace("h0", "").split(" ").map(Number);
    if (!piece || x < numbers[0] - 15 || x > numbers.at(-2) + 15) continue;
    let nearest = 0;
    for (let n = 2; n < numbers.length; n += 2) {
      if (Math.abs(numbers[n] - x) < Math.abs(numbers[nearest] - x) + (numbers[n] < x ? 1e-6 : 0)) nearest = n;
    }
    return 1 - numbers[nearest + 1] / SIZE;
  }
  return null;
}

function readOut(chart, share) {
  const [low, high] = chart.dataset.y.split(" ").map(Number);
  const digits = Math.min(Math.max(Math.ceil(-Math.log10((high - low) / 300)), 0), 20); // no more than the line holds
  const names = chart.querySelectorAll(".series");
  return [...chart.querySelectorAll(".frame .line")].reverse().map((path, n) => {
    const height = heightAt(path, share);
    const value = height === null ? "–" : `${(low + height * (high - low)).toFixed(digits)} ${chart.dataset.unit}`;
    return `${names[n].textContent}  ${value}`;
  });
}

function point(event) {
  const frame = drag?.frame ?? event.target.closest?.(".frame");
  const timed = frame?.parentNode.classList.contains("time");
  const lines = [];
  cursor.hidden = !timed;
  if (timed) {
    const here = locate(frame, event.clientX);
    const from = drag?.x ?? here.x;
    cursor.style.cssText = `left:${Math.min(from, here.x)}px;width:${Math.abs(from - here.x) + 1}px;
      top:${here.top}px;height:${here.bottom - here.top}px`;
    const { offset, zone } = frame.closest("[data-offset]").dataset; // the lab's clock, which may not be this device's
    lines.push(new Date((here.time + Number(offset)) * 1000).toISOString().slice(0, 19).replace("T", " ") + ` ${zone}`);
    lines.push(...readOut(frame.parentNode, here.share));
  }
  if (frame && event.target.firstElementChild?.nodeName === "title") lines.push(event.target.textContent);
  tip.hidden = !lines.length;
  tip.textContent = lines.join("\n");
  const left = Math.max(4, Math.min(event.clientX + 14, document.documentElement.clientWidth - tip.offsetWidth - 4));
  tip.style.cssText = `left:${left}px;top:${event.clientY - tip.offsetHeight - 14}px`;
}

export function wirePlots(zoom) {
  document.body.append(cursor, tip);
  document.addEventListener("pointermove", point);
  document.addEventListener("scroll", () => (cursor.hidden = tip.hidden = true));
  document.addEventListener("pointerdown", (event) => {
    const frame = event.target.closest(".time .frame");
    if (frame && event.pointerType === "mouse" && event.button === 0) drag = { frame, ...locate(frame, event.clientX) };
    point(event);
  });
  document.addEventListener("pointerup", (event) => {
    const to = drag && locate(drag.frame, event.clientX);
    if (to && Math.abs(to.x - drag.x) > 8) zoom(Math.min(drag.time, to.time), Math.max(drag.time, to.time));
    drag = null;
  });
}
