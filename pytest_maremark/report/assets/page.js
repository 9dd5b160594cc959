const form = document.getElementById("filter");
const [search, attention] = form.querySelectorAll("input");
const items = [...document.querySelectorAll("[data-name]")];

function apply() {
  const words = search.value.toLowerCase().split(/\s+/);
  for (const item of items) {
    const name = item.dataset.name.toLowerCase();
    item.hidden = !words.every((word) => name.includes(word)) || (attention.checked && !("attention" in item.dataset));
  }
  for (const section of document.querySelectorAll("section")) {
    section.hidden = !section.querySelector("[data-name]:not([hidden])");
  }
  const shown = items.filter((item) => !item.hidden).length;
  form.querySelector("output").value = !shown ? "Nothing matches" : shown < items.length ? `${shown} of ${items.length} shown` : "";
  document.documentElement.style.scrollPaddingTop = `${form.offsetHeight + 8}px`;
}

function filter(text, onlyAttention) {
  [search.value, attention.checked] = [text, onlyAttention];
  apply();
  history.replaceState({ text, onlyAttention }, "");
}

// Each entry of the history keeps its own filter. A link to something that is hidden clears it.
function arrive() {
  const kept = history.state ?? { text: search.value, onlyAttention: attention.checked };
  const target = document.getElementById(location.hash.slice(1));
  const isNew = !history.state;
  filter(kept.text, kept.onlyAttention);
  if (target && isNew) {
    if (target.closest("[hidden]")) filter("", false);
    target.closest("details")?.setAttribute("open", "");
    (target.closest("article") ?? target).scrollIntoView();
    target.focus({ preventScroll: true });
  }
}

form.hidden = items.length < 2;
form.addEventListener("input", () => filter(search.value, attention.checked));
addEventListener("resize", apply);
addEventListener("pageshow", arrive);
addEventListener("hashchange", arrive);

for (const button of document.querySelectorAll(".command button")) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    const text = button.previousElementSibling;
    getSelection().selectAllChildren(text);
    try {
      await navigator.clipboard.writeText(text.textContent);
    } catch {
      document.execCommand("copy");
    }
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}
