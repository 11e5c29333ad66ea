// One tooltip for all charts. It follows a mouse, answers a tap near a mark, and stays on the screen.

const FINGER_REACH = 24;
const tooltip = Object.assign(document.createElement("div"), { className: "fairfer-tooltip", role: "status", hidden: true });

function showTooltip(event, value) {
  tooltip.hidden = value == null || value === "";
  if (tooltip.hidden) return;
  const { clientX, clientY } = event;
  const rows = typeof value === "object" ? Object.entries(value).map((pair) => pair.join(": ")) : [value];
  tooltip.textContent = rows.join("\n");
  tooltip.style.left = 0;
  document.body.append(tooltip);
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  tooltip.style.left = `${Math.max(4, Math.min(clientX - width / 2, document.documentElement.clientWidth - width - 4))}px`;
  tooltip.style.top = `${clientY > height + 20 ? clientY - height - 16 : clientY + 16}px`;
}

function nearestTooltip({ target, clientX: x, clientY: y }) {
  let [nearest, reach] = [null, FINGER_REACH];
  for (const mark of target.closest(".fairfer-plot")?.querySelectorAll(".role-mark > *") ?? []) {
    const { left, right, top, bottom } = mark.getBoundingClientRect();
    const distance = mark === target ? -1 : Math.hypot(Math.max(left - x, 0, x - right), Math.max(top - y, 0, y - bottom));
    if (mark.__data__?.tooltip && distance < reach) [nearest, reach] = [mark.__data__.tooltip, distance];
  }
  return nearest;
}

document.addEventListener("click", (event) => showTooltip(event, nearestTooltip(event)));
document.addEventListener("scroll", () => (tooltip.hidden = true), { capture: true, passive: true });
