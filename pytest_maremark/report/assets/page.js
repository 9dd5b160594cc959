const form = document.getElementById("filter");
const [search, attention] = form.querySelectorAll("input");
const items = [...document.querySelectorAll("[data-name]")];

// An item is found by what it shows, by its section's heading, and by the words that tie it to a finding.
const texts = items.map((item) => {
  const text = `${item.dataset.name} ${item.textContent} ${item.closest("section")?.querySelector("h2")?.textContent ?? ""}`;
  return text.toLowerCase();
});

function apply() {
  const words = search.value.toLowerCase().split(/\s+/);
  items.forEach((item, index) => {
    item.hidden = !words.every((word) => texts[index].includes(word)) || (attention.checked && !("attention" in item.dataset));
  });
  for (const section of document.querySelectorAll("section")) {
    section.hidden = !section.querySelector("[data-name]:not([hidden])");
  }
  const shown = items.filter((item) => !item.hidden).length;
  form.querySelector("output").value = !shown ? "Nothing matches" : shown < items.length ? `${shown} of ${items.length} shown` : "";
  document.documentElement.style.scrollPaddingTop = `${form.offsetHeight + 8}px`;
}

function filter(text, onlyAttention) {
  [search.value, attention.checked] = [text, onlyAttention];
  for (const list of document.querySelectorAll("details.list")) list.open = text.trim() !== "";
  apply();
  history.replaceState({ text, onlyAttention }, "");
}

// The matches begin where the bar stands when it is not stuck to the top.
function showMatches() {
  const top = document.querySelector("header").getBoundingClientRect().bottom;
  if (top < 0) scrollBy(0, top);
}

// A link to something that is hidden clears the filter.
function reveal(target) {
  if (target.closest("[hidden]")) filter("", false);
  (target.closest("details") ?? target.closest("section")?.querySelector("details.list"))?.setAttribute("open", "");
  (target.closest("article") ?? target).scrollIntoView();
  target.focus({ preventScroll: true });
}

// Each entry of the history keeps its own filter.
function arrive() {
  const kept = history.state ?? { text: search.value, onlyAttention: attention.checked };
  const target = document.getElementById(location.hash.slice(1));
  const isNew = !history.state;
  filter(kept.text, kept.onlyAttention);
  if (target && isNew) reveal(target);
}

form.hidden = items.length < 2;
form.addEventListener("input", () => {
  filter(search.value, attention.checked);
  showMatches();
});
// A link to the place in the address changes no hash, so the browser would not tell us.
addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (link && link.hash === location.hash) reveal(document.getElementById(link.hash.slice(1)));
});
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
