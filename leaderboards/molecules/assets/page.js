// A page is complete without this script, which adds sorting, filtering, the opening of entries and further curves.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// A heading sorts its table. Each entry is a tbody of its own, so that its details move with it.
for (const button of all("thead button")) {
  button.addEventListener("click", () => {
    const heading = button.parentNode;
    const table = heading.closest("table");
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.children) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const text = body => body.rows[0].cells[heading.cellIndex].textContent;
    const number = body => parseFloat(text(body).replace("−", "-"));
    const byText = (a, b) => sign * text(a).localeCompare(text(b));
    // A dash was not measured, so it goes last either way.
    const byNumber = (a, b) => isNaN(number(a)) - isNaN(number(b)) || sign * (number(a) - number(b));
    table.append(...all(":scope > tbody", table).sort(heading.matches(".name") ? byText : byNumber));
  });
}

// The name of an entry shows or hides the row of details below it, and a link to an entry opens it.
const setOpen = (button, isOpen) => {
  button.closest("tr").nextElementSibling.hidden = !isOpen;
  button.ariaExpanded = String(isOpen);
};
for (const button of all("button[aria-expanded]")) {
  button.addEventListener("click", () => setOpen(button, button.ariaExpanded !== "true"));
}
const openLinkedEntry = () => {
  const button = document.querySelector("tbody:target button[aria-expanded]");
  if (button) setOpen(button, true);
};
addEventListener("hashchange", openLinkedEntry);
addEventListener("load", openLinkedEntry);

// A ticked method gets its line and its label, above the other curves.
for (const choice of all(".choices input")) {
  const curve = all("[data-method]", choice.closest("figure")).find(group => group.dataset.method === choice.value);
  const show = () => {
    curve.classList.toggle("chosen", choice.checked);
    if (choice.checked) curve.parentNode.append(curve);
  };
  choice.addEventListener("change", show);
  addEventListener("pageshow", show);
}

// The filter. Words that name a dataset or a model pick workloads, and the others pick methods and entries.
// Letter case, accents, hyphens, underscores and spaces do not count, so "relax loss" finds RelaxLoss.
const box = document.querySelector(".filter input");
const normalise = text => text.normalize("NFD").toLowerCase().replace(/[^\p{L}\p{N}=]/gu, "");
const wordsOf = text => text.split(/[\s,;()]+/).map(normalise).filter(Boolean);
const piecesOf = text => [...wordsOf(text), ...text.split(/[^\p{L}\p{N}]+/u).map(normalise)];
const startsAPiece = (word, text) => piecesOf(text).some(piece => piece.startsWith(word));
const nameOf = row => `${row.dataset.name} ${row.querySelector("th.name")?.textContent ?? ""}`;
const placesOf = row => row.closest("[data-within]")?.dataset.within.split("|");

// Keeps the items that match every word. If none does, the words name several things, and any one of them is enough.
const matching = (items, words, matches) => {
  const withEvery = items.filter(item => words.every(word => matches(word, item)));
  return withEvery.length ? withEvery : items.filter(item => words.some(word => matches(word, item)));
};

const filter = () => {
  const rows = all("[data-name]");
  const cards = all("[data-place]");
  const places = [...new Set(all("[data-within]").flatMap(placesOf))];
  const isPlace = word => places.some(place => piecesOf(place).includes(word))
    || (places.some(place => startsAPiece(word, place)) && !rows.some(row => startsAPiece(word, nameOf(row))));
  const words = wordsOf(box.value).filter(word => !["with", "on", "and"].includes(word));
  const placeWords = words.filter(isPlace);
  const nameWords = words.filter(word => !placeWords.includes(word));

  const chosenPlaces = matching(places, placeWords, startsAPiece);
  const chosenRows = new Set(matching(rows, nameWords, (word, row) => normalise(nameOf(row)).includes(word)));
  for (const row of rows) {
    const ranThere = placesOf(row)?.some(place => chosenPlaces.includes(place)) ?? true;
    row.hidden = !chosenRows.has(row) || !ranThere;
  }
  for (const card of cards) {
    card.hidden = !chosenPlaces.includes(card.dataset.place);
    if (card.matches("th")) for (const row of card.closest("table").rows) row.cells[card.cellIndex].hidden = card.hidden;
  }

  // The ranking is over all workloads whatever is typed, so a reader who names one is led to its own.
  const status = document.querySelector(".filter-status");
  const links = placeWords.length ? all(".card[data-place]:not([hidden]) h3 a").map(link => link.cloneNode(true)) : [];
  if (rows.every(row => row.hidden)) status.replaceChildren("Nothing matches.");
  else if (links.length) status.replaceChildren("This ranking is over all workloads. Open the ranking of:", ...links);
  else status.replaceChildren();
};
if (box) {
  box.addEventListener("input", filter);
  addEventListener("pageshow", () => box.value && filter());
}

// All that is folded is open on paper, and goes back to how it was afterwards.
let closed = [];
addEventListener("beforeprint", () => {
  closed = all("details:not([open])");
  for (const details of closed) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of closed) details.open = false;
});