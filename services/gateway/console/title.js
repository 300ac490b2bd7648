// The tab's title: how many things wait for a person, then the page's name.

let page = "";
let waiting = 0;

/** @param {string} name */
export function setPageTitle(name) {
  page = name;
  show();
}

/** @param {number} count */
export function setWaitingCount(count) {
  waiting = count;
  show();
}

function show() {
  const title = `${waiting ? `(${waiting}) ` : ""}${page} · Daybook`;
  if (document.title !== title) document.title = title;
}
