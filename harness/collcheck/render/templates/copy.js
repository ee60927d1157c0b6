// A button beside each command, which copies it.
async function copy(text, button) {
  try {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
  } catch {
    // Pages that are served over plain HTTP have no clipboard object.
    getSelection().selectAllChildren(text);
    button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

function addCopyButton(command) {
  const button = element("button", "copy screen-only", "Copy");
  button.type = "button";
  button.setAttribute("aria-live", "polite");
  button.addEventListener("click", () => copy(command, button));
  command.after(button);
}

document.querySelectorAll(".command").forEach(addCopyButton);
