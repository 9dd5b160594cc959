const form = document.getElementById("filter");
const [search, attention] = form.querySelectorAll("input");
const items = [...document.querySelectorAll("[data-name]")];

function apply() {
  const words = search.value.toLowerCase().split(/\s+/);
  for (const item of items) {
    const name = item.dataset.name.toLowerCase();
    item.hidden = !words.every((word) => name.includes(word)) || (attention.checked && !("attention" in item.dataset));
  }
  const shown = items.filter((item) => !item.hidden).length;
  form.querySelector("output").value = shown < items.length ? `${shown} of ${items.length} shown` : "";
}

form.hidden = items.length < 2;
form.addEventListener("input", apply);
