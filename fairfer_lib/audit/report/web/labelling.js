const element = (id) => document.getElementById(id);
const sheet = JSON.parse(element("sheet").textContent);
const { rows, pictures, questions } = sheet;
const TOTAL = rows.length * questions.length;
const STORE = `fairfer-labels-${sheet.key}`;
const KEYS = "123456789abcdefghijklmnopqrstuvwxyz";
// Longer than the two halves of a double tap are apart, and shorter than it takes to see a face and answer.
const MILLISECONDS_TO_SEE = 300;

// The position of each choice made so far: face by face, and within a face question by question.
let answers = [];
let changedAt = -Infinity;
const questionAt = (step) => questions[step % questions.length];
const faceAt = (step) => Math.floor(step / questions.length);

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    element("unsaved").hidden = false;
    window.onbeforeunload = (event) => event.preventDefault();
  }
}

function restore() {
  withStorage((storage) => (answers = JSON.parse(storage.getItem(STORE) ?? "[]")));
  show();
}

function change(changed) {
  const focused = [...element("choices").children].indexOf(document.activeElement);
  answers = changed;
  changedAt = performance.now();
  withStorage((storage) => storage.setItem(STORE, JSON.stringify(answers)));
  show();
  // Left on Undo or Start over, the focus would let the next Enter or space do that again.
  const heading = element(answers.length === TOTAL ? "finished" : "question");
  (element("choices").children[focused] ?? heading).focus({ preventScroll: true });
}

function choiceButton({ label }, position, choices) {
  const button = Object.assign(document.createElement("button"), { type: "button", value: label });
  button.dataset.key = position === choices.length - 1 ? "0" : (KEYS[position] ?? "");
  if (button.dataset.key) button.append(Object.assign(document.createElement("kbd"), { textContent: button.dataset.key }));
  button.append(label);
  button.onclick = () => change([...answers, position]);
  return button;
}

function show() {
  const step = answers.length;
  const finished = step === TOTAL;
  Object.assign(element("progress"), { max: TOTAL, value: step });
  element("count").textContent = `${faceAt(step)} of ${rows.length} ${rows.length === 1 ? "face" : "faces"} labelled`;
  element("hasty").textContent = "";
  element("asking").hidden = finished;
  element("done").hidden = !finished;
  document.body.classList.toggle("finished", finished);
  for (const id of ["undo", "download", "restart"]) element(id).disabled = step === 0;
  element("last").textContent = step ? `Last answer: ${questionAt(step - 1).choices[answers.at(-1)].label}` : "";
  element("choices").replaceChildren(...(finished ? [] : questionAt(step).choices.map(choiceButton)));
  if (finished) return;
  element("face").src = pictures[faceAt(step)];
  element("question").textContent = `Face ${faceAt(step) + 1}: perceived ${questionAt(step).attribute}?`;
}

function download() {
  const filled = structuredClone(rows);
  answers.forEach((choice, step) => (filled[faceAt(step)][questionAt(step).column] = questionAt(step).choices[choice].cell));
  const quoted = (cell) => (/[",\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
  // Excel takes a file for UTF-8 only if it starts with the byte-order mark.
  const text = "\ufeff" + [sheet.header, ...filled].map((row) => row.map(quoted).join(",") + "\n").join("");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  const unfinished = answers.length < TOTAL ? `-unfinished-${faceAt(answers.length)}-of-${rows.length}` : "";
  const name = sheet.name.replace(/\.csv$/, `${unfinished}.csv`);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  element("last").textContent = `Downloaded ${name}`;
}

element("undo").onclick = () => change(answers.slice(0, -1));
element("download").onclick = download;
element("restart").onclick = () => {
  const count = answers.length === 1 ? "your 1 answer" : `all ${answers.length} of your answers`;
  change(confirm(`Erase ${count}, and start again from the first face?`) ? [] : answers);
};
// A second tap would label a face unseen, or press whatever has moved under the finger. So would a second
// stroke of a key, though other keys may follow at once for the other questions about one face.
function isSlip(click, button) {
  if (performance.now() - changedAt >= MILLISECONDS_TO_SEE) return false;
  if (click.detail) return true; // A key's click has no detail.
  const position = [...element("choices").children].indexOf(button);
  return position >= 0 && (answers.length % questions.length === 0 || position === answers.at(-1));
}

document.addEventListener(
  "click",
  (click) => {
    const button = click.target.closest("button");
    if (!button || !isSlip(click, button)) return;
    click.stopPropagation();
    element("hasty").textContent = "Too quick: not counted.";
    if (button.closest("nav")) button.blur();
  },
  { capture: true },
);
document.addEventListener("keydown", (event) => {
  // A key that is held down would label faces that nobody has seen.
  if (event.repeat && event.key === "Enter") event.preventDefault();
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const choice = [...element("choices").children].find((button) => button.dataset.key === event.key.toLowerCase());
  const button = event.key === "Backspace" ? element("undo") : choice;
  if (button) event.preventDefault();
  button?.click();
});
// The same sheet may be open in a second tab.
window.addEventListener("storage", (event) => event.key === STORE && restore());
restore();
