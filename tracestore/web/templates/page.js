// Conveniences only: the pages are whole without this script.

function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (target instanceof HTMLDetailsElement) {
    target.open = true;
    requestAnimationFrame(() => target.querySelector("summary").focus());
  }
}

reveal(location.hash);
addEventListener("hashchange", () => reveal(location.hash));
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (link) reveal(link.getAttribute("href"));
});

for (const line of navigator.clipboard ? document.querySelectorAll(".command pre") : []) {
  const button = document.createElement("button");
  button.textContent = "Copy";
  button.addEventListener("click", () =>
    navigator.clipboard.writeText(line.textContent).then(
      () => (button.textContent = "Copied"),
      () => getSelection().selectAllChildren(line),
    ),
  );
  button.addEventListener("blur", () => (button.textContent = "Copy"));
  line.after(button);
}
