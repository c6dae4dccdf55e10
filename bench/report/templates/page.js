// A page is complete without this script, which adds sorting, filtering and the opening of entries.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// A heading sorts its table. Each entry is a tbody of its own, so that its details move with it.
for (const button of all("thead button")) {
  button.addEventListener("click", () => {
    const heading = button.parentNode;
    const table = heading.closest("table");
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.children) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const value = body => body.rows[0].cells[heading.cellIndex].dataset.value;
    const compare = heading.matches(".text, .name") ? (a, b) => a.localeCompare(b) : (a, b) => a - b;
    // An empty field was not measured, so it goes last either way.
    const order = (a, b) => (a === "") - (b === "") || sign * compare(a, b);
    table.append(...all(":scope > tbody", table).sort((a, b) => order(value(a), value(b))));
  });
}

// The name of an entry shows or hides the row of details below it.
for (const button of all("button[aria-expanded]")) {
  button.addEventListener("click", () => {
    const details = button.closest("tr").nextElementSibling;
    details.hidden = !details.hidden;
    button.ariaExpanded = String(!details.hidden);
  });
}

// Words that name a dataset or model pick sections, and the others pick rows. Case and marks do not count.
const box = document.querySelector(".filter input");
const normalise = text => text.toLowerCase().replace(/[-_]/g, "");
const filter = () => {
  const rows = all("[data-name]");
  const words = normalise(box.value).split(/[\s,]+/).filter(Boolean);
  const places = words.filter(word => rows.some(row => normalise(row.dataset.within).includes(word)));
  const names = words.filter(word => !places.includes(word));
  const placesMatched = row => places.filter(word => normalise(row.dataset.within).includes(word)).length;
  const mostMatched = Math.max(...rows.map(placesMatched));
  for (const row of rows) {
    const isNamed = names.length === 0 || names.some(word => normalise(row.dataset.name).includes(word));
    row.hidden = placesMatched(row) < mostMatched || !isNamed;
  }
  document.querySelector(".filter [role=status]").textContent = rows.every(row => row.hidden) ? "Nothing matches." : "";
  for (const section of all(".section")) section.hidden = !section.querySelector("[data-name]:not([hidden])");
  for (const table of all("table.across")) {
    for (const row of table.tBodies[0].rows) row.hidden = !row.querySelector("td:not([hidden])");
    all("thead th", table).forEach((heading, column) => {
      heading.hidden = [...table.tBodies[0].rows].every(row => row.cells[column].hidden);
    });
  }
};
if (box) {
  box.addEventListener("input", filter);
  addEventListener("pageshow", filter);
}

// A link to a section opens it.
const reveal = () => {
  const target = document.getElementById(location.hash.slice(1));
  if (target?.matches("details")) target.open = true;
};
addEventListener("hashchange", reveal);
reveal();

// Every section is open on paper, and goes back to how it was afterwards.
let closed = [];
addEventListener("beforeprint", () => {
  closed = all("details:not([open])");
  for (const details of closed) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of closed) details.open = false;
});
