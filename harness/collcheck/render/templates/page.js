"use strict";
// What every page does.
const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// A long id wraps after its slashes, and not in the middle of a word.
function idElement(className, id) {
  const parts = id.split(/(?<=\/)/).flatMap((part) => [part, document.createElement("wbr")]);
  return element("code", className, ...parts);
}

// Paper cannot be unfolded.
let unfolded = [];
addEventListener("beforeprint", () => {
  const folded = [...document.querySelectorAll("details:not([open], .stays-folded)")];
  for (const details of folded) details.open = true;
  unfolded.push(...folded);
});
addEventListener("afterprint", () => {
  for (const details of unfolded) details.open = false;
  unfolded = [];
});
