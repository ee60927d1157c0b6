// Searching the grid. A row shows products such as a/{b,c}/d, so the browser's own search misses ids.
const MOST_LISTED = 20; // ids in one row
const search = byId("search");
const searched = [...document.querySelectorAll("tr.searched")].map((row) => ({ row, ids: null }));
const groups = [...document.querySelectorAll(".searched-group")];
const openAtFirst = new Set(groups.filter((group) => group.open));

// The same as `expanded` in results/brace_patterns.py.
function expanded(product) {
  let ids = [[]];
  for (const word of product.split("/")) {
    const listed = word.match(/^(ranks=)?\{(.*,.*)\}$/);
    const choices = listed ? listed[2].split(",").map((each) => (listed[1] ?? "") + each) : [word];
    ids = ids.flatMap((words) => choices.map((choice) => [...words, choice]));
  }
  return ids.map((words) => words.join("/"));
}

function idsOf(entry) {
  const products = entry.row.querySelectorAll(".products code");
  return (entry.ids ??= [...products].flatMap((code) => expanded(code.textContent)));
}

function showMatches(row, ids) {
  const matches = row.querySelector(".matches");
  matches.replaceChildren(...ids.slice(0, MOST_LISTED).map((id) => idElement("", id)));
  if (ids.length > MOST_LISTED) matches.append(`and ${ids.length - MOST_LISTED} more`);
  row.querySelector(".products").hidden = ids.length > 0;
  row.querySelector(".number").textContent = ids.length || row.dataset.size;
}

function showSearch() {
  const words = search.value.toLowerCase().match(/\S+/g) ?? [];
  const holdsEveryWord = (id) => words.every((word) => id.toLowerCase().includes(word));
  const cells = new Set();
  for (const entry of searched) {
    const ids = words.length ? idsOf(entry).filter(holdsEveryWord) : [];
    entry.row.hidden = words.length > 0 && ids.length === 0;
    showMatches(entry.row, ids);
    if (entry.row.closest(".cells")) ids.forEach((id) => cells.add(id));
  }
  for (const group of groups) {
    group.hidden = words.length > 0 && !group.querySelector("tr.searched:not([hidden])");
    group.open = words.length > 0 || openAtFirst.has(group);
  }
  byId("tally").textContent = words.length ? `${counted(cells.size, "cell")} with “${words.join(" ")}”` : "";
}

function followAddress() {
  const found = location.hash.match(/^#(?:search|cell)=(.*)/);
  // In an id, + is itself and not a space.
  search.value = new URLSearchParams(`words=${found?.[1].replaceAll("+", "%2B") ?? ""}`).get("words");
  showSearch();
  if (search.value) search.scrollIntoView();
}

search.addEventListener("input", () => {
  history.replaceState(null, "", `#search=${encodeURIComponent(search.value).replaceAll("%2F", "/")}`);
  showSearch();
});
addEventListener("hashchange", followAddress);
byId("searching").hidden = false;
followAddress();
