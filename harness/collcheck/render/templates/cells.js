// The list of cells. The address's fragment holds the filters, so that every view has a link.
const PAGE = 100;
const MOST_PRINTED = 2000;
const CALL_AXES = ["collective", "dtype", "op"];
const AXES = ["target", "state", ...CALL_AXES];
const FILTERS = [...AXES, "search", "group", "cell"];
const ANY = "*"; // in a place: the run does not say which
const form = byId("filters");
const { states, strings, rows, titles } = JSON.parse(byId("data").textContent);
const folded = strings.map((text) => text.toLowerCase());

function place(numbers) {
  const [collective, dtype, op, state, cases] = numbers.map((number) => strings[number]);
  return { collective, dtype, op, state, cases };
}

const cells = rows.map(([id, target, state, outcome, places, cases, text, groups]) => ({
  id, groups, text, places: places.map(place),
  target: strings[target], state: strings[state], outcome: strings[outcome], cases: strings[cases],
}));
const hasSeveralTargets = cells.some((cell) => cell.target !== cells[0].target);
let filters = new URLSearchParams();
let matching = [];

// A cell can hold calls of several collectives, dtypes and ops. These are the ones asked for.
function placesAskedFor(cell) {
  const asked = CALL_AXES.filter((axis) => filters.get(axis));
  return cell.places.filter((each) => asked.every((axis) => [filters.get(axis), ANY].includes(each[axis])));
}

// A cell that fails only in other calls does not belong at the top.
function weight(cell) {
  const asked = CALL_AXES.some((axis) => filters.get(axis)) ? placesAskedFor(cell).filter((each) => each.state) : [];
  return Math.max(...(asked.length ? asked : [cell]).map((each) => states.indexOf(each.state)));
}

function casesText(cell) {
  const asked = placesAskedFor(cell).filter((each) => each.cases);
  const isOneOfSeveral = asked.length === 1 && cell.places.filter((each) => each.cases).length > 1;
  return isOneOfSeveral ? `this call: ${asked[0].cases}; all: ${cell.cases}` : cell.cases;
}

function evidence(cell) {
  const text = strings[cell.text] || "Every case met every rule.";
  const again = text.match(/\n {2}again +(collcheck .*)$/);
  if (!again || states.indexOf(cell.state) < states.indexOf("known")) return [element("pre", "", text)];
  const command = element("pre", "command", again[1]);
  const box = element("div", "again", command);
  addCopyButton(command);
  return [element("pre", "", text.slice(0, again.index)), box];
}

function row(cell) {
  const outcome = cell.state === "known" ? `known ${cell.outcome}` : cell.outcome;
  const link = element("a", "screen-only", "link");
  link.href = "#" + new URLSearchParams({ target: cell.target, cell: cell.id });
  const summary = element(
    "summary", "",
    element("span", "badge", outcome.replace("_", " ")),
    idElement("title", hasSeveralTargets ? `${cell.target}: ${cell.id}` : cell.id),
    element("span", "muted cases", casesText(cell)),
    link,
  );
  const details = element("details", `cell stays-folded ${cell.state}`, summary, ...evidence(cell));
  details.open = matching.length <= 3;
  return details;
}

function listUpTo(count) {
  const listed = byId("listed");
  while (listed.childElementCount > count) listed.lastChild.remove();
  listed.append(...matching.slice(listed.childElementCount, count).map(row));
  const isWhole = listed.childElementCount === matching.length;
  byId("more").hidden = byId("shown").hidden = isWhole;
  byId("shown").textContent = `The first ${listed.childElementCount.toLocaleString("en")} of ${counted(matching.length, "cell")} are shown.`;
}

function showMore() {
  const shown = byId("listed").childElementCount;
  listUpTo(shown + PAGE);
  byId("listed").children[shown].firstChild.focus({ preventScroll: true });
}

