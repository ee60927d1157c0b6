"use strict";
// The list of cells. The address's fragment holds the filters, so that every view has a link.
const PAGE = 100;
const AXES = ["target", "state", "collective", "dtype", "op"];
const FILTERS = [...AXES, "search", "group", "cell"];
const byId = (id) => document.getElementById(id);
const form = byId("filters");
const { states, strings, rows } = JSON.parse(byId("data").textContent);
const folded = strings.map((text) => text.toLowerCase());

const cells = rows.map(([id, target, state, outcome, collective, dtype, op, cases, text, groups]) => ({
  id, groups, text,
  target: strings[target], state: strings[state], outcome: strings[outcome], cases: strings[cases],
  collective: strings[collective], dtype: strings[dtype], op: strings[op],
}));
const urgency = { pass: 0, unsupported: 1, not_run: 2, known: 3 };
const weight = (cell) => urgency[cell.state] ?? states.indexOf(cell.state);
cells.sort((a, b) => weight(b) - weight(a));
const hasSeveralTargets = cells.some((cell) => cell.target !== cells[0].target);
let matching = [];

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function row(cell) {
  const outcome = cell.state === "known" ? `known ${cell.outcome}` : cell.outcome;
  const link = element("a", "screen-only", "link");
  link.href = "#" + new URLSearchParams({ target: cell.target, cell: cell.id });
  const summary = element(
    "summary", "",
    element("span", "badge", outcome.replace("_", " ")),
    element("code", "title", hasSeveralTargets ? `${cell.target}: ${cell.id}` : cell.id),
    element("span", "muted", cell.cases),
    link,
  );
  const text = element("pre", "", strings[cell.text] || "Every case met every rule.");
  const details = element("details", `cell ${cell.state}`, summary, text);
  details.open = matching.length <= 3;
  return details;
}

function showMore() {
  const listed = byId("listed");
  const shown = listed.childElementCount;
  listed.append(...matching.slice(shown, shown + PAGE).map(row));
  byId("more").hidden = listed.childElementCount === matching.length;
}

function select(filters) {
  let found = cells;
  for (const axis of AXES) {
    const wanted = filters.get(axis);
    if (wanted) found = found.filter((cell) => cell[axis] === wanted);
  }
  const id = filters.get("cell");
  if (id) found = found.filter((cell) => cell.id === id);
  if (filters.get("group")) {
    const group = strings.indexOf(filters.get("group"));
    found = found.filter((cell) => cell.groups.includes(group));
  }
  for (const word of (filters.get("search") ?? "").toLowerCase().match(/\S+/g) ?? []) {
    const inText = folded.map((text) => text.includes(word));
    found = found.filter((cell) => inText[cell.text] || cell.id.toLowerCase().includes(word));
  }
  return found;
}

function show(filters) {
  matching = select(filters);
  const within = filters.get("cell") ?? filters.get("group")?.replace("-", " ");
  const count = (list) => list.length.toLocaleString("en");
  byId("tally").textContent = `${count(matching)} of ${count(cells)} cells${within ? `: ${within}` : ""}`;
  byId("listed").replaceChildren();
  byId("cells").classList.toggle("screen-only", matching.length === cells.length);
  showMore();
}

function followAddress() {
  const filters = new URLSearchParams(location.hash.slice(1));
  for (const name of [...AXES, "search"]) form.elements[name].value = filters.get(name) ?? "";
  show(filters);
  if (FILTERS.some((name) => filters.has(name))) byId("cells").scrollIntoView();
}

function followForm() {
  const filters = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  const group = new URLSearchParams(location.hash.slice(1)).get("group");
  if (group) filters.set("group", group);
  history.replaceState(null, "", `#${filters}`);
  show(filters);
}

for (const axis of AXES) {
  const values = [...new Set(cells.map((cell) => cell[axis]))].filter(Boolean);
  const options = axis === "state" ? values : values.sort();
  form.elements[axis].append(...options.map((value) => new Option(value, value)));
  form.elements[axis].addEventListener("change", followForm);
}
form.elements.target.hidden = !hasSeveralTargets;
form.elements.search.addEventListener("input", followForm);
form.addEventListener("submit", (event) => event.preventDefault());
byId("more").addEventListener("click", showMore);
addEventListener("hashchange", followAddress);
// Following a link to the present address changes nothing, so no hashchange comes.
addEventListener("click", (event) => {
  if (event.target.closest("a")?.href === location.href) followAddress();
});
followAddress();

// Paper cannot be unfolded.
let foldedAway = [];
addEventListener("beforeprint", () => {
  foldedAway = [...document.querySelectorAll(".finding:not([open])")];
  for (const finding of foldedAway) finding.open = true;
});
addEventListener("afterprint", () => {
  for (const finding of foldedAway) finding.open = false;
});
