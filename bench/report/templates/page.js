const all = (selector, within = document) => [...within.querySelectorAll(selector)];

for (const button of all("thead button")) {
  button.addEventListener("click", () => {
    const heading = button.parentNode, table = heading.closest("table");
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.children) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const value = body => body.rows[0].cells[heading.cellIndex].dataset.value;
    const compare = heading.matches(".text, .name") ? (a, b) => a.localeCompare(b) : (a, b) => a - b;
    // An empty field was not measured, so it goes last either way.
    const order = (a, b) => (a === "") - (b === "") || sign * compare(a, b);
    const bodies = all(":scope > tbody:not(.limit)", table).sort((a, b) => order(value(a), value(b)));
    table.append(...bodies);
    // The limit divides the entries only while they are in rank order.
    for (const limit of all(":scope > .limit", table)) {
      limit.hidden = !(heading.dataset.key === "rank" && sign > 0);
      bodies[limit.dataset.after - 1].after(limit);
    }
  });
}

for (const button of all("button[aria-expanded]")) {
  button.addEventListener("click", () => {
    const more = button.closest("tr").nextElementSibling;
    more.hidden = !more.hidden;
    button.ariaExpanded = String(!more.hidden);
  });
}

// A row stays if each word is in its name or its section's. The summary has methods as columns.
document.querySelector(".filter input")?.addEventListener("input", event => {
  const words = event.target.value.toLowerCase().split(/\s+/).filter(Boolean);
  const fits = element => words.every(word => element.dataset.name.toLowerCase().includes(word));
  for (const element of all("[data-name]")) element.hidden = !fits(element);
  for (const section of all(".section")) section.hidden = !section.querySelector("[data-name]:not([hidden])");
  for (const table of all("table.across")) {
    for (const row of table.tBodies[0].rows) row.hidden = !row.querySelector("td:not([hidden])");
    all("thead th", table).forEach((heading, column) => {
      heading.hidden = [...table.tBodies[0].rows].every(row => row.cells[column].hidden);
    });
  }
});

const reveal = () => {
  const target = document.getElementById(location.hash.slice(1));
  if (target?.matches("details")) target.open = true;
};
addEventListener("hashchange", reveal);
reveal();

let closed = [];
addEventListener("beforeprint", () => (closed = all("details:not([open])")).forEach(details => details.open = true));
addEventListener("afterprint", () => closed.forEach(details => details.open = false));