function select() {
  let found = cells.filter((cell) => placesAskedFor(cell).length);
  for (const axis of ["target", "state"]) {
    if (filters.get(axis)) found = found.filter((cell) => cell[axis] === filters.get(axis));
  }
  // An address turns + into a space, unless it is written as %2B.
  const id = filters.get("cell")?.replaceAll("+", " ");
  if (id) found = found.filter((cell) => cell.id.replaceAll("+", " ") === id);
  if (filters.get("group")) {
    const group = strings.indexOf(filters.get("group"));
    found = found.filter((cell) => cell.groups.includes(group));
  }
  for (const word of (filters.get("search") ?? "").toLowerCase().match(/\S+/g) ?? []) {
    const inText = folded.map((text) => text.includes(word));
    found = found.filter((cell) => inText[cell.text] || cell.id.toLowerCase().includes(word));
  }
  const weighed = found.map((cell) => [weight(cell), cell]);
  return weighed.sort(([a], [b]) => b - a).map(([, cell]) => cell);
}

// The filter that a link set, and that has no control in the form.
function linkedFilter() {
  if (filters.get("cell")) return `the cell ${matching[0]?.id ?? filters.get("cell")}`;
  const group = filters.get("group");
  if (!group) return "";
  const title = titles[group]?.[filters.get("target") ?? cells[0]?.target];
  return typeof title === "string" ? `the finding “${title}”` : group.replace("-", " ");
}

function show() {
  matching = select();
  byId("tally").textContent = `${matching.length.toLocaleString("en")} of ${counted(cells.length, "cell")}`;
  const set = [...AXES, "search"].filter((name) => filters.get(name));
  byId("printed-filters").textContent = set.map((name) => `${name}: ${filters.get(name)}`).join("; ");
  byId("within").hidden = !linkedFilter();
  byId("within-text").textContent = `Only ${linkedFilter()}`;
  byId("cells").classList.toggle("screen-only", !FILTERS.some((name) => filters.get(name)));
  byId("listed").replaceChildren();
  listUpTo(PAGE);
}

function followAddress() {
  filters = new URLSearchParams(location.hash.slice(1));
  for (const name of [...AXES, "search"]) form.elements[name].value = filters.get(name) ?? "";
  show();
  if (FILTERS.some((name) => filters.has(name))) {
    byId("cells").scrollIntoView();
    const only = matching.length === 1 ? byId("listed").querySelector("summary") : null;
    (only ?? byId("tally")).focus({ preventScroll: true });
  }
}

// The form replaces a link's filter, so that what it shows is all that applies.
function followForm() {
  filters = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  history.replaceState(null, "", `#${filters}`);
  show();
}

for (const axis of AXES) {
  const holders = CALL_AXES.includes(axis) ? cells.flatMap((cell) => cell.places) : cells;
  const values = [...new Set(holders.map((each) => each[axis]))].filter((value) => value && value !== ANY);
  values.sort(axis === "state" ? (a, b) => states.indexOf(b) - states.indexOf(a) : undefined);
  form.elements[axis].append(...values.map((value) => new Option(value, value)));
  form.elements[axis].addEventListener("change", followForm);
}
form.elements.target.hidden = !hasSeveralTargets;
form.elements.search.addEventListener("input", followForm);
form.addEventListener("submit", (event) => event.preventDefault());
byId("more").addEventListener("click", showMore);
byId("leave").addEventListener("click", () => {
  followForm();
  byId("tally").focus({ preventScroll: true });
});
addEventListener("hashchange", followAddress);
// Following a link to the present address changes nothing, so no hashchange comes.
addEventListener("click", (event) => {
  if (event.target.closest("a")?.href === location.href) setTimeout(followAddress);
});
followAddress();

// Paper has no "Show more".
let listedOnScreen = PAGE;
addEventListener("beforeprint", () => {
  listedOnScreen = byId("listed").childElementCount;
  if (!byId("cells").classList.contains("screen-only")) listUpTo(Math.max(MOST_PRINTED, listedOnScreen));
});
addEventListener("afterprint", () => listUpTo(listedOnScreen));
